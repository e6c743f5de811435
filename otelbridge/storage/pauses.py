"""Where each thread last paused. An approval can take days, so the record outlives the process."""

import time
from contextlib import suppress
from hashlib import sha256

from otelbridge.diagnostics import warn
from otelbridge.settings import Settings
from otelbridge.span import SpanAddress
from otelbridge.storage.files import private_file

_MOST_IN_MEMORY = 10_000
_KEPT_SECONDS = 90 * 24 * 3600
_TRACE_ID_BYTES, _ADDRESS_BYTES = 16, 24


class MemoryPauses:
    def __init__(self) -> None:
        self._pauses: dict[str, SpanAddress] = {}

    def put(self, thread: str, pause: SpanAddress) -> None:
        self._pauses[thread] = pause
        if len(self._pauses) > _MOST_IN_MEMORY:
            self._pauses.pop(next(iter(self._pauses)), None)

    def take(self, thread: str, *, resuming: bool) -> SpanAddress | None:
        return self._pauses.pop(thread, None)


class DiskPauses(MemoryPauses):
    """One small file a paused thread, named by a hash. An ordinary turn never touches the disk."""

    def __init__(self, settings: Settings, scope: str) -> None:
        super().__init__()
        self._directory = settings.data_dir / "pauses-v1"
        self._scope = f"{settings.otlp and settings.otlp.url} {scope} "
        self._swept = False

    def put(self, thread: str, pause: SpanAddress) -> None:
        super().put(thread, pause)
        try:
            private_file(self._directory / self._name(thread)).write_bytes(b"".join(pause))
            self._sweep_once()
        except Exception as error:  # not only OSError: `langgraph dev` raises for disk access on its event loop
            warn("pauses", "cannot record a pause, so another process will not link its resume: %s", error)

    def take(self, thread: str, *, resuming: bool) -> SpanAddress | None:
        pause = super().take(thread, resuming=resuming)
        if pause or resuming:
            with suppress(Exception):
                path = self._directory / self._name(thread)
                if len(address := path.read_bytes()) == _ADDRESS_BYTES:
                    pause = SpanAddress(address[:_TRACE_ID_BYTES], address[_TRACE_ID_BYTES:])
                path.unlink()
        return pause

    def _name(self, thread: str) -> str:
        return sha256((self._scope + thread).encode(errors="backslashreplace")).hexdigest()

    def _sweep_once(self) -> None:
        if not self._swept:
            self._swept = True
            for path in self._directory.iterdir():
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink(missing_ok=True)
