"""Remembers where a trace has written each value, so that a growing history is written once.

Lists are matched as a compressor matches text: look one item up, then follow the earlier list that held it for as
long as the two agree. A history of any length, with a message or two appended, is then a single stretch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

from otelbridge.run import Json


@dataclass(slots=True, eq=False)
class Written:
    """A list, or a lone value, at some place in an exported span."""

    location: str
    values: list[Json]
    items: list[bytes]
    """The values as JSON."""
    is_list: bool = True


@dataclass(slots=True)
class Stretch:
    """Items `start` to `stop` of a new list. They also stand in `source` from `offset` on, or are new."""

    start: int
    stop: int
    source: Written | None = None
    offset: int = 0


class History:
    """The lists that were encoded in one way. Equal values give equal JSON only under the same `encode`."""

    def __init__(self, anywhere: dict[bytes, tuple[Written, int]]) -> None:
        self._homes: dict[bytes, tuple[Written, int]] = {}
        self._anywhere = anywhere
        """Where an item stands in any of the trace's histories."""

    def match(self, values: list[Json], encode: Callable[[Json], bytes]) -> tuple[list[bytes], list[Stretch]]:
        """The values as JSON, and where they were written before."""
        items: list[bytes] = []
        stretches: list[Stretch] = []
        last, is_ours = None, False
        while (start := len(items)) < len(values):
            items.append(item := encode(values[start]))
            # Going on in the same source comes first, as an item that recurs has its home at its first place.
            offset = last.offset + start - last.start if last else 0
            if not (last and last.source and last.source.items[offset : offset + 1] == [item]):
                is_ours = item in self._homes
                source, offset = (self._homes if is_ours else self._anywhere).get(item, (None, 0))
                if last is None or source or last.source:
                    stretches.append(last := Stretch(start, start, source, offset))
            if is_ours and last.source and start + 1 < len(values):
                length = _shared_length(last.source.values, offset + 1, values, start + 1)
                items += last.source.items[offset + 1 : offset + 1 + length]
            last.stop = len(items)
        return items, stretches

    def remember(self, written: Written, stretches: list[Stretch]) -> None:
        """Call once the list has been written: it may take over the location of the one that it extends."""
        head, items, known = stretches[0], written.items, 0
        if (earlier := head.source) and self._homes.get(items[0]) == (earlier, head.offset):
            if head.offset == 0 and head.stop == len(earlier.items):
                earlier.values = written.values
                if len(stretches) > 1:
                    earlier.location, earlier.items, earlier.is_list = written.location, items, True
                written, known = earlier, head.stop
            if len(stretches) == 1:
                return
        # Backwards, so that an item which recurs is at home in its first place.
        places = zip(repeat(written), range(len(items) - 1, known - 1, -1))
        homes = dict(zip(reversed(items), places, strict=False))
        if known:
            homes.pop(items[0], None)
        self._homes.update(homes)
        self._anywhere.update(homes)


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
