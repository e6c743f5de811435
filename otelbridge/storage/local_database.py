"""The local store's SQLite file: its format, and connections to it."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

FILE_NAME = "store.sqlite"
VERSION = 1
LATEST_NS = 2**63 - 1

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS spans (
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
CREATE INDEX IF NOT EXISTS spans_by_time ON spans (start_ns);
CREATE INDEX IF NOT EXISTS spans_by_run ON spans (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS spans_by_trouble ON spans (trouble, start_ns) WHERE trouble IS NOT NULL;
CREATE INDEX IF NOT EXISTS feedback_by_run ON spans (judged_run_id) WHERE judged_run_id IS NOT NULL;

CREATE TABLE IF NOT EXISTS turns (
    thread_id TEXT, trace_id TEXT, last_ns INTEGER, PRIMARY KEY (thread_id, trace_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS turns_by_trace ON turns (trace_id);

-- What the size cap removes in one piece: a thread, or a trace that has no thread.
CREATE TABLE IF NOT EXISTS units (
    is_thread INTEGER, id TEXT, last_ns INTEGER, PRIMARY KEY (is_thread, id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS units_by_time ON units (last_ns);
CREATE TABLE IF NOT EXISTS removed (thread_id TEXT UNIQUE);
PRAGMA user_version = {VERSION};
COMMIT;
"""

_BUSY_SECONDS = 10

_in_use = threading.RLock()
_databases: WeakSet[Database] = WeakSet()


class StoreError(Exception):
    """A file that this version of otelbridge must leave alone."""


class Database:
    """A connection to a file that exists. It opens when needed, and closes when dropped or before a fork."""

    def __init__(self, path: Path) -> None:
        self._uri = f"{path.as_uri()}?mode=rw"
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def use(self) -> Iterator[sqlite3.Connection]:
        """Other threads and forks wait meanwhile, so be brief and take no other lock."""
        with _in_use:
            try:
                yield self._connection or self._open()
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        if self._connection:
            with _in_use:
                connection, self._connection = self._connection, None
                if connection:
                    connection.close()

    __del__ = close

    def _open(self) -> sqlite3.Connection:
        _databases.add(self)
        self._connection = sqlite3.connect(
            self._uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        if (version := version_of(self._connection)) > VERSION:
            raise StoreError(
                f"it has format {version}, from a newer otelbridge, and this one knows format {VERSION}. "
                "Upgrade otelbridge, or set OTELBRIDGE_DATA_DIR to another directory"
            )
        return self._connection


def _before_fork() -> None:
    """A child would inherit SQLite's account of its locks, but not the locks."""
    _in_use.acquire()
    for database in list(_databases):
        database.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_use.release, after_in_child=_in_use.release)


def create_tables(database: sqlite3.Connection) -> None:
    """Unless they exist. SQLite does not wait for other connections when it switches to WAL, so this does."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while not version_of(database):
        try:
            database.executescript(_SCHEMA)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def version_of(database: sqlite3.Connection) -> int:
    """0 until the first writer has created the tables."""
    return pragma(database, "user_version")


def pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])
