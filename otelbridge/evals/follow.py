"""Finds subjects as they arrive, and remembers which were scored."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from otelbridge.evals import EvalError
from otelbridge.evals.subjects import Selection, Subject
from otelbridge.query import Reader
from otelbridge.query.window import SECOND_NS, Window
from otelbridge.storage.files import private_file
from otelbridge.storage.local_database import version_of
from otelbridge.storage.locks import AlreadyLocked, locked

# Backends are searched by start time, so a long turn or a delayed span turns up in the past. Each poll looks a
# little way back, and now and then a sweep looks much further.
_OVERLAP_NS = 60 * SECOND_NS
_SWEEP_EVERY_NS = 300 * SECOND_NS

_VERSION = 1
_SCHEMA = """
BEGIN;
CREATE TABLE progress (floor_ns INTEGER NOT NULL);  -- nothing older is looked for
INSERT INTO progress VALUES ({floor_ns});
CREATE TABLE scored (run_id TEXT PRIMARY KEY, at_ns INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA user_version = {version};
COMMIT;
"""


class Follower:
    def __init__(self, state: sqlite3.Connection, reader: Reader, selection: Selection, lookback: float) -> None:
        self._state = state
        self._reader = reader
        self._selection = selection
        self._lookback_ns = int(lookback * SECOND_NS)
        self._swept_ns = self._next_from_ns = 0
        self._sizes: dict[str, int] = {}
        """How many spans each unscored subject had at the last poll."""

    def poll(self, note: Callable[[str], None]) -> list[Subject]:
        """The unscored subjects that have ended, and that gained no span since the last poll."""
        now_ns, (floor_ns,) = time.time_ns(), self._state.execute("SELECT floor_ns FROM progress").fetchone()
        sweeps = now_ns - self._swept_ns >= _SWEEP_EVERY_NS
        since_ns = floor_ns if sweeps else max(floor_ns, self._next_from_ns)
        found = self._selection.subjects(replace(self._reader, window=Window(since_ns)))
        for notice in found.notices:
            note(notice)
        new = [subject for subject in found if _has_ended(subject) and not self._was_scored(subject)]
        before, self._sizes = self._sizes, {subject.run.id: len(subject.scope.runs) for subject in new}
        self._next_from_ns = min([now_ns - _OVERLAP_NS, *(subject.run.trace.start_ns for subject in new)])
        if sweeps:
            self._swept_ns = now_ns
            self._raise_floor(min(now_ns - self._lookback_ns, self._next_from_ns))
        return [subject for subject in new if before.get(subject.run.id) == self._sizes[subject.run.id]]

    def mark_scored(self, subject: Subject) -> None:
        at_ns = max(time.time_ns(), *(run.end_ns for run in subject.run.trace.runs))
        self._state.execute("INSERT OR REPLACE INTO scored VALUES (?, ?)", [subject.run.id, at_ns])

    def _was_scored(self, subject: Subject) -> bool:
        return bool(self._state.execute("SELECT 1 FROM scored WHERE run_id = ?", [subject.run.id]).fetchone())

    def _raise_floor(self, floor_ns: int) -> None:
        self._state.execute("UPDATE progress SET floor_ns = ?1 WHERE floor_ns < ?1", [floor_ns])
        self._state.execute("DELETE FROM scored WHERE at_ns < ?", [floor_ns])


@contextmanager
def following(path: Path, reader: Reader, selection: Selection, lookback: float) -> Iterator[Follower]:
    """A new state starts at the reader's window, or else now. An old one goes on from where it stopped."""
    try:
        with (
            locked(Path(f"{private_file(path)}.lock")),
            closing(sqlite3.connect(path, isolation_level=None)) as state,
        ):
            if (version := version_of(state)) > _VERSION:
                raise EvalError(f"{path} has format {version}; upgrade otelbridge to use it")
            if not version:
                state.executescript(_SCHEMA.format(floor_ns=reader.window.since_ns or time.time_ns(), version=_VERSION))
            state.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            yield Follower(state, reader, selection, lookback)
    except AlreadyLocked:
        raise EvalError(f"another process is already following this check, with its state in {path}") from None
    except sqlite3.Error as error:
        raise EvalError(f"cannot keep this check's state in {path}: {error}") from error


def _has_ended(subject: Subject) -> bool:
    return subject.level in ("run", "step") or subject.turns[-1].has_root
