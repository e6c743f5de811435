"""Packs JSON values so that what they share is written once.

Every run of a conversation holds the history so far, which is quadratic if written out. Here a value is the number of
an entry. An entry is a scalar, or `[kind, *numbers]` for a list, an object (keys and values in turn) or a long text
(its lines). A long sequence is halved into `slice` entries, so that two which differ in one place share all the others.
`assets/values.js` unpacks them.
"""

from collections.abc import Callable, Hashable
from itertools import chain

import msgspec
from xxhash import xxh3_128_digest

from otelbridge.query.dialogue import as_text
from otelbridge.run import Json

_SLICE_LENGTH = 8
_LONG_TEXT = 1000
_DEEPEST = 50
_LARGEST_EXACT_INTEGER = 2**53  # in JavaScript

_encode = msgspec.json.Encoder().encode


class Pool:
    def __init__(self) -> None:
        self.entries: list[Json] = []
        self._numbers: dict[Hashable, int] = {}
        self._by_content: dict[tuple[str, bytes], int] = {}
        # The runs of one trace share the very same objects, which spares encoding them again.
        self._by_identity: dict[int, int] = {}
        self._kept_alive: list[Json] = []

    def add(self, value: Json, depth: int = 0) -> int:
        kind = type(value)
        if kind is int and abs(value) > _LARGEST_EXACT_INTEGER:
            return self._entry(("integer", self._entry(str(value))))
        if kind is str and len(value) > _LONG_TEXT and "\n" in value:
            return self._once("text", value, lambda: self._sequence("text", list(map(self._entry, value.split("\n")))))
        if kind not in (list, tuple, dict):
            return self._entry(value)
        if depth > _DEEPEST:
            return self._entry(as_text(value))
        if kind is dict:
            return self._sequence("object", [self.add(part, depth + 1) for part in chain.from_iterable(value.items())])
        known = map(self._by_identity.get, map(id, value))
        numbers = [self._item(item, depth + 1) if at is None else at for at, item in zip(known, value, strict=True)]
        return self._sequence("list", numbers)

    def forget_objects(self) -> None:
        """Saves memory between values that share no objects, such as those of two traces."""
        self._by_identity.clear()
        self._kept_alive.clear()

    def _item(self, value: Json, depth: int) -> int:
        self._kept_alive.append(value)
        number = self._by_identity[id(value)] = self._once("item", value, lambda: self.add(value, depth))
        return number

    def _sequence(self, kind: str, numbers: list[int]) -> int:
        if len(numbers) <= _SLICE_LENGTH:
            return self._entry((kind, *numbers))
        middle = 1 << (len(numbers) - 1).bit_length() - 1  # a power of two, which stays put as the sequence grows
        return self._entry((kind, self._slice(numbers[:middle]), self._slice(numbers[middle:])))

    def _slice(self, numbers: list[int]) -> int:
        return self._once("slice", numbers, lambda: self._sequence("slice", numbers))

    def _once(self, purpose: str, content: Json, add: Callable[[], int]) -> int:
        key = purpose, xxh3_128_digest(_encode(content))
        if (number := self._by_content.get(key)) is None:
            number = self._by_content[key] = add()
        return number

    def _entry(self, entry: Hashable) -> int:
        number = self._numbers.setdefault((type(entry), entry), len(self.entries))  # 1, 1.0 and True are equal
        if number == len(self.entries):
            self.entries.append(entry)
        return number
