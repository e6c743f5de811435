"""Recognises the messages of an agent's history, which it sends again with every run.

What followed a message last time is expected to follow it again, so a repeated history costs a comparison of bytes,
and all runs share one decoded copy.
"""

import re
from collections.abc import Callable

from msgspec import Struct

from otelbridge.run import Json
from otelbridge.sources.langsmith.json_text import decode, end_of_value

type Cleaner = Callable[[bytes, Json], Json]
"""Given JSON and its value, returns that very value, or a copy that is fit to keep."""

_NEXT_OBJECT = re.compile(rb", ?(?=\{)")
_OPENING = 96  # shorter than a LangChain message
_WORTH_A_LEAP = 6
_OBJECT_OVERHEAD = 500

# A long agent needs room for its history in each of two spellings, as messages and as a leap.
_LEAST_ROOM, _MOST_ROOM, _ROOM_FOR_A_BYTE = 8 * 1024 * 1024, 96 * 1024 * 1024, 6


class _Message(Struct, eq=False):
    raw: bytes
    value: Json
    next: _Message | None = None


class _Leap(Struct):
    """The start of a history, up to its message `last`."""

    raw: bytes
    values: list[Json]
    last: _Message


class Histories:
    def __init__(self, clean: Cleaner) -> None:
        self._clean = clean
        self._known: dict[bytes, _Message] = {}
        self._latest_by_opening: dict[bytes, _Message] = {}
        self._leaps: dict[_Message, _Leap] = {}
        self._leap_bytes, self._room = 0, _LEAST_ROOM
        self.decoded_bytes = 0
        self.changed: set[int] = set()
        """The `id` of each value that is not what its bytes say."""

    def is_full(self) -> bool:
        return self.decoded_bytes + self._leap_bytes > self._room

    def read(self, raw: bytes, start: int) -> tuple[list[Json], int]:
        """The objects that follow one another from `start`, and where they end. Raises BadRecord."""
        first = message = self._message(raw, start)
        if (leap := self._leaps.get(first)) and raw.startswith(leap.raw, start):
            values, message, end = leap.values.copy(), leap.last, start + len(leap.raw)
        else:
            values, end = [first.value], start + len(first.raw)
        known = len(values)
        while comma := _NEXT_OBJECT.match(raw, end):
            if (expected := message.next) is None or not raw.startswith(expected.raw, comma.end()):
                expected = message.next = self._message(raw, comma.end())
            values.append((message := expected).value)
            end = comma.end() + len(message.raw)
        if len(values) - known >= _WORTH_A_LEAP:
            self._leaps[first] = _Leap(raw[start:end], values.copy(), message)
            self._leap_bytes += end - start - len(leap.raw if leap else b"")
            self._room = min(max(self._room, (end - start) * _ROOM_FOR_A_BYTE), _MOST_ROOM)
        return values, end

    def _message(self, raw: bytes, start: int) -> _Message:
        opening = raw[start : start + _OPENING]
        if (message := self._latest_by_opening.get(opening)) and raw.startswith(message.raw, start):
            return message
        own = raw[start : end_of_value(raw, start)]
        if (message := self._known.get(own)) is None:
            value = self._clean(own, original := decode(own))
            message = self._known[own] = _Message(own, value)
            self.decoded_bytes += len(own) + _OBJECT_OVERHEAD
            if value is not original:
                self.changed.add(id(value))
        self._latest_by_opening[own[:_OPENING]] = message
        return message
