"""Whole values that were too large for a span, each under its SHA-256, on any fsspec filesystem."""

from pathlib import Path
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from otelbridge.ids import content_id_of
from otelbridge.settings import SettingError
from otelbridge.storage.files import private_file


class ContentStore:
    def __init__(self, url: str) -> None:
        try:
            self._files, root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise SettingError(f"OTELBRIDGE_CONTENT_STORE must be a path or an fsspec URL: {error}") from error
        self._directory = f"{root.rstrip('/')}/v1"

    def put(self, value: bytes) -> None:
        path = self._path(content_id_of(value))
        if isinstance(self._files, LocalFileSystem):  # object stores write atomically by themselves
            partial = private_file(Path(f"{path}.{uuid4().hex}.partial"))
            try:
                partial.write_bytes(value)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        else:
            self._files.makedirs(self._directory, exist_ok=True)
            self._files.pipe_file(path, value)

    def get(self, content_id: str) -> bytes | None:
        """None if the value is not there, or is damaged."""
        if not content_id.isalnum():
            return None
        try:
            value: bytes = self._files.cat_file(self._path(content_id))
        except FileNotFoundError:
            return None
        return value if content_id_of(value) == content_id else None

    def _path(self, content_id: str) -> str:
        return f"{self._directory}/{content_id}.json"
