"""The command that exports examples."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.reading import filter_options, source_options

if TYPE_CHECKING:
    from otelbridge.evals.subjects import Level
    from otelbridge.query import Reader, RunFilter

run_option = click.option("--run", "run_ids", metavar="ID", multiple=True, help="Start from this run, not a search.")
limit_option = click.option("--limit", "-n", type=click.IntRange(0), default=0, help="Only the latest N. Default: all.")


@click.command()
@click.option("--level", type=click.Choice(["step", "turn", "thread"]), default="turn", show_default=True)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="The file to add to. Default: standard output.",
)
@run_option
@limit_option
@filter_options
@source_options
def dataset(reader: Reader, where: RunFilter, level: Level, output: Path, run_ids: tuple[str, ...], limit: int) -> None:
    """Export runs as examples, in JSON Lines.

    A step is one model call. A turn is an input, the final answer and the tool calls between them. A thread is its
    turns in order. The filters pick the turns or threads that have a matching run, or the steps in one.

    Examples that are in the file already stay as they are. The exit status is 1 if nothing matched, or if anything
    was refused because it was cut or not captured.
    """
    from otelbridge.evals.dataset import add_to_file, write_examples
    from otelbridge.evals.subjects import Selection
    from otelbridge.query.units import count, printable

    def say(text: str) -> None:
        click.echo(printable(text), err=True)

    subjects = Selection(level, where, run_ids).subjects(reader, limit or None)
    for notice in subjects.notices:
        say(notice)
    if not subjects:
        raise click.ClickException(f"no {level} matched in {reader.backend.name}, {reader.window}")
    if to_stdout := output == Path("-"):
        export = write_examples(sys.stdout.buffer, subjects, {})
    else:
        export = add_to_file(output, subjects)
    for subject in export.grown:
        say(f"The file has {subject} without its latest turns. Delete its line to export it again.")
    for subject, reason in export.refused:
        say(f"Refused {subject}: {reason}")
    done = f"Wrote {count(export.added, level)}" if to_stdout else f"Added {count(export.added, level)} to {output}"
    say(f"{done}; {export.present:,} already there." if export.present else f"{done}.")
    if any(reason.endswith("was cut") for _, reason in export.refused):
        say("Large values are kept whole if OTELBRIDGE_CONTENT_STORE is set, both where they are recorded and here.")
    if export.refused:
        raise click.ClickException(f"{count(len(export.refused), level)} could not be exported whole")


COMMANDS = [dataset]
