"""Runs evaluators over subjects, and adds up what they say."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction
from time import time_ns
from typing import NamedTuple
from uuid import UUID, uuid5

from otelbridge.evals import EvalError
from otelbridge.evals.examples import require_every_span
from otelbridge.evals.subjects import Subject
from otelbridge.masking import Masker
from otelbridge.run import Feedback


class Score(NamedTuple):
    evaluator: str
    key: str
    score: float | None
    """None if the evaluator failed. The comment then says how."""
    comment: str | None = None

    def as_feedback(self, subject: Subject) -> Feedback:
        """The id is the same each time, so that a later verdict replaces an earlier one."""
        run_id, label = UUID(subject.run.id), "error" if self.score is None else None
        feedback_id = uuid5(run_id, ascii((subject.level, self.evaluator, self.key)))
        return Feedback(feedback_id, run_id, self.key, time_ns(), self.score, label, self.comment)


class Evaluator(NamedTuple):
    name: str
    key: str
    """For its errors, and for scores that come with no key."""
    score: Callable[[Subject], list[Score]]


def scores_of(
    subjects: Sequence[Subject], evaluators: Sequence[Evaluator], jobs: int = 1
) -> Iterator[tuple[Subject, list[Score]]]:
    def scored(subject: Subject) -> tuple[Subject, list[Score]]:
        return subject, [score for evaluator in evaluators for score in _attempt(evaluator, subject)]

    if jobs == 1:
        yield from map(scored, subjects)
    else:
        with ThreadPoolExecutor(jobs) as pool:
            yield from pool.map(scored, subjects)


def failure_text(error: BaseException) -> str:
    """A provider's error may quote the key that it refused."""
    return Masker().text(str(error) if isinstance(error, EvalError) else f"{type(error).__name__}: {error}")


def _attempt(evaluator: Evaluator, subject: Subject) -> list[Score]:
    try:
        require_every_span(subject)
        return evaluator.score(subject)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit(0) in an evaluator must not end the check as a pass
        return [Score(evaluator.name, evaluator.key, None, failure_text(error))]


@dataclass
class Row:
    evaluator: str
    key: str
    least: float | None
    """The mean that it has to reach."""
    scored: int = 0
    errors: int = 0
    total: Fraction = Fraction()
    """Exact, so that ten scores of 0.1 reach a bar of 0.1."""

    @property
    def mean(self) -> float | None:
        return float(self.total / self.scored) if self.scored else None

    @property
    def is_under(self) -> bool:
        return self.least is not None and self.mean is not None and self.mean < self.least


@dataclass
class Report:
    bars: Mapping[str | None, float]
    """The least mean for each key. The one under None is for all other keys."""
    checked: int = 0
    rows: dict[tuple[str, str], Row] = field(default_factory=dict)

    def add(self, scores: list[Score]) -> None:
        self.checked += 1
        for evaluator, key, score, _ in scores:
            if (row := self.rows.get((evaluator, key))) is None:
                row = self.rows[evaluator, key] = Row(evaluator, key, self._bar(key))
            if score is None:
                row.errors += 1
            else:
                row.scored += 1
                row.total += Fraction(repr(score))

    def is_poor(self, score: Score) -> bool:
        bar = self._bar(score.key)
        return score.score is None or score.score < (1 if bar is None else bar)

    def failures(self) -> list[str]:
        """Why the check fails. Empty if it passes."""
        if not self.checked:
            return ["nothing matched, so nothing was checked"]
        rows = self.rows.values()
        unscored = self.bars.keys() - {None, *(row.key for row in rows)}
        return [
            *(f"{row.key} is {row.mean:.4g}, under {row.least:g}" for row in rows if row.is_under),
            *(f"{row.key} could not score {row.errors:,} of {self.checked:,}" for row in rows if row.errors),
            *(f"no evaluator gave a score named {key}" for key in sorted(map(str, unscored))),
        ]

    def _bar(self, key: str) -> float | None:
        return self.bars.get(key, self.bars.get(None))
