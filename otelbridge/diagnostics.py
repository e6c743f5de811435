"""Counting and reporting trouble without ever raising it into the application."""

import functools
import logging
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable

log = logging.getLogger("otelbridge")

_QUIET_SECONDS = 60
_last_logged: dict[str, float] = {}

internal_errors: Counter[str] = Counter()
"""Contained bugs of ours, by stack. The test suite fails on any."""


def warn(topic: str, message: str, *args: object) -> None:
    """Logs a warning, at most once a minute for each topic."""
    now = time.monotonic()
    if now - _last_logged.get(topic, -_QUIET_SECONDS) >= _QUIET_SECONDS:
        _last_logged[topic] = now
        log.warning("otelbridge: " + message, *args)


def contain(error: Exception) -> None:
    """Records a bug of ours. The exception's text is left out, as it may quote the user's data."""
    where = f"{type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__))}"
    internal_errors[where] += 1
    warn(where, "internal error, the application is not affected: %s", where)


class Tally:
    """How many spans reached the destination, and how many were lost and why."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.exported = 0
        self.dropped: Counter[str] = Counter()
        self._losses_told = 0

    def has_new_losses(self) -> bool:
        """Since this was last asked."""
        told, self._losses_told = self._losses_told, self.dropped.total()
        return told < self._losses_told

    def export(self, count: int) -> None:
        with self._lock:
            self.exported += count

    def drop(self, reason: str, count: int, explanation: str) -> None:
        with self._lock:
            self.dropped[reason] += count
        warn(f"drop {reason}", "lost %d (%s, %d so far): %s", count, reason, self.dropped[reason], explanation)


def contained[**P, T](function: Callable[P, T]) -> Callable[P, T | None]:
    """For code of ours that the application calls: a bug in it gives None instead of an exception."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            contain(error)
            return None

    return guarded
