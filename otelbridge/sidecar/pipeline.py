"""Request to journal, and journal to spool. A run leaves the journal only once its span is in the spool."""

import sqlite3
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import NoReturn
from uuid import UUID

from otelbridge.delivery import Delivery
from otelbridge.delivery.destinations import identity_of
from otelbridge.diagnostics import Tally, warn
from otelbridge.ids import span_id_of
from otelbridge.mapping import Mapper
from otelbridge.settings import SettingError, Settings
from otelbridge.sidecar.intake import Intake
from otelbridge.sidecar.journal import Journal, Known, State
from otelbridge.sidecar.open_trace import OpenTrace, Waits
from otelbridge.sidecar.open_traces import JournalFull, OpenTraces, Pauses
from otelbridge.sources.langsmith.bodies import Item
from otelbridge.sources.langsmith.json_text import BadRecord, decode
from otelbridge.sources.langsmith.records import Id, feedback_of
from otelbridge.span import Span, SpanAddress
from otelbridge.storage.locks import AlreadyLocked, locked

REMEMBERED_RUNS = 2_000_000
_DEFAULT_PROJECT = "default"  # as in LangSmith
_SLICE_SECONDS = 0.2  # requests wait while spans are made
_MOST_DUE = 5000
_CLIENT_FLUSH_SECONDS = 5.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Unavailable(Exception):
    """Nothing was stored, and the client should try again."""


@dataclass
class _Exported:
    """What has been given to delivery, and is not yet marked in the journal."""

    traces: list[OpenTrace] = field(default_factory=list)
    runs: dict[Id, Known] = field(default_factory=dict)
    feedback: list[Id] = field(default_factory=list)
    postponed: dict[Id, float] = field(default_factory=dict)


