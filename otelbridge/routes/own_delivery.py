"""Our own route: finished runs queue up, and are mapped straight to protobuf."""

import threading
import time
from collections import deque
from weakref import WeakKeyDictionary

from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from otelbridge import span as mapped
from otelbridge.delivery import Delivery, Stats
from otelbridge.diagnostics import contain, contained
from otelbridge.ids import span_id_of
from otelbridge.mapping import Mapper, TraceMapper
from otelbridge.run import Run, thread_of
from otelbridge.settings import Sampling

# Mapping a few runs at a time, on the thread that made them, takes a few milliseconds. It costs a third less CPU than
# mapping each at once, or on another thread, which would hold the GIL just as long.
_MAP_AT = 64
_BACKLOG = 2048  # past this many runs, the application waits its turn to map, which bounds memory and loses nothing
_LONGEST_WAIT = 0.1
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

    def application_span_id(self) -> bytes | None:
        above = self.above.get_span_context()
        return above.span_id.to_bytes(8) if above.is_valid else None


class OwnTrace:
    """Samples by thread. Runs above the one that names the thread wait for the decision."""

    samples_whole_subtrees = True
    id: bytes
    ambient: SpanContext

    def __init__(self, route: OwnRoute, sampling: Sampling) -> None:
        self._route = route
        self._sampling = sampling
        self._undecided: list[RunSpan] = []
        self._keeps_undecided: bool | None = None

    def start(self, run: Run, above: Span, parent: RunSpan | None) -> RunSpan:
        if parent is None:
            self.ambient = above.get_span_context()
            self.id = self.ambient.trace_id.to_bytes(16) if self.ambient.is_valid else run.id.bytes
            sampled = self._decided_at_once()
        else:
            sampled = parent.sampled
        return RunSpan(self, run, above, parent, self._by_thread(run) if sampled is None else sampled)

    def end(self, run: Run, span: RunSpan) -> None:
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
        (worker := self._worker or self._started()).finished.append(span)
        if (waiting := len(worker.finished)) >= _MAP_AT:
            worker.map_finished(patience=_LONGEST_WAIT if waiting >= _BACKLOG else 0)

    def export(self, span: mapped.Span) -> None:
        """For a span that is no run's, such as feedback."""
        self._started().delivery.add([span])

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
    """Its thread maps what is left when the application goes quiet, and does all that may touch the disk."""

    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._wake = threading.Event()
        self.delivery = Delivery(mapper.settings, when_ready=self._wake.set)
        self.finished: deque[RunSpan] = deque()
        self._traces: WeakKeyDictionary[OwnTrace, TraceMapper] = WeakKeyDictionary()
        self._mapping = threading.Lock()
        self._stopped = False
        threading.Thread(target=self._work, name="otelbridge-mapper", daemon=True).start()

    def map_finished(self, patience: float = -1) -> None:
        """Gives up if another thread is at it for longer than `patience`. That can be this very thread, when the
        garbage collector closes an abandoned stream in the middle of mapping.
        """
        if self._mapping.acquire(timeout=patience):
            try:
                self._map([self.finished.popleft() for _ in range(len(self.finished))])
            finally:
                self._mapping.release()

    def stop(self, deadline: float) -> None:
        self._stopped = True
        self.map_finished()
        self.delivery.shutdown(deadline - time.monotonic())
        self._wake.set()

    def _map(self, finished: list[RunSpan]) -> None:
        spans, trace = [], None
        for span in finished:
            try:
                if span.trace is not trace:
                    mapper = self._traces[span.trace] = self._traces.get(span.trace) or self._mapper.trace(
                        span.trace.id
                    )
                    trace = span.trace
                spans.append(mapper.map(span.run, None if span.above is span.parent else span.application_span_id()))
            except Exception as error:
                contain(error)
                self.delivery.outlet.tally.drop("internal_error", 1, "a run could not be mapped")
        self.delivery.add(spans, self._mapper.settings.project)

    def _work(self) -> None:
        while not self._stopped:
            self._wake.wait(self._mapper.settings.batch_delay)
            self._wake.clear()
            self.map_finished()
            with self._mapping:  # so that the application does not queue up behind a write to the spool
                contained(self.delivery.send)()
