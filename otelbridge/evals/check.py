"""A check from start to end: scoring, publishing, and what is printed."""

import json
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from otelbridge.evals import EvalError
from otelbridge.evals.scoring import Evaluator, Report, Row, Score, scores_of
from otelbridge.evals.subjects import Subject
from otelbridge.query import QueryError, units
from otelbridge.query.screen import Cell, Screen
from otelbridge.run import Json

if TYPE_CHECKING:
    from otelbridge.evals.feedback import Publisher
    from otelbridge.evals.follow import Follower

_MOST_SHOWN = 20
_LONGEST_COMMENT = 300


@dataclass
class Check:
    evaluators: Sequence[Evaluator]
    report: Report
    publisher: Publisher | None = None
    jobs: int = 1
    as_json: bool = False
    _noted: set[str] = field(default_factory=set)

    def once(self, subjects: Sequence[Subject], level: str) -> None:
        scored = list(self._scored(subjects))
        if self.as_json:
            results = [_result(subject, scores) for subject, scores in scored]
            _print_json({**self._summary(), "results": results})
            return
        poor = [(subject, score) for subject, scores in scored for score in scores if self.report.is_poor(score)]
        poor.sort(key=lambda pair: -1 if pair[1].score is None else pair[1].score)
        with Screen() as screen:
            for subject, score in poor[:_MOST_SHOWN]:
                screen.line(*_verdict(subject, score))
            if len(poor) > _MOST_SHOWN:
                screen.line((f"and {len(poor) - _MOST_SHOWN:,} more; --json has them all", "dim"))
            if poor:
                screen.line()
        self._print_table(level)

    def follow(self, follower: Follower, level: str, stop: threading.Event, interval: float, limit: int | None) -> None:
        """Until `stop` is set, or `limit` subjects are scored. Only the first poll has to reach the backend."""
        subjects = follower.poll(self.note)
        self.note(f"Following new {level}s. Press Ctrl-C to stop.")
        while self.report.checked != limit and (subjects or not stop.wait(interval)) and not stop.is_set():
            if subjects:
                room = min(self.jobs, limit - self.report.checked) if limit else self.jobs
                self._score_arrivals(follower, subjects[:room])
                del subjects[:room]
                continue
            try:
                subjects = follower.poll(self.note)
            except QueryError as error:
                self.note(f"{error} Still trying.")
        if not self.as_json:
            self._print_table(level)

    def note(self, notice: str) -> None:
        if notice not in self._noted:
            self._noted.add(notice)
            print(units.printable(notice), file=sys.stderr, flush=True)

    def _score_arrivals(self, follower: Follower, subjects: list[Subject]) -> None:
        for subject, scores in list(self._scored(subjects)):
            if self.publisher and not self.publisher.send():
                raise EvalError("scores cannot be published: the spool is full or cannot be written")
            follower.mark_scored(subject)
            if self.as_json:
                _print_json(_result(subject, scores))
            else:
                with Screen() as screen:
                    for score in scores:
                        screen.line(*_verdict(subject, score, is_poor=self.report.is_poor(score)))

    def _scored(self, subjects: Sequence[Subject]) -> Iterator[tuple[Subject, list[Score]]]:
        with redirect_stdout(sys.stderr):  # what an evaluator prints must not end up in our JSON
            for subject, scores in scores_of(subjects, self.evaluators, self.jobs):
                self.report.add(scores)
                if self.publisher:
                    for score in scores:
                        self.publisher.add(score.as_feedback(subject), subject.run)
                yield subject, scores

    def _summary(self) -> dict[str, Json]:
        names = "evaluator", "key", "scored", "errors", "mean"
        rows = [
            {name: getattr(row, name) for name in names} | {"fail_under": row.least}
            for row in self.report.rows.values()
        ]
        failures = self.report.failures()
        return {"passed": not failures, "failures": failures, "checked": self.report.checked, "scores": rows}

    def _print_table(self, level: str) -> None:
        with Screen(right=(1, 2, 3, 4)) as screen:
            headers = "score", f"{level}s", "errors", "mean", "fail under", "result"
            screen.table(headers, list(map(_cells, self.report.rows.values())))


def _cells(row: Row) -> list[Cell]:
    result: Cell = "" if row.least is None else ("pass", "green")
    return [
        row.key,
        f"{row.scored + row.errors:,}",
        f"{row.errors:,}",
        "" if row.mean is None else f"{row.mean:.3f}",
        "" if row.least is None else f"{row.least:g}",
        ("ERROR", "bold red") if row.errors else ("FAIL", "bold red") if row.is_under else result,
    ]


def _verdict(subject: Subject, score: Score, *, is_poor: bool = True) -> list[str | tuple[str, str]]:
    name = subject.id if subject.level == "thread" else units.short_id(subject.id)
    value = "error" if score.score is None else f"{score.score:g}"
    comment = f"  {units.excerpt(score.comment, _LONGEST_COMMENT)}" if score.comment else ""
    return [(f"{subject.level} {name}  ", "dim"), (f"{score.key}={value}", "red" if is_poor else "green"), comment]


def _result(subject: Subject, scores: list[Score]) -> dict[str, Json]:
    return {
        "level": subject.level,
        "run_id": subject.run.id,
        "thread_id": subject.run.thread_id,
        "scores": [
            {"evaluator": evaluator, "key": key, "score": score, "error" if score is None else "comment": comment}
            for evaluator, key, score, comment in scores
        ],
    }


def _print_json(value: Json) -> None:
    print(json.dumps(value), flush=True)
