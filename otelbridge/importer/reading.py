"""The first pass: every file into the staging area."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from otelbridge.importer.staging import Staging
from otelbridge.sources.exports.files import Found, Problem, read_export
from otelbridge.sources.langsmith.reader import Reader

STANDARD_INPUT = Path("-")
_NOT_DATA = (".", "_")  # as in `.DS_Store`, `_SUCCESS` and `__MACOSX`
_MOST_HELD_BACK = 1000
_RECORDS_A_STEP = 200


def files_in(paths: Iterable[Path], complain: Callable[[str], None]) -> Iterator[Path]:
    for path in paths:
        if path == STANDARD_INPUT or not path.is_dir():
            yield path
            continue
        found = False
        for folder, folders, names in os.walk(path, onerror=lambda e: complain(f"{e.filename}: {e.strerror}")):
            folders[:] = sorted(name for name in folders if not name.startswith(_NOT_DATA))
            for name in sorted(names):
                if not name.startswith(_NOT_DATA) and not (file := Path(folder, name)).is_fifo():
                    found = True
                    yield file
        if not found:
            complain(f"{path}: the folder holds no files")


def stage(
    path: Path, staging: Staging, reader: Reader, complain: Callable[[str], None], advance: Callable[[int], None]
) -> None:
    """`advance` gets the number of bytes read since it was last called."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as stream:
            for problem in _problems(_reporting(read_export(stream, reader), stream, advance), staging):
                complain(f"{name}:{problem.line}: {problem.cause}" if problem.line else f"{name}: {problem.cause}")
    except OSError as error:
        complain(f"{name}: {error.strerror}")


def _problems(results: Iterable[Found | Problem], staging: Staging) -> Iterator[Problem]:
    """A file of something else altogether gets one complaint, rather than one a line."""
    before, held_back = staging.records, list[Problem]()
    for result in results:
        if isinstance(result, Found):
            staging.add(result)
        else:
            held_back.append(result)
        if held_back and (staging.records > before or len(held_back) > _MOST_HELD_BACK):
            yield from held_back
            held_back.clear()
    if staging.records == before:
        line, cause = held_back[0] if held_back else (None, "its list of runs is empty")
        lacks = f"{cause}. A run has at least an id and a start_time" if line else cause
        yield Problem(line, f"no runs in this file: {lacks}")


def _reporting(
    results: Iterable[Found | Problem], stream: BinaryIO, advance: Callable[[int], None]
) -> Iterator[Found | Problem]:
    position, seekable = 0, stream.seekable()
    for count, result in enumerate(results):
        if seekable and not count % _RECORDS_A_STEP:
            advance(-position + (position := stream.tell()))
        yield result
