"""The runs of one trace, put together from posts and patches in any order."""

import heapq
from collections import Counter
from collections.abc import Collection
from uuid import UUID

from otelbridge.run import Run, thread_of
from otelbridge.sources.langsmith.records import Id, Record, merged, run_of


class Versions:
    """What has arrived for one run. A version with an end outranks one without, and then a patch a post."""

    __slots__ = ("_ranked", "whole")

    def __init__(self, first: Record) -> None:
        self._ranked = {(first.end_ns is not None, first.is_patch): first}
        self.whole = first
        """It is a patch for as long as the post is missing."""

    def add(self, record: Record) -> None:
        rank = record.end_ns is not None, record.is_patch
        self._ranked[rank] = merged([self._ranked[rank], record]) if rank in self._ranked else record
        self.whole = merged(self.records())

    def records(self) -> list[Record]:
        return [self._ranked[rank] for rank in sorted(self._ranked)]


class Tree:
    def __init__(self, trace_id: Id) -> None:
        self.id = trace_id
        self.versions: dict[Id, Versions] = {}

    def add(self, record: Record) -> None:
        if record.id in self.versions:
            self.versions[record.id].add(record)
        else:
            self.versions[record.id] = Versions(record)

    def runs(self, ids: Collection[Id]) -> list[Run]:
        """These runs, linked to their ancestors, in the order in which the mapping wants them."""
        built: dict[Id, Run] = {}
        trace_id = UUID(bytes=self.id)
        for run_id in sorted(ids):
            self._build(run_id, trace_id, built)
        if endless := [run_id for run_id in ids if not built[run_id].end_ns]:
            last_seen = self._last_seen()
            for run_id in endless:
                built[run_id].end_ns = last_seen[run_id]
        return _children_first([built[run_id] for run_id in ids])

    def _last_seen(self) -> dict[Id, int]:
        """The latest time in each run or below it. A run whose end never came lasted at least that long."""
        records, last_seen = (versions.whole for versions in self.versions.values()), dict[Id, int]()
        times = sorted((record.end_ns or record.start_ns or 0, record.id) for record in records)
        for time, run_id in reversed(times):
            while run_id in self.versions and run_id not in last_seen:
                last_seen[run_id] = time
                run_id = self.versions[run_id].whole.parent_id or run_id
        return last_seen

    def _build(self, run_id: Id | None, trace_id: UUID, built: dict[Id, Run]) -> None:
        """Builds a run and its ancestors. Runs that name each other as parents are left unlinked at the top."""
        line: dict[Id, Record] = {}
        while run_id in self.versions and run_id not in built and run_id not in line:
            record = line[run_id] = self.versions[run_id].whole
            run_id = record.parent_id
        parent = built.get(run_id) if run_id else None
        for record in reversed(line.values()):
            if parent or record.parent_id:
                parent_id: UUID | None = parent.id if parent else UUID(bytes=record.parent_id)
            else:  # an export may leave the parent out, and only the run that gives the trace its id is the root
                parent_id = None if record.id == self.id else trace_id
            run = built[record.id] = run_of(record, trace_id, parent_id)
            run.parent, parent = parent, run


def sampling_key(runs: list[Run]) -> str:
    """The first thread in a trace, so that a thread is whole or absent; or else the trace."""
    threads = map(thread_of, sorted(runs, key=lambda run: run.start_ns))
    return next(filter(None, threads), None) or str(runs[0].trace_id)


def _children_first(runs: list[Run]) -> list[Run]:
    """By end time, but with no parent before a child, whatever the clocks say."""
    waiting = Counter(run.parent for run in runs)
    among, ordered = set(runs), []
    ready = sorted((run.end_ns, run.start_ns, run.id.int, run) for run in runs if run not in waiting)
    while ready:
        ordered.append(run := heapq.heappop(ready)[-1])
        if (parent := run.parent) is not None and parent in among:
            waiting[parent] -= 1
            if not waiting[parent]:
                heapq.heappush(ready, (parent.end_ns, parent.start_ns, parent.id.int, parent))
    return ordered
