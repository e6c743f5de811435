"""Finds the records in JSON of any size and layout, a piece at a time, and knows the line that each starts on."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, TextIO

import msgspec

from otelbridge.sources.langsmith.bodies import LARGEST_DECODED, MB, Item
from otelbridge.sources.langsmith.json_text import BadRecord, CutShort, end_of_value, occurrences

type Entry = tuple[int, Item | BadRecord]
"""A record, or why there is none, and its line or row."""

RUN_LISTS = {
    "post": b"post",
    "patch": b"patch",
    **dict.fromkeys(["runs", "traces", "threads", "items", "data", "results"], b""),
}
"""The keys under which files wrap their runs, and what each says about them."""

_CHUNK = 1 * MB
_LOOKAHEAD = 4096
_DEEPEST_WRAPPING = 8
_BETWEEN = re.compile(rb"[\s,]*")
_KEY = re.compile(rb'"([^"\\]*)"\s*:\s*')
_SCALAR_MEMBER = r'"[^"\\]*"\s*:\s*(?:"[^"\\]*"|[\w.+-]+)\s*,\s*'
_WRAPPER = re.compile(rf'\{{\s*(?:{_SCALAR_MEMBER})*"(?:{"|".join(RUN_LISTS)})"\s*:\s*\['.encode())
_TOO_LONG = f"it is over {LARGEST_DECODED // MB} MB"


def json_lines(stream: BinaryIO) -> Iterator[Entry]:
    number = 0
    while line := stream.readline(LARGEST_DECODED):
        number += 1
        if len(line) == LARGEST_DECODED:
            yield number, BadRecord(_TOO_LONG)
            while line and not line.endswith(b"\n"):
                line = stream.readline(_CHUNK)
        elif line := line.removeprefix(BOM_UTF8).strip():  # files that were joined have a mark each
            yield number, Item(head=line)


class Document:
    """Any run of objects, arrays of them and wrappers around those."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer = b""
        self._position = self._counted = 0
        self._line = 1

    def __iter__(self) -> Iterator[Entry]:
        try:
            while self._peek():
                yield from self._value(b"", 0)
        except BadRecord as error:
            yield self._current_line(), error

    def _value(self, kind: bytes, depth: int) -> Iterator[Entry]:
        if depth < _DEEPEST_WRAPPING and self._peek() == b"[":
            self._position += 1
            while not self._closes(b"]"):
                yield from self._value(kind, depth + 1)
        elif depth < _DEEPEST_WRAPPING and _WRAPPER.match(self._buffer, self._position, self._position + _LOOKAHEAD):
            yield from self._wrapper(depth)
        else:
            line = self._current_line()
            try:
                yield line, Item(kind, head=_unindented(self._take()))
            except BadRecord as error:
                if not self._skip_to_next_record():
                    raise BadRecord(f"{error}, and nothing after it could be read") from None
                yield line, error

    def _wrapper(self, depth: int) -> Iterator[Entry]:
        self._position += 1
        while not self._closes(b"}"):
            if (key := _KEY.match(self._buffer, self._position)) is None:
                raise BadRecord("it is not valid JSON, and nothing after it could be read")
            self._position = key.end()
            if (name := key[1].decode("latin-1")) in RUN_LISTS and self._peek() == b"[":
                yield from self._value(RUN_LISTS[name], depth + 1)
            else:
                self._take()

    def _closes(self, bracket: bytes) -> bool:
        if not (next_up := self._peek()):
            raise BadRecord(f"the file ends before its closing {bracket.decode()}")
        self._position += next_up == bracket
        return next_up == bracket

    def _peek(self) -> bytes:
        while True:
            if skipped := _BETWEEN.match(self._buffer, self._position):
                self._position = skipped.end()
            if len(self._buffer) - self._position >= _LOOKAHEAD or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _take(self) -> bytes:
        """The next value."""
        while True:
            try:
                start, self._position = self._position, end_of_value(self._buffer, self._position)
                return self._buffer[start : self._position]
            except CutShort:
                if len(self._buffer) - self._position > LARGEST_DECODED:
                    raise BadRecord(_TOO_LONG) from None
                if not self._read_more():
                    raise

    def _skip_to_next_record(self) -> bool:
        """Records that stand on lines of their own are all indented alike."""
        before = self._buffer[max(self._position - 64, 0) : self._position].rpartition(b"\n")[2]
        opening, line = b"\n%s{" % (before if before.isspace() else b""), self._current_line()
        while (found := self._buffer.find(opening, self._position)) < 0:
            self._position = max(len(self._buffer) - len(opening), self._position)
            if not self._read_more():
                self._line, self._counted = line, self._position
                return False
        self._position = found + 1
        return True

    def _read_more(self) -> bool:
        """Doubles what is held, so that a long value is scanned only a few times."""
        if not (more := self._text.read(max(len(self._buffer) - self._position, _CHUNK))):
            return False
        self._current_line()
        kept = max(self._position - 64, 0)
        # Bytes that were not UTF-8 come back as they were, so that only their record is refused.
        self._buffer = self._buffer[kept:] + more.encode(errors="surrogateescape")
        self._position = self._counted = self._position - kept
        return True

    def _current_line(self) -> int:
        self._line += occurrences(b"\n", self._buffer[self._counted : self._position])
        self._counted = self._position
        return self._line


def _unindented(value: bytes) -> bytes:
    """So that a message is the same bytes at any depth, and is decoded once."""
    if b"\n" in (value := value.rstrip()):
        with suppress(ValueError, RecursionError):  # NaN, perhaps
            return msgspec.json.format(value, indent=-1)
    return value
