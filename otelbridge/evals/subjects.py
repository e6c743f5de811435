"""What a dataset holds and a check scores: the runs, steps, turns or threads that the filters choose."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from otelbridge.query import Reader, Results, Run, RunFilter, Thread, Trace, Turn
from otelbridge.query.threads import turns_of
from otelbridge.query.traces import by_start
from otelbridge.settings import Sampling

type Level = Literal["run", "step", "turn", "thread"]

_GROWTH = 8


@dataclass(frozen=True)
class Subject:
    level: Level
    scope: Turn | Thread
    """A run or a step stands here as a turn with itself at the top."""

    @property
    def turns(self) -> list[Turn]:
        return self.scope.turns if isinstance(self.scope, Thread) else [self.scope]

    @property
    def run(self) -> Run:
        """The run that takes its feedback. A thread's is the top run of its latest turn."""
        return self.turns[-1].root

    @property
    def id(self) -> str:
        return self.scope.id if isinstance(self.scope, Thread) else self.run.id

    @property
    def start_ns(self) -> int:
        return self.run.start_ns

    def __str__(self) -> str:
        return f"{self.level} {self.id}"


@dataclass(frozen=True)
class Selection:
    level: Level
    where: RunFilter
    run_ids: Sequence[str] = ()
    sample: float = 1.0

    def subjects(self, reader: Reader, limit: int | None = None) -> Results[Subject]:
        """The latest `limit` of them, oldest first."""
        wanted = limit
        while True:
            found = self._found(reader, wanted)
            # A run that was traced live and also imported can be in two traces.
            chosen = sorted({each.id: each for each in found if self._is_sampled(each)}.values(), key=by_start)
            if wanted is None or limit is None or len(chosen) > limit or not found.more:
                return Results(chosen[-limit:] if limit else chosen, found.notices)
            wanted *= _GROWTH  # many runs make one turn

    def _found(self, reader: Reader, limit: int | None) -> Results[Subject]:
        where = self.where
        if self.level == "step":  # these describe the call itself, and the others may describe a run above it
            where = replace(where, outcome=None, model=None, min_duration=None, max_duration=None)
        if self.run_ids:
            runs = Results(filter(where.matches, map(reader.run, self.run_ids)), [])
        elif self.level == "thread":
            threads = reader.threads(where, limit=limit)
            return Results((Subject("thread", thread) for thread in threads), threads.notices, more=threads.more)
        else:
            runs = reader.runs(where, limit=limit)
        return Results((Subject(self.level, s) for s in self._scopes(reader, runs)), runs.notices, more=runs.more)

    def _scopes(self, reader: Reader, runs: list[Run]) -> Iterator[Turn | Thread]:
        chosen = set(runs)
        traces: list[Trace] = list(dict.fromkeys(run.trace for run in runs))
        if self.level == "thread":
            for thread_id in {run.thread_id for run in runs if run.thread_id}:
                yield from reader.threads(RunFilter(thread=thread_id))
        elif self.level == "turn":
            yield from (turn for turn in turns_of(traces) if not chosen.isdisjoint(turn.runs))
        elif self.level == "run":
            yield from (Turn(run.trace, [run]) for run in runs)
        else:
            where = self.where
            own = RunFilter(
                outcome=where.outcome,
                model=where.model,
                min_duration=where.min_duration,
                max_duration=where.max_duration,
            )
            for trace in traces:
                chosen.update(run for run in trace.runs if run.parent in chosen)  # parents come first
                yield from (
                    Turn(trace, [call]) for call in steps_in(trace.runs) if call in chosen and own.matches(call)
                )

    def _is_sampled(self, subject: Subject) -> bool:
        """By thread. The prefix keeps this draw apart from the one that decided whether to export it."""
        return self.sample == 1 or Sampling(self.sample).keeps(f"check {subject.run.thread_id or subject.run.trace.id}")


def steps_in(runs: Iterable[Run]) -> list[Run]:
    """The model calls, without any that only wrap another."""
    calls = [run for run in runs if run.run_type == "llm"]
    wrappers = {call.parent for call in calls}
    return [call for call in calls if call not in wrappers]
