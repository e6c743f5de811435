"""Multipart bodies. A run takes nine parts, on which a general parser spends longer than the run's whole mapping."""

import re
from collections.abc import Iterator
from email.message import Message
from functools import lru_cache
from operator import itemgetter

import msgspec

from otelbridge.run import Json
from otelbridge.sources.langsmith.bodies import MOST_PARTS, BadBody, Item
from otelbridge.sources.langsmith.json_text import encode, members
from otelbridge.sources.langsmith.records import Fields

# The headers as the clients write them, and then as anyone may.
_USUAL_HEADERS = re.compile(
    rb'\r\nContent-Disposition: form-data; name="(post|patch)\.(.{36})(?:\.(\w+))?"\r\n'
    rb"Content-Type: application/json(?:\r\nContent-Length: |; length=)(\d{1,9})\r\n\r\n"
)
_DISPOSITION = re.compile(rb'(?i)\r\ncontent-disposition:[^\r]*?\bname="?(\w+)\.([^.";\r]*)\.?([^";\r]*)')
_CONTENT_TYPE = re.compile(rb"(?i)\r\ncontent-type: *([\w.+/-]+)")
_LONGEST_HEADERS = 2048
_WORTH_NOT_COPYING = 8192
_KINDS = frozenset({b"post", b"patch", b"feedback"})
_FIELDS = frozenset({b"inputs", b"outputs", b"extra", b"error"})  # not `serialized`, which no span shows
_EMPTY = frozenset({b"{}", b"[]", b'""', b"null"})
_LONGEST_FOLDED_HEAD = 16_384
_LONGEST_COMPARED = 262_144
_value = itemgetter(1)
_decode_head = msgspec.json.Decoder(Fields).decode


def multipart_items(body: bytes, content_type: str) -> list[Item]:
    items, view = list[Item](), memoryview(body)
    latest: dict[tuple[bytes, bytes], Item] = {}
    attachments: dict[bytes, list[Json]] = {}
    for kind, run_id, name, headers, start, end in _parts(body, content_type):
        if kind in _KINDS:
            item = latest.get((kind, run_id))
            if item is None or (not name and item.head != b"{}"):  # a run can be patched twice in one body
                items.append(item := Item(kind, run_id))
                latest[kind, run_id] = item
            if not name:
                item.head = body[start:end]
            elif name in _FIELDS or (name == b"events" and body.find(b"new_token", start, end) >= 0):
                item.parts[name] = body[start:end] if end - start < _WORTH_NOT_COPYING else view[start:end]
        elif kind == b"attachment":
            stated = _CONTENT_TYPE.search(body, headers, start)
            described = {"name": name.decode(errors="replace"), "mime_type": stated and stated[1].decode()}
            attachments.setdefault(run_id, []).append(described | {"bytes": end - start})
    for run_id, listed in attachments.items():
        if item := latest.get((b"post", run_id)) or latest.get((b"patch", run_id)):
            item.parts[b"attachment_list"] = encode(listed)
    return [item for item in items if not (item.kind == b"patch" and _fold(item, latest.get((b"post", item.id))))]


def _fold(patch: Item, post: Item | None) -> bool:
    """Moves a run's end into its post, which halves the work from here on. False if they have to stay apart."""
    if post is None or len(post.head) + len(patch.head) > _LONGEST_FOLDED_HEAD:
        return False
    try:
        if not _supersedes(patch.parts[b"extra"], post.parts[b"extra"]):
            return False
        head, ending = _decode_head(post.head), _decode_head(patch.head)
        if head.get("end_time") or not ending.get("end_time") or "inputs" in ending or "outputs" in ending:
            return False
        head.update(filter(_value, ending.items()))
        post.head = encode(head)
    except KeyError, ValueError, RecursionError:
        return False
    for name, part in patch.parts.items():
        if len(part) > 4 or part not in _EMPTY or name not in post.parts:
            post.parts[name] = part
    return True


def _supersedes(extra: bytes | memoryview, earlier: bytes | memoryview) -> bool:
    """True only if merging the two would leave nothing of the earlier."""
    if extra == earlier:
        return True
    if not len(earlier) <= len(extra) <= _LONGEST_COMPARED:  # the limits on a record have yet to be checked
        return False
    new, old = members(extra), members(earlier)
    return old.keys() <= new.keys() and members(old["metadata"]).keys() <= members(new["metadata"]).keys()


def _parts(body: bytes, content_type: str) -> Iterator[tuple[bytes, bytes, bytes, int, int, int]]:
    """The three pieces of each part's name, where its headers start, and where its content starts and ends."""
    delimiter = b"\r\n--" + _boundary(content_type)
    if (opening := body.find(delimiter[2:])) < 0:
        raise BadBody("the body does not hold its boundary")
    position = opening + len(delimiter) - 2
    for _ in range(MOST_PARTS + 1):
        if usual := _USUAL_HEADERS.match(body, position):
            kind, run_id, name, length = usual.groups(b"")
            if body.startswith(delimiter, end := (start := usual.end()) + int(length)):
                yield kind, run_id, name, position, start, end
                position = end + len(delimiter)
                continue
        if body.startswith(b"--", position):
            return
        if (end := body.find(delimiter, position)) < 0:
            raise BadBody("the multipart body ends before its closing boundary")
        blank = body.find(b"\r\n\r\n", position, min(end, position + _LONGEST_HEADERS))
        if blank >= 0 and (named := _DISPOSITION.search(body, position, blank)):
            yield named[1], named[2], named[3], position, blank + 4, end
        position = end + len(delimiter)
    raise BadBody(f"the body has more than {MOST_PARTS:,} parts", 413)


@lru_cache(maxsize=64)
def _boundary(content_type: str) -> bytes:
    header = Message()
    header["content-type"] = content_type
    try:
        if boundary := header.get_boundary():
            return boundary.encode(errors="replace")
    except ValueError, TypeError, LookupError:
        pass
    raise BadBody("Content-Type must be multipart/form-data with a boundary")
