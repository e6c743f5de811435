"""Gets the last spans out however the process ends, and keeps forked children from resending their parent's."""

import atexit
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import NoReturn


class Lifecycle:
    """One for the process, as fork hooks cannot be removed."""

    def __init__(self) -> None:
        self._close: Callable[[], None] | None = None
        self._after_fork: Callable[[], None] | None = None
        self._real_exit = os._exit
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._in_child)

    def watch(self, close: Callable[[], None], after_fork: Callable[[], None], undo: ExitStack) -> None:
        self._close, self._after_fork = close, after_fork
        undo.callback(self._unwatch, close)
        atexit.register(close)
        if multiprocessing.parent_process():
            self._catch_hard_exit()
        # Process 1 ignores a SIGTERM that it has no handler for, so a handler would change what happens.
        if _on_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and os.getpid() != 1:
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _unwatch(self, close: Callable[[], None]) -> None:
        self._close = self._after_fork = None
        atexit.unregister(close)
        if os._exit == self._on_hard_exit:
            os._exit = self._real_exit
        if _on_main_thread() and signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _in_child(self) -> None:
        if self._after_fork:
            self._after_fork()
            self._catch_hard_exit()

    def _catch_hard_exit(self) -> None:
        """Forked children, `multiprocessing` workers among them, leave by `os._exit`, which runs no exit hooks."""
        if os._exit != self._on_hard_exit:
            self._real_exit = os._exit
            os._exit = self._on_hard_exit

    def _on_hard_exit(self, status: int) -> NoReturn:
        try:
            if self._close:
                self._close()
        finally:
            self._real_exit(status)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if signal.getsignal(signal.SIGTERM) != self._on_sigterm:
            return  # the application's own handler is calling the one that it replaced, and it decides
        try:
            if self._close:
                self._close()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
