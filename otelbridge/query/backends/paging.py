"""Neither Jaeger nor Tempo pages, so a search whose reply is full is asked again over smaller windows."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from otelbridge.query.backends import Inquiry
from otelbridge.query.window import Window, clock
from otelbridge.storage.local_record import Record

_LARGEST_LIMIT = 100_000


class Hit(NamedTuple):
    time_ns: int
    trace_id: str
    records: list[Record]
    """The whole trace from Jaeger. From Tempo, only the matching spans with the attributes asked for."""


class Page(NamedTuple):
    hits: list[Hit]
    limit: int
    """The limit that the backend applied, which may be lower than the one asked for."""


def paged(
    ask: Callable[[Window, int], Page], window: Window, limit: int, tick_ns: int, inquiry: Inquiry
) -> Iterator[Hit]:
    """Newest first; a trace can come more than once. The backend counts time in units of `tick_ns`."""
    pending = [(window.since_ns // tick_ns, -(-window.until_ns // tick_ns), limit)]
    while pending:
        start, stop, asked = pending.pop()
        hits, applied = ask(Window(start * tick_ns, stop * tick_ns), asked)
        hits.sort(key=lambda hit: hit.time_ns, reverse=True)
        if len(hits) >= applied:
            if stop - start > 1:
                # Backends tend to return the newest, so cuts at the oldest and the middle hit leave parts that fit.
                ticks = {hits[at].time_ns // tick_ns + step for at, step in ((-1, 0), (len(hits) // 2, 0), (0, 1))}
                cuts = sorted(tick for tick in ticks if start < tick < stop) or [(start + stop) // 2]
                pending += [(*part, limit) for part in pairwise([start, *cuts, stop])]
                continue
            if applied == asked < _LARGEST_LIMIT:
                pending.append((start, stop, min(asked * 10, _LARGEST_LIMIT)))
                continue
            inquiry.note(f"More than {applied:,} traces match at {clock(start * tick_ns)}, so some may be missing.")
        yield from hits


def distinct(hits: Iterable[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if hit.trace_id not in seen:
            seen.add(hit.trace_id)
            yield hit
