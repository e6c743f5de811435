"""Request bodies: undoes their compression and framing, within stated limits."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message

import msgspec

from otelbridge.run import Json
from otelbridge.sources.langsmith.packing import zstd
from otelbridge.sources.langsmith.reader import Decoded, Reader, decode, encode, joined, too_deep
from otelbridge.sources.langsmith.records import UUID_TEXT, BadRecord

MB = 1024 * 1024
LARGEST_BODY = 64 * MB
LARGEST_DECODED = 128 * MB
MOST_PARTS = 100_000

_PART = re.compile(rb'(?:[^\r]*\r\n)*?[Cc]ontent-[Dd]isposition:[^\r]*?\bname="?(\w+)\.([^.";\r]*)\.?([^";\r]*)')
_CONTENT_TYPE = re.compile(rb"(?i)content-type: *([\w.+/-]+)")
_LONGEST_HEADERS = 2048
_CONTENT = (b"inputs", b"outputs")
_FIELDS = frozenset({*_CONTENT, b"events", b"extra", b"error"})  # not `serialized`, which no span shows
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_batch = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | None]).decode


class BadBody(ValueError):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(slots=True)
class Item:
    """A post, a patch or a piece of feedback, not yet decoded."""

    kind: bytes = b""
    """Empty if the record itself says what it is."""
    id: bytes = b""
    head: bytes = b"{}"
    parts: dict[bytes, bytes] = field(default_factory=dict)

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
                parts = {name.encode(): bytes(raw) for name, raw in _members(self.head).items() if name.isidentifier()}
            except (ValueError, RecursionError):
                raise error from None
        parts |= self.parts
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
    if encoding not in ("zstd", "gzip"):
        raise BadBody("Content-Encoding must be zstd or gzip", 415)
    pieces, size = [], 0
    try:
        with (zstd.open if encoding == "zstd" else gzip.open)(io.BytesIO(body)) as stream:
            while piece := stream.read1(8 * MB):
                pieces.append(piece)
                if (size := size + len(piece)) > LARGEST_DECODED:
                    raise BadBody(f"the body is over {LARGEST_DECODED // MB} MB once decompressed", 413)
    except (zstd.ZstdError, zlib.error, OSError, EOFError) as error:
        raise BadBody(f"the body is not valid {encoding}") from error
    return b"".join(pieces)


def multipart_items(body: bytes, content_type: str) -> list[Item]:
    """A run takes ten parts, which a general multipart parser spends more time on than all the rest takes."""
    items: list[Item] = []
    latest: dict[tuple[bytes, bytes], Item] = {}
    attachments: dict[bytes, list[Json]] = {}
    for start, headers_end, end in _parts(body, content_type):
        if (named := _PART.match(body, start, headers_end)) is None:
            continue
        kind, run_id, name = named.groups()
        if kind == b"attachment":
            stated = _CONTENT_TYPE.search(body, start, headers_end)
            attachment = {"name": name.decode(errors="replace"), "mime_type": stated and stated[1].decode()}
            attachments.setdefault(run_id, []).append(attachment | {"bytes": end - headers_end - 4})
        elif kind in (b"post", b"patch", b"feedback"):
            item = latest.get((kind, run_id))
            if item is None or (not name and item.head != b"{}"):  # a run can be patched twice in one body
                items.append(item := Item(kind, run_id))
                latest[kind, run_id] = item
            if not name:
                item.head = body[headers_end + 4 : end]
            elif name in _FIELDS:
                item.parts[name] = body[headers_end + 4 : end]
    for run_id, listed in attachments.items():
        if item := latest.get((b"post", run_id)) or latest.get((b"patch", run_id)):
            item.parts[b"attachment_list"] = encode(listed)
    return items


def batch_items(body: bytes) -> list[Item]:
    try:
        try:
            batch: Json = _batch(body)
        except msgspec.DecodeError:
            batch = {kind: listed and list(map(encode, listed)) for kind, listed in decode(body).items()}
        items = [Item(kind.encode(), head=bytes(raw)) for kind in ("post", "patch") for raw in batch.get(kind) or ()]
    except RecursionError:
        raise BadBody(f"the body cannot be read: {too_deep()}") from None
    except BadRecord as error:
        raise BadBody(f"the body cannot be read: {error}") from None
    except (TypeError, AttributeError, UnicodeDecodeError):
        raise BadBody('the body must look like {"post": [...], "patch": [...]}') from None
    return items


def _parts(body: bytes, content_type: str) -> Iterator[tuple[int, int, int]]:
    """Where each part's headers start and end, and where the part ends."""
    header = Message()
    header["content-type"] = content_type
    if not (boundary := header.get_boundary()):
        raise BadBody("Content-Type must be multipart/form-data with a boundary")
    delimiter = b"\r\n--" + boundary.encode(errors="replace")
    if (opening := body.find(delimiter[2:])) < 0:
        raise BadBody("the body does not hold its boundary")
    start = opening + len(delimiter) - 2
    for _ in range(MOST_PARTS + 1):
        if (end := body.find(delimiter, start)) < 0:
            if body.startswith(b"--", start):
                return
            raise BadBody("the multipart body ends before its closing boundary")
        if 0 <= (headers_end := body.find(b"\r\n\r\n", start, end)) < start + _LONGEST_HEADERS:
            yield start + 2, headers_end, end
        start = end + len(delimiter)
    raise BadBody(f"the body has more than {MOST_PARTS:,} parts", 413)
