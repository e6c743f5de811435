"""Assembles JSON attributes under the size limit: what does not fit overflows into others, or is cut."""

import sys
from collections.abc import Iterable
from typing import TypeAlias

import msgspec

from otelbridge import markers, semconv
from otelbridge.ids import content_id_of
from otelbridge.mapping.shorten import cut_json, shorten_text
from otelbridge.run import Json
from otelbridge.settings import Settings
from otelbridge.span import Attributes

Entry: TypeAlias = tuple[bytes, int]
"""An array element as JSON, and how many items it stands for."""

_MOST_OVERFLOWS = 12  # keeps a span under the 1 MB that Kafka takes by default
_MARKER_ROOM = 260
_REFERENCE = b'{%%s"%s":"%%s"}' % markers.REFERENCE.encode()

# In the GenAI arrays a marker is dressed as an element, for viewers that know nothing of markers.
_MESSAGE = b'"role":"system","parts":[{"type":"text","content":"[%d message(s) recorded elsewhere]"}],'
_DISGUISES = {"prompt": _MESSAGE, "reply": _MESSAGE, "tools": b'"type":"reference","name":"%d recorded elsewhere",'}


def reference(target: str, slot: str = "", count: int = 1) -> bytes:
    return _REFERENCE % (_DISGUISES[slot] % count if slot in _DISGUISES else b"", target.encode())


class Layout:
    """Collects the pieces of one attribute at a time, until `finish`."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.attribute_limit or sys.maxsize
        self._keeps_whole = settings.content_store is not None
        self._most_overflows = _MOST_OVERFLOWS if settings.references else 0
        self._pieces: list[bytes] = []
        self._movable: dict[int, tuple[Iterable[Entry] | None, str]] = {}
        self.add_text = self._pieces.append
        self.total_bytes = 0
        self.begin("", {})

    def begin(self, span_key: str, attributes: Attributes) -> None:
        self.span_key = span_key
        self.whole_values: list[bytes] = []
        self._attributes = attributes
        self._overflows = 0
        self._pieces.clear()
        self._movable.clear()

    def add_value(self, value: bytes) -> None:
        if len(value) > _MARKER_ROOM:
            self._movable[len(self._pieces)] = None, ""
        self._pieces.append(value)

    def add_list(self, elements: list[bytes], counts: list[int], slot: str) -> None:
        """`counts` says how many items each element stands for."""
        self._movable[len(self._pieces)] = zip(elements, counts, strict=True), slot
        self._pieces.append(b"[%s]" % b",".join(elements))

    def finish(self, attribute: str) -> None:
        whole = b"".join(self._pieces)
        if len(whole) > self._limit:
            self._make_room()
            whole = b"".join(self._pieces)
            whole = whole if len(whole) <= self._limit else self._cut(whole, self._limit)
        self._pieces.clear()
        self._movable.clear()
        self._attributes[attribute] = whole.decode()
        self.total_bytes += len(whole)

    def within_limit(self, value: bytes) -> bytes:
        """The value, cut if no attribute could hold it."""
        return value if len(value) <= self._limit - 2 else self._cut(value, self._limit * 29 // 30)

    def fits(self, text: str) -> bool:
        return len(text) * 4 <= self._limit or len(text.encode()) <= self._limit

    def short(self, text: str) -> str:
        return text if len(text) * 4 <= self._limit else shorten_text(text, self._limit)

    def _make_room(self) -> None:
        """Moves the largest pieces out until the rest fits."""
        excess = sum(map(len, self._pieces)) - self._limit
        for index in sorted(self._movable, key=lambda index: -len(self._pieces[index])):
            piece = self._pieces[index]
            if excess <= 0 or len(piece) <= _MARKER_ROOM:
                return
            entries, slot = self._movable[index]
            if entries is not None:
                smaller = self._thinned(list(entries), slot, room=len(piece) - excess)
            elif self._overflows < self._most_overflows:
                smaller = reference(self._overflow(piece))
            else:
                smaller = self._cut(piece, max(len(piece) - excess, _MARKER_ROOM))
            self._pieces[index] = smaller
            excess -= len(piece) - len(smaller)

    def _thinned(self, entries: list[Entry], slot: str, room: int) -> bytes:
        """The newest entries stay. Older ones overflow, and the oldest are cut if there are still more."""
        room -= _MARKER_ROOM * (1 + min(self._most_overflows, 1 + len(_array(entries)) * 2 // self._limit))
        older, kept = _split_newest(entries, room)
        while older and self._overflows < self._most_overflows:
            older, moved = _split_newest(older, self._limit)
            if not moved:
                break
            count = sum(count for _, count in moved)
            kept.insert(0, (reference(f"{self._overflow(_array(moved))}#0-{count}", slot, count), count))
        if older:
            count = sum(count for _, count in older)
            marker = msgspec.json.encode({markers.CUT: self._cut_marker(_array(older)) | {"items": count}})
            disguise = _DISGUISES[slot].replace(b"recorded elsewhere", b"cut") % count if slot in _DISGUISES else b""
            kept.insert(0, (b"{" + disguise + marker[1:], count))
        return _array(kept)

    def _overflow(self, value: bytes) -> str:
        self._overflows += 1
        self._attributes[f"{semconv.OVERFLOW_PREFIX}{self._overflows}"] = value.decode()
        self.total_bytes += len(value)
        return f"{self.span_key}/{self._overflows}"

    def _cut(self, whole: bytes, room: int) -> bytes:
        return cut_json(whole, self._cut_marker(whole), room)

    def _cut_marker(self, whole: bytes) -> dict[str, Json]:
        if not self._keeps_whole:
            return {"bytes": len(whole)}
        self.whole_values.append(whole)
        return {"bytes": len(whole), "sha256": content_id_of(whole)}


def _array(entries: list[Entry]) -> bytes:
    return b"[%s]" % b",".join([item for item, _ in entries])


def _split_newest(entries: list[Entry], room: int) -> tuple[list[Entry], list[Entry]]:
    """The older entries, and the newest ones that fit in an array of `room` bytes."""
    start = len(entries)
    while start and (room := room - len(entries[start - 1][0]) - 1) >= 1:
        start -= 1
    return entries[:start], entries[start:]
