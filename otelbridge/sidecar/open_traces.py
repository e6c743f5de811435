"""Files arrivals in the journal under their traces, and keeps the busiest traces decoded in memory."""

from collections import defaultdict
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager

from otelbridge.diagnostics import Tally
from otelbridge.mapping import Mapper
from otelbridge.settings import Settings
from otelbridge.sidecar.intake import Arrival, Request
from otelbridge.sidecar.journal import Journal, Known, State
from otelbridge.sidecar.open_trace import OpenTrace, Waits
from otelbridge.sources.langsmith.packing import Packer, unpack
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Id, Record
from otelbridge.sources.langsmith.times import LATEST_NS
from otelbridge.span import SpanAddress
from otelbridge.storage.pauses import DiskPauses

MEMORY_BYTES = 32 * 1024 * 1024
_ROOM_FOR_NEW_TRACES = 0.8  # the rest is kept for the ends of open ones, which are what frees room
_WORTH_COMPACTING = 256 * 1024
_NOT_WORTH_SAVING = 16 * 1024 * 1024

type _ByTrace = dict[Id, list[Arrival]]


class JournalFull(Exception):
    pass


class Pauses(DiskPauses):
    """Can be muted, as a run that is mapped a second time must not pause or resume its thread again."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "sidecar")
        self._muted = False

    @contextmanager
    def muted(self) -> Iterator[None]:
        self._muted = True
        try:
            yield
        finally:
            self._muted = False

    def put(self, thread: str, pause: SpanAddress) -> None:
        if not self._muted:
            super().put(thread, pause)

    def take(self, thread: str, *, resuming: bool) -> SpanAddress | None:
        return None if self._muted else super().take(thread, resuming=resuming)


class OpenTraces:
    def __init__(
        self, journal: Journal, reader: Reader, mapper: Mapper, pauses: Pauses, waits: Waits, tally: Tally
    ) -> None:
        self._journal = journal
        self._mapper = mapper
        self._pauses = pauses
        self._waits = waits
        self._tally = tally
        self._packer = Packer()
        self._reader = reader
        self._in_memory: dict[Id, OpenTrace] = {}
        """The least recently used first."""
        self._grown_by = 0

    def accept(self, request: Request, now: float, capacity: int) -> int:
        """Returns how many runs are new, once the request is on disk. If it raises, nothing has changed."""
        journal, due = self._journal, now + self._waits.settle
        with journal.transaction():
            pending_before = journal.pending_runs
            by_trace, late = self._without_exported(request.arrivals)
            opened = {trace for trace in by_trace if trace not in self._in_memory and not journal.is_open(trace)}
            if by_trace or request.feedback:
                self.check_room(capacity, for_open_traces=len(opened) < len(by_trace))
            sizes = {trace: self._append(trace, arrivals, now) for trace, arrivals in by_trace.items()}
            for feedback_id, json in request.feedback.items():
                journal.add_feedback(feedback_id, json, now)
        for trace_id, arrivals in by_trace.items():
            if trace_id in opened:
                self._in_memory[trace_id] = self._new(trace_id)
            if trace_id in self._in_memory:
                trace = self.get(trace_id)
                trace.journal_bytes += sizes[trace_id]
                trace.due = min(trace.due, due)
                for arrival in arrivals:
                    trace.add(arrival.record, arrival.new_bytes, now)
                    self._grown_by += arrival.new_bytes
        self.trim()
        if late:
            self._tally.drop("late_end", late, "runs ended after their time-out; see OTELBRIDGE_RUN_TIMEOUT")
        return journal.pending_runs - pending_before

    def check_room(self, capacity: int, *, for_open_traces: bool = False) -> None:
        if self._journal.size >= capacity * (1 if for_open_traces else _ROOM_FOR_NEW_TRACES):
            raise JournalFull

    def get(self, trace_id: Id) -> OpenTrace:
        trace = self._in_memory.pop(trace_id) if trace_id in self._in_memory else self._load(trace_id)
        self._in_memory[trace_id] = trace
        return trace

    def settle(self, trace: OpenTrace, capacity: int) -> None:
        """Inside a transaction that marks the trace's exported runs: frees the room that they took."""
        if self._in_memory.get(trace.id) is not trace:
            return  # more may have arrived since it was forgotten; it is still due, and will be loaded again
        if not trace.pending:
            self._journal.close_trace(trace.id)
            del self._in_memory[trace.id]
            return
        self._journal.reschedule(trace.id, trace.due)
        # Most traces end before the room is missed, and rewriting one costs as much as taking it in.
        is_roomy = self._journal.size < min(capacity // 16, _NOT_WORTH_SAVING)
        if not is_roomy and trace.journal_bytes > _WORTH_COMPACTING + 2 * trace.snapshot_bytes:
            self._journal.erase_records(trace.id)
            trace.snapshot_bytes = 0
            for packed in self._packer.packs(trace.snapshot()):
                self._journal.append(trace.id, packed, trace.last_heard)
                trace.snapshot_bytes += len(packed)
            trace.journal_bytes = trace.snapshot_bytes

    def trim(self) -> None:
        """Spares the largest trace, which would only be loaded again, and then repeat its content in its spans."""
        if self._grown_by < MEMORY_BYTES // 32 or not self._in_memory:
            return
        self._grown_by, traces = 0, list(self._in_memory.values())
        traces.remove(max(traces, key=lambda trace: trace.memory))
        excess = sum(trace.memory for trace in traces) - MEMORY_BYTES
        for trace in traces:
            if excess > 0:
                excess -= self._in_memory.pop(trace.id).memory

    def _new(self, trace_id: Id) -> OpenTrace:
        return OpenTrace(trace_id, self._mapper, self._journal.run)

    def _load(self, trace_id: Id) -> OpenTrace:
        trace, damaged = self._new(trace_id), False
        for arrived, packed in self._journal.records(trace_id):
            trace.journal_bytes += len(packed)
            try:
                for json in unpack(packed):
                    decoded = self._reader.read(json)
                    trace.add(Record.of(decoded.value), decoded.new_bytes, arrived)
            except zstd.ZstdError, ValueError:
                damaged = True
        self._grown_by += trace.memory
        if damaged:
            lost = [run for run in self._journal.pending_in(trace_id) if run not in trace]
            with self._journal.transaction():
                self._journal.finish_runs(dict.fromkeys(lost, Known(trace_id, State.EXPORTED)))
            self._tally.drop("journal_damaged", max(len(lost), 1), "a part of the journal failed its checksum")
        with self._pauses.muted():
            trace.resume()
        return trace

    def _append(self, trace: Id, arrivals: list[Arrival], now: float) -> int:
        start_ns = min(arrival.record.start_ns or LATEST_NS for arrival in arrivals)
        self._journal.open_trace(trace, now + self._waits.settle, start_ns)
        self._journal.append(trace, packed := self._packer.pack([arrival.json for arrival in arrivals]), now)
        return len(packed)

    def _without_exported(self, arrivals: list[Arrival]) -> tuple[_ByTrace, int]:
        """The arrivals that still matter, and how many were ends that came too late."""
        journal, traces = self._journal, self._locate([arrival.record for arrival in arrivals])
        unfamiliar = {
            run: trace
            for run, trace in traces.items()
            if (held := self._in_memory.get(trace)) is None or run not in held.pending
        }
        states: dict[Id, int] = {}
        if journal.note_runs(unfamiliar) < len(unfamiliar):
            states = {run: known.state for run in unfamiliar if (known := journal.run(run)) and known.state}
        by_trace: _ByTrace = defaultdict(list)
        for arrival in arrivals:
            if arrival.record.id not in states:
                by_trace[traces[arrival.record.id]].append(arrival)
        ends = {arrival.record.id for arrival in arrivals if arrival.record.end_ns} if states else set()
        return by_trace, sum(states.get(run) == State.TIMED_OUT for run in ends)

    def _locate(self, records: list[Record]) -> dict[Id, Id]:
        """Each run's trace. Hand-made runs do not state it, so they wait under the nearest run that they name."""
        journal = self._journal
        if all(record.trace_id for record in records) and not journal.has_guesses():
            return {record.id: record.anchor for record in records}
        for record in records:
            before, trace = journal.trace_of(record.id), journal.trace_of(record.anchor)
            if (known := journal.run(record.id)) and known.state:
                continue
            journal.note_runs({record.id: trace})
            if not journal.is_open(trace):
                journal.open_trace(trace, 0, LATEST_NS, guessed=record.trace_id is None)
            if before != trace and journal.is_guess(before):
                journal.move(before, trace, record.id)
                self._in_memory.pop(before, None)
                self._in_memory.pop(trace, None)
        return {record.id: journal.trace_of(record.id) for record in records}
