"""Shortens a value so that it stays valid and says what is missing."""

import msgspec

from otelbridge import markers
from otelbridge.run import Json

_encode = msgspec.json.Encoder().encode
_SMALLEST_SHARE = 120  # bytes in which a shortened member still says something
_NOTE_ROOM = 48


def shorten_text(text: str, room: int) -> str:
    """At most `room` bytes of UTF-8."""
    encoded = text.encode()
    if len(encoded) <= room:
        return text
    kept = max(room - _NOTE_ROOM, 0)
    return f"{encoded[:kept].decode(errors='ignore')}… [cut: {len(encoded) - kept} more bytes]"


def cut_json(whole: bytes, marker: dict[str, Json], room: int) -> bytes:
    """A preview of at most `room` bytes under a cut marker. An object, such as a message, keeps its shape."""
    value = msgspec.json.decode(whole)
    preview = _shorten(value, room - len(_encode({markers.CUT: marker, "preview": 0})))
    return _encode({**(preview if type(preview) is dict else {"preview": preview}), markers.CUT: marker})


def _shorten(value: Json, room: int) -> Json:
    if (type(value) is not str or len(value) <= room) and len(_encode(value)) <= room:
        return value
    if type(value) is str:
        return _shorten_string(value, room)
    if room < _SMALLEST_SHARE or type(value) not in (list, dict):
        return "[cut]"
    if type(value) is list:
        shares = _share([len(_encode(item)) + 1 for item in value], room)
        items = [_shorten(item, share - 1) for item, share in zip(value, shares, strict=False)]
        return items + [f"… [cut: {len(value) - len(items)} more items]"] * (len(items) < len(value))
    shares = _share([len(_encode(member)) for member in value.items()], room)
    members = {}
    for (key, item), share in zip(value.items(), shares, strict=False):
        if (left := share - len(_encode(key)) - 2) >= min(len(_encode(item)), _NOTE_ROOM):
            members[key] = _shorten(item, left)
    return members | ({"…": f"[cut: {len(value) - len(members)} more keys]"} if len(members) < len(value) else {})


def _shorten_string(text: str, room: int) -> str:
    size = room
    while size > _NOTE_ROOM:
        # Escapes take room too, and only encoding tells how much.
        if (taken := len(_encode(short := shorten_text(text, size)))) <= room:
            return short
        size = size * room // taken - 1
    return "[cut]"


def _share(sizes: list[int], room: int) -> list[int]:
    """Divides room among as many leading members as it can serve. Small ones stay whole; the rest get equal parts."""
    room -= _NOTE_ROOM
    needed = 0
    for count, size in enumerate(sizes):
        needed += min(size, _SMALLEST_SHARE)
        if needed > room:
            sizes = sizes[:count]
            break
    shares = list(sizes)
    for served, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room // (len(sizes) - served))
        room -= shares[index]
    return shares
