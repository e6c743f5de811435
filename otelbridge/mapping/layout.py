"""Assembles JSON attributes under the size limit: what does not fit overflows into others, or is cut."""

import sys

import msgspec

from otelbridge import markers, semconv
from otelbridge.ids import content_id_of
from otelbridge.mapping.shorten import cut_json, shorten_text
from otelbridge.run import Json
from otelbridge.settings import Settings

type Entry = tuple[bytes, int]
"""An array element as JSON, and how many items it stands for."""

_MOST_OVERFLOWS = 12  # keeps a span under the 1 MB that Kafka takes by default
_MARKER_ROOM = 260
_REFERENCE = b'"%s":"' % markers.REFERENCE.encode()

# In the GenAI arrays a marker is dressed as an element, for viewers that know nothing of markers.
_MESSAGE = b'"role":"system","parts":[{"type":"text","content":"[%d message(s) recorded elsewhere]"}],'
_DISGUISES = {"prompt": _MESSAGE, "reply": _MESSAGE, "tools": b'"type":"reference","name":"%d recorded elsewhere",'}


def reference(target: bytes, slot: str = "", count: int = 1) -> bytes:
    return b'{%s%s%s"}' % (_DISGUISES[slot] % count if slot in _DISGUISES else b"", _REFERENCE, target)


class Layout:
    """Collects the pieces of one attribute at a time, until `finish`."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.attribute_limit or sys.maxsize
        self._keeps_whole = settings.content_store is not None
        self._most_overflows = _MOST_OVERFLOWS if settings.references else 0
        self._pieces: list[bytes] = []
        self._movable: dict[int, tuple[list[bytes], dict[int, int], str] | None] = {}
        self.add_text = self._pieces.append
        self.total_bytes = 0
        self.begin(b"", {})

    def begin(self, span_key: bytes, texts: dict[str, bytes]) -> None:
        self.span_key, self._texts, self._overflows = span_key, texts, 0
        self.whole_values: tuple[bytes, ...] = ()

    def discard(self) -> None:
        self._pieces.clear()
        self._movable.clear()

    def add_value(self, value: bytes) -> None:
        if len(value) > _MARKER_ROOM:
            self._movable[len(self._pieces)] = None
        self._pieces.append(value)

    def add_list(self, elements: list[bytes], counts: dict[int, int], slot: str) -> None:
        """`counts` says how many items the references among the elements stand for, by their index."""
        if len(array := b"[%s]" % b",".join(elements)) > _MARKER_ROOM:
            self._movable[len(self._pieces)] = elements, counts, slot
        self._pieces.append(array)

    def finish(self, attribute: str) -> None:
        if len(whole := b"".join(self._pieces)) > self._limit:
            self._make_room()
            whole = b"".join(self._pieces)
            whole = whole if len(whole) <= self._limit else self._cut(whole, self._limit)
        self._pieces.clear()
        if self._movable:
            self._movable.clear()
        self._texts[attribute] = whole
        self.total_bytes += len(whole)

    def put(self, attribute: str, text: bytes) -> bool:
        """Writes an attribute as it is, unless it is too long."""
        if fits := len(text) <= self._limit:
            self._texts[attribute] = text
            self.total_bytes += len(text)
        return fits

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
            if array := self._movable[index]:
                elements, counts, slot = array
                entries = [(element, counts.get(place, 1)) for place, element in enumerate(elements)]
                smaller = self._thinned(entries, slot, room=len(piece) - excess)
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
            kept.insert(0, (reference(b"%s#0-%d" % (self._overflow(_array(moved)), count), slot, count), count))
        if older:
            count = sum(count for _, count in older)
            marker = msgspec.json.encode({markers.CUT: self._cut_marker(_array(older)) | {"items": count}})
            disguise = _DISGUISES[slot].replace(b"recorded elsewhere", b"cut") % count if slot in _DISGUISES else b""
            kept.insert(0, (b"{" + disguise + marker[1:], count))
        return _array(kept)

    def _overflow(self, value: bytes) -> bytes:
        self._overflows += 1
        self._texts[f"{semconv.OVERFLOW_PREFIX}{self._overflows}"] = value
        self.total_bytes += len(value)
        return b"%s/%d" % (self.span_key, self._overflows)

    def _cut(self, whole: bytes, room: int) -> bytes:
        return cut_json(whole, self._cut_marker(whole), room)

    def _cut_marker(self, whole: bytes) -> dict[str, Json]:
        if not self._keeps_whole:
            return {"bytes": len(whole)}
        self.whole_values += (whole,)
        return {"bytes": len(whole), "sha256": content_id_of(whole)}


def _array(entries: list[Entry]) -> bytes:
    return b"[%s]" % b",".join([item for item, _ in entries])


def _split_newest(entries: list[Entry], room: int) -> tuple[list[Entry], list[Entry]]:
    """The older entries, and the newest ones that fit in an array of `room` bytes."""
    start = len(entries)
    while start and (room := room - len(entries[start - 1][0]) - 1) >= 1:
        start -= 1
    return entries[:start], entries[start:]
