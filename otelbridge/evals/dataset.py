"""A dataset: JSON Lines of examples, which people edit and which we only ever add to."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from otelbridge.evals import EvalError
from otelbridge.evals.examples import FORMAT, NotWhole, example_of
from otelbridge.evals.subjects import Subject
from otelbridge.ids import content_id_of
from otelbridge.run import Json
from otelbridge.settings import data_dir
from otelbridge.storage.locks import locked

# JSON allows these as they are, but `str.splitlines()` would break a line at them.
_LINE_BREAKS = {character.encode(): rb"\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


class Example(msgspec.Struct):
    """Content is decoded only by whoever needs it."""

    inputs: msgspec.Raw
    outputs: msgspec.Raw = msgspec.Raw(b"null")
    metadata: dict[str, Json] | None = None


@dataclass
class Export:
    added: int = 0
    present: int = 0
    grown: list[Subject] = field(default_factory=list)
    """Threads that are in the file with fewer turns than they have now."""
    refused: list[tuple[Subject, str]] = field(default_factory=list)


def read_examples(path: Path) -> Iterator[Example]:
    decode = msgspec.json.Decoder(Example).decode
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    example = decode(line)
                    if (version := (example.metadata or {}).get("otelbridge_format", FORMAT)) != FORMAT:
                        raise EvalError(f"line {number} of {path} has format {version}; upgrade otelbridge to use it")
                    yield example
    except UnicodeError as error:
        raise EvalError(f"{path} is not UTF-8 text: {error}") from error
    except msgspec.DecodeError as error:
        raise EvalError(f"line {number} of {path} is not an example: {error}") from error
    except OSError as error:
        raise EvalError(f"cannot read {path}: {error.strerror}") from error


def add_to_file(path: Path, subjects: Iterable[Subject]) -> Export:
    """Adds all the new examples, or leaves the file as it was."""
    try:
        with locked(data_dir() / "locks" / content_id_of(bytes(path.resolve())), wait=True):
            known = dict(map(_source, read_examples(path))) if path.is_file() else {}
            with _appending(path) as file:
                return write_examples(file, subjects, known)
    except OSError as error:
        raise EvalError(f"cannot add to {path}: {error}") from error


def write_examples(file: IO[bytes], subjects: Iterable[Subject], known: dict[str, Json]) -> Export:
    export = Export()
    for subject in subjects:
        if str(subject) in known:
            export.present += 1
            if known[str(subject)] != subject.run.id:
                export.grown.append(subject)
            continue
        try:
            line = msgspec.json.encode(example_of(subject))
        except NotWhole as error:
            export.refused.append((subject, str(error)))
            continue
        for character, escape in () if line.isascii() else _LINE_BREAKS.items():
            line = line.replace(character, escape)
        file.write(line + b"\n")
        export.added += 1
    return export


@contextmanager
def _appending(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("a+b") as file:
            file.seek(max(size - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")
            yield file
    except BaseException:
        with suppress(OSError):
            os.truncate(path, size)
        raise


def _source(example: Example) -> tuple[str, Json]:
    """The name of the subject that an example was made from, and its run."""
    get = (example.metadata or {}).get
    return f"{get('level')} {get('thread_id' if get('level') == 'thread' else 'run_id')}", get("run_id")
