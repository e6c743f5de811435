"""Both passes, with a progress bar and complaints on standard error."""

import gc
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from otelbridge.importer.exporting import Destination, Exporter, Summary
from otelbridge.importer.reading import files_in, stage
from otelbridge.importer.staging import Staging
from otelbridge.settings import Settings
from otelbridge.sources.langsmith.reader import Reader


def run_import(
    paths: Iterable[Path], settings: Settings, project: str | None, patience: float | None
) -> tuple[Summary, int]:
    """Returns what was imported and the number of complaints. With no `patience` for a destination, nothing is sent."""
    console, reader, complaints = Console(stderr=True), Reader(), 0

    def complain(message: str) -> None:
        nonlocal complaints
        complaints += 1
        console.out("".join(each if each.isprintable() else "\ufffd" for each in message), highlight=False)

    with ExitStack() as stack:
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(100_000)  # decoded runs are many and hold no cycles
        destination = stack.enter_context(closing(Destination(settings, patience))) if patience else None
        staging = stack.enter_context(closing(Staging()))
        progress = Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)
        if not progress.disable:
            stack.enter_context(progress)

        files = list(files_in(paths, complain))
        sizes = [file.stat().st_size if file.is_file() else 0 for file in files]
        reading, done = progress.add_task("Reading", total=sum(sizes) or None), 0
        for file, size in zip(files, sizes, strict=True):
            stage(file, staging, reader, complain, partial(progress.advance, reading))
            progress.update(reading, completed=(done := done + size))

        exporter = Exporter(settings, project, destination, complain)
        sending = progress.add_task("Sending" if destination else "Checking", total=staging.records)
        exporter.export(staging, reader, partial(progress.advance, sending))
    return exporter.summary, complaints
