"""Writes inputs and outputs as JSON attributes, with references in place of repeats. See docs/content.md."""

import sys
from collections.abc import Callable
from urllib.parse import quote

import msgspec
from xxhash import xxh3_128_digest

from otelbridge import markers
from otelbridge.mapping.history import History, Home, Stretch, Written
from otelbridge.mapping.layout import Layout, reference
from otelbridge.mapping.messages import genai_message, langchain_fields
from otelbridge.masking import Masker, is_secret_name
from otelbridge.memo import Memo
from otelbridge.run import SCALARS, Json
from otelbridge.settings import Settings

_encode = msgspec.json.Encoder().encode
_REFERENCE_SIZE = 80  # anything shorter is cheaper written out
_SHORT_TEXT = 64
_EVERYWHERE = object()
_LARGE_TRACE = 4_000_000  # Tempo discards what passes 5 MB
_DEEPEST_FIELD = 6
_FEW_FIELDS, _MOST_FIELDS = 3, 256
_STEPS = {slot: b"/" + slot.encode() for slot in markers.SLOTS}
_ENVELOPE_KEYS = frozenset({"arg", "args", "update", "state", "messages"})  # a Send or Command that carries state


class TraceContent:
    """The content of one trace. Call `layout.begin` for each span, in the order in which the spans are exported."""

    def __init__(self, settings: Settings, masker: Masker, fields: Memo[Json, tuple[bytes, bytes] | None]) -> None:
        self._fields = fields
        self._settings = settings
        self._masker = masker
        self.layout = Layout(settings)
        self._encoded: dict[bytes, bytes] = {}
        self._by_identity: dict[int, tuple[Json, bytes, object]] = {}
        self._written: dict[bytes, Home] = {}
        self._histories: dict[Callable[[Json], Json] | None, History] = {}
        self._new_lists: list[tuple[History, Written, Stretch]] = []
        self._new_values: dict[bytes, Home] = {}
        self._allowance, self._budgeted = 0, b""
        # How the attribute at hand is written.
        self._slot, self._spelled_out = "", 0
        self._shape: Callable[[Json], Json] | None = None

    def discard(self) -> None:
        """Forgets the attribute at hand, after a failure."""
        self.layout.discard()
        self._new_lists, self._new_values = [], {}

    def write_state(self, slot: str, value: Json, spelled_out: int = 0) -> None:
        """Writes any value. The newest `spelled_out` repeats of each list in it are written, within the budget."""
        self._spelled_out, self._shape, self._slot = spelled_out, None, slot
        if spelled_out:
            self._open_budget()
        self._value(value, self.layout.span_key + _STEPS[slot], 0)
        self._finish()

    def write_list(self, slot: str, values: list[Json], shape: Callable[[Json], Json]) -> None:
        """Writes an array of the GenAI conventions, with repeats written out, newest first, within the budget."""
        self._spelled_out, self._shape, self._slot = sys.maxsize, shape, slot
        self._open_budget()
        self._list(values, self.layout.span_key + _STEPS[slot])
        self._finish()

    def write_whole(self, attribute: str, value: Json) -> None:
        """Writes a value that never holds references."""
        self.layout.add_text(self._masker.json(value))
        self.layout.finish(attribute)

    def _open_budget(self) -> None:
        """A span's attributes share one, except that a reply has its own."""
        if self._budgeted != self.layout.span_key or self._slot == "reply":
            self._budgeted = self.layout.span_key
            self._allowance = self._settings.prompt_budget if self.layout.total_bytes < _LARGE_TRACE else 0

    def _finish(self) -> None:
        """Only now can the attribute be referred to: a reference into itself could not be restored."""
        self.layout.finish(markers.SLOTS[self._slot])
        while self._new_lists:
            history, written, first = self._new_lists.pop()
            history.remember(written, first)
        if self._new_values:
            self._written |= self._new_values
            self._new_values.clear()

    def _value(self, value: Json, location: bytes, depth: int) -> None:
        kind, add_text = type(value), self.layout.add_text
        if kind is dict and 0 < len(value) <= _MOST_FIELDS and depth < _DEEPEST_FIELD:
            if "type" in value and langchain_fields(value):
                return self._single(value, location)
            if len(value) > _FEW_FIELDS and _has_nothing_to_refer_to(value):
                return add_text(self._masker.json(value))
            opening = b"{"
            for key, item in value.items():
                if field := self._fields[key]:
                    add_text(opening + field[0])
                    self._value(item, location + field[1], depth + 1)
                else:
                    add_text(opening + self._masker.json({key: item})[1:-1])
                opening = b","
            return add_text(b"}")
        if kind is list and value and type(first := value[0]) in (dict, list, str):
            if not (_carries_state(first) and depth < _DEEPEST_FIELD and len(value) <= _MOST_FIELDS):
                return self._list(value, location)
            for index, item in enumerate(value):
                add_text(b"," if index else b"[")
                self._value(item, b"%s/%d" % (location, index), depth + 1)
            return add_text(b"]")
        if kind is str and len(value) < _SHORT_TEXT:
            return add_text(_encode(self._masker.label(value)))
        if value is None or kind is bool or kind is float:
            return add_text(_encode(value))
        return self._single(value, location)

    def _single(self, value: Json, location: bytes) -> None:
        item = self._item(value)
        if len(item) > _REFERENCE_SIZE and self._settings.references:
            if (home := self._written.get(item)) is None:
                self._new_values[item] = Written(location, [value], [item], False), 0
            elif self._spelled_out and len(item) <= self._allowance:
                self._allowance -= len(item)
            else:
                source, index = home
                item = reference(b"%s/%d" % (source.location, index) if source.is_list else source.location, self._slot)
        self.layout.add_value(item)

    def _list(self, values: list[Json], location: bytes) -> None:
        if len(values) == 1:  # a reply or a node's update, with no history to follow
            self.layout.add_text(b"[")
            self._single(values[0], location + b"/0")
            self.layout.add_text(b"]")
            return
        if (history := self._histories.get(self._shape)) is None:
            history = self._histories[self._shape] = History(self._written)
        items, stretches, is_news = history.match(values, self._item)
        written_from = 0
        if self._settings.references:
            written_from = self._affordable_from(items, stretches) if self._spelled_out else len(items)
        elements: list[bytes] = []
        counts: dict[int, int] = {}
        for start, stop, source, offset in stretches:
            if source and start < written_from:
                count = (stop if stop < written_from else written_from) - start
                if count > 1 or len(items[start]) > _REFERENCE_SIZE:
                    target = b"%s#%d-%d" % (source.location, offset, offset + count) if source.is_list else None
                    counts[len(elements)] = count
                    elements.append(reference(target or source.location, self._slot, count))
                    start += count
            elements += items[start:stop]
        self.layout.add_list(elements, counts, self._slot)
        if is_news:
            self._new_lists.append((history, Written(location, values, items), stretches[0]))

    def _affordable_from(self, items: list[bytes], stretches: list[Stretch]) -> int:
        """Spends the budget on the newest repeats. Returns the index from which all items are written out."""
        spelled_out = self._spelled_out
        for start, stop, source, _ in reversed(stretches):
            for index in range(stop - 1, start - 1, -1) if source else ():
                if not spelled_out or (size := len(items[index])) > self._allowance:
                    return index + 1
                spelled_out -= 1
                self._allowance -= size
        return 0

    def _item(self, value: Json) -> bytes:
        """A list item or a lone value as JSON. Equal ones are masked and cut only once."""
        if (known := self._by_identity.get(id(value))) and known[2] in (_EVERYWHERE, self._shape):
            return known[1]
        fields = langchain_fields(value)
        shaped = genai_message(fields) if fields else self._shape(value) if self._shape else value
        try:
            digest = xxh3_128_digest(encoded := _encode(shaped))
        except TypeError, ValueError:  # the masker repairs it
            return self.layout.within_limit(self._masker.json(shaped))
        if (item := self._encoded.get(digest)) is None:
            item = self._encoded[digest] = self.layout.within_limit(self._masker.json(shaped, encoded))
        elif not fields:
            return item  # perhaps one of endless copies, which must not be held
        # Holding the value keeps its id from being reused. A LangChain message has one form everywhere.
        self._by_identity[id(value)] = value, item, _EVERYWHERE if fields else self._shape
        return item


def _has_nothing_to_refer_to(fields: dict[Json, Json]) -> bool:
    texts = filter(str.__instancecheck__, values := fields.values())
    return SCALARS.issuperset(map(type, values)) and max(map(len, texts), default=0) < _SHORT_TEXT


def _carries_state(item: Json) -> bool:
    if type(item) is list:
        return bool(item) and type(item[0]) is dict
    return type(item) is dict and not _ENVELOPE_KEYS.isdisjoint(item) and item.get("type") != "tool_call"


def plain_field(masker: Masker, key: Json) -> tuple[bytes, bytes] | None:
    """A key as JSON and as a step in a location, unless masking has a say in it."""
    if type(key) is not str or is_secret_name(key) or masker.text(key) != key or markers.MARKER_LIKE_KEY.fullmatch(key):
        return None
    return _encode(key) + b":", b"/" + quote(key, safe="").encode()
