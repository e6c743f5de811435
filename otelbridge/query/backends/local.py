"""Reads the local store."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from otelbridge import semconv
from otelbridge.query.backends import IdKind, Inquiry
from otelbridge.query.errors import QueryError
from otelbridge.query.window import Window
from otelbridge.storage.local_database import FILE_NAME, Database, StoreError, version_of
from otelbridge.storage.local_record import Record

_FIRST_PAGE, _LARGEST_PAGE = 256, 8192
_TRACES_AT_ONCE = 200
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_ID_COLUMNS = {"thread": ("thread_id", "turns"), "trace": ("trace_id", "spans"), "run": ("run_id", "spans")}

_decode = msgspec.msgpack.Decoder(Record).decode


class LocalStore:
    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / FILE_NAME
        self.name = f"the local store ({self._path})"

    def trace(self, trace_id: str, inquiry: Inquiry) -> list[Record]:
        return self._records(inquiry, "trace_id = ?", trace_id)

    def search(self, attributes: Mapping[str, str], window: Window, inquiry: Inquiry) -> Iterator[list[Record]]:
        seen: set[str] = set()
        for page in self._trace_ids(attributes, window, inquiry):
            new = [trace_id for trace_id in dict.fromkeys(page) if trace_id not in seen]
            seen.update(new)
            for wanted in batched(new, _TRACES_AT_ONCE, strict=False):
                records = self._records(inquiry, f"trace_id {_IN_LIST} ORDER BY trace_id", _json(wanted))
                traces = {trace_id: list(spans) for trace_id, spans in groupby(records, attrgetter("trace_id"))}
                yield from filter(None, map(traces.get, wanted))

    def feedback(self, run_ids: Collection[str] | None, since_ns: int, inquiry: Inquiry) -> list[Record]:
        if run_ids is None:
            return self._records(inquiry, "judged_run_id > '' AND +start_ns >= ?", since_ns)
        return self._records(inquiry, f"judged_run_id {_IN_LIST}", _json(list(run_ids)))

    def ids(self, kind: IdKind, part: str, window: Window, inquiry: Inquiry) -> set[str]:
        column, table = _ID_COLUMNS[kind]
        ends = f"{column} > '' AND ({column} GLOB ?1 || '*' OR substr({column}, -length(?1)) = ?1)"
        return {
            found
            for (found,) in self._rows(inquiry, f"SELECT DISTINCT {column} FROM {table} WHERE {ends} LIMIT 50", [part])
        }

    def horizon_ns(self) -> int:
        return 0

    def scope(self, window: Window, inquiry: Inquiry) -> str:
        return f"all services in {self.name}, {window}" if self._path.exists() else f"{self.name}, which is empty"

    def url_of(self, trace_id: str) -> str | None:
        return None

    def _trace_ids(self, attributes: Mapping[str, str], window: Window, inquiry: Inquiry) -> Iterator[list[str]]:
        if (thread_id := attributes.get(semconv.THREAD_ID)) is not None:
            if self._rows(inquiry, "SELECT 1 FROM removed WHERE thread_id = ?", [thread_id]):
                inquiry.note(f"Turns of {thread_id} were removed to keep the store under OTELBRIDGE_STORE_MB.")
            turns = "SELECT trace_id FROM turns WHERE thread_id = ? AND last_ns >= ? ORDER BY last_ns DESC"
            yield [trace_id for (trace_id,) in self._rows(inquiry, turns, [thread_id, window.since_ns])]
            return
        conditions = [_condition(key, value) for key, value in attributes.items()]
        query = (
            "SELECT start_ns, rowid, trace_id FROM spans WHERE start_ns >= ? AND (start_ns, rowid) < (?, ?)"
            f"{''.join(f' AND {sql}' for sql, _ in conditions)} ORDER BY start_ns DESC, rowid DESC LIMIT ?"
        )
        before, size = (window.until_ns, 0), _FIRST_PAGE
        while rows := self._rows(inquiry, query, [window.since_ns, *before, *(value for _, value in conditions), size]):
            yield [trace_id for _, _, trace_id in rows]
            if len(rows) < size:
                return
            before, size = rows[-1][:2], min(size * 2, _LARGEST_PAGE)

    def _records(self, inquiry: Inquiry, condition: str, value: object) -> list[Record]:
        try:
            return [
                _decode(record)
                for (record,) in self._rows(inquiry, f"SELECT record FROM spans WHERE {condition}", [value])
            ]
        except msgspec.DecodeError as error:
            raise QueryError(f"{self.name} is damaged: {error}") from error

    def _rows(self, inquiry: Inquiry, query: str, values: Sequence[object]) -> list[Any]:
        try:
            if not self._path.exists():
                return []
            store: Database = inquiry.memory.setdefault("database", Database(self._path))
            with store.use() as database:
                return database.execute(query, values).fetchall() if version_of(database) else []
        except (sqlite3.Error, StoreError, OSError) as error:
            raise QueryError(f"cannot read {self.name}: {error}") from error


def _condition(key: str, value: str) -> tuple[str, object]:
    if key == semconv.RUN_ID:
        return "run_id = ?", value
    if key == semconv.RUN_OUTCOME and value != "success":
        return "trouble = ?", value
    # An attribute is its key followed by its value, so SQLite can look for it without decoding the record.
    return "instr(record, ?)", msgspec.msgpack.encode(key) + msgspec.msgpack.encode(value)


def _json(values: Sequence[str]) -> str:
    return msgspec.json.encode(values).decode()
