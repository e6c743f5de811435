"""Undoes references, overflow and cuts, as docs/content.md specifies them."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple
from urllib.parse import unquote
from uuid import UUID

import msgspec

from otelbridge import markers, semconv
from otelbridge.ids import span_id_of
from otelbridge.run import Json

MISSING = {"otelbridge.missing": "recorded on a span that was not found, or cut"}
"""Stands for a value that cannot be restored."""

_MOST_MISSING_ITEMS = 1_000_000
_Attributes = Mapping[str, object]
_Place = tuple[int, str]


class Restored(NamedTuple):
    value: Json
    whole: bool


class Restorer:
    """Restores the content of one trace, given the attributes of its spans. Restored values share their parts."""

    def __init__(
        self, spans: Iterable[_Attributes], stored: Callable[[str], bytes | None] = lambda content_id: None
    ) -> None:
        self._stored = stored
        self._spans = list(spans)  # keeps their ids from being reused
        self._by_key: dict[str | None, _Attributes] | None = None
        self._restored: dict[_Place, Restored] = {}
        self._flawed: dict[int, Json] = {id(MISSING): MISSING}
        """Values with something cut or missing inside, by id."""

    def restore(self, span: _Attributes, attribute: str) -> Restored:
        """One JSON attribute of one of the spans. An absent attribute is None, and whole."""
        if attribute == semconv.GEN_AI_TOOL_CALL_RESULT and str(span.get(semconv.TOOL_RESULT_JSON)).lower() != "true":
            return Restored(span.get(attribute), True)
        if attribute not in span:
            return Restored(None, True)
        # Chains of references are as long as the agent has steps, so they are followed without recursion.
        stack, entered = [(span, attribute)], set()
        while stack:
            holder, name = stack[-1]
            if (place := (id(holder), name)) not in self._restored:
                walk = _Walk(self, holder)
                value = walk.text(str(holder[name]))
                if walk.needs and place not in entered:
                    entered.add(place)
                    stack += walk.needs
                    continue
                self._restored[place] = Restored(value, walk.flaws == 0)
            stack.pop()
        return self._restored[id(span), attribute]

    def _span(self, key: str) -> _Attributes | None:
        if self._by_key is None:
            self._by_key = {_key_of(span): span for span in self._spans}
        return self._by_key.get(key)


class _Walk:
    """One pass over one attribute. If it `needs` others that are not restored yet, its result is provisional."""

    def __init__(self, restorer: Restorer, span: _Attributes) -> None:
        self._restorer = restorer
        self._span = span
        self.needs: list[tuple[_Attributes, str]] = []
        self.flaws = 0

    def text(self, text: str) -> Json:
        try:
            value = msgspec.json.decode(text)
            return self._value(value) if "otelbridge." in text else value
        except ValueError, RecursionError:  # a backend has cut it
            self.flaws += 1
            return text

    def _value(self, value: Json) -> Json:
        flaws = self.flaws
        if type(value) is list:
            value = self._list(value)
        elif type(value) is dict:
            value = self._object(value)
        if self.flaws > flaws:
            self._restorer._flawed[id(value)] = value
        return value

    def _list(self, values: list[Json]) -> list[Json]:
        items: list[Json] = []
        for value in values:
            if type(value) is dict and "#" in (target := str(value.get(markers.REFERENCE))):
                items += self._range(target)
            elif type(value) is dict and type(cut := value.get(markers.CUT)) is dict and "items" in cut:
                items += self._whole(cut) or self._missing(int(cut["items"]))
            else:
                items.append(self._value(value))
        return items

    def _object(self, value: dict[str, Json]) -> Json:
        if markers.REFERENCE in value:
            return self._vetted([self._target(str(value[markers.REFERENCE]))])[0]
        if markers.CUT in value:
            if (whole := self._whole(value[markers.CUT])) is not None:
                return whole
            self.flaws += 1
        return {_unescaped(key): self._value(item) for key, item in value.items()}

    def _whole(self, cut: Json) -> Json:
        stored = self._restorer._stored(str(cut["sha256"])) if type(cut) is dict and "sha256" in cut else None
        return None if stored is None else self.text(stored.decode())

    def _range(self, target: str) -> list[Json]:
        location, _, span = target.partition("#")
        start, stop = map(int, span.split("-"))
        source = self._target(location)
        items = source[start:stop] if type(source) is list else []
        return self._vetted(items) + self._missing(stop - start - len(items))

    def _target(self, location: str) -> Json:
        key, slot, *steps = location.split("/")
        holder = self._restorer._span(key) if semconv.RUN_ID in self._span else self._span
        attribute = markers.SLOTS.get(slot, semconv.OVERFLOW_PREFIX + slot)
        if holder is None or attribute not in holder:
            return MISSING
        if (found := self._restorer._restored.get((id(holder), attribute))) is None:
            self.needs.append((holder, attribute))
            return MISSING
        value = found.value
        try:
            for step in steps:
                value = value[int(step)] if type(value) is list else value[unquote(step)]
        except LookupError, TypeError:
            return MISSING
        return value

    def _vetted(self, values: list[Json]) -> list[Json]:
        if not self._restorer._flawed.keys().isdisjoint(map(id, values)):
            self.flaws += 1
        return values

    def _missing(self, count: int) -> list[Json]:
        self.flaws += count > 0
        return [MISSING] * min(count, _MOST_MISSING_ITEMS)


def _unescaped(key: str) -> str:
    return key.removeprefix(markers.ESCAPE) if markers.MARKER_LIKE_KEY.fullmatch(key) else key


def _key_of(span: _Attributes) -> str | None:
    try:
        return span_id_of(UUID(str(span[semconv.RUN_ID]))).hex()
    except KeyError, ValueError:
        return None
