"""Lists and comparisons on a terminal."""

from collections.abc import Sequence

from otelbridge.query import units
from otelbridge.query.diff import Comparison
from otelbridge.query.filters import Total
from otelbridge.query.screen import Cell, Screen
from otelbridge.query.spans import Run, Usage
from otelbridge.query.terminal import OUTCOME_STYLES, verdict
from otelbridge.query.threads import Thread
from otelbridge.query.window import clock

_MARKS = {"removed": ("-", "red"), "added": ("+", "green"), "outcome": ("~", "yellow"), "order": ("~", "yellow")}


def print_threads(threads: Sequence[Thread]) -> None:
    rows: list[list[Cell]] = [
        [
            (thread.id, "cyan"),
            clock(thread.end_ns)[:-3],
            ", ".join(thread.assistant_ids),
            str(len(thread.turns)),
            _count(thread.errors, "red"),
            _count(thread.pauses, "yellow"),
            *_spent(thread.usage),
            units.excerpt(thread.turns[0].said or "", 60),
        ]
        for thread in threads
    ]
    headers = ["thread", "last active", "assistant", "turns", "errors", "pauses", "tokens", "cost", "began with"]
    with Screen(right=range(3, 8), flexible=8) as screen:
        screen.table(headers, rows)


def print_runs(runs: Sequence[Run]) -> None:
    rows: list[list[Cell]] = [
        [
            (run.id, "cyan"),
            clock(run.start_ns),
            [run.name, (f" {run.model}" if run.model else "", "dim")],
            run.run_type,
            (run.outcome, OUTCOME_STYLES.get(run.outcome, "")),
            units.seconds(run.duration),
            *_spent(run.total_usage),
            run.thread_id or "",
            (", ".join(map(verdict, run.feedback)), "blue"),
        ]
        for run in runs
    ]
    headers = ["run", "started", "name", "type", "outcome", "time", "tokens", "cost", "thread", "feedback"]
    with Screen(right=(5, 6, 7), flexible=2) as screen:
        screen.table(headers, rows)


def print_totals(totals: Sequence[Total], by: Sequence[str]) -> None:
    rows: list[list[Cell]] = [
        [
            *(("(none)", "dim") if value is None else (value, "cyan") for value in total.group.values()),
            f"{total.runs:,}",
            _count(total.errors, "red"),
            units.seconds(total.duration),
            *_spent(total.usage),
        ]
        for total in totals
    ]
    with Screen(right=range(len(by), len(by) + 5)) as screen:
        screen.table([*by, "runs", "errors", "time", "tokens", "cost"], rows)


def print_comparison(comparison: Comparison) -> None:
    rows: list[list[Cell]] = [
        [
            "  " * (len(path) - 1) + path[-1],
            (_change(str(a.runs), str(b.runs)), "" if a.runs == b.runs else "yellow"),
            _change(*(units.seconds(side.duration) if side.runs else "" for side in (a, b))),
            _change(*(f"{side.usage.tokens:,}" if side.usage.tokens else "" for side in (a, b))),
            _change(units.dollars(a.usage), units.dollars(b.usage)),
        ]
        for path, (a, b) in comparison.paths.items()
    ]
    with Screen(right=range(1, 5)) as screen:
        screen.table(["path", "runs", "time", "tokens", "cost"], rows)
        screen.line()
        for kind, path, detail in comparison.differences:
            mark, style = _MARKS[kind]
            screen.paragraph((f"{mark} {kind:<8}", style), f"{path} ({detail})")
        screen.line(("The structure differs.", "bold red") if comparison.differences else "The structure is the same.")


def _count(number: int, style: str) -> Cell:
    return f"{number:,}", style if number else "dim"


def _spent(usage: Usage) -> list[Cell]:
    return [f"{usage.tokens:,}" if usage.tokens else "", units.dollars(usage)]


def _change(before: str, after: str) -> str:
    return before if before == after else f"{before or '-'} → {after or '-'}"
