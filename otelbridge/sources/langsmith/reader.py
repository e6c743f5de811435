"""Decodes records, at a cost that follows what is new in them."""

import re
import secrets

import msgspec

from otelbridge.run import Json
from otelbridge.sources.langsmith.histories import Cleaner, Histories
from otelbridge.sources.langsmith.json_text import decode, encode, refuse_too_many_values

_KEY = b'"messages":'
_FIRST_OBJECT = re.compile(rb" ?\[\[?(?=\{)")


class Decoded(msgspec.Struct):
    value: Json
    raw: bytes | None
    """The JSON that it came from, unless the value had to be changed."""
    new_bytes: int

    def json(self) -> bytes:
        return self.raw or encode(self.value)


class Reader:
    def __init__(self, clean: Cleaner = lambda raw, value: value, shape: Json = Json) -> None:
        """`shape` is a type that names the members of a record that are wanted. Others may be left out."""
        self._clean = clean
        self._decode_record = msgspec.json.Decoder(shape).decode
        self._placeholder = secrets.token_hex(8)
        self._histories = Histories(clean)

    def read(self, raw: bytes) -> Decoded:
        """Raises BadRecord."""
        refuse_too_many_values(raw)
        if self._histories.is_full():
            self._histories = Histories(self._clean)
        known_bytes = (known := self._histories).decoded_bytes
        rest, histories = self._without_histories(raw)
        value = self._clean(rest, original := decode(rest, self._decode_record))
        is_intact = value is original
        if histories:
            if known.changed:
                is_intact &= all(known.changed.isdisjoint(map(id, history)) for history in histories.values())
            _put_back(value, histories)
        return Decoded(value, raw if is_intact else None, len(rest) + known.decoded_bytes - known_bytes)

    def _without_histories(self, raw: bytes) -> tuple[bytes, dict[str, list[Json]]]:
        pieces: list[bytes] = []
        histories: dict[str, list[Json]] = {}
        copied = position = 0
        while (found := raw.find(_KEY, position)) >= 0:
            position = found + len(_KEY)
            if opening := _FIRST_OBJECT.match(raw, position):
                name = f"{self._placeholder}{len(histories)}"
                pieces += raw[copied : opening.end()], b'"%s"' % name.encode()
                histories[name], copied = self._histories.read(raw, opening.end())
                position = copied
        return b"".join([*pieces, raw[copied:]]), histories


def _put_back(value: Json, histories: dict[str, list[Json]]) -> None:
    """Replaces each placeholder with its messages. One that stood under a secret's name is gone, and they with it."""
    # The last are looked at first, which usually spares a walk through the metadata.
    waiting = [value, value.get("outputs"), value.get("inputs")] if type(value) is dict else [value]
    while waiting and histories:
        if type(container := waiting.pop()) is dict:
            waiting += container.values()
        elif type(container) is list and container:
            if type(first := container[0]) is str and first in histories:
                waiting += container[1:]
                container[:1] = histories.pop(first)
            else:
                waiting += container
