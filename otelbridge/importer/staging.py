"""Sorts records by trace in a temporary database, which has no name and goes with the process."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator

from otelbridge.sources.exports.files import Found
from otelbridge.sources.langsmith.packing import Packer, unpack
from otelbridge.sources.langsmith.records import Id, Record
from otelbridge.sources.langsmith.times import LATEST_NS

_BUFFER_BYTES = 32 * 1024 * 1024
_RECORD_OVERHEAD = 300
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32000;
CREATE TABLE packs (packed BLOB);
CREATE TABLE places (pack INTEGER PRIMARY KEY, trace BLOB, start INTEGER, guessed INTEGER);
CREATE TABLE runs (id BLOB, trace BLOB);
CREATE TABLE threads (id TEXT PRIMARY KEY) WITHOUT ROWID;
"""


class Staging:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_SCHEMA)
        self._packer = Packer()
        self._buffer: defaultdict[tuple[Id, bool], list[tuple[int, bytes]]] = defaultdict(list)
        self._runs: dict[Id, Id] = {}
        self._buffered_bytes = 0
        self.records = 0

    def close(self) -> None:
        self._database.close()

    def add(self, found: Found) -> None:
        """A record that does not state its trace waits under the nearest run that it names."""
        if isinstance(record := found.record, Record):
            anchor, stated, start = record.anchor, record.trace_id, record.start_ns
            if not stated:
                anchor = self._runs.get(anchor, anchor)  # a trace packs best in one piece
            if anchor != record.id:
                self._runs[record.id] = anchor
        else:
            feedback, stated = record
            anchor, start = stated or feedback.run_id.bytes, None
        self._buffer[anchor, stated is None].append((start or LATEST_NS, found.json))
        self.records += 1
        self._buffered_bytes += len(found.json) + _RECORD_OVERHEAD
        if self._buffered_bytes > _BUFFER_BYTES:
            self._write()

    def traces(self) -> Iterator[tuple[Id, Iterator[bytes]]]:
        """Each trace's records, in the order in which the traces started, so that a pause precedes its resume."""
        self._write()
        self._resolve_guesses()
        execute = self._database.execute
        execute("CREATE INDEX places_by_trace ON places (trace)")
        for (trace,) in execute("SELECT trace FROM places GROUP BY trace ORDER BY min(start), trace"):
            packs = execute("SELECT packed FROM places JOIN packs ON packs.rowid = pack WHERE trace = ?", (trace,))
            yield trace, (record for (packed,) in packs for record in unpack(packed))

    def count_new_threads(self, threads: set[str]) -> int:
        added = self._database.executemany("INSERT OR IGNORE INTO threads VALUES (?)", zip(threads))
        return max(added.rowcount, 0)

    def _write(self) -> None:
        execute = self._database.execute
        for (trace, guessed), records in self._buffer.items():
            starts, texts = zip(*records, strict=True)
            pack = execute("INSERT INTO packs VALUES (?)", (self._packer.pack(texts),)).lastrowid
            execute("INSERT INTO places VALUES (?, ?, ?, ?)", (pack, trace, min(starts), guessed))
        self._database.executemany("INSERT INTO runs VALUES (?, ?)", self._runs.items())
        self._database.commit()
        self._buffer.clear()
        self._runs.clear()
        self._buffered_bytes = 0

    def _resolve_guesses(self) -> None:
        execute = self._database.execute
        execute("CREATE TABLE guesses AS SELECT pack, trace FROM places WHERE guessed")
        if execute("SELECT 1 FROM guesses LIMIT 1").fetchall():
            execute("CREATE INDEX runs_by_id ON runs (id)")
        for pack, guess in execute("SELECT pack, trace FROM guesses"):
            execute("UPDATE places SET trace = ? WHERE pack = ?", (self._root_of(guess), pack))

    def _root_of(self, run: Id) -> Id:
        """Follows parents up, and leaves a short cut from each one to the top."""
        execute, line = self._database.execute, {run: None}
        while (above := execute("SELECT trace FROM runs WHERE id = ?", (run,)).fetchone()) and above[0] not in line:
            line[run := above[0]] = None
        self._database.executemany("UPDATE runs SET trace = ? WHERE id = ?", [(run, each) for each in line])
        return run
