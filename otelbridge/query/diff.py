"""Compares two traces: which runs there are, under which others, in what order, and how they ended."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

from otelbridge import semconv
from otelbridge.query.spans import Run, Usage
from otelbridge.query.traces import Trace, by_start


class Difference(NamedTuple):
    kind: Literal["removed", "added", "outcome", "order"]
    path: str
    detail: str = ""


@dataclass
class PathTotals:
    """The runs at one path in one trace, with what ran below them."""

    runs: int = 0
    duration: float = 0
    usage: Usage = field(default_factory=Usage)


@dataclass
class Comparison:
    differences: list[Difference]
    """Empty if the structure is the same. Ids, content, tokens and time are not structure."""
    paths: dict[tuple[str, ...], tuple[PathTotals, PathTotals]]
    """By the names from the top down, in the order of a tree."""


def compare(first: Trace, second: Trace) -> Comparison:
    trees = _Tree(first), _Tree(second)
    paths: dict[tuple[str, ...], tuple[PathTotals, PathTotals]] = {}
    for side, tree in enumerate(trees):
        for run, path in tree.paths.items():
            totals = paths.setdefault(path, (PathTotals(), PathTotals()))[side]
            totals.runs += 1
            totals.duration += run.duration
            totals.usage = Usage.sum([totals.usage, run.total_usage])
    rank = {path: position for position, path in enumerate(paths)}
    in_order = sorted(paths, key=lambda path: [rank[path[:depth]] for depth in range(1, len(path) + 1)])
    return Comparison(list(_differences(*trees)), {path: paths[path] for path in in_order})


class _Tree:
    """A trace's runs, without the spans between them."""

    def __init__(self, trace: Trace) -> None:
        self.children: defaultdict[Run | None, list[Run]] = defaultdict(list)
        self.paths: dict[Run, tuple[str, ...]] = {}
        for run in trace.runs:
            self.children[run.parent].append(run)
            self.paths[run] = (*(self.paths[run.parent] if run.parent else ()), run.name)
        self.shapes: dict[Run, int] = {}
        for run in reversed(trace.runs):
            below = sorted(self.shapes[child] for child in self.children[run])
            self.shapes[run] = hash((_label(run), run.outcome, *below))

    def path(self, run: Run | None) -> str:
        return " > ".join(self.paths[run]) if run else "(top)"

    def stages(self, parent: Run | None) -> dict[Run, int]:
        """Numbers the children in order. Those that could have run side by side share a number."""
        stages, stage, reached, previous = {}, 0, 0, None
        for run in sorted(self.children[parent], key=by_start):
            stage += previous is not None and run.start_ns >= reached and not _are_parallel(previous, run)
            stages[run], reached, previous = stage, max(reached, run.end_ns), run
        return stages


def _differences(first: _Tree, second: _Tree) -> Iterator[Difference]:
    pending: deque[tuple[Run | None, Run | None]] = deque([(None, None)])
    while pending:
        parents = pending.popleft()
        before, after = first.stages(parents[0]), second.stages(parents[1])
        pairs = _pair_off(before, after, first.shapes.__getitem__, second.shapes.__getitem__, {})
        pairs = _pair_off(before, after, _label, _label, pairs)
        matched = set(pairs.values())
        yield from (Difference("removed", first.path(run), run.run_type) for run in before if run not in pairs)
        yield from (Difference("added", second.path(run), run.run_type) for run in after if run not in matched)
        if len(pairs) == len(before) == len(after):
            stages = sorted((before[old], after[new]) for old, new in pairs.items())
            if any(later < earlier for (_, earlier), (_, later) in pairwise(stages)):
                orders = (", ".join(run.name for run in runs) for runs in (before, after))
                yield Difference("order", first.path(parents[0]), " became ".join(orders))
        for old, new in pairs.items():
            if old.outcome != new.outcome:
                yield Difference("outcome", first.path(old), f"{old.outcome} became {new.outcome}")
        pending += pairs.items()


def _pair_off(
    before: dict[Run, int],
    after: dict[Run, int],
    old_key: Callable[[Run], Hashable],
    new_key: Callable[[Run], Hashable],
    pairs: dict[Run, Run],
) -> dict[Run, Run]:
    """Adds to `pairs` the runs that have equal keys, in order."""
    taken, free = set(pairs.values()), defaultdict[Hashable, deque[Run]](deque)
    for run in after:
        if run not in taken:
            free[new_key(run)].append(run)
    return pairs | {run: free[old_key(run)].popleft() for run in before if run not in pairs and free[old_key(run)]}


def _label(run: Run) -> tuple[str, str]:
    return run.name, run.run_type


def _are_parallel(one: Run, other: Run) -> bool:
    """True where the framework picks the order: within a graph step, a RunnableParallel, or a node's tool calls."""
    if one.role == other.role == "node":
        return one.attributes.get(semconv.GRAPH_STEP) == other.attributes.get(semconv.GRAPH_STEP)
    if one.run_type == other.run_type == "tool":
        return all(semconv.GEN_AI_TOOL_CALL_ID in run.attributes for run in (one, other)) and one.node is not None
    return all(any(tag.startswith("map:key:") for tag in run.tags) for run in (one, other))
