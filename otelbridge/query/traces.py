"""Rebuilds a trace's tree from its spans."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any

from otelbridge import semconv
from otelbridge.query.restore import Restorer
from otelbridge.query.spans import Run, Span, StoreCall, Usage
from otelbridge.query.window import SECOND_NS
from otelbridge.storage.local_record import Record

type StoredContent = Callable[[str], bytes | None]

by_start: Callable[[Any], int] = attrgetter("start_ns")


class Trace:
    """One OpenTelemetry trace. It can hold several root runs, under a span of the application."""

    def __init__(self, records: Iterable[Record], stored: StoredContent, thread_id: str | None = None) -> None:
        """With a `thread_id`, what belongs to other threads is left out."""
        self._records = each_once(records)
        self._stored = stored
        self.id = self._records[0].trace_id
        self.url: str | None = None
        """The backend's own page for this trace."""
        self.gaps: list[str] = []
        """What the backend is known to have left out of this trace."""
        self.tops: list[Span] = []
        """The spans that have none above them, oldest first."""
        self.spans: list[Span] = []
        """All spans, in the order of a printed tree."""
        self._above: dict[Span, Span | None] = {}
        self._grow([_span_of(record, self) for record in self._records])
        self.strays = {s for s in self.spans if type(s) is Run and s.parent is None and not s.is_root}
        """The runs whose parent run is not in the backend."""
        self._spread_threads()
        if thread_id is not None:
            self._keep_only(thread_id)
        self.runs = [span for span in self.spans if type(span) is Run]
        """Parents come before their children, and siblings are oldest first."""

    def __repr__(self) -> str:
        return f"<Trace {self.id}: {len(self.runs)} runs>"

    @property
    def start_ns(self) -> int:
        return min(map(by_start, self.runs or self.spans))

    @property
    def duration(self) -> float:
        return (max(span.end_ns for span in self.spans) - min(map(by_start, self.spans))) / SECOND_NS

    @property
    def thread_ids(self) -> list[str]:
        return list(dict.fromkeys(run.thread_id for run in self.runs if run.thread_id))

    @property
    def usage(self) -> Usage:
        return Usage.sum(run.usage for run in self.runs)

    @cached_property
    def notices(self) -> list[str]:
        """Why this may not be the whole trace."""
        if self.strays.isdisjoint(self.runs):
            return self.gaps
        return [*self.gaps, f"Trace {self.id} lacks a parent run: it is still running, or a span is late or was lost."]

    @cached_property
    def restorer(self) -> Restorer:
        return Restorer((record.attributes for record in self._records), self._stored)

    @cached_property
    def usage_below(self) -> dict[Span, Usage]:
        totals: dict[Span, Usage] = {}
        for span in reversed(self.spans):
            own = [span.usage] if type(span) is Run else []
            totals[span] = Usage.sum(own + [totals[child] for child in span.children])
        return totals

    def walk(self) -> Iterator[tuple[int, Span]]:
        for top in self.tops:
            yield from top.walk()

    def _grow(self, spans: list[Span]) -> None:
        by_span_id = {span.span_id: span for span in spans}
        by_run_id = {span.id: span for span in spans if type(span) is Run}
        for span in spans:
            above = by_span_id.get(span.record.parent_span_id or "")
            if type(span) is Run and (parent := by_run_id.get(span.parent_id or "")):
                above = _reconnect(above, parent, by_span_id, self._above) or parent
            self._above.setdefault(span, above)
        self._link(spans)
        while len(self.spans) < len(spans):  # spans that are their own ancestors
            reached = set(self.spans)
            self._above[next(span for span in spans if span not in reached)] = None
            self._link(spans)
        for span in self.spans:
            if above := self._above[span]:
                span.parent = above if type(above) is Run else above.parent
                if span.parent and type(span) is Run:
                    if span.is_root:  # called from within a run, but with no callbacks handed on
                        span.parent = None
                    else:
                        span.parent_id = span.parent_id or span.parent.id

    def _link(self, spans: list[Span]) -> None:
        """Takes spans oldest first."""
        self.tops = []
        for span in spans:
            span.children = []
        for span in spans:
            (above.children if (above := self._above[span]) else self.tops).append(span)
        self.spans, stack = [], self.tops[::-1]
        while stack:
            self.spans.append(span := stack.pop())
            stack += span.children[::-1]

    def _spread_threads(self) -> None:
        """A run that names no thread takes the one that its descendants agree on, else its parent's."""
        threadless = [span for span in self.spans if span.thread_id is None]
        if any(type(span) is Run for span in threadless):
            below: dict[Run | None, set[str]] = {}
            for run in (span for span in reversed(self.spans) if type(span) is Run):
                found = {run.thread_id} if run.thread_id else below.get(run, set())
                run.thread_id = next(iter(found)) if len(found) == 1 else None
                below.setdefault(run.parent, set()).update(found)
            for stray in self.strays if len(below[None]) == 1 else ():
                (stray.thread_id,) = below[None]
        for span in threadless:
            if span.parent and not span.thread_id:
                span.thread_id = span.parent.thread_id

    def _keep_only(self, thread_id: str) -> None:
        kept = {span for span in self.spans if span.thread_id == thread_id}
        if len(kept) == len(self.spans):
            return
        is_shared = any(span.thread_id not in (None, thread_id) for span in self.spans)
        leads_to_kept = set()
        for span in reversed(self.spans):
            if span in kept or span in leads_to_kept:
                leads_to_kept.add(self._above[span])
            if type(span) is Span and span.parent is None and (span in leads_to_kept or not is_shared):
                kept.add(span)
        for span in self.spans:
            if (above := self._above[span]) and above not in kept:
                self._above[span] = self._above[above]
            if span.parent and span.parent not in kept:
                span.parent = span.parent.parent
        self._link(sorted((span for span in self.spans if span in kept), key=by_start))


def each_once(records: Iterable[Record]) -> list[Record]:
    """Oldest first. A backend may hold a span twice, and the copies may differ."""
    best: dict[tuple[str, str], Record] = {}
    for record in records:
        key = record.trace_id, record.attributes.get(semconv.RUN_ID) or record.span_id
        if (other := best.setdefault(key, record)) is not record and record.standing > other.standing:
            best[key] = record
    return sorted(best.values(), key=by_start)


def _span_of(record: Record, trace: Trace) -> Span:
    if semconv.RUN_ID in record.attributes:
        return Run(record, trace)
    return (StoreCall if semconv.GEN_AI_MEMORY_STORE_ID in record.attributes else Span)(record, trace)


def _reconnect(
    above: Span | None, parent: Run, by_span_id: dict[str, Span], placed: dict[Span, Span | None]
) -> Span | None:
    """Hangs the application's spans above a run on its parent run, where the backend lacks one between them."""
    top = above
    for _ in by_span_id:
        if top is None or type(top) is Run:
            break
        if (higher := by_span_id.get(top.record.parent_span_id or "")) is None and top.record.parent_span_id:
            placed[top] = parent
            return above
        top = higher
    return above if top is parent else None
