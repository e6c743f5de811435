"""Locks between processes. Not `filelock`'s, whose audit hook would slow the whole application for good."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import portalocker
from portalocker import AlreadyLocked

from otelbridge.storage.files import private_file

__all__ = ["AlreadyLocked", "locked"]

_open_files: set[BinaryIO] = set()


@contextmanager
def locked(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Raises AlreadyLocked or OSError. The lock goes with the process."""
    with private_file(path).open("ab", buffering=0) as file:
        _open_files.add(file)
        try:
            _lock(file, wait)
            yield
        finally:
            _open_files.discard(file)
            with suppress(ValueError, portalocker.LockException):  # a forked child has closed it
                portalocker.unlock(file)


def _lock(file: BinaryIO, wait: bool) -> None:
    try:
        portalocker.lock(file, portalocker.LOCK_EX if wait else portalocker.LOCK_EX | portalocker.LOCK_NB)
    except AlreadyLocked:
        raise
    except portalocker.LockException as error:
        raise OSError(f"cannot lock {file.name}: {error}") from error


def _leave_to_parent() -> None:
    """A forked child's copy of a file would keep it locked."""
    while _open_files:
        _open_files.pop().close()


if os.name == "posix":
    os.register_at_fork(after_in_child=_leave_to_parent)
