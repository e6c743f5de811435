"""Finds the records in JSON of any size and layout, a piece at a time, and knows the line that each starts on."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from otelbridge.sources.langsmith.bodies import LARGEST_DECODED, MB, Item
from otelbridge.sources.langsmith.reader import BadRecord, too_deep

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
_BETWEEN = re.compile(r"[\s,]*")
_KEY = re.compile(r'"([^"\\]*)"\s*:\s*')
_SCALAR_MEMBER = r'"[^"\\]*"\s*:\s*(?:"[^"\\]*"|[\w.+-]+)\s*,\s*'
_WRAPPER = re.compile(rf'\{{\s*(?:{_SCALAR_MEMBER})*"(?:{"|".join(RUN_LISTS)})"\s*:\s*\[')
_INDENTATION = re.compile(r"\n\s*")
_TOO_LONG = f"it is over {LARGEST_DECODED // MB} MB"
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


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
        self._buffer = ""
        self._position = self._counted = 0
        self._line = 1

    def __iter__(self) -> Iterator[Entry]:
        try:
            while self._peek():
                yield from self._value(b"", 0)
        except BadRecord as error:
            yield self._current_line(), error

    def _value(self, kind: bytes, depth: int) -> Iterator[Entry]:
        if depth < _DEEPEST_WRAPPING and self._peek() == "[":
            self._position += 1
            while not self._closes("]"):
                yield from self._value(kind, depth + 1)
        elif depth < _DEEPEST_WRAPPING and _WRAPPER.match(self._buffer, self._position, self._position + _LOOKAHEAD):
            yield from self._wrapper(depth)
        else:
            line = self._current_line()
            try:
                # Bytes that were not UTF-8 come back as they were, so that only their record is refused.
                yield line, Item(kind, head=_unindented(self._take()).encode(errors="surrogateescape"))
            except BadRecord as error:
                if not self._skip_to_next_record():
                    raise BadRecord(f"{error}, and nothing after it could be read") from None
                yield line, error

    def _wrapper(self, depth: int) -> Iterator[Entry]:
        self._position += 1
        while not self._closes("}"):
            if (key := _KEY.match(self._buffer, self._position)) is None:
                raise BadRecord("it is not valid JSON, and nothing after it could be read")
            self._position = key.end()
            if key[1] in RUN_LISTS and self._peek() == "[":
                yield from self._value(RUN_LISTS[key[1]], depth + 1)
            else:
                self._take()

    def _closes(self, bracket: str) -> bool:
        if not (next_up := self._peek()):
            raise BadRecord(f"the file ends before its closing {bracket}")
        self._position += next_up == bracket
        return next_up == bracket

    def _peek(self) -> str:
        while True:
            if skipped := _BETWEEN.match(self._buffer, self._position):
                self._position = skipped.end()
            if len(self._buffer) - self._position >= _LOOKAHEAD or not self._read_more():
                return self._buffer[self._position : self._position + 1]

    def _take(self) -> str:
        """The text of the next value."""
        while True:
            try:
                start, self._position = self._position, _scan(self._buffer, self._position)[1]
                return self._buffer[start : self._position]
            except RecursionError:
                raise too_deep() from None
            except json.JSONDecodeError as error:
                cut_short = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if cut_short and len(self._buffer) - self._position > LARGEST_DECODED:
                    raise BadRecord(_TOO_LONG) from None
                if not (cut_short and self._read_more()):
                    raise BadRecord("it is cut short" if cut_short else f"it is not valid JSON ({error.msg})") from None

    def _skip_to_next_record(self) -> bool:
        """Records that stand on lines of their own are all indented alike."""
        before = self._buffer[max(self._position - 64, 0) : self._position].rpartition("\n")[2]
        opening, line = f"\n{before if before.isspace() else ''}{{", self._current_line()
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
        self._buffer = self._buffer[kept:] + more
        self._position = self._counted = self._position - kept
        return True

    def _current_line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line


def _unindented(text: str) -> str:
    """So that a message is the same bytes at any depth."""
    return _INDENTATION.sub("", text) if "\n" in text else text
