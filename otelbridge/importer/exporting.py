"""The second pass: a trace at a time, from the staging area to the destination."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from otelbridge import semconv
from otelbridge.delivery import Delivery
from otelbridge.diagnostics import contain
from otelbridge.ids import span_id_of
from otelbridge.importer.staging import Staging
from otelbridge.mapping import Mapper
from otelbridge.run import Feedback, Run, assistant_of, thread_of
from otelbridge.settings import Settings
from otelbridge.sources.exports.files import parse
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Id, Record
from otelbridge.sources.langsmith.times import LATEST_NS
from otelbridge.sources.langsmith.tree import Tree, sampling_key
from otelbridge.span import Span, SpanAddress
from otelbridge.storage.pauses import MemoryPauses

_BACKLOG_BYTES = 24 * 1024 * 1024
_SERVICE = "langsmith"


class Undelivered(Exception):
    pass


@dataclass
class Summary:
    runs: int = 0
    traces: int = 0
    threads: int = 0
    feedback: int = 0
    incomplete: int = 0
    unsampled: int = 0
    earliest_ns: int = LATEST_NS


class Destination:
    """Holds the import back to the pace of the backend, and gives up once that takes nothing for `patience` seconds."""

    def __init__(self, settings: Settings, patience: float) -> None:
        self._delivery = Delivery(settings)
        self._patience = patience

    def add(self, span: Span, service: str) -> None:
        self._delivery.add([span], service)
        sender = self._delivery.outlet.sender
        if sender.problem or sender.in_memory()[1] > _BACKLOG_BYTES:
            self.wait()

    def wait(self) -> None:
        """Returns once the destination has everything so far. Raises Undelivered."""
        exported, deadline = -1, 0.0
        while True:
            drained, stats = self._delivery.flush(min(self._patience, 1)), self._delivery.stats()
            if lost := sum(stats["dropped"].values()):
                raise Undelivered(f"{lost:,} spans were lost ({', '.join(stats['dropped'])}): {stats['problem'] or ''}")
            if drained:
                return
            if stats["exported"] > exported:
                exported, deadline = stats["exported"], time.monotonic() + self._patience
            if time.monotonic() >= deadline:
                raise Undelivered(f"{stats['problem'] or 'the destination does not answer'}. It has {exported:,} spans")

    def close(self) -> None:
        self._delivery.shutdown(0)


class Exporter:
    def __init__(
        self, settings: Settings, project: str | None, destination: Destination | None, complain: Callable[[str], None]
    ) -> None:
        self._mapper = Mapper(settings, MemoryPauses(), imported=True)
        self._project = project
        self._destination = destination
        self._complain = complain
        self.summary = Summary()

    def export(self, staging: Staging, reader: Reader, advance: Callable[[int], None]) -> None:
        for trace_id, texts in staging.traces():
            tree, feedback, records = Tree(trace_id), {}, 0
            for text in texts:
                records += 1
                if isinstance(record := parse(reader.read(text).value), Record):
                    tree.add(record)
                else:
                    feedback[record[0].id] = record
            runs = tree.runs(tree.versions)
            if runs and not self._mapper.settings.sampling.keeps(sampling_key(runs)):
                self.summary.unsampled += len(runs)
            else:
                self.summary.threads += staging.count_new_threads(self._export_runs(runs, trace_id))
                self._export_feedback(feedback.values(), runs, trace_id)
            advance(records)
        if self._destination:
            self._destination.wait()

    def _export_runs(self, runs: list[Run], trace_id: Id) -> set[str]:
        """Returns their threads."""
        mapping, summary, threads, before = self._mapper.trace(trace_id), self.summary, set(), self.summary.runs
        for run in runs:
            if not run.start_ns:
                self._complain(f"run {run.id}: it has a patch, but no post and no time")
                continue
            run.project = self._project or run.project
            try:
                span = mapping.map(run)
            except Exception as error:
                contain(error)
                self._complain(f"run {run.id}: it could not be made into a span")
                continue
            self._send(span, run.project)
            threads.add(span.attributes.get(semconv.THREAD_ID))
            summary.runs += 1
            summary.incomplete += run.outcome == "incomplete"
            summary.earliest_ns = min(summary.earliest_ns, run.start_ns)
        summary.traces += summary.runs > before
        return {thread for thread in threads if isinstance(thread, str)}

    def _export_feedback(self, given: Iterable[tuple[Feedback, Id | None]], runs: list[Run], trace_id: Id) -> None:
        for feedback, stated_trace in given:
            run = next((run for run in runs if run.id == feedback.run_id), None)
            judged = SpanAddress(trace_id, span_id_of(feedback.run_id)) if run or stated_trace else None
            feedback = replace(feedback, time_ns=feedback.time_ns or (run.end_ns if run else 0) or time.time_ns())
            span = self._mapper.feedback(feedback, judged, thread_of(run), assistant_of(run))
            self._send(span, run.project if run else self._project)
            self.summary.feedback += 1

    def _send(self, span: Span, project: str | None) -> None:
        if self._destination:
            self._destination.add(span, project[:256] if project else _SERVICE)
