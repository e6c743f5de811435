"""Remembers where a trace has written each value, so that a growing history is written once.

Lists are matched as a compressor matches text: look one item up, then follow the earlier list that held it for as
long as the two agree. A history of any length, with a message or two appended, is then a single stretch.
"""

from collections.abc import Callable

from msgspec import Struct

from otelbridge.prefixes import shared_length
from otelbridge.run import Json


class Written(Struct, eq=False):
    """A list, or a lone value, at some place in an exported span."""

    location: bytes
    values: list[Json]
    items: list[bytes]
    """The values as JSON."""
    is_list: bool = True


type Home = tuple[Written, int]
type Stretch = tuple[int, int, Written | None, int]
"""`(start, stop, source, offset)`: those items of a new list stand in `source` from `offset` on, or are new."""

_NOWHERE = None, 0


class History:
    """The lists that were encoded in one way. Equal values give equal JSON only under the same `encode`."""

    def __init__(self, anywhere: dict[bytes, Home]) -> None:
        self._homes: dict[bytes, Home] = {}
        self._anywhere = anywhere
        """Where an item stands in any of the trace's histories."""

    def match(self, values: list[Json], encode: Callable[[Json], bytes]) -> tuple[list[bytes], list[Stretch], bool]:
        """The values as JSON, where they were written before, and whether there is anything to `remember`."""
        items: list[bytes] = []
        stretches: list[Stretch] = []
        source: Written | None = None
        start = offset = at = 0
        ours, total = None, len(values)
        while at < total:
            items.append(item := encode(values[at]))
            # Going on in the same source comes first, as an item that recurs has its home at its first place.
            if source is None or source.items[(place := offset + at - start) : place + 1] != [item]:
                found, place = (ours := self._homes.get(item)) or self._anywhere.get(item) or _NOWHERE
                if found or source:
                    if at:
                        stretches.append((start, at, source, offset))
                    start, source, offset = at, found, place
            at += 1
            if ours and source and at < total:
                items += source.items[place + 1 : place + 1 + shared_length(source.values, values, place + 1, at)]
                at = len(items)
        stretches.append((start, total, source, offset))
        if start == 0 and ours and source:
            if offset == 0 and total == len(source.items):
                source.values = values  # the newer copies are the ones that will be met again
            return items, stretches, False
        return items, stretches, total > 0

    def remember(self, written: Written, first: Stretch) -> None:
        """Call once the list has been written. If it extends another, it takes that one's place."""
        items, (_, known, earlier, offset) = written.items, first
        if earlier and offset == 0 and known == len(earlier.items) and self._homes.get(items[0]) == (earlier, 0):
            earlier.location, earlier.values, earlier.items = written.location, written.values, items
            written = earlier
        else:
            known = 0
        # Backwards, so that an item which recurs is at home in its first place.
        for index in range(len(items) - 1, known - 1, -1):
            if (item := items[index]) != items[0] or not known:
                self._homes[item] = self._anywhere[item] = written, index
