"""Writes to the local store, and keeps it under its size cap. Any number of processes may write and read at once."""

from contextlib import closing
from sqlite3 import Connection

import msgspec

from otelbridge import semconv
from otelbridge.diagnostics import warn
from otelbridge.settings import Settings
from otelbridge.storage.files import private_file
from otelbridge.storage.local_database import FILE_NAME, LATEST_NS, Database, create_tables, pragma
from otelbridge.storage.local_record import Record, records_of

_FILL_AFTER_REMOVAL = 0.9  # so that the next batch does not have to make room again
_CAP_BYTES_PER_REMEMBERED_THREAD = 4096

_ADD_SPAN = """
INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (trace_id, span_id) DO UPDATE
SET start_ns = excluded.start_ns, standing = excluded.standing, trouble = excluded.trouble, record = excluded.record
WHERE excluded.standing > standing
"""
_KEEP_LATEST = "DO UPDATE SET last_ns = excluded.last_ns WHERE excluded.last_ns > last_ns"
_ADD_TURN = f"INSERT INTO turns VALUES (?, ?, ?) ON CONFLICT (thread_id, trace_id) {_KEEP_LATEST}"
_ADD_UNIT = f"INSERT INTO units VALUES (?, ?, ?) ON CONFLICT (is_thread, id) {_KEEP_LATEST}"

_encode = msgspec.msgpack.Encoder().encode


def write_spans(settings: Settings, request: bytes) -> None:
    """Stores an OTLP export request. A span that is there already stays, unless it was an unfinished run."""
    spans, latest = [], dict[tuple[str | None, str], int]()
    for record in records_of(request):
        record.start_ns = min(record.start_ns, LATEST_NS)
        spans.append(_row(record))
        turn = _text(record, semconv.THREAD_ID), record.trace_id
        latest[turn] = max(record.start_ns, latest.get(turn, 0))
    turns = [(thread, trace, ns) for (thread, trace), ns in latest.items() if thread]
    units = [(bool(thread), thread or trace, ns) for (thread, trace), ns in latest.items()]

    with closing(Database(private_file(settings.data_dir / FILE_NAME))) as store, store.use() as database:
        create_tables(database)
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 0; BEGIN IMMEDIATE")
        database.executemany(_ADD_SPAN, spans)
        database.executemany(_ADD_TURN, turns)
        database.executemany(_ADD_UNIT, units)
        removed = _make_room(database, settings.store_bytes) if _bytes_used(database) > settings.store_bytes else None
        database.commit()
        if removed:
            database.executescript("PRAGMA incremental_vacuum")
    if removed:
        message = "the local store is full (OTELBRIDGE_STORE_MB is %g); removed the oldest threads (%d) and traces (%d)"
        warn("store full", message, settings.store_bytes / 2**20, *removed)


def _row(record: Record) -> tuple[object, ...]:
    outcome = _text(record, semconv.RUN_OUTCOME)
    return (
        record.trace_id,
        record.span_id,
        record.start_ns,
        record.standing,
        _text(record, semconv.RUN_ID),
        None if outcome == "success" else outcome,
        _text(record, semconv.FEEDBACK_RUN_ID),
        _encode(record),
    )


def _text(record: Record, attribute: str) -> str | None:
    return None if (value := record.attributes.get(attribute)) is None else str(value)


def _bytes_used(database: Connection) -> int:
    return (pragma(database, "page_count") - pragma(database, "freelist_count")) * pragma(database, "page_size")


def _make_room(database: Connection, cap: int) -> tuple[int, int]:
    """Removes the threads that have been quiet the longest, and remembers their ids so that readers can say so."""
    threads = traces = 0
    while _bytes_used(database) > cap * _FILL_AFTER_REMOVAL:
        oldest = database.execute("SELECT is_thread, id FROM units ORDER BY last_ns LIMIT 2").fetchall()
        if not oldest or (len(oldest) == 1 and _bytes_used(database) <= cap):
            break
        is_thread, unit = oldest[0]
        if is_thread:
            database.execute("INSERT OR REPLACE INTO removed VALUES (?)", [unit])
            turns = database.execute("SELECT trace_id FROM turns WHERE thread_id = ? ORDER BY last_ns", [unit])
            trace_ids = [trace_id for (trace_id,) in turns]
            if len(oldest) == 1 and len(trace_ids) > 1:  # one thread fills the store, so it loses its older half
                traces += sum(_remove(database, trace_id, unit) for trace_id in trace_ids[: len(trace_ids) // 2])
                continue
            for trace_id in trace_ids:
                _remove(database, trace_id, unit)
            threads += 1
        else:
            traces += _remove(database, unit, None)
        database.execute("DELETE FROM units WHERE is_thread = ? AND id = ?", [is_thread, unit])
    remembered = cap // _CAP_BYTES_PER_REMEMBERED_THREAD
    database.execute("DELETE FROM removed WHERE rowid <= (SELECT max(rowid) FROM removed) - ?", [remembered])
    return threads, traces


def _remove(database: Connection, trace_id: str, thread_id: str | None) -> bool:
    """Threads that share a trace refer to each other's content, so its spans go with the last of them."""
    database.execute("DELETE FROM turns WHERE thread_id = ? AND trace_id = ?", [thread_id, trace_id])
    if database.execute("SELECT 1 FROM turns WHERE trace_id = ?", [trace_id]).fetchone():
        return False
    return database.execute("DELETE FROM spans WHERE trace_id = ?", [trace_id]).rowcount > 0
