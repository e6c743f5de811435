"""The runs of one trace, put together from posts and patches in any order."""

import heapq
from collections import Counter
from collections.abc import Collection
from uuid import UUID

from otelbridge.run import Run
from otelbridge.sources.langsmith.records import Id, Record, merged, run_of


class Versions:
    """What has arrived for one run. Patches outrank posts, and a version with an end outranks one without."""

    __slots__ = ("_ranked", "_whole")

    def __init__(self) -> None:
        self._ranked: dict[tuple[bool, bool], Record] = {}
        self._whole: Record | None = None

    def add(self, record: Record) -> None:
        rank = record.is_patch, record.end_ns is not None
        self._ranked[rank] = merged([self._ranked[rank], record]) if rank in self._ranked else record
        self._whole = None

    def records(self) -> list[Record]:
        return [self._ranked[rank] for rank in sorted(self._ranked)]

    @property
    def whole(self) -> Record:
        """It is a patch for as long as the post is missing."""
        if self._whole is None:
            self._whole = merged(self.records())
        return self._whole


class Tree:
    def __init__(self, trace_id: Id) -> None:
        self.id = trace_id
        self.versions: dict[Id, Versions] = {}

    def add(self, record: Record) -> None:
        if (versions := self.versions.get(record.id)) is None:
            versions = self.versions[record.id] = Versions()
        versions.add(record)

    def runs(self, ids: Collection[Id]) -> list[Run]:
        """These runs, linked to their ancestors, in the order in which the mapping wants them."""
        built: dict[Id, Run] = {}
        trace_id = UUID(bytes=self.id)
        for run_id in sorted(ids):
            self._build(run_id, trace_id, built)
        return _children_first([built[run_id] for run_id in ids])

    def _build(self, run_id: Id | None, trace_id: UUID, built: dict[Id, Run]) -> None:
        """Builds a run and its ancestors. Runs that name each other as parents are left unlinked at the top."""
        line: dict[Id, Record] = {}
        while run_id in self.versions and run_id not in built and run_id not in line:
            record = line[run_id] = self.versions[run_id].whole
            run_id = record.parent_id
        parent = built.get(run_id) if run_id else None
        for record in reversed(line.values()):
            # An export may leave the parent out. Only the run that gives the trace its id is the root.
            above = record.parent_id or (None if record.id == self.id else self.id)
            parent_id = parent.id if parent else UUID(bytes=above) if above else None
            run = built[record.id] = run_of(record, trace_id, parent_id)
            run.parent, parent = parent, run


def _children_first(runs: list[Run]) -> list[Run]:
    """By end time, but with no parent before a child, whatever the clocks say."""
    waiting = Counter(run.parent for run in runs)
    among, ordered = set(runs), []
    ready = sorted((run.end_ns or run.start_ns, run.start_ns, run.id.int, run) for run in runs if run not in waiting)
    while ready:
        ordered.append(run := heapq.heappop(ready)[-1])
        if (parent := run.parent) is not None and parent in among:
            if parent.outcome == "incomplete":  # it lasted at least as long as its children
                parent.end_ns = max(parent.end_ns, run.end_ns, run.start_ns)
            waiting[parent] -= 1
            if not waiting[parent]:
                heapq.heappush(ready, (parent.end_ns, parent.start_ns, parent.id.int, parent))
    return ordered
