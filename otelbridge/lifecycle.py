"""Gets the last spans out however the process ends, and keeps forked children from resending their parent's."""

import atexit
import faulthandler
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType
from typing import NoReturn

_LONGEST_CLOSE = 2.7
_MODULES_WITH_LOCKS = ("otelbridge.routes.", "otelbridge.delivery.")


class Lifecycle:
    """One for the process, as fork hooks cannot be removed."""

    def __init__(self) -> None:
        self._close: Callable[[], None] | None = None
        self._after_fork: Callable[[], None] | None = None
        self._real_exit = os._exit
        self._sigterm = _Sigterm(self._close_in_time)
        if os.name == "posix":
            os.register_at_fork(after_in_child=self._in_child)

    def watch(self, close: Callable[[], None], after_fork: Callable[[], None], undo: ExitStack) -> None:
        self._close, self._after_fork = close, after_fork
        undo.callback(self._unwatch)
        atexit.register(self._on_exit)
        # Forked children, `multiprocessing` workers among them, leave by `os._exit`, which runs no exit hooks.
        if os._exit != self._on_hard_exit:
            self._real_exit, os._exit = os._exit, self._on_hard_exit
        self._sigterm.install()

    def _unwatch(self) -> None:
        self._close = self._after_fork = None
        if not self._sigterm.arrived:
            atexit.unregister(self._on_exit)
            if os._exit == self._on_hard_exit:
                os._exit = self._real_exit
            self._sigterm.uninstall()

    def _in_child(self) -> None:
        if self._after_fork:
            self._after_fork()
        self._sigterm.after_fork()

    def _on_exit(self) -> None:
        self._sigterm.await_death()
        if self._close:
            self._close()

    def _on_hard_exit(self, status: int) -> NoReturn:
        try:
            self._close_in_time()
            self._sigterm.await_death()
        finally:
            self._real_exit(status)

    def _close_in_time(self) -> None:
        """On a thread of its own, so that no deadlock can keep the process alive."""
        if self._close:
            (closing := threading.Thread(target=self._close, name="otelbridge-exit", daemon=True)).start()
            closing.join(_LONGEST_CLOSE)


class _Sigterm:
    """Where SIGTERM would kill the process at once, it first runs `last_words`, and then still kills it.

    A Python handler is not enough. It runs only when the main thread next executes Python, so a signal that lands just
    before a blocking call, as it does when a `multiprocessing.Pool` ends, would hang the process. `faulthandler` gives
    us a native handler that writes to a pipe, on which a thread waits.
    """

    def __init__(self, last_words: Callable[[], None]) -> None:
        self._last_words = last_words
        self._pipe: tuple[int, int] | None = None
        self.arrived = False

    def install(self) -> None:
        # Process 1 ignores a SIGTERM that it has no handler for, so a handler would change what happens.
        if os.name == "posix" and os.getpid() != 1 and _on_main_thread() and _handler() == signal.SIG_DFL:
            self._listen()

    def uninstall(self) -> None:
        if _on_main_thread() and _handler() == self._hold_main_thread:
            faulthandler.unregister(signal.SIGTERM)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def after_fork(self) -> None:
        for descriptor in self._pipe or ():
            with suppress(OSError):
                os.close(descriptor)
        self._pipe, self.arrived = None, False
        if _handler() == self._hold_main_thread:
            self._listen()

    def await_death(self) -> None:
        if self.arrived:
            time.sleep(_LONGEST_CLOSE + 0.2)
            _die()

    def _listen(self) -> None:
        if self._pipe is None:
            self._pipe = os.pipe()
            threading.Thread(target=self._wait, args=self._pipe[:1], name="otelbridge-sigterm", daemon=True).start()
        faulthandler.unregister(signal.SIGTERM)  # else it would take itself for installed, though it was replaced
        signal.signal(signal.SIGTERM, self._hold_main_thread)
        faulthandler.register(signal.SIGTERM, self._pipe[1], all_threads=False, chain=True)

    def _wait(self, pipe: int) -> None:
        with suppress(OSError):
            if os.read(pipe, 1):
                self.arrived = True
                try:
                    self._last_words()
                finally:
                    _die()

    def _hold_main_thread(self, number: int, frame: FrameType | None) -> None:
        if _handler() != self._hold_main_thread:
            return  # the application's own handler is calling the one that it replaced, and it decides
        self.arrived = True
        if self._pipe:  # a server that has put this handler back has not put the native one back with it
            with suppress(OSError):
                os.write(self._pipe[1], b".")
        modules = [each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame)]
        if not any(module.startswith(_MODULES_WITH_LOCKS) for module in modules):
            self.await_death()


def _handler() -> object:
    return signal.getsignal(signal.SIGTERM)


def _die() -> None:
    import ctypes

    ctypes.CDLL(None).signal(signal.SIGTERM, None)  # `signal.signal` serves only the main thread
    os.kill(os.getpid(), signal.SIGTERM)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
