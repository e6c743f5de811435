"""What the sidecar has acknowledged and not yet exported, and which runs it has seen, in one SQLite file."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from itertools import batched
from pathlib import Path

from msgspec import Struct, structs

from otelbridge.settings import SettingError
from otelbridge.sources.langsmith.records import Id
from otelbridge.storage.files import private_file

_VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;
PRAGMA journal_size_limit = 16777216;
BEGIN;
CREATE TABLE IF NOT EXISTS traces (id BLOB PRIMARY KEY, due REAL, start INTEGER, guessed INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS traces_by_due ON traces (due);
CREATE INDEX IF NOT EXISTS guesses ON traces (guessed) WHERE guessed;
CREATE TABLE IF NOT EXISTS records (trace BLOB NOT NULL, arrived REAL NOT NULL, size INTEGER NOT NULL, packed BLOB);
CREATE INDEX IF NOT EXISTS records_by_trace ON records (trace);
CREATE TABLE IF NOT EXISTS runs (
    id BLOB UNIQUE, trace BLOB, state INTEGER DEFAULT 0, thread TEXT, assistant TEXT, project TEXT, has_usage INTEGER
);
CREATE TABLE IF NOT EXISTS feedback (id BLOB PRIMARY KEY, arrived REAL NOT NULL, due REAL NOT NULL, json BLOB);
CREATE INDEX IF NOT EXISTS feedback_by_due ON feedback (due);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_MOST_PARAMETERS = 64
_ROW_BYTES = 200  # what a row costs besides its payload


class State(IntEnum):
    PENDING = 0
    EXPORTED = 1
    TIMED_OUT = 2
    UNSAMPLED = 3


class Known(Struct, frozen=True):
    trace_id: Id
    state: int
    thread: str | None = None
    assistant: str | None = None
    project: str | None = None
    has_usage: bool = False


class Journal:
    """Changes count only inside `transaction`, and are on disk when it ends."""

    def __init__(self, path: Path, remembered_runs: int) -> None:
        self._remembered_runs = remembered_runs
        self._database = sqlite3.connect(private_file(path), check_same_thread=False)
        self._execute = self._database.execute
        try:
            if self._one("PRAGMA user_version") > _VERSION:
                raise SettingError(f"{path} was written by a newer otelbridge. Upgrade, or set OTELBRIDGE_DATA_DIR")
            self._database.executescript(_SCHEMA)
            self.pending_runs = self._one("SELECT count(*) FROM runs WHERE state = 0")
            self.size = self._one("SELECT sum(size) FROM records") + self._one("SELECT sum(length(json)) FROM feedback")
            with self.transaction():  # the time-outs may have changed
                self._execute("UPDATE traces SET due = 0")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        before = self.pending_runs, self.size
        try:
            with self._database:
                yield
        except BaseException:
            self.pending_runs, self.size = before
            raise

    def prove_writable(self) -> None:
        self._execute(f"PRAGMA user_version = {_VERSION}")

    # Traces

    def is_open(self, trace: Id) -> bool:
        return bool(self._one("SELECT 1 FROM traces WHERE id = ?", trace))

    def open_trace(self, trace: Id, due: float, start_ns: int, *, guessed: bool = False) -> None:
        """Also brings an open trace's `due` forward."""
        self._execute(
            "INSERT INTO traces VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET due = min(due, excluded.due), start = min(start, excluded.start)",
            (trace, due, start_ns, guessed),
        )

    def is_guess(self, trace: Id) -> bool:
        """Whether this may be just a run that stands in for its trace, whose id was not given."""
        return bool(self._one("SELECT guessed FROM traces WHERE id = ?", trace))

    def has_guesses(self) -> bool:
        return bool(self._one("SELECT 1 FROM traces WHERE guessed LIMIT 1"))

    def append(self, trace: Id, packed: bytes, arrived: float) -> None:
        size = len(packed) + _ROW_BYTES
        self._execute("INSERT INTO records VALUES (?, ?, ?, ?)", (trace, arrived, size, packed))
        self.size += size

    def records(self, trace: Id) -> Iterable[tuple[float, bytes]]:
        return self._execute("SELECT arrived, packed FROM records WHERE trace = ? ORDER BY rowid", (trace,))

    def due_traces(self, now: float, most: int) -> list[Id]:
        """In the order in which they started, so that a pause is seen before its resume."""
        query = "SELECT id FROM (SELECT id, start FROM traces WHERE due <= ? ORDER BY due LIMIT ?) ORDER BY start"
        return [trace for (trace,) in self._execute(query, (now, most))]

    def reschedule(self, trace: Id, due: float) -> None:
        self._execute("UPDATE traces SET due = ? WHERE id = ?", (due, trace))

    def erase_records(self, trace: Id) -> None:
        self.size -= sum(
            size for (size,) in self._execute("DELETE FROM records WHERE trace = ? RETURNING size", (trace,))
        )

    def close_trace(self, trace: Id) -> None:
        self.erase_records(trace)
        self._execute("DELETE FROM traces WHERE id = ?", (trace,))

    def move(self, guess: Id, trace: Id, run_id: Id) -> None:
        """Files under `trace` what was waiting under `guess`, now that `run_id` has joined the two."""
        self._execute("UPDATE records SET trace = ? WHERE trace = ?", (trace, guess))
        self._execute("DELETE FROM traces WHERE id = ?", (guess,))
        self._execute("UPDATE runs SET trace = ? WHERE id IN (?, ?)", (trace, guess, run_id))

    # Runs

    def run(self, run_id: Id) -> Known | None:
        query = "SELECT trace, state, thread, assistant, project, has_usage FROM runs WHERE id = ?"
        return Known(*row) if (row := self._execute(query, (run_id,)).fetchone()) else None

    def trace_of(self, run_id: Id) -> Id:
        """As far as is known. A run's row may name a guess, whose own row says where that was moved."""
        seen = {run_id}
        while (known := self.run(run_id)) and known.trace_id not in seen:
            seen.add(run_id := known.trace_id)
        return run_id

    def note_runs(self, runs: dict[Id, Id]) -> int:
        """Takes each run's trace, and returns how many of the runs are new."""
        new = self._database.executemany("INSERT OR IGNORE INTO runs (id, trace) VALUES (?, ?)", runs.items())
        self.pending_runs += (count := max(new.rowcount, 0))
        return count

    def finish_runs(self, runs: dict[Id, Known]) -> None:
        alike: defaultdict[Known, list[Id]] = defaultdict(list)
        for run_id, known in runs.items():
            alike[known].append(run_id)
        for known, ids in alike.items():
            for some in batched(ids, _MOST_PARAMETERS, strict=False):
                self.pending_runs -= self._execute(
                    "UPDATE runs SET (trace, state, thread, assistant, project, has_usage) = (?, ?, ?, ?, ?, ?)"
                    f" WHERE state = 0 AND id IN ({','.join('?' * len(some))})",
                    (*structs.astuple(known), *some),
                ).rowcount
        self._execute(
            "DELETE FROM runs WHERE rowid <= (SELECT max(rowid) FROM runs) - ? AND state", (self._remembered_runs,)
        )

    def pending_in(self, trace: Id) -> list[Id]:
        """Reads the whole table, so it is only for repairs."""
        return [run for (run,) in self._execute("SELECT id FROM runs WHERE trace = ? AND state = 0", (trace,))]

    # Feedback

    def add_feedback(self, feedback_id: Id, json: bytes, now: float) -> None:
        if self.run(feedback_id) is None:
            added = self._execute("INSERT OR IGNORE INTO feedback VALUES (?, ?, ?, ?)", (feedback_id, now, now, json))
            self.size += added.rowcount * len(json)

    def due_feedback(self, now: float, most: int) -> list[tuple[Id, float, bytes]]:
        query = "SELECT id, arrived, json FROM feedback WHERE due <= ? ORDER BY due LIMIT ?"
        return self._execute(query, (now, most)).fetchall()

    def reschedule_feedback(self, feedback_id: Id, due: float) -> None:
        self._execute("UPDATE feedback SET due = ? WHERE id = ?", (due, feedback_id))

    def finish_feedback(self, feedback_id: Id) -> None:
        self.size -= self._one("DELETE FROM feedback WHERE id = ? RETURNING length(json)", feedback_id)
        self._execute("INSERT OR IGNORE INTO runs (id, trace, state) VALUES (?, ?, 1)", (feedback_id, feedback_id))

    def _one(self, query: str, *arguments: object) -> int:
        rows = self._execute(query, arguments).fetchall()
        return rows[0][0] or 0 if rows else 0
