"""Choosing runs, and adding them up."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from otelbridge import semconv
from otelbridge.query.dialogue import as_text
from otelbridge.query.errors import QueryError
from otelbridge.query.spans import Feedback, Run, Usage
from otelbridge.query.window import clock
from otelbridge.run import Json

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_CONDITION = re.compile(rf"\s*(.*?)\s*(?:({'|'.join(_COMPARISONS)})=?\s*(.*?))?\s*", re.DOTALL)
_TRUTH = {"true": 1.0, "false": 0.0}

_GROUPINGS: dict[str, Callable[[Run], Iterable[Json]]] = {
    "thread": lambda run: [run.thread_id],
    "assistant": lambda run: [run.assistant_id],
    "type": lambda run: [run.run_type],
    "outcome": lambda run: [run.outcome],
    "name": lambda run: [run.name],
    "model": lambda run: [run.model],
    "tag": lambda run: run.tags or [None],
    "service": lambda run: [run.service],
    "day": lambda run: [clock(run.start_ns)[:10]],
    "hour": lambda run: [clock(run.start_ns)[:13] + ":00"],
    "duration": lambda run: [next((f"< {most} s" for most in (0.1, 1, 10, 100) if run.duration < most), ">= 100 s")],
}


@dataclass(frozen=True)
class FeedbackFilter:
    key: str | None = None
    comparison: str | None = None
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> FeedbackFilter:
        """Reads `helpful`, `helpful=0`, `helpful<0.5` or `tone=rude`. An empty key or `*` stands for any."""
        key, comparison, value = _CONDITION.fullmatch(text).groups()  # type: ignore[union-attr]
        if comparison and (not value or (comparison not in ("=", "!=") and _score(value) is None)):
            raise QueryError(f"{text!r} is not a feedback condition such as helpful, helpful=0, 'helpful<0.5'")
        return cls(None if key in ("", "*") else key, comparison, value or "")

    def matches(self, feedback: Feedback) -> bool:
        if self.key not in (None, feedback.key):
            return False
        if self.comparison is None:
            return True
        if feedback.score is not None and (score := _score(self.value)) is not None:
            return _COMPARISONS[self.comparison](feedback.score, score)
        return feedback.label is not None and self.comparison == ("=" if feedback.label == self.value else "!=")


@dataclass(frozen=True)
class RunFilter:
    """A run matches if everything that is given holds."""

    thread: str | None = None
    assistant: str | None = None
    run_type: str | None = None
    outcome: str | None = None
    name: str | None = None
    model: str | None = None
    """The model asked for, or the one that answered."""
    tags: Sequence[str] = ()
    metadata: Mapping[str, Json] = field(default_factory=dict)
    min_duration: float | None = None
    max_duration: float | None = None
    root: bool = False
    """Only the top run of each turn."""
    feedback: Sequence[FeedbackFilter] = ()

    def matches(self, run: Run) -> bool:
        return (
            self.run_type in (None, run.run_type)
            and self.outcome in (None, run.outcome)
            and self.name in (None, run.name)
            and self.thread in (None, run.thread_id)
            and (self.assistant is None or self.assistant == run.assistant_id)
            and (not self.root or run.is_root)
            and (self.model is None or self.model in (run.model, run.attributes.get(semconv.GEN_AI_RESPONSE_MODEL)))
            and (self.min_duration is None or run.duration >= self.min_duration)
            and (self.max_duration is None or run.duration <= self.max_duration)
            and (not self.tags or set(self.tags) <= set(run.tags))
            and (not self.metadata or _has_metadata(run.metadata, self.metadata))
            and (not self.feedback or all(any(map(wanted.matches, run.feedback)) for wanted in self.feedback))
        )

    def attributes(self) -> dict[str, str]:
        """What a backend can narrow the search by: some span of each matching trace has all of these."""
        wanted = {
            semconv.ASSISTANT_ID: self.assistant,
            semconv.RUN_TYPE: self.run_type,
            semconv.RUN_OUTCOME: self.outcome,
            semconv.RUN_NAME: self.name,
        }
        return {key: value for key, value in wanted.items() if value is not None}


@dataclass
class Total:
    """Time and usage include what ran below the group's runs, and count nothing twice within a group."""

    group: dict[str, str | None]
    runs: int = 0
    errors: int = 0
    duration: float = 0
    usage: Usage = field(default_factory=Usage)


def totals_of(runs_by_trace: Iterable[list[Run]], by: Sequence[str]) -> list[Total]:
    """The dearest group first, then the slowest."""
    groupings = [_grouping(name) for name in by]
    totals: dict[tuple[str | None, ...], Total] = {}
    for runs in runs_by_trace:
        counted: set[tuple[Run, tuple[str | None, ...]]] = set()
        for run in runs:
            keys: list[tuple[str | None, ...]] = [()]
            for grouping in groupings:
                keys = [(*key, as_text(value)) for key in keys for value in grouping(run)]
            for key in keys:
                total = totals.get(key) or totals.setdefault(key, Total(dict(zip(by, key, strict=True))))
                total.runs += 1
                total.errors += run.outcome == "error"
                above = run.parent
                while above and (above, key) not in counted:
                    above = above.parent
                counted.add((run, key))
                if above is None:
                    total.duration += run.duration
                    total.usage = Usage.sum([total.usage, run.total_usage])
    return sorted(totals.values(), key=lambda total: (total.usage.cost or 0, total.duration), reverse=True)


def _grouping(name: str) -> Callable[[Run], Iterable[Json]]:
    if name.startswith("metadata."):
        return lambda run: [run.metadata.get(name.removeprefix("metadata."))]
    if name not in _GROUPINGS:
        raise QueryError(f"runs can be grouped by {', '.join(_GROUPINGS)} or metadata.KEY, not by {name!r}")
    return _GROUPINGS[name]


def _has_metadata(metadata: Mapping[str, Json], wanted: Mapping[str, Json]) -> bool:
    """A value typed on the command line is text, so `7` also matches the number."""
    return all(
        key in metadata and (value in (metadata[key], as_text(metadata[key]), str(metadata[key])))
        for key, value in wanted.items()
    )


def _score(text: str) -> float | None:
    try:
        return _TRUTH[text.lower()] if text.lower() in _TRUTH else float(text)
    except ValueError:
        return None
