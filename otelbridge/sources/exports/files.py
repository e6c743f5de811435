"""From a stream of bytes to runs. The content decides the format."""

import base64
import contextlib
import gzip
import io
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from compression import zstd
from typing import Any, BinaryIO, NamedTuple

from otelbridge.run import Feedback, Json, as_dict
from otelbridge.sources.exports.dialects import flattened, to_wire
from otelbridge.sources.exports.documents import RUN_LISTS, Document, Entry, json_lines
from otelbridge.sources.exports.tables import csv_rows, find_header, parquet_rows
from otelbridge.sources.langsmith.bodies import MB, BadBody, Item, decompressed
from otelbridge.sources.langsmith.json_text import BadRecord, encode
from otelbridge.sources.langsmith.multipart import multipart_items
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Id, Record, feedback_of

_HEAD_BYTES = 2 * MB
_MOST_LAYERS = 3
_UNKNOWN_FORMAT = "it is not JSON, JSON Lines or Parquet, nor CSV with the columns id and start_time"
_DECOMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\x28\xb5": zstd.open}


class Found(NamedTuple):
    """A record, and JSON from which `parse` gets it again."""

    record: Record | tuple[Feedback, Id | None]
    json: bytes


class Problem(NamedTuple):
    line: int | None
    """The row, in Parquet. None if it concerns the whole file."""
    cause: str


def parse(fields: Json) -> Record | tuple[Feedback, Id | None]:
    if as_dict(fields).get("operation") == "feedback":
        return feedback_of(fields, 0)
    return Record.of(to_wire(fields))


def read_export(stream: BinaryIO, reader: Reader) -> Iterator[Found | Problem]:
    try:
        for line, item in _entries(stream):
            for result in _read(item, reader) if isinstance(item, Item) else [str(item)]:
                yield Problem(line, result) if isinstance(result, str) else result
    except BadRecord as error:
        yield Problem(None, str(error))
    except (OSError, EOFError, zlib.error, zstd.ZstdError, UnicodeError) as error:
        yield Problem(None, f"it cannot be read to its end ({getattr(error, 'strerror', None) or error})")


def _entries(stream: BinaryIO, layers: int = 0) -> Iterator[Entry]:
    head = _first_bytes(stream)
    whole = io.BufferedReader(_Rejoined(head, stream), MB)
    if (decompressor := _DECOMPRESSORS.get(head[:2])) and layers < _MOST_LAYERS:
        yield from _entries(decompressor(whole), layers + 1)
    elif head.startswith(b"PAR1"):  # its index is at its end
        if not layers and stream.seekable():
            yield from parquet_rows(stream)
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(whole, copy)
                yield from parquet_rows(copy)
    else:
        yield from _text_entries(whole, head)


def _text_entries(stream: BinaryIO, first_bytes: bytes) -> Iterator[Entry]:
    encoding = json.detect_encoding(first_bytes)
    head, text = first_bytes.decode(encoding, "replace"), io.TextIOWrapper(stream, encoding, "surrogateescape")
    first_line, is_complete, _ = head.lstrip().partition("\n")
    if not first_line.startswith(("{", "[")):
        if header := find_header(head):
            yield from csv_rows(text, header)
            return
        if '\n{"' not in head:  # else JSON Lines after a banner, or after a line that was cut
            raise BadRecord(_UNKNOWN_FORMAT if first_line else "it is empty")
    elif not (first_line.startswith("{") and is_complete and first_line.rstrip().endswith("}")):
        yield from Document(text)
        return
    yield from json_lines(stream) if encoding.startswith("utf-8") else Document(text)


def _read(item: Item, reader: Reader, *, in_request: bool = False) -> Iterator[Found | str]:
    left_out: list[str] = []
    try:
        decoded = item.read(reader, left_out)
        is_request = "body_base64" in decoded.value and not in_request
        inner = _failed_request(decoded.value) if is_request else []
    except (BadRecord, BadBody) as error:
        yield str(error)
        return
    yield from left_out
    for each in inner:
        yield from _read(each, reader, in_request=True)
    for fields in () if is_request else _unwrapped(decoded.value):
        text = decoded.json() if fields is decoded.value else encode(fields)
        try:
            yield Found(parse(fields), text)
        except BadRecord as error:
            yield str(error)


def _unwrapped(value: Json) -> Iterator[Json]:
    fields = as_dict(value)
    if "start_time" in fields or not (lists := [key for key in RUN_LISTS if type(fields.get(key)) is list]):
        yield from flattened(value)
        return
    for key in lists:
        for each in fields[key]:
            yield from _unwrapped(each | {"operation": key} if RUN_LISTS[key] and type(each) is dict else each)


def _failed_request(saved: dict[str, Json]) -> list[Item]:
    """What a client writes to LANGSMITH_FAILED_TRACES_DIR."""
    headers = {name.lower(): str(value) for name, value in as_dict(saved.get("headers")).items()}
    try:
        body = base64.b64decode(saved["body_base64"])
    except ValueError, TypeError:
        raise BadRecord("its body_base64 is not base64") from None
    return multipart_items(decompressed(body, headers.get("content-encoding", "")), headers.get("content-type", ""))


def _first_bytes(stream: Any) -> bytes:
    """Stops short of any damage, so that the records before it are still read."""
    head = bytearray()
    with contextlib.suppress(EOFError):
        while len(head) < _HEAD_BYTES and (more := stream.read1(_HEAD_BYTES)):
            head += more
    return bytes(head)


class _Rejoined(io.RawIOBase):
    """A stream with its first bytes put back. A pipe cannot seek."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.readinto1(buffer))
