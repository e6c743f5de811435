"""Runs as rows: CSV, and the Parquet of a bulk export."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple, TextIO
from uuid import UUID

from otelbridge.run import Json
from otelbridge.sources.exports.dialects import JSON_FIELDS
from otelbridge.sources.exports.documents import Entry
from otelbridge.sources.langsmith.bodies import LARGEST_DECODED, MB, Item
from otelbridge.sources.langsmith.json_text import BadRecord, encode

_JSON_START = re.compile(r'\s*(?:\[\s*)*(?:\{\s*)?"')
_MOST_TITLE_LINES = 20
_ROWS_AT_ONCE = 48


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]


def find_header(head: str) -> Header | None:
    """The first line that names a run's columns. A spreadsheet may have put a title above it."""
    for number, line in enumerate(islice(io.StringIO(head, newline=None), _MOST_TITLE_LINES), 1):
        for delimiter in ",;\t|":
            columns = [cell.strip(" \n\"'").lower().replace(" ", "_") for cell in line.split(delimiter)]
            if {"id", "run_id"} & set(columns) and {"start_time", "dotted_order"} & set(columns):
                return Header(number, delimiter, columns)
    return None


def csv_rows(text: TextIO, header: Header) -> Iterator[Entry]:
    csv.field_size_limit(LARGEST_DECODED)
    rows, line = csv.reader(islice(text, header.line, None), delimiter=header.delimiter, skipinitialspace=True), 0
    try:
        for cells in rows:
            start, line = header.line + line + 1, rows.line_num
            if not any(map(str.strip, cells)):
                continue
            if any(cells[len(header.columns) :]):
                yield start, BadRecord(f"it has {len(cells)} cells, but the header has {len(header.columns)}")
            else:
                yield start, _item(zip(header.columns, map(str.strip, cells), strict=False))
    except csv.Error as error:
        yield header.line + line + 1, BadRecord(f"it is not valid CSV ({error}), and nothing after it could be read")


def parquet_rows(stream: BinaryIO) -> Iterator[Entry]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise BadRecord("reading Parquet needs pyarrow: install otelbridge with its `parquet` extra") from None
    pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # its own allocator keeps hundreds of megabytes
    number = 0
    try:
        file = parquet.ParquetFile(stream, buffer_size=MB, pre_buffer=False)
        for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
            # Python's datetime has no nanoseconds, and the unit of a count since the epoch is plain from its size.
            columns = [each.cast("int64") if pyarrow.types.is_timestamp(each.type) else each for each in batch.columns]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                yield (number := number + 1), _item(zip(batch.schema.names, cells, strict=True))
    except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise BadRecord(f"it is not valid Parquet after row {number} ({type(error).__name__})") from None


def _item(cells: Iterable[tuple[str, Json]]) -> Item:
    """Cells that hold JSON are passed on undecoded, so that the reader can skip what it has seen before."""
    plain, parts = {}, dict[bytes, bytes | memoryview]()
    for name, cell in cells:
        if type(cell) is bytes:
            cell = (
                UUID(bytes=cell) if name.endswith("id") and len(cell) == 16 else cell.decode(errors="surrogateescape")
            )
        if type(cell) is str and name in JSON_FIELDS and _JSON_START.match(cell):
            parts[name.encode()] = cell.encode(errors="surrogateescape")
        elif cell is not None and cell != "":
            plain[name] = cell
    return Item(head=encode(plain), parts=parts)
