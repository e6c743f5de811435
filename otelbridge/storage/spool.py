"""Batches waiting on disk for one destination, shared safely between processes.

A batch is one file, `<time>-<random>-<count>-<size>-<credentials>.v1`, holding a CRC-32 and then the payload. It
appears by rename, and is removed only once it has been dealt with. Files of any other name are left alone.
"""

import os
import re
import secrets
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from otelbridge.diagnostics import Tally, warn
from otelbridge.storage.files import private_file
from otelbridge.storage.locks import AlreadyLocked, locked

_FILE_NAME = re.compile(r"\d+-[0-9a-f]+-(\d+)-(\d+)-([0-9a-f]+)\.v1")
_RESCAN_SECONDS = 1.0
_ABANDONED_SECONDS = 3600


class Batch(NamedTuple):
    payload: bytes
    spans: int


class _File(NamedTuple):
    name: str
    spans: int
    size: int
    credentials: str


class Spool:
    def __init__(self, data_dir: Path, destination: str, credentials: str, capacity: int, tally: Tally) -> None:
        self._directory = data_dir / "spool" / _fingerprint(destination)
        self._credentials = _fingerprint(destination + credentials)
        self._capacity = capacity
        self._tally = tally
        self._lock = threading.RLock()
        self._files: deque[_File] = deque()
        self._sendable: deque[_File] = deque()
        self._size = 0
        self._unusable: set[str] = set()
        self._scanned = -_RESCAN_SECONDS
        self._reported = False

    def put(self, batch: Batch, *, evict: bool = True) -> bool:
        """False if the batch is not on disk. With `evict`, the oldest batches make room for it."""
        size = len(batch.payload)
        name = f"{time.time_ns()}-{secrets.token_hex(4)}-{batch.spans}-{size}-{self._credentials}.v1"
        with self._lock:
            if time.monotonic() - self._scanned >= _RESCAN_SECONDS + len(self._files) / 1000:
                self._scan()
            if evict and size > self._capacity:
                return False
            if not evict and self._files and self._size + size > self._capacity:
                return False  # an empty spool takes any batch, or a large one could never pass
            try:
                while evict and self._size + size > self._capacity:
                    self._evict_oldest()
                self._write(name, zlib.crc32(batch.payload).to_bytes(4) + batch.payload)
            except OSError as error:
                self._report(error)
                return False
            self._files.append(file := _File(name, batch.spans, size, self._credentials))
            self._sendable.append(file)
            self._size += size
            return True

    def send_one(self, send: Callable[[Batch], list[Batch]]) -> bool:
        """Offers a batch to `send`, which returns what it could not deal with. False if there was none to offer."""
        with self._lock:
            if not self._sendable:
                self._scan()
            if not self._sendable:
                return False
            file = self._sendable[0]
            self._sendable.rotate(-1)  # a batch that always fails must not hold up the others
        try:
            with locked(self._directory / "sending.lock"):
                self._send_file(file, send)
        except AlreadyLocked:
            return False  # another process is at it
        except OSError as error:
            self._report(error)
            self._unusable.add(file.name)
            self._forget(file)
        return True

    def waiting(self) -> tuple[int, int]:
        """The spans and bytes that this process could send."""
        with self._lock:
            self._scan()
            return sum(file.spans for file in self._sendable), sum(file.size for file in self._sendable)

    def note_credentials(self, *, refused: bool) -> None:
        """Another key may be another account, so a batch waits for its own key, unless that key was refused."""
        marker = self._directory / f"refused-{self._credentials}"
        with suppress(OSError):
            private_file(marker) if refused else marker.unlink()

    def _send_file(self, file: _File, send: Callable[[Batch], list[Batch]]) -> None:
        path = self._directory / file.name
        try:
            stored = path.read_bytes()
        except FileNotFoundError:
            self._forget(file)
            return
        batch = Batch(stored[4:], file.spans)
        if stored[:4] != zlib.crc32(batch.payload).to_bytes(4) or len(batch.payload) != file.size:
            self._tally.drop("spool_damaged", file.spans, f"{path} was damaged")
        elif (left := send(batch)) == [batch] or not all(self.put(part, evict=False) for part in left):
            return
        path.unlink(missing_ok=True)
        self._forget(file)

    def _write(self, name: str, data: bytes) -> None:
        partial = private_file(self._directory / f"{name}.partial")
        try:
            with partial.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            partial.rename(self._directory / name)
            if os.name == "posix":  # so that the new name survives a power cut too
                os.fsync(directory := os.open(self._directory, os.O_RDONLY))
                os.close(directory)
        finally:
            partial.unlink(missing_ok=True)

    def _evict_oldest(self) -> None:
        oldest = self._files[0]
        with suppress(FileNotFoundError):
            (self._directory / oldest.name).unlink()
            self._tally.drop("spool_full", oldest.spans, "the spool is full; OTELBRIDGE_SPOOL_MB sets its size")
        self._forget(oldest)

    def _forget(self, file: _File) -> None:
        with self._lock:
            if self._sendable and self._sendable[-1] == file:
                self._sendable.pop()
            elif file in self._sendable:
                self._sendable.remove(file)
            if file in self._files:
                self._files.remove(file)
                self._size -= file.size

    def _scan(self) -> None:
        names: list[str] = []
        with suppress(OSError):
            names = sorted(os.listdir(self._directory))  # noqa: PTH208
            for path in (self._directory / name for name in names if name.endswith(".v1.partial")):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()
        matches = filter(None, (_FILE_NAME.fullmatch(name) for name in names if name not in self._unusable))
        ours = {self._credentials, *(name.removeprefix("refused-") for name in names if name.startswith("refused-"))}
        self._files = deque(_File(match[0], int(match[1]), int(match[2]), match[3]) for match in matches)
        self._sendable = deque(file for file in self._files if file.credentials in ours)
        self._size = sum(file.size for file in self._files)
        self._scanned = time.monotonic()

    def _report(self, error: OSError) -> None:
        if not self._reported:
            self._reported = True
            warn(f"spool {self._directory}", "the spool cannot be used, so spans wait in memory only: %s", error)


def _fingerprint(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]
