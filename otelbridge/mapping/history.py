"""Remembers where a trace has written each value, so that a growing history is written once.

Lists are matched as a compressor matches text: look one item up, then follow the earlier list that held it for as
long as the two agree. A history of any length, with a message or two appended, is then a single stretch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from otelbridge.run import Json


@dataclass(slots=True, eq=False)
class Written:
    """A list, or a lone value, at some place in an exported span."""

    location: str
    values: list[Json]
    items: list[bytes]
    """The values as JSON."""
    is_list: bool = True


Stretch: TypeAlias = tuple[int, int, Written | None, int]
"""`(start, stop, source, offset)`: those items of a new list stand in `source` from `offset` on, or are new."""


class History:
    """The lists that were encoded in one way. Equal values give equal JSON only under the same `encode`."""

    def __init__(self, anywhere: dict[bytes, tuple[Written, int]]) -> None:
        self._homes: dict[bytes, tuple[Written, int]] = {}
        self._anywhere = anywhere
        """Where an item stands in any of the trace's histories."""

    def match(self, values: list[Json], encode: Callable[[Json], bytes]) -> tuple[list[bytes], list[Stretch], bool]:
        """The values as JSON, where they were written before, and whether there is anything to `remember`."""
        items: list[bytes] = []
        stretches: list[Stretch] = []
        source: Written | None = None
        start = offset = at = 0
        is_ours, total = False, len(values)
        while at < total:
            items.append(item := encode(values[at]))
            # Going on in the same source comes first, as an item that recurs has its home at its first place.
            place = offset + at - start
            if not (source and source.items[place : place + 1] == [item]):
                is_ours = item in self._homes
                found, place = self._homes[item] if is_ours else self._anywhere.get(item, (None, 0))
                if found or source:
                    if at:
                        stretches.append((start, at, source, offset))
                    start, source, offset = at, found, place
            at += 1
            if is_ours and source and at < total:
                items += source.items[place + 1 : place + 1 + _shared_length(source.values, place + 1, values, at)]
                at = len(items)
        stretches.append((start, total, source, offset))
        if start == 0 and is_ours and source:
            if offset == 0 and total == len(source.items):
                source.values = values  # the newer copies are the ones that will be met again
            return items, stretches, False
        return items, stretches, total > 0

    def remember(self, written: Written, stretches: list[Stretch]) -> None:
        """Call once the list has been written. If it extends another, it takes that one's place."""
        items, (_, known, earlier, offset) = written.items, stretches[0]
        if earlier and offset == 0 and known == len(earlier.items) and self._homes.get(items[0]) == (earlier, 0):
            earlier.location, earlier.values, earlier.items = written.location, written.values, items
            written = earlier
        else:
            known = 0
        # Backwards, so that an item which recurs is at home in its first place.
        for index in range(len(items) - 1, known - 1, -1):
            if not known or items[index] != items[0]:
                self._homes[items[index]] = self._anywhere[items[index]] = written, index


def _shared_length(old: list[Json], old_start: int, new: list[Json], new_start: int) -> int:
    """How many values agree. Comparing slices leaves the work to C, which skips identical objects."""
    most = min(len(old) - old_start, len(new) - new_start)
    length, step = 0, 256
    while length < most and step:
        end = min(length + step, most)
        if old[old_start + length : old_start + end] == new[new_start + length : new_start + end]:
            length = end
        else:
            step = (end - length) // 2
    return length
