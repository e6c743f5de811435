"""The local store's SQLite file: its format, and connections to it."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

FILE_NAME = "store.sqlite"
VERSION = 1
LATEST_NS = 2**63 - 1

SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE spans (
    trace_id TEXT NOT NULL,
    span_id TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    standing INTEGER NOT NULL,
    run_id TEXT,
    trouble TEXT,  -- a run's outcome, unless that is success
    judged_run_id TEXT,
    record BLOB NOT NULL,  -- a Record in MessagePack
    UNIQUE (trace_id, span_id)
);
CREATE INDEX spans_by_time ON spans (start_ns);
CREATE INDEX spans_by_run ON spans (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX spans_by_trouble ON spans (trouble, start_ns) WHERE trouble IS NOT NULL;
CREATE INDEX feedback_by_run ON spans (judged_run_id) WHERE judged_run_id IS NOT NULL;

CREATE TABLE turns (thread_id TEXT, trace_id TEXT, last_ns INTEGER, PRIMARY KEY (thread_id, trace_id)) WITHOUT ROWID;
CREATE INDEX turns_by_trace ON turns (trace_id);

-- What the size cap removes in one piece: a thread, or a trace that has no thread.
CREATE TABLE units (is_thread INTEGER, id TEXT, last_ns INTEGER, PRIMARY KEY (is_thread, id)) WITHOUT ROWID;
CREATE INDEX units_by_time ON units (last_ns);
CREATE TABLE removed (thread_id TEXT UNIQUE);
PRAGMA user_version = {VERSION};
COMMIT;
"""

_BUSY_SECONDS = 10

# A child process inherits SQLite's account of its locks but not the locks, so no connection is open during a fork.
_in_use = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_in_use.acquire, after_in_parent=_in_use.release, after_in_child=_in_use.release)


class StoreError(Exception):
    """A file that this version of otelbridge must leave alone."""


@contextmanager
def connection(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens a file that exists. Keep it brief: other threads of this process wait."""
    uri = f"{path.as_uri()}?mode=rw"
    with _in_use, closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)) as database:
        if (version := version_of(database)) > VERSION:
            raise StoreError(
                f"it has format {version}, from a newer otelbridge, and this one knows format {VERSION}. "
                "Upgrade otelbridge, or set OTELBRIDGE_DATA_DIR to another directory"
            )
        yield database


def version_of(database: sqlite3.Connection) -> int:
    """0 until the first writer has created the tables."""
    return pragma(database, "user_version")


def pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])
