"""Request bodies: their compression, their limits and the items in them."""

import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from typing import Any

import msgspec

from otelbridge.run import Json
from otelbridge.sources.langsmith.json_text import (
    BadRecord,
    decode,
    encode,
    joined,
    members,
    refuse_too_many_values,
    too_deep,
)
from otelbridge.sources.langsmith.reader import Decoded, Reader
from otelbridge.sources.langsmith.records import UUID_TEXT

MB = 1024 * 1024
LARGEST_BODY = 64 * MB
LARGEST_DECODED = 128 * MB
MOST_PARTS = 100_000

_MOST_FRAMES = 64  # each one copies the rest of the body
_PIECE = 8 * MB
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": zstd.ZstdDecompressor,
    "gzip": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
}
_CONTENT = (b"inputs", b"outputs")
_batch = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | None]).decode


class BadBody(ValueError):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Item(msgspec.Struct):
    """A post, a patch or a piece of feedback, not yet decoded."""

    kind: bytes = b""
    """Empty if the record itself says what it is."""
    id: bytes = b""
    head: bytes = b"{}"
    parts: dict[bytes, bytes | memoryview] = msgspec.field(default_factory=dict)

    @property
    def title(self) -> str:
        found = UUID_TEXT.search((self.id or self.head[:200]).decode("latin-1"))
        return f"{self.kind.decode() or 'run'} {found[0] if found else 'without an id'}"

    def read(self, reader: Reader, lost: list[str]) -> Decoded:
        """An unreadable input or output costs only that value, and is named in `lost`. Raises BadRecord."""
        added = {b"operation": b'"%s"' % self.kind} if self.kind else {}
        if self.id:
            added[b"id"] = encode(self.id.decode("latin-1"))
        try:
            return reader.read(joined(self.head, self.parts | added))
        except BadRecord as error:
            try:
                parts = {name.encode(): bytes(raw) for name, raw in members(self.head).items() if name.isidentifier()}
            except ValueError, RecursionError:
                raise error from None
        parts |= {name: bytes(part) for name, part in self.parts.items()}
        for name in parts.keys() & _CONTENT:
            try:
                reader.read(b"[%s]" % parts[name])
            except BadRecord as error:
                lost.append(f"the {name.decode()} of {self.title}: {error}")
                parts[name] = encode({name.decode()[:-1]: f"[left out: {error}]"})
        return reader.read(joined(b"{}", parts | added))


def decompressed(body: bytes, encoding: str) -> bytes:
    if (encoding := encoding.strip().lower()) in ("", "identity"):
        return body
    if encoding not in _DECOMPRESSORS:
        raise BadBody("Content-Encoding must be zstd or gzip", 415)
    pieces, room = list[bytes](), LARGEST_DECODED
    for piece in _decompressed_pieces(body, encoding):
        if (room := room - len(piece)) < 0:
            raise BadBody(f"the body is over {LARGEST_DECODED // MB} MB once decompressed", 413)
        pieces.append(piece)
    return b"".join(pieces)


def _decompressed_pieces(body: bytes, encoding: str) -> Iterator[bytes]:
    """A decompressor can hold its output twice, so it is asked for little at a time."""
    for _ in range(_MOST_FRAMES):
        frame = _DECOMPRESSORS[encoding]()
        while not frame.eof:
            try:
                piece = frame.decompress(body, _PIECE)
            except zstd.ZstdError, zlib.error:
                piece = b""
            if not (piece or frame.eof):
                raise BadBody(f"the body is not valid {encoding}")
            yield piece
            body = getattr(frame, "unconsumed_tail", b"")  # zstd keeps its own
        if not (body := frame.unused_data):
            return
    raise BadBody(f"the body has more than {_MOST_FRAMES} {encoding} frames", 413)


def batch_items(body: bytes) -> list[Item]:
    try:
        refuse_too_many_values(body)
        try:
            batch = _batch(body)
        except msgspec.DecodeError:  # NaN, perhaps
            lenient = msgspec.convert(decode(body), dict[str, list[Json] | None])
            batch = {kind: [msgspec.Raw(encode(each)) for each in runs or ()] for kind, runs in lenient.items()}
    except RecursionError:
        raise BadBody(f"the body cannot be read: {too_deep()}") from None
    except BadRecord as error:
        raise BadBody(f"the body cannot be read: {error}") from None
    except ValueError:
        raise BadBody('the body must look like {"post": [...], "patch": [...]}') from None
    if sum(len(runs or ()) for runs in batch.values()) > MOST_PARTS:
        raise BadBody(f"the body has more than {MOST_PARTS:,} runs", 413)
    return [Item(kind.encode(), head=bytes(raw)) for kind in ("post", "patch") for raw in batch.get(kind) or ()]
