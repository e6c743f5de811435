"""A trace that is still arriving, and when each of its runs is final."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from otelbridge import semconv
from otelbridge.diagnostics import contain
from otelbridge.mapping import Mapper
from otelbridge.run import Run
from otelbridge.sidecar.journal import Known, State
from otelbridge.sources.langsmith.json_text import encode
from otelbridge.sources.langsmith.records import Id, Record, metadata_of
from otelbridge.sources.langsmith.tree import Tree, Versions, sampling_key
from otelbridge.span import Span

_MEMORY_PER_BYTE = 3  # decoded JSON, and the mapping's copy of it
_MEMORY_PER_RECORD = 1500


@dataclass(frozen=True)
class Waits:
    """In seconds."""

    settle: float = 1.0
    """For overlapping requests to land, after a run looks finished."""
    gap: float = 60.0
    """For a missing post, parent or child's end. Clients retry a request for half of this."""
    end: float = 2 * 3600
    """For a run's end, from the last news of its trace."""


class OpenTrace:
    """Everything here can be rebuilt from the journal, so the sidecar may forget it at any time."""

    def __init__(self, trace_id: Id, mapper: Mapper, recall: Callable[[Id], Known | None]) -> None:
        self.id = trace_id
        self.pending: dict[Id, float] = {}
        """When each run that is not exported yet was last heard of."""
        self.last_heard = 0.0
        self.due = math.inf
        self.memory = 0
        self.journal_bytes = self.snapshot_bytes = 0
        self._tree = Tree(trace_id)
        self._mapper = mapper
        self._mapping = mapper.trace(trace_id)
        self._recall = recall
        self._sampled: bool | None = None

    def __contains__(self, run_id: Id) -> bool:
        return run_id in self._tree.versions

    def add(self, record: Record, size: int, arrived: float) -> None:
        if record.id not in self._tree.versions or record.id in self.pending:
            self._tree.add(record)
            self.pending[record.id] = arrived
            self.memory += size * _MEMORY_PER_BYTE + _MEMORY_PER_RECORD
        self.last_heard = max(self.last_heard, arrived)

    def resume(self) -> None:
        """After a reload: tells the mapping again what the exported runs said about their ancestors."""
        exported = {run: known for run in self.pending if (known := self._recall(run)) and known.state}
        for run_id, known in exported.items():
            self._sampled = known.state != State.UNSAMPLED
            del self.pending[run_id]
            self._shed_content(run_id, has_usage=known.has_usage)
        for run in self._tree.runs(exported):
            self._map(run)

    def final_runs(self, now: float, waits: Waits, listening_since: float) -> tuple[list[Id], float]:
        """The runs to export now, and when to look again."""
        # While the sidecar was down, clients could not tell it anything.
        expiry = max(self.last_heard + waits.end, listening_since + min(waits.gap, waits.end))
        due: dict[Id, float] = {}
        rooted: dict[Id | None, bool] = {None: True}
        records = [self._tree.versions[run_id].whole for run_id in self.pending]
        for record in records:
            has_gap = record.is_patch or not (rooted.get(record.parent_id) or self._is_rooted(record.parent_id, rooted))
            wait = waits.gap if has_gap else waits.settle
            due[record.id] = min(self.pending[record.id] + wait, expiry) if record.end_ns else expiry
        for record in records:  # what a child has to say about its ancestors is worth waiting for
            while (parent := record.parent_id) in due and parent is not None:
                if (later := min(due[record.id], self.pending[parent] + waits.gap)) <= due[parent]:
                    break
                due[parent], record = later, self._tree.versions[parent].whole
        final = [run_id for run_id, time in due.items() if time <= now]
        return final, min((time for time in due.values() if time > now), default=math.inf)

    def export(self, ids: list[Id]) -> Iterator[tuple[Id, Span | None, Known]]:
        """A run comes without a span if it is not sampled, or cannot be mapped."""
        runs, stays_open = self._tree.runs(ids), len(ids) < len(self.pending)
        for run in runs:
            self._adopt(run)
        if self._sampled is None and runs:
            self._sampled = self._mapper.settings.sampling.keeps(sampling_key(runs))
        for run in runs:
            span = self._map(run) if self._sampled and run.start_ns else None
            said: dict[str, Any] = span.attributes if span else {}
            has_usage = semconv.GEN_AI_USAGE_INPUT_TOKENS in said or semconv.COST_USD in said
            del self.pending[run_id := run.id.bytes]
            if stays_open:
                self._shed_content(run_id, has_usage=has_usage)
            state = State.TIMED_OUT if run.outcome == "incomplete" else State.EXPORTED
            names = said.get(semconv.THREAD_ID), said.get(semconv.ASSISTANT_ID), said.get(semconv.PROJECT_NAME)
            yield run_id, span, Known(self.id, state if self._sampled else State.UNSAMPLED, *names, has_usage)

    def snapshot(self) -> Iterator[bytes]:
        """Records that rebuild the trace, without the content that has been exported."""
        return (encode(record.fields) for versions in self._tree.versions.values() for record in versions.records())

    def _map(self, run: Run) -> Span | None:
        try:
            return self._mapping.map(run)
        except Exception as error:
            contain(error)
            return None

    def _adopt(self, run: Run) -> None:
        """A run that comes after its trace was closed takes its thread and assistant from the journal."""
        while run.parent:
            run = run.parent
        if run.parent_id and (known := self._recall(run.parent_id.bytes)) and known.state:
            inherited = {"thread_id": known.thread, "assistant_id": known.assistant}
            run.parent = Run(run.parent_id, run.trace_id, "", "", 0, metadata=inherited)
            if self._sampled is None:
                self._sampled = known.state != State.UNSAMPLED

    def _is_rooted(self, run_id: Id | None, rooted: dict[Id | None, bool]) -> bool:
        """Whether the run and all its ancestors have been heard of."""
        line = []
        while run_id not in rooted and run_id is not None:
            rooted[run_id] = False
            line.append(run_id)
            if run_id in self:
                run_id = self._tree.versions[run_id].whole.parent_id
            else:
                rooted[run_id] = bool((known := self._recall(run_id)) and known.state)
        rooted.update(dict.fromkeys(line, rooted[run_id]))
        return rooted[run_id]

    def _shed_content(self, run_id: Id, *, has_usage: bool) -> None:
        whole = self._tree.versions[run_id].whole
        metadata = metadata_of(whole.fields)
        if has_usage:  # it may have been in the outputs, and a wrapper above must not count it again
            metadata = {"usage_metadata": {"input_tokens": 0}} | metadata
        fields = whole.fields | {"inputs": None, "outputs": None, "events": None, "extra": {"metadata": metadata}}
        self._tree.versions[run_id] = Versions(replace(whole, fields=fields))
