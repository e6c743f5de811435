"""A conversation: its traces, and the turns in them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from otelbridge import semconv
from otelbridge.query import dialogue
from otelbridge.query.spans import Feedback, Run, Span, StoreCall, Usage
from otelbridge.query.traces import Trace, by_start
from otelbridge.query.window import SECOND_NS, moment
from otelbridge.run import Json

type TurnKind = Literal["assistant run", "graph run", "chain", "model call", "tool call", "retrieval"]

_BARE_KINDS: dict[str, TurnKind] = {
    "llm": "model call",
    "embedding": "model call",
    "tool": "tool call",
    "retriever": "retrieval",
}


@dataclass(eq=False)
class Turn:
    """One top run with everything below it."""

    trace: Trace
    tops: list[Run]
    """The top run, then any runs whose parent is missing. Only the latter, if the top run has not arrived."""
    number: int = 1

    @property
    def root(self) -> Run:
        return self.tops[0]

    @property
    def has_root(self) -> bool:
        return self.root not in self.trace.strays

    @cached_property
    def spans(self) -> list[Span]:
        return [span for _, span in self.walk()]

    @cached_property
    def runs(self) -> list[Run]:
        return [span for span in self.spans if type(span) is Run]

    @property
    def store_calls(self) -> list[StoreCall]:
        return [span for span in self.spans if type(span) is StoreCall]

    @property
    def graphs(self) -> list[Run]:
        """The graphs that are not inside another: the root itself, or those that it wraps."""
        return [run for run in self.runs if run.role == "graph" and (run.node is None or run is self.root)]

    @property
    def kind(self) -> TurnKind:
        if self.root.role == "graph" or (self.root.node and not self.has_root):
            return "assistant run" if self.root.assistant_id else "graph run"
        return _BARE_KINDS.get(self.root.run_type, "chain")

    @property
    def outcome(self) -> str:
        """The root's, except that a wrapper around a paused graph counts as interrupted."""
        if not self.has_root:
            return "incomplete"
        return "interrupted" if self.root.outcome == "success" and self._paused else self.root.outcome

    @property
    def resumed(self) -> bool:
        return any(graph.resumed for graph in self.graphs[:1])

    @property
    def interrupts(self) -> list[Json]:
        return self._paused.interrupts if self._paused else []

    @cached_property
    def said(self) -> str | None:
        """What the user said, or gave to a paused graph. Input that is no message comes as JSON."""
        written = dialogue.last_written(self.root.attributes.get(semconv.RUN_INPUT), "user")
        return written or dialogue.said(self.root.inputs)

    @cached_property
    def answered(self) -> str | None:
        """The final answer, if there was one. Output that is no message comes as JSON."""
        if not self.has_root:
            return None
        written = dialogue.last_written(self.root.attributes.get(semconv.RUN_OUTPUT), "assistant")
        return written or dialogue.answered(self.root.outputs, self.root.inputs, paused=self.outcome == "interrupted")

    @property
    def feedback(self) -> list[Feedback]:
        return [feedback for run in self.runs for feedback in run.feedback]

    @property
    def start_ns(self) -> int:
        return self.root.start_ns

    @property
    def end_ns(self) -> int:
        return max(run.end_ns for run in self.tops)

    @property
    def start(self) -> datetime:
        return moment(self.start_ns)

    @property
    def duration(self) -> float:
        return (self.end_ns - self.start_ns) / SECOND_NS

    @cached_property
    def usage(self) -> Usage:
        return Usage.sum(run.usage for run in self.runs)

    def walk(self) -> Iterator[tuple[int, Span]]:
        for top in self.tops:
            yield from top.walk()

    @property
    def _paused(self) -> Run | None:
        return next((graph for graph in self.graphs[-1:] if graph.outcome == "interrupted"), None)


@dataclass(eq=False, repr=False)
class Thread:
    id: str
    traces: list[Trace]
    """Oldest first, each without the spans of other threads."""
    notices: list[str] = field(default_factory=list)
    """Whatever a user should know about how complete this is."""
    gaps: list[str] = field(default_factory=list)
    """The notices that tell of something left out of this thread, without those that hold for every search."""

    def __repr__(self) -> str:
        return f"<Thread {self.id!r}: {len(self.turns)} turns>"

    @cached_property
    def turns(self) -> list[Turn]:
        return turns_of(self.traces)

    @property
    def runs(self) -> list[Run]:
        return [run for trace in self.traces for run in trace.runs]

    @property
    def assistant_ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (run.assistant_id for run in self.runs))))

    @property
    def feedback(self) -> list[Feedback]:
        return [feedback for run in self.runs for feedback in run.feedback]

    @property
    def errors(self) -> int:
        """The turns in which something failed, even if the turn recovered."""
        return sum(any(run.outcome == "error" for run in turn.runs) for turn in self.turns)

    @property
    def pauses(self) -> int:
        return sum(turn.outcome == "interrupted" for turn in self.turns)

    @property
    def start_ns(self) -> int:
        return self.turns[0].start_ns

    @property
    def end_ns(self) -> int:
        return max(turn.end_ns for turn in self.turns)

    @property
    def duration(self) -> float:
        """The seconds spent in turns, without the waits between them."""
        return sum(turn.duration for turn in self.turns)

    @property
    def usage(self) -> Usage:
        return Usage.sum(turn.usage for turn in self.turns)


def turns_of(traces: Iterable[Trace]) -> list[Turn]:
    """Numbered from 1, oldest first."""
    turns = sorted((turn for trace in traces for turn in _turns_in(trace)), key=by_start)
    for number, turn in enumerate(turns, 1):
        turn.number = number
    return turns


def _turns_in(trace: Trace) -> list[Turn]:
    turns, stack = list[Turn](), trace.tops[::-1]
    while stack:
        if type(span := stack.pop()) is not Run:
            stack += span.children[::-1]
        elif span not in trace.strays:
            turns.append(Turn(trace, [span]))
    rootless = Turn(trace, [])
    for stray in sorted(trace.strays.intersection(trace.runs), key=by_start):
        around = [turn for turn in turns if turn.start_ns <= stray.start_ns <= turn.root.end_ns]
        (around[0] if around else turns[0] if len(turns) == 1 else rootless).tops.append(stray)
    return [*turns, rootless] if rootless.tops else turns
