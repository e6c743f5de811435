"""Writes inputs and outputs as JSON attributes, with references in place of repeats. See docs/content.md."""

import sys
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import quote

import msgspec
from xxhash import xxh3_128_digest

from otelbridge import markers
from otelbridge.mapping.history import History, Stretch, Written
from otelbridge.mapping.layout import Entry, Layout, reference
from otelbridge.mapping.messages import genai_message, langchain_fields
from otelbridge.masking import Masker, is_secret_name
from otelbridge.run import Json
from otelbridge.settings import Settings
from otelbridge.span import Attributes

_encode = msgspec.json.Encoder().encode
_REFERENCE_SIZE = 80  # anything shorter is cheaper written out
_LARGE_TRACE = 4_000_000  # Tempo discards what passes 5 MB
_DEEPEST_FIELD = 6
_MOST_FIELDS = 256
_ENVELOPE_KEYS = frozenset({"arg", "args", "update", "state", "messages"})  # a Send or Command that carries state


class TraceContent:
    """The content of one trace. Call `begin` for each span, in the order in which the spans are exported."""

    def __init__(self, settings: Settings, masker: Masker) -> None:
        self._settings = settings
        self._masker = masker
        self.layout = Layout(settings)
        self._encoded: dict[bytes, bytes] = {}
        self._messages: dict[int, tuple[Json, bytes]] = {}
        self._written: dict[bytes, tuple[Written, int]] = {}
        self._histories: dict[Callable[[Json], Json] | None, History] = {}
        self._new_lists: list[tuple[History, Written, list[Stretch]]] = []
        self._new_values: dict[bytes, tuple[Written, int]] = {}
        self._allowance = 0

    def begin(self, span_key: str, attributes: Attributes) -> None:
        self.layout.begin(span_key, attributes)
        self.renew_budget()

    def renew_budget(self) -> None:
        self._allowance = self._settings.prompt_budget if self.layout.total_bytes < _LARGE_TRACE else 0

    def write_state(self, slot: str, value: Json, *, spelled_out: int = 0) -> None:
        """Writes any value. The newest `spelled_out` repeats of each list in it are written, within the budget."""
        self._value(value, f"{self.layout.span_key}/{slot}", 0, spelled_out)
        self._finish(slot)

    def write_list(self, slot: str, values: list[Json], shape: Callable[[Json], Json]) -> None:
        """Writes an array of the GenAI conventions, with repeats written out, newest first, within the budget."""
        self._list(values, f"{self.layout.span_key}/{slot}", shape, sys.maxsize, slot)
        self._finish(slot)

    def write_whole(self, attribute: str, value: Json) -> None:
        """Writes a value that never holds references."""
        self.layout.add_text(self._masker.json(value))
        self.layout.finish(attribute)

    def _finish(self, slot: str) -> None:
        """Only now can the attribute be referred to: a reference into itself could not be restored."""
        self.layout.finish(markers.SLOTS[slot])
        while self._new_lists:
            history, written, stretches = self._new_lists.pop()
            history.remember(written, stretches)
        if self._new_values:
            self._written |= self._new_values
            self._new_values.clear()

    def _value(self, value: Json, location: str, depth: int, spelled_out: int) -> None:
        kind = type(value)
        if kind is dict and value and depth < _DEEPEST_FIELD and len(value) <= _MOST_FIELDS:
            if "type" in value and langchain_fields(value):
                self._single(value, location, spelled_out)
            else:
                self._object(value, location, depth, spelled_out)
        elif kind is list and value and type(first := value[0]) in (dict, list, str):
            if depth < _DEEPEST_FIELD and len(value) <= _MOST_FIELDS and _carries_state(first):
                for index, item in enumerate(value):
                    self.layout.add_text(b"," if index else b"[")
                    self._value(item, f"{location}/{index}", depth + 1, spelled_out)
                self.layout.add_text(b"]")
            else:
                self._list(value, location, None, spelled_out, "")
        elif value is None or kind is bool or kind is float:
            self.layout.add_text(_encode(value))
        else:
            self._single(value, location, spelled_out)

    def _object(self, value: dict[Json, Json], location: str, depth: int, spelled_out: int) -> None:
        opening = b"{"
        for key, item in value.items():
            if type(key) is str and len(key) < 200 and (field := _plain_field(key, self._masker)):
                self.layout.add_text(opening + field[0])
                self._value(item, location + field[1], depth + 1, spelled_out)
            else:
                self.layout.add_text(opening + self._masker.json({key: item})[1:-1])
            opening = b","
        self.layout.add_text(b"}")

    def _single(self, value: Json, location: str, spelled_out: int) -> None:
        item = self._item(value, None)
        if len(item) <= _REFERENCE_SIZE or not self._settings.references:
            self.layout.add_value(item)
        elif (home := self._written.get(item)) is None:
            self._new_values[item] = Written(location, [value], [item], is_list=False), 0
            self.layout.add_value(item)
        elif spelled_out and len(item) <= self._allowance:
            self._allowance -= len(item)
            self.layout.add_value(item)
        else:
            source, index = home
            self.layout.add_text(reference(f"{source.location}/{index}" if source.is_list else source.location))

    def _list(
        self, values: list[Json], location: str, shape: Callable[[Json], Json] | None, spelled_out: int, slot: str
    ) -> None:
        if (history := self._histories.get(shape)) is None:
            history = self._histories[shape] = History(self._written)
        items, stretches = history.match(values, lambda value: self._item(value, shape))
        entries: list[Entry] = []
        for stretch in reversed(stretches):
            stop = stretch.stop
            if stretch.source and self._settings.references:
                while stop > stretch.start and spelled_out:
                    if len(items[stop - 1]) > self._allowance:
                        spelled_out = 0
                        break
                    stop, spelled_out = stop - 1, spelled_out - 1
                    self._allowance -= len(items[stop])
                    entries.append((items[stop], 1))
                if (count := stop - stretch.start) > 1 or (count and len(items[stretch.start]) > _REFERENCE_SIZE):
                    entries.append((_refer(stretch.source, stretch, count, slot), count))
                    continue
            entries += [(item, 1) for item in reversed(items[stretch.start : stop])]
        entries.reverse()
        self.layout.add_list(entries, slot)
        if stretches:
            self._new_lists.append((history, Written(location, values, items), stretches))

    def _item(self, value: Json, shape: Callable[[Json], Json] | None) -> bytes:
        """A list item or a lone value as JSON. Equal ones are masked and cut only once."""
        if known := self._messages.get(id(value)):
            return known[1]
        is_message = langchain_fields(value) is not None
        shaped = genai_message(value) if is_message else shape(value) if shape else value
        try:
            digest = xxh3_128_digest(_encode(shaped))
        except (TypeError, ValueError):  # the masker repairs it
            return self.layout.within_limit(self._masker.json(shaped))
        if (item := self._encoded.get(digest)) is None:
            item = self._encoded[digest] = self.layout.within_limit(self._masker.json(shaped))
            if is_message:
                self._messages[id(value)] = value, item  # holding the value keeps its id from being reused
        return item


def _refer(source: Written, stretch: Stretch, count: int, slot: str) -> bytes:
    items = f"#{stretch.offset}-{stretch.offset + count}" if source.is_list else ""
    return reference(source.location + items, slot, count)


def _carries_state(item: Json) -> bool:
    if type(item) is list:
        return bool(item) and type(item[0]) is dict
    return type(item) is dict and not _ENVELOPE_KEYS.isdisjoint(item) and item.get("type") != "tool_call"


@lru_cache(maxsize=4096)
def _plain_field(key: str, masker: Masker) -> tuple[bytes, str] | None:
    """A key as JSON and as a step in a location, unless masking has a say in it."""
    if is_secret_name(key) or masker.label(key) != key or markers.MARKER_LIKE_KEY.fullmatch(key):
        return None
    return _encode(key) + b":", "/" + quote(key, safe="")
