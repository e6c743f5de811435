"""Decodes records, at a cost that follows what is new in them.

An agent sends its whole history with every run. The reader remembers each message's bytes and which message came
next, so a repeated history costs one comparison a message, and all runs share one decoded copy.
"""

import json
import re
import secrets
from collections.abc import Callable, Mapping

import msgspec

from otelbridge.run import Json, as_dict

DEEPEST = 128
MOST_VALUES = 4_000_000

type Cleaner = Callable[[bytes, Json], Json]
"""Given JSON and its value, returns that very value, or a copy that is fit to keep."""

_MESSAGES = re.compile(rb'"messages": ?\[\[?(?=\{)')
_NO_MEMBERS = re.compile(rb"\{\s*\}\Z")
_OPENING = 96  # shorter than a LangChain message
_REMEMBERED_BYTES = 8 * 1024 * 1024
_OBJECT_OVERHEAD = 500
_COMMA, _SPACE, _BRACE = b", {"

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_scan = json.JSONDecoder().raw_decode


class BadRecord(ValueError):
    """The message names the cause and never quotes the user's content."""


class Decoded(msgspec.Struct):
    value: Json
    raw: bytes | None
    """The JSON that it came from, unless the value had to be changed."""
    new_bytes: int

    def json(self) -> bytes:
        return self.raw or encode(self.value)


class _Message(msgspec.Struct, eq=False):
    raw: bytes
    value: Json
    changed: bool
    next: _Message | None = None


class Reader:
    def __init__(self, clean: Cleaner = lambda raw, value: value) -> None:
        self._clean = clean
        self._placeholder = secrets.token_hex(8)
        self._forget()

    def read(self, raw: bytes) -> Decoded:
        """Raises BadRecord."""
        refuse_too_many_values(raw)
        if self._known_bytes > _REMEMBERED_BYTES:
            self._forget()
        known_before, changed = self._known_bytes, False
        rest, histories = self._without_histories(raw)
        value = self._clean(rest, original := decode(rest))
        if histories:
            changed = self._any_changed and any(each.changed for history in histories.values() for each in history)
            # The last are looked at first, which usually spares a walk through the metadata.
            _put_back([value, *map(as_dict(value).get, ("outputs", "inputs"))], histories)
        is_intact = value is original and not changed
        return Decoded(value, raw if is_intact else None, len(rest) + self._known_bytes - known_before)

    def _forget(self) -> None:
        self._known: dict[bytes, _Message] = {}
        self._latest_by_opening: dict[bytes, _Message] = {}
        self._known_bytes, self._any_changed = 0, False

    def _without_histories(self, raw: bytes) -> tuple[bytes, dict[str, list[_Message]]]:
        pieces: list[bytes] = []
        histories: dict[str, list[_Message]] = {}
        position = 0
        while found := _MESSAGES.search(raw, position):
            name = f"{self._placeholder}{len(histories)}"
            pieces += raw[position : found.end()], b'"%s"' % name.encode()
            histories[name], position = self._history(raw, found.end())
        return b"".join([*pieces, raw[position:]]), histories

    def _history(self, raw: bytes, start: int) -> tuple[list[_Message], int]:
        """The objects that follow one another from `start`, and where they end."""
        history = [message := self._message(raw, start)]
        last = len(raw) - 3
        while (end := start + len(message.raw)) < last and raw[end] == _COMMA:
            start = end + 2 if raw[end + 1] == _SPACE else end + 1
            if (expected := message.next) is None or not raw.startswith(expected.raw, start):
                if raw[start] != _BRACE:
                    break
                expected = message.next = self._message(raw, start)
            history.append(message := expected)
        return history, end

    def _message(self, raw: bytes, start: int) -> _Message:
        opening = raw[start : start + _OPENING]
        if (message := self._latest_by_opening.get(opening)) and raw.startswith(message.raw, start):
            return message
        own = raw[start : start + _length(raw, start)]
        if (message := self._known.get(own)) is None:
            value = self._clean(own, original := decode(own))
            message = self._known[own] = _Message(own, value, value is not original)
            self._known_bytes += len(own) + _OBJECT_OVERHEAD
            self._any_changed |= message.changed
        self._latest_by_opening[own[:_OPENING]] = message
        return message


def decode(raw: bytes) -> Json:
    """Raises BadRecord."""
    try:
        try:
            value = _decode(raw)
        except ValueError:  # clients write NaN and lone surrogates, which only the standard library takes
            value = json.loads(raw.decode())
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        cause = "not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "msg", "a number is too long")
        raise BadRecord(f"it is not valid JSON ({cause})") from None
    if len(raw) > 2 * DEEPEST and _holds_more_than(DEEPEST, (b"{", b"["), raw):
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


def joined(head: bytes, parts: Mapping[bytes, bytes | memoryview]) -> bytes:
    """A JSON object with more members, whose values are JSON already."""
    if not (head := head.strip()).endswith(b"}"):
        raise BadRecord("it is cut short" if head.startswith(b"{") else "it is not a JSON object")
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
    if len(raw) > MOST_VALUES and _holds_more_than(MOST_VALUES, (b",", b"[", b"{"), raw):
        raise BadRecord(f"it holds more than {MOST_VALUES:,} values")


def too_deep() -> BadRecord:
    return BadRecord(f"it is nested more than {DEEPEST} deep")


def _length(raw: bytes, start: int) -> int:
    """Of the object at `start`. In Latin-1 a character is a byte, and JSON's structure is the same."""
    window = 12_000
    while True:
        try:
            return _scan(raw[start : start + window].decode("latin-1"))[1]
        except RecursionError:
            raise too_deep() from None
        except ValueError:
            if start + window >= len(raw):
                raise BadRecord("it is not valid JSON (in a message)") from None
            window *= 8


def _holds_more_than(most: int, marks: tuple[bytes, ...], raw: bytes) -> bool:
    """`replace` finds single bytes many times quicker than `count` does."""
    found = 0
    for mark in marks:
        found += len(raw) - len(raw.replace(mark, b"", most + 1))
    return found > most


def _containers_in(level: list[Json]) -> list[Json]:
    members = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
    return [member for each in members for member in each if type(member) in (dict, list)]


def _put_back(waiting: list[Json], histories: dict[str, list[_Message]]) -> None:
    """Replaces each placeholder with its messages. One that stood under a secret's name is gone, and they with it."""
    while waiting and histories:
        if type(container := waiting.pop()) is dict:
            waiting += container.values()
        elif type(container) is list and container:
            if type(first := container[0]) is str and first in histories:
                waiting += container[1:]
                container[:1] = [message.value for message in histories.pop(first)]
            else:
                waiting += container
