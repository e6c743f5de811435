"""The command that scores stored runs and gates a release."""

import math
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.dataset import limit_option, run_option
from otelbridge.cli.feedback import publishing
from otelbridge.cli.reading import filter_options, json_option, source_options
from otelbridge.cli.writing import endpoint_option

if TYPE_CHECKING:
    from otelbridge.evals.feedback import Publisher
    from otelbridge.evals.scoring import Evaluator
    from otelbridge.evals.subjects import Level, Selection
    from otelbridge.query import Reader, RunFilter

_PROBLEMS = ["repeated_call", "repeated_failure", "retry", "growing_prompt", "unresumed_pause", "no_thread"]


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):  # nothing is under or over NaN, so the gate would never close
        raise ValueError(f"{text!r} is not a finite number")
    return number


def _seconds(text: str) -> float:
    from otelbridge.query import QueryError
    from otelbridge.query.window import seconds_in

    try:
        return seconds_in(text)
    except QueryError as error:
        raise click.BadParameter(str(error)) from error


def _bar(text: str) -> tuple[str | None, float]:
    key, _, least = text.rpartition("=")
    return key or None, _number(least)


@click.command()
@click.argument("functions", metavar="[MODULE:FUNCTION]...", nargs=-1)
@click.option("--level", type=click.Choice(["run", "step", "turn", "thread"]), default="turn", show_default=True)
@click.option("--no-errors", is_flag=True, help="It did not fail, and was not cancelled.")
@click.option("--findings", is_flag=True, help="It has none of the problems that `thread` reports.")
@click.option(
    "--ignore-finding", type=click.Choice(_PROBLEMS), multiple=True, metavar="KIND", help=", ".join(_PROBLEMS)
)
@click.option("--max-cost", type=_number, metavar="USD", help="It cost at most this.")
@click.option("--max-latency", type=_seconds, metavar="TIME", help="It took at most this long, such as 800ms or 5s.")
@click.option("--max-steps", type=click.IntRange(0), metavar="N", help="It made at most this many model calls.")
@click.option("--must-call", metavar="TOOL", multiple=True, help="It ran this tool.")
@click.option("--must-not-call", metavar="TOOL", multiple=True, help="It neither ran nor asked for this tool.")
@click.option("--reference", type=Path, metavar="FILE", help="A dataset that gives functions their reference_outputs.")
@click.option("--fail-under", type=_bar, metavar="[KEY=]MEAN", multiple=True, help="Exit with 1 if a mean is lower.")
@click.option("--publish", is_flag=True, help="Record the scores as feedback.")
@endpoint_option
@click.option("--jobs", "-j", type=click.IntRange(1), default=1, help="Score this many at once, as for a model judge.")
@click.option("--sample", type=click.FloatRange(0, 1), default=1.0, metavar="SHARE", help="Score a share of threads.")
@click.option("--follow", is_flag=True, help="Score new traces as they arrive, each once, also across restarts.")
@click.option("--interval", type=_seconds, default="10s", metavar="TIME", help="How often to poll. Default: 10s.")
@click.option("--lookback", type=_seconds, default="1h", metavar="TIME", help="How late a trace may be. Default: 1h.")
@click.option("--state", type=Path, metavar="FILE", help="Where --follow keeps its place. Default: the data directory.")
@run_option
@limit_option
@json_option
@filter_options
@source_options
def check(reader: Reader, where: RunFilter, level: Level, follow: bool, limit: int, **given: Any) -> None:
    """Score stored runs, steps, turns or threads.

    The evaluators are the rules among the options, and any functions with the openevals signature. With none, they
    are --no-errors and --findings. The filters, --max-duration among them, only pick what is scored.

    The exit status is 1 if a mean is below --fail-under, if an evaluator raised, or if nothing matched.
    """
    from otelbridge.evals.check import Check
    from otelbridge.evals.follow import following
    from otelbridge.evals.scoring import Report
    from otelbridge.evals.subjects import Selection
    from otelbridge.query.units import printable

    if follow and (given["run_ids"] or click.get_current_context().params["until"]):
        raise click.UsageError("--follow goes with neither --run nor --until")
    selection = Selection(level, where, given["run_ids"], given["sample"])
    if given["reference"] and not given["functions"]:
        raise click.UsageError("--reference needs a function to compare with it, such as one from agentevals")
    evaluators, report = _evaluators(given), Report(dict(given["fail_under"]))
    with _publishing(given["endpoint"], reader) if given["publish"] else nullcontext() as publisher:
        checking = Check(evaluators, report, publisher, given["jobs"], given["as_json"])
        if follow:
            state = given["state"] or _state_of(reader, selection, evaluators)
            with following(state, reader, selection, given["lookback"]) as follower, _interruptible() as stop:
                checking.follow(follower, level, stop, given["interval"], limit or None)
        else:
            subjects = selection.subjects(reader, limit or None)
            for notice in subjects.notices:
                checking.note(notice)
            checking.once(subjects, level)
    if not report.checked and (report.bars or not follow):
        raise click.ClickException(f"no {level} matched in {reader.backend.name}, {reader.window}")
    if report.checked and (failures := report.failures()):
        raise click.ClickException(printable("; ".join(failures)))


def _evaluators(given: dict[str, Any]) -> list[Evaluator]:
    from otelbridge.evals import rules

    budgets = rules.max_cost, rules.max_latency, rules.max_steps
    chosen = [
        *([rules.no_errors()] if given["no_errors"] else []),
        *([rules.findings(given["ignore_finding"])] if given["findings"] else []),
        *(budget(most) for budget in budgets if (most := given[budget.__name__]) is not None),
        *map(rules.must_call, given["must_call"]),
        *map(rules.must_not_call, given["must_not_call"]),
        *(_functions(given["functions"], given["reference"]) if given["functions"] else []),
    ]
    return list({each.name: each for each in chosen}.values()) or [
        rules.no_errors(),
        rules.findings(given["ignore_finding"]),
    ]


def _functions(names: tuple[str, ...], reference: Path | None) -> list[Evaluator]:
    from otelbridge.evals.functions import load_evaluator, references_in

    references = references_in(reference) if reference else {}
    with redirect_stdout(sys.stderr):
        return [load_evaluator(name, references) for name in names]


def _publishing(endpoint: str | None, reader: Reader) -> AbstractContextManager[Publisher]:
    from otelbridge.evals.feedback import destination

    return publishing(destination(endpoint, reader))


def _state_of(reader: Reader, selection: Selection, evaluators: list[Evaluator]) -> Path:
    """One for each source, choice of subjects and set of evaluators. A new budget or sample keeps the place."""
    from otelbridge.ids import content_id_of
    from otelbridge.settings import data_dir

    options = click.get_current_context().params
    source = reader.backend.name, options["tenant"], sorted(options["service"])
    filters = {name: value for name, value in vars(selection.where).items() if value}
    identity = ascii((source, selection.level, filters, sorted(each.name for each in evaluators)))
    return data_dir() / "checks" / f"{content_id_of(identity.encode())[:16]}.sqlite"


@contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets what is being scored finish. A second does not."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        threading.Thread(target=stop.set).start()  # the interrupted code may hold the event's lock

    stop = threading.Event()
    before = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        restore()


COMMANDS = [check]
