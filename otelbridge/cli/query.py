"""The commands that show threads, traces and runs."""

from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.reading import filter_options, json_option, source_options

if TYPE_CHECKING:
    from otelbridge.query import Reader, Results, RunFilter


@click.command()
@click.option("--limit", "-n", type=click.IntRange(0), default=20, show_default=True, help="0 for all.")
@json_option
@filter_options
@source_options
def threads(reader: Reader, where: RunFilter, limit: int, as_json: bool) -> None:
    """List recent threads.

    The filters pick the threads that have a matching run.
    """
    found = reader.threads(where, limit=limit or None)
    if as_json:
        from otelbridge.query.as_json import thread_summary

        _print_json(list(map(thread_summary, found)))
    elif found:
        from otelbridge.query.tables import print_threads

        print_threads(found)
    _explain(found, "threads", reader)
    if not found and (runs := reader.runs(where, limit=1)) and runs[0].thread_id is None:
        _note(["There are runs with no thread id. `otelbridge runs --root` lists them."])


@click.command()
@click.argument("thread_id", metavar="ID")
@click.option("--tree", "--trees", "trees", is_flag=True, help="Show each turn's runs.")
@click.option("--html", type=click.Path(dir_okay=False), metavar="FILE", help="Write a page that needs no server.")
@json_option
@source_options
def thread(reader: Reader, thread_id: str, trees: bool, html: str | None, as_json: bool) -> None:
    """Show a conversation turn by turn, with findings."""
    found = reader.thread(thread_id)
    if html:
        from pathlib import Path

        from otelbridge.web.export import thread_page

        try:
            Path(html).write_text(thread_page(found), encoding="utf-8")
        except OSError as error:
            raise click.FileError(html, error.strerror) from error
        click.echo(f"Wrote {html}", err=True)
    if as_json:
        from otelbridge.query.as_json import thread_json

        _print_json(thread_json(found))
    elif not html:
        from otelbridge.query.terminal import print_thread

        print_thread(found, trees=trees)


@click.command()
@click.argument("trace_id", metavar="ID")
@json_option
@source_options
def trace(reader: Reader, trace_id: str, as_json: bool) -> None:
    """Show a trace as a tree, with total and self time.

    ID is the trace's id, or that of any run in it.
    """
    found = reader.trace(trace_id)
    if as_json:
        from otelbridge.query.as_json import trace_json

        _print_json(trace_json(found))
    else:
        from otelbridge.query.terminal import print_trace

        print_trace(found)


@click.command()
@click.argument("run_id", metavar="ID")
@json_option
@source_options
def run(reader: Reader, run_id: str, as_json: bool) -> None:
    """Show one run with its whole prompt and output."""
    found = reader.run(run_id)
    if as_json:
        from otelbridge.query.as_json import run_json

        _print_json(run_json(found) | {"notices": found.trace.notices})
    else:
        from otelbridge.query.terminal import print_run

        print_run(found)


@click.command()
@click.option(
    "--group-by",
    metavar="FIELD",
    multiple=True,
    help="Add up by thread, assistant, type, outcome, name, model, tag, service, day, hour, duration or metadata.KEY.",
)
@click.option(
    "--limit", "-n", type=click.IntRange(0), default=50, show_default=True, help="0 for all. Totals count all."
)
@json_option
@filter_options
@source_options
def runs(reader: Reader, where: RunFilter, group_by: tuple[str, ...], limit: int, as_json: bool) -> None:
    """List runs, or add them up."""
    from otelbridge.query.as_json import run_json, total_json
    from otelbridge.query.tables import print_runs, print_totals

    if by := list(dict.fromkeys(field.strip() for fields in group_by for field in fields.split(","))):
        totals = reader.totals(where, by=by)
        _print_json(list(map(total_json, totals))) if as_json else print_totals(totals, by)
        _explain(totals, "runs", reader)
    else:
        found = reader.runs(where, limit=limit or None)
        _print_json(list(map(run_json, found))) if as_json else print_runs(found)
        _explain(found, "runs", reader)


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@json_option
@source_options
def diff(reader: Reader, first: str, second: str, as_json: bool) -> None:
    """Compare two traces. Exits with 1 if their structure differs.

    Structure is which runs there are, under which others, in what order, and how they ended.
    """
    from otelbridge.query.as_json import comparison_json
    from otelbridge.query.diff import compare
    from otelbridge.query.tables import print_comparison

    traces = reader.trace(first), reader.trace(second)
    comparison = compare(*traces)
    _print_json(comparison_json(comparison)) if as_json else print_comparison(comparison)
    _note([*traces[0].notices, *traces[1].notices])
    if comparison.differences:
        raise SystemExit(1)


def _print_json(value: object) -> None:
    from otelbridge.query.as_json import encode

    click.echo(encode(value))


def _explain(found: Results[Any], noun: str, reader: Reader) -> None:
    if not found:
        _note([f"No {noun} were found in {reader.backend.name}, {reader.window}."])
    _note([*found.notices, *([f"There are more {noun}; --limit 0 shows all."] if found.more else [])])


def _note(notices: list[str]) -> None:
    from otelbridge.query.units import printable

    for notice in dict.fromkeys(notices):
        click.echo(printable(notice), err=True)


COMMANDS = [threads, thread, trace, run, runs, diff]
