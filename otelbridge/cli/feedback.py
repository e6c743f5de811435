"""The command that records feedback on a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from otelbridge.cli.reading import source_options
from otelbridge.cli.writing import endpoint_option

if TYPE_CHECKING:
    from otelbridge.evals.feedback import Publisher
    from otelbridge.query import Reader
    from otelbridge.settings import Settings

_DELIVERY_SECONDS = 30


def _score(text: str) -> float:
    return float({"true": "1", "false": "0"}.get(text.lower(), text))


@click.command()
@click.argument("run_id", metavar="RUN")
@click.argument("key")
@click.option("--score", type=_score, metavar="N", help="A number, true or false.")
@click.option("--label", metavar="TEXT", help="A category, such as rude.")
@click.option("--comment", metavar="TEXT")
@click.option("--thread", metavar="ID", help="The run's thread, where the run cannot be looked up.")
@endpoint_option
@source_options
def feedback(
    reader: Reader,
    run_id: str,
    key: str,
    score: float | None,
    label: str | None,
    comment: str | None,
    thread: str | None,
    endpoint: str | None,
) -> None:
    """Record a score, label or comment on a run.

    The run is looked up first, by its id or the end of that. Feedback for an OTLP endpoint needs --jaeger or --tempo
    for this; without them, give the whole id.
    """
    from otelbridge.evals.feedback import destination, is_local, new_feedback
    from otelbridge.query.units import printable

    settings = destination(endpoint, None if is_local(reader) else reader)
    run = None if settings.otlp and is_local(reader) else reader.run(run_id)
    try:
        given = new_feedback(run.id if run else run_id, key, score, label, comment)
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    with publishing(settings) as publisher:
        publisher.add(given, run, thread)
    click.echo(printable(f"Recorded {key} on {run.name if run else 'run'} {given.run_id}."))


@contextmanager
def publishing(settings: Settings) -> Iterator[Publisher]:
    """The command fails unless all the feedback has arrived by the end of the block."""
    from otelbridge.evals.feedback import Publisher

    if settings.disabled:
        raise click.ClickException("OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER=none keeps feedback from being recorded")
    publisher = Publisher(settings)
    try:
        yield publisher
    finally:
        stats = publisher.close(_DELIVERY_SECONDS)
    if stats["dropped"] or stats["pending"] > stats["spooled"]:
        raise click.ClickException(f"feedback was lost: {stats['problem'] or 'it was refused, or the spool is full'}")
    if stats["pending"]:
        raise click.ClickException(
            f"{stats['problem'] or 'the destination is slow'}. The feedback is in the spool; the next otelbridge "
            "process with this destination will send it, so do not record it again."
        )


COMMANDS = [feedback]
