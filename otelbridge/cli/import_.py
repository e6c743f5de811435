"""`otelbridge import`"""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.writing import endpoint_option, export_settings

if TYPE_CHECKING:
    from otelbridge.importer.exporting import Summary
    from otelbridge.settings import Settings

_TEMPO_SLACK_NS = 120 * 10**9
_TEMPO_NOTE = (
    "If this goes to Tempo: it finds spans this old by trace id, but not by search, unless its"
    " ingestion_time_range_slack is at least {hours}h during the import. --dry-run shows this without sending."
)


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@endpoint_option
@click.option("--project", metavar="NAME", help="The runs' project and service. Most exports do not say.")
@click.option("--dry-run", is_flag=True, help="Read and check everything, but send nothing.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    default=30.0,
    show_default=True,
    type=click.FloatRange(min=0.1),
    help="Give up once the destination has taken nothing for this long.",
)
def import_(paths: tuple[Path, ...], endpoint: str | None, project: str | None, dry_run: bool, timeout: float) -> None:
    """Import LangSmith export files as spans.

    PATHS are files or folders, or - for standard input: Parquet, JSON, JSON Lines or CSV, compressed or not. A bad
    record is named and skipped, and the exit status is then 1.
    """
    import sqlite3

    from otelbridge.delivery.destinations import name_of
    from otelbridge.importer.exporting import Undelivered
    from otelbridge.importer.job import run_import
    from otelbridge.settings import SettingError

    settings = export_settings(endpoint)
    try:
        summary, problems = run_import(paths, settings, project, None if dry_run else timeout)
    except SettingError as error:
        raise click.ClickException(str(error)) from error
    except Undelivered as error:
        raise click.ClickException(f"the import did not finish: {error}") from error
    except sqlite3.OperationalError as error:
        raise click.ClickException(f"cannot sort the runs on disk: {error}. TMPDIR chooses where") from error
    click.echo(f"{'Would import' if dry_run else 'Imported'} {_counts(summary)} into {name_of(settings)}.")
    for note in _notes(summary, problems, settings):
        click.echo(note)
    if problems:
        raise SystemExit(1)


def _counts(summary: Summary) -> str:
    runs = f"{_count(summary.runs, 'run')} in {_count(summary.traces, 'trace')} and {_count(summary.threads, 'thread')}"
    return f"{runs}, with {_count(summary.feedback, 'feedback score')}," if summary.feedback else runs


def _notes(summary: Summary, problems: int, settings: Settings) -> list[str]:
    age_ns = time.time_ns() - summary.earliest_ns
    notes = {
        f"Skipped {_count(problems, 'bad record or file', 'bad records or files')}, named above.": problems,
        f"Left out {_count(summary.unsampled, 'run')}, as OTEL_TRACES_SAMPLER asks.": summary.unsampled,
        f"Marked {_count(summary.incomplete, 'run')} without an end as incomplete.": summary.incomplete,
        "No run names a thread. The langsmith CLI exports threads only with --full.": summary.runs
        and not summary.threads,
        _TEMPO_NOTE.format(hours=age_ns // (3600 * 10**9) + 2): settings.otlp and age_ns > _TEMPO_SLACK_NS,
    }
    return [note for note, applies in notes.items() if applies]


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


COMMANDS = [import_]
