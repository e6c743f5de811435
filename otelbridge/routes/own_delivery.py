"""Our own route: finished runs queue up, and a thread maps them straight to protobuf."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import cast
from weakref import WeakKeyDictionary

from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from otelbridge import span as mapped
from otelbridge.delivery import Delivery, Stats
from otelbridge.diagnostics import contain, contained
from otelbridge.ids import span_id_of
from otelbridge.mapping import Mapper, Placement, TraceMapper
from otelbridge.run import Run, thread_of
from otelbridge.settings import Sampling

_WAKE_AT = 128  # runs; mapping more at a time would hold the GIL for longer than an event loop likes
_BACKLOG = 2048  # runs; past this the application maps them itself, which bounds memory and loses nothing
_MOST_UNDECIDED = 1000


class RunSpan(NonRecordingSpan):
    """Stands for a run in the application's context, so that its own spans can nest under it."""

    def __init__(self, trace: OwnTrace, run: Run, above: Span, parent: Span | None, sampled: bool | None) -> None:
        self.trace, self.run, self.above, self.parent = trace, run, above, parent
        self.sampled = sampled
        """None until the thread is known."""

    def is_recording(self) -> bool:
        return self.sampled is not False

    def get_span_context(self) -> SpanContext:
        flags = TraceFlags(TraceFlags.SAMPLED if self.is_recording() else TraceFlags.DEFAULT)
        ids = int.from_bytes(self.trace.id), int.from_bytes(span_id_of(self.run.id))
        return SpanContext(*ids, False, flags, self.trace.ambient.trace_state)

    def __repr__(self) -> str:
        return f"RunSpan({self.get_span_context()!r})"

    def placement(self) -> Placement:
        above_id = None
        if self.above is self.parent and self.run.parent_id:
            above_id = span_id_of(self.run.parent_id)
        elif (above := self.above.get_span_context()).is_valid:
            above_id = above.span_id.to_bytes(8)
        return Placement(self.trace.id, span_id_of(self.run.id), above_id, self.above is not self.parent)


class OwnTrace:
    """Samples by thread. Runs above the one that names the thread wait for the decision."""

    id: bytes
    ambient: SpanContext

    def __init__(self, route: OwnRoute, sampling: Sampling) -> None:
        self._route = route
        self._sampling = sampling
        self._undecided: list[RunSpan] = []
        self._keeps_undecided: bool | None = None

    def start(self, run: Run, above: Span, parent: Span | None) -> Span:
        if parent is None:
            self.ambient = above.get_span_context()
            self.id = self.ambient.trace_id.to_bytes(16) if self.ambient.is_valid else run.id.bytes
            sampled = self._decided_at_once()
        else:
            sampled = cast(RunSpan, parent).sampled
        return RunSpan(self, run, above, parent, self._by_thread(run) if sampled is None else sampled)

    def end(self, run: Run, span: Span) -> None:
        span = cast(RunSpan, span)
        if span.sampled is None:
            span.sampled = self._by_thread(run)
        if span.sampled:
            self._route.finish(span)
        elif span.sampled is None:
            self._undecided.append(span)
        if self._undecided and (run.parent_id is None or len(self._undecided) > _MOST_UNDECIDED):
            if self._keeps_undecided is None:
                self._keeps_undecided = self._sampling.keeps(str(run.trace_id))
            waiting, self._undecided = self._undecided, []
            for each in waiting if self._keeps_undecided else ():
                self._route.finish(each)

    def _decided_at_once(self) -> bool | None:
        if self.ambient.is_valid and self._sampling.follows_parent:
            return self.ambient.trace_flags.sampled
        return None if 0 < self._sampling.ratio < 1 else self._sampling.ratio == 1

    def _by_thread(self, run: Run) -> bool | None:
        if (thread := thread_of(run)) is None:
            return None
        keeps = self._sampling.keeps(thread)
        self._keeps_undecided = self._keeps_undecided or keeps
        return keeps


class OwnRoute:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._worker: _Worker | None = _Worker(mapper)
        self._starting = threading.RLock()

    def open_trace(self) -> OwnTrace:
        if self._worker is None:  # its threads could not start at exit
            self._started()
        return OwnTrace(self, self._mapper.settings.sampling)

    def finish(self, span: RunSpan) -> None:
        (self._worker or self._started()).put(span)

    def export(self, span: mapped.Span) -> None:
        """For a span that is no run's, such as feedback."""
        self._started().delivery.add(span)

    def map_finished(self) -> None:
        self._started().map_finished()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        self.map_finished()
        return self._started().delivery.flush(deadline - time.monotonic())

    def shutdown(self, deadline: float) -> None:
        if self._worker:
            self._worker.stop(deadline)

    def stats(self) -> Stats:
        worker = self._started()
        stats = worker.delivery.stats()
        stats["pending"] += len(worker.finished)
        return stats

    def after_fork(self) -> None:
        """What was queued is the parent's to send, and its threads are gone. The child starts afresh if it must."""
        self._worker, self._starting = None, threading.RLock()

    def _started(self) -> _Worker:
        with self._starting:
            self._worker = self._worker or _Worker(self._mapper)
            return self._worker


class _Worker:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self.delivery = Delivery(mapper.settings)
        self.finished: deque[RunSpan] = deque()
        self._traces: WeakKeyDictionary[OwnTrace, TraceMapper] = WeakKeyDictionary()
        self._mapping = threading.RLock()
        self._wake = threading.Event()
        self._stopped = False
        threading.Thread(target=self._work, name="otelbridge-mapper", daemon=True).start()

    def put(self, span: RunSpan) -> None:
        self.finished.append(span)
        if (waiting := len(self.finished)) >= _BACKLOG:
            self.map_finished()
        elif waiting >= _WAKE_AT and not self._wake.is_set():
            self._wake.set()

    def map_finished(self) -> None:
        with self._mapping:
            for _ in range(len(self.finished)):
                if self.finished:  # a signal handler may have emptied it
                    self._map(self.finished.popleft())

    def stop(self, deadline: float) -> None:
        self._stopped = True
        timeout = deadline - time.monotonic()
        self.map_finished()  # a short script loads the prices only now, which must not use up the time for sending
        self.delivery.shutdown(max(deadline - time.monotonic(), timeout * 2 / 3))
        self._wake.set()

    def _map(self, span: RunSpan) -> None:
        try:
            if (trace := self._traces.get(span.trace)) is None:
                trace = self._traces[span.trace] = self._mapper.trace()
            self.delivery.add(trace.map(span.run, span.placement()), self._mapper.settings.project)
        except Exception as error:
            contain(error)
            self.delivery.outlet.tally.drop("internal_error", 1, "a run could not be mapped")

    def _work(self) -> None:
        delay = self._mapper.settings.batch_delay
        due = time.monotonic() + delay
        while not self._stopped:
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
            self.map_finished()
            if time.monotonic() >= due:
                contained(self.delivery.send)()
                due = time.monotonic() + delay