class Pipeline:
    """For one thread at a time, except that any may read the counters."""

    _exported: _Exported

    def __init__(
        self,
        settings: Settings,
        waits: Waits,
        remembered_runs: int = REMEMBERED_RUNS,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._waits = waits
        self._remembered_runs = remembered_runs
        self._clock = clock
        self._path = _journal_path(settings)
        self._lock = _locked(self._path)
        self.capacity = settings.spool_bytes // 2  # the other half is the spool's
        self._pauses = Pauses(settings)
        self._mapper = Mapper(settings, self._pauses)
        self._intake = Intake(self._mapper)
        self.tally = Tally()
        self.received = 0
        self._refusing = False
        try:
            self._open_journal()
        except sqlite3.Error as error:
            if not self._replace_if_damaged(error):
                raise SettingError(f"cannot use {self._path}: {error}. Set OTELBRIDGE_DATA_DIR") from error
        self.delivery = Delivery(replace(settings, spool_bytes=self.capacity), durable=True)

    def accept(self, items: list[Item]) -> tuple[int, list[str]]:
        """Returns once the request is on disk: how many items were taken, and any problems. Raises Unavailable."""
        now = self._clock()
        request = self._intake.read(items, int(now * 1e9))
        with self._using_journal():
            self.received += self._traces.accept(request, now, self.capacity)
        request.count_losses(self.tally)
        return len(items) - len(request.refused), request.refused + request.left_out

    def export(self, *, closing: bool = False) -> bool:
        """Exports some of what is final. True if there is more right now, or when `closing`, if there may be."""
        waits = replace(self._waits, settle=0) if closing else self._waits
        try:
            with self._using_journal():
                if not self._confirm():
                    return False
                now, stop = self._clock(), time.monotonic() + _SLICE_SECONDS
                if not self._due:
                    self._export_feedback(now, closing=closing)
                    self._due += self.journal.due_traces(now + self._waits.settle * closing, _MOST_DUE)
                while self._due and time.monotonic() < stop:
                    self._export_trace(self._traces.get(self._due.popleft()), now, waits)
                progressed = bool(self._exported.runs or self._exported.feedback)
                return self._confirm() and (bool(self._due) or (closing and progressed))
        except Unavailable:
            return False

    def check(self) -> None:
        """Raises Unavailable if a new trace would be refused. A load balancer that sends nothing still learns."""
        with self._using_journal():
            self._traces.check_room(self.capacity)
            if self._refusing:
                self.journal.prove_writable()
        self._refusing = False

    def close(self, timeout: float) -> None:
        self.delivery.shutdown(timeout)
        self.journal.close()
        self._lock.close()

    def _export_trace(self, trace: OpenTrace, now: float, waits: Waits) -> None:
        final, trace.due = trace.final_runs(now, waits, self._started)
        self._exported.traces.append(trace)
        by_project: defaultdict[str | None, list[Span]] = defaultdict(list)
        for run_id, span, known in trace.export(final):
            self._exported.runs[run_id] = known
            if span:
                by_project[known.project].append(span)
            elif known.state != State.UNSAMPLED:
                self.tally.drop("bad_run", 1, f"run {UUID(bytes=run_id)} could not be made into a span")
        for project, spans in by_project.items():
            self.delivery.add(spans, project or _DEFAULT_PROJECT)

    def _export_feedback(self, now: float, *, closing: bool) -> None:
        for feedback_id, arrived, json in self.journal.due_feedback(now + self._waits.gap * closing, _MOST_DUE):
            try:
                feedback, trace_id = feedback_of(decode(json), int(arrived * 1e9))
            except BadRecord as error:
                self._exported.feedback.append(feedback_id)
                self.tally.drop("journal_damaged", 1, f"a piece of feedback in the journal cannot be read: {error}")
                continue
            known = self.journal.run(feedback.run_id.bytes)
            if (known.state == State.PENDING) if known else now < self._expected_until(feedback.run_id, arrived):
                # Its run, and so its thread, is on the way: a client sends feedback at once, and runs in batches.
                wait = min(max(self._waits.settle, (now - arrived) / 4), self._waits.gap)
                self._exported.postponed[feedback_id] = now + wait
                continue
            known = known or (trace_id and (self.journal.run(trace_id) or Known(trace_id, State.EXPORTED))) or None
            self._exported.feedback.append(feedback_id)
            if known is None:
                self.delivery.add([self._mapper.feedback(feedback, None, None, None)], _DEFAULT_PROJECT)
            elif known.state != State.UNSAMPLED:
                judged = SpanAddress(known.trace_id, span_id_of(feedback.run_id))
                span = self._mapper.feedback(feedback, judged, known.thread, known.assistant)
                self.delivery.add([span], known.project or _DEFAULT_PROJECT)

    def _expected_until(self, unknown_run: UUID, since: float) -> float:
        """A run whose id was minted long ago would have been posted by now, had it been traced through here."""
        minted = (unknown_run.int >> 80) / 1000 if unknown_run.version == 7 else since
        return max(min(minted, since) + self._waits.gap, since + _CLIENT_FLUSH_SECONDS)

    def _confirm(self) -> bool:
        """Marks what was exported. False while the spool has no room for it."""
        if not self.delivery.send():
            return False
        exported = self._exported
        if exported.traces or exported.feedback or exported.postponed:
            with self.journal.transaction():
                self.journal.finish_runs(exported.runs)
                for trace in exported.traces:
                    self._traces.settle(trace, self.capacity)
                for feedback_id in exported.feedback:
                    self.journal.finish_feedback(feedback_id)
                for feedback_id, due in exported.postponed.items():
                    self.journal.reschedule_feedback(feedback_id, due)
            self._exported = _Exported()
            self._traces.trim()
        return True

    def _open_journal(self) -> None:
        self.journal = Journal(self._path, self._remembered_runs)
        self._traces = OpenTraces(
            self.journal, self._intake.reader, self._mapper, self._pauses, self._waits, self.tally
        )
        self._exported = _Exported()
        self._due: deque[Id] = deque()
        self._started = self._clock()

    @contextmanager
    def _using_journal(self) -> Iterator[None]:
        try:
            yield
        except JournalFull:
            self._refuse("the journal is full; OTELBRIDGE_SPOOL_MB sets its size")
        except sqlite3.Error as error:
            with suppress(OSError, sqlite3.Error):
                self._replace_if_damaged(error)
            self._refuse(f"the journal cannot be written: {error}")

    def _refuse(self, problem: str) -> NoReturn:
        self._refusing = True
        warn(problem, "%s. Requests are answered with 503 for now.", problem)
        raise Unavailable(problem)

    def _replace_if_damaged(self, error: sqlite3.Error) -> bool:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
            return False
        lost = 1
        if journal := getattr(self, "journal", None):
            lost = max(journal.pending_runs, 1)
            journal.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").replace(f"{self._path}.damaged{suffix}")
        self.tally.drop("journal_damaged", lost, f"the journal was damaged, and is kept as {self._path}.damaged")
        self._open_journal()
        return True


def _journal_path(settings: Settings) -> Path:
    """One for each destination, so that what was accepted for one never goes to another."""
    return settings.data_dir / "journal" / f"{sha256(identity_of(settings)[0].encode()).hexdigest()[:16]}.sqlite"


def _locked(path: Path) -> ExitStack:
    try:
        (lock := ExitStack()).enter_context(locked(Path(f"{path}.lock")))
    except AlreadyLocked:
        raise SettingError(f"another sidecar is using {path}. Give this one its own OTELBRIDGE_DATA_DIR") from None
    except OSError as error:
        raise SettingError(f"cannot write to {path.parent}: {error.strerror}. Set OTELBRIDGE_DATA_DIR") from error
    return lock
