"""JSON as LangSmith's clients write it, NaN and lone surrogates included, within stated limits."""

import json
import re
from collections.abc import Callable, Mapping

import msgspec

from otelbridge.run import Json

DEEPEST = 128
MOST_VALUES = 4_000_000

_NO_MEMBERS = re.compile(rb"\{\s*\}\Z")
_MORE_FOLLOWS = "JSON is malformed: trailing characters (byte "
_TRUNCATED = "Input data was truncated"

members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""An object's members, with their values still as JSON."""

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_skim = msgspec.json.Decoder(msgspec.Raw).decode
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


class BadRecord(ValueError):
    """The message names the cause and never quotes the user's content."""


class CutShort(BadRecord):
    def __init__(self) -> None:
        super().__init__("it is cut short")


def decode(raw: bytes, strictly: Callable[[bytes], Json] = _decode) -> Json:
    """Raises BadRecord."""
    try:
        try:
            value = strictly(raw)
        except ValueError:  # only the standard library takes NaN and lone surrogates
            value = json.loads(raw.decode())
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        cause = "not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "msg", "a number is too long")
        raise BadRecord(f"it is not valid JSON ({cause})") from None
    if len(raw) > 2 * DEEPEST and occurrences(b"{", raw, DEEPEST) + occurrences(b"[", raw, DEEPEST) >= DEEPEST:
        level = [value]
        for _ in range(DEEPEST + 1):
            if not (level := _containers_in(level)):
                return value
        raise too_deep()
    return value


def encode(value: Json) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, default=str).encode()


def end_of_value(raw: bytes, start: int) -> int:
    """Where the value at `start` ends, perhaps with the blanks after it. Raises BadRecord."""
    try:
        _skim(memoryview(raw)[start:])
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        # msgspec builds nothing as it skims, but tells where a value ended only by objecting to what follows.
        if (objection := str(error)).startswith(_MORE_FOLLOWS):
            return start + int(objection[len(_MORE_FOLLOWS) : -1]) - 1
        if objection == _TRUNCATED and b"\\u" not in raw[-12:]:  # it says so too of a lone surrogate near the end
            raise CutShort from None
        return _end_of_odd_value(raw, start)
    return len(raw)


def joined(head: bytes, parts: Mapping[bytes, bytes | memoryview]) -> bytes:
    """A JSON object with more members, whose values are JSON already."""
    if not (head := head.strip()).endswith(b"}"):
        raise CutShort if head.startswith(b"{") else BadRecord("it is not a JSON object")
    if not parts:
        return head
    pieces: list[bytes | memoryview] = [memoryview(head)[:-1]]
    for name, value in parts.items():
        pieces += b',"', name, b'":', value
    if _NO_MEMBERS.match(head):
        pieces[1] = b'"'
    pieces.append(b"}")
    return b"".join(pieces)


def refuse_too_many_values(raw: bytes) -> None:
    """Small values take twenty times their size once decoded. Counting punctuation errs on the safe side."""
    if len(raw) <= MOST_VALUES:
        return
    if sum(occurrences(mark, raw, MOST_VALUES + 1) for mark in (b",", b"[", b"{")) > MOST_VALUES:
        raise BadRecord(f"it holds more than {MOST_VALUES:,} values")


def occurrences(mark: bytes, raw: bytes, most: int = -1) -> int:
    """`replace` finds a single byte many times quicker than `count` does."""
    return len(raw) - len(raw.replace(mark, b"", most))


def too_deep() -> BadRecord:
    return BadRecord(f"it is nested more than {DEEPEST} deep")


def _end_of_odd_value(raw: bytes, start: int) -> int:
    """In Latin-1 a character is a byte, and JSON's structure is the same."""
    window = 12_000
    while True:
        try:
            return start + _scan(text := raw[start : start + window].decode("latin-1"))[1]
        except RecursionError:
            raise too_deep() from None
        except json.JSONDecodeError as error:
            if error.pos < len(text) - 16 and not error.msg.startswith("Unterminated"):
                raise BadRecord(f"it is not valid JSON ({error.msg})") from None
            if start + window >= len(raw):
                raise CutShort from None
            window *= 8


def _containers_in(level: list[Json]) -> list[Json]:
    members = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
    return [member for each in members for member in each if type(member) in (dict, list)]
