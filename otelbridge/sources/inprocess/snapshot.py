"""Copies the application's live values into plain data, as they are at this moment.

Strings are shared, not copied. So is the copy of a list item that has not changed since it was last seen, which keeps
the cost of a long history small. No iterator is consumed, and a value that cannot be read costs only itself.
"""

import base64
import dataclasses
import datetime
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from itertools import chain
from pathlib import PurePath
from typing import Any
from uuid import UUID

from otelbridge.masking import MASK, may_hold_secret
from otelbridge.memo import Memo
from otelbridge.run import SCALARS, Json
from otelbridge.sources.inprocess.long_lists import MESSAGE_CONTENT, LongList

_DEEPEST = 100
_LARGEST_ARRAY = 100_000
_LONG = 12

# Values that share or contain each other can unfold without end. Only depth makes that possible, so only it is counted.
_SHALLOW = 6
_MOST_DEEP_CONTAINERS = 1_000_000


class Snapshots:
    """Takes the copies for one trace, from any thread."""

    __slots__ = ("_deep_containers", "_earlier", "_long_lists")

    def __init__(self) -> None:
        # By `id`. A copy is compared before use, so a reused id does no harm.
        self._earlier: dict[int, Json] = {}
        """Copies of messages and list items."""
        self._long_lists: dict[int, LongList] = {}
        """By their first item."""
        self._deep_containers = 0

    def of(self, value: Any, path: tuple[int, ...] = ()) -> Json:
        kind: Any = type(value)
        if kind in SCALARS:
            return value
        if not path:
            self._deep_containers = 0
        elif id(value) in path:
            return "<cycle>"
        elif len(path) > _SHALLOW:
            self._deep_containers += 1
            if len(path) >= _DEEPEST or self._deep_containers > _MOST_DEEP_CONTAINERS:
                return f"<{kind.__name__}: too deep or too large to record>"
        path += (id(value),)
        try:
            if kind is dict:
                copy = value.copy()
                if len(copy) >= _LONG and SCALARS.issuperset(map(type, chain(copy, copy.values()))):
                    return copy
                for key, item in copy.items():
                    if type(key) not in SCALARS:
                        return {self._key(key, path): self.of(item, path) for key, item in value.items()}
                    if (inner := type(item)) not in SCALARS:
                        copy[key] = self._list(item, path) if inner is list else self.of(item, path)
                return copy
            if kind is list:
                return self._list(value, path)
            unwrap = _unwrapper_of[kind]
            return self._message(value, path) if unwrap is vars else self.of(unwrap(value), path)
        except Exception as error:
            return f"<{kind.__name__}: reading it raised {type(error).__name__}>"

    def _key(self, key: Any, path: tuple[int, ...]) -> Json:
        plain = self.of(key, path)
        return plain if type(plain) in SCALARS else str(plain)

    def _list(self, live: list[Any], path: tuple[int, ...]) -> list[Json]:
        if len(items := live.copy()) < _LONG:
            return self._items(items, path)
        if type(first := items[0]) is not dict and _unwrapper_of[type(first)] not in _BY_FIELDS:
            return items if SCALARS.issuperset(map(type, items)) else self._items(items, path)
        seen = self._long_lists.pop(id(first), None) or LongList(_is_message)  # no other thread has it meanwhile
        try:
            copies = seen.unchanged_start(items)
        except Exception:  # its items are of mixed kinds, or hold arrays
            return self._items(items, path)
        copies += self._items(items[len(copies) :], path)
        seen.copies, self._long_lists[id(first)] = copies, seen
        return copies

    def _items(self, items: list[Any], path: tuple[int, ...]) -> list[Json]:
        """Replaces each item with its copy."""
        for index, item in enumerate(items):
            if (kind := type(item)) is dict or _unwrapper_of[kind] in _BY_FIELDS:
                copy = self._earlier.get(id(item))
                try:
                    is_stale = copy is None or copy != (item if kind is dict else item.__dict__)
                except Exception:  # arrays refuse to be compared
                    is_stale = True
                if is_stale:
                    copy = self._earlier[id(item)] = self.of(item, path)
                items[index] = copy
            elif kind not in SCALARS:
                items[index] = self.of(item, path)
        return items

    def _message(self, message: Any, path: tuple[int, ...]) -> Json:
        """Messages are most of what an agent passes round, so only the parts that are recorded are looked into."""
        live = message.__dict__
        copy = self._earlier.get(id(message))
        if type(copy) is dict and copy.get("response_metadata") is live["response_metadata"]:
            copy["id"] = live["id"]  # LangGraph gives it one later, and it is not recorded
            with suppress(Exception):
                if copy == live:
                    return copy
        copy = self._earlier[id(message)] = live.copy()
        for name in MESSAGE_CONTENT:
            if name in live and (kind := type(part := live[name])) not in SCALARS:
                copy[name] = part.copy() if kind in (list, dict) and not part else self.of(part, path)
        return copy


def _is_message(kind: type) -> bool:
    return _unwrapper_of[kind] is vars


def _unwrapper(kind: type) -> Callable[[Any], Any]:
    """How to turn a value of this class into a scalar, or a dict or list of live values."""
    for bases, unwrap in _UNWRAPPERS:
        if issubclass(kind, bases):
            return unwrap
    if any(base.__name__ == "BaseMessage" and base.__module__.startswith("langchain_core") for base in kind.__mro__):
        return vars
    if hasattr(kind, "__pydantic_fields__") or hasattr(kind, "__fields__"):
        fields = getattr(kind, "__pydantic_fields__", {})
        if hidden := {name for name, field in fields.items() if field.exclude}:
            return lambda model: {name: value for name, value in _model_fields(model).items() if name not in hidden}
        if not dataclasses.is_dataclass(kind):
            return _model_fields
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda value: {name: getattr(value, name, None) for name in names}
    return _LIBRARY_UNWRAPPERS.get((kind.__module__.partition(".")[0], kind.__name__)) or (
        _array if kind.__module__ == "numpy" and hasattr(kind, "tolist") else repr
    )


def _model_fields(model: Any) -> dict[str, Any]:
    fields = {name: value for name, value in vars(model).items() if name[0] != "_"}  # less its cached properties
    return fields | extra if (extra := getattr(model, "__pydantic_extra__", None)) else fields


def _bytes(value: bytes) -> str:
    """Text stays text, where the masker can see it. It could not see into base64."""
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        return MASK if may_hold_secret(bytes(value)) else base64.b64encode(value).decode()


def _array(array: Any) -> Any:
    return array.tolist() if array.size <= _LARGEST_ARRAY and array.dtype.char not in "gG" else repr(array)


def _store_item(item: Any) -> dict[str, Any]:
    return {"namespace": item.namespace, "key": item.key, "value": item.value, "score": getattr(item, "score", None)}


_unwrapper_of = Memo(_unwrapper)
_BY_FIELDS = (vars, _model_fields)
"""An unchanged value's `__dict__` equals a copy that was made with one of these."""

_UNWRAPPERS: list[tuple[type | tuple[type, ...], Callable[[Any], Any]]] = [
    (Enum, lambda member: member.value),
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (Mapping, dict),
    ((list, tuple, set, frozenset, deque), list),
    ((bytes, bytearray, memoryview), _bytes),
    ((datetime.date, datetime.time), lambda moment: moment.isoformat()),
    ((UUID, Decimal, PurePath, datetime.timedelta), str),
]
_LIBRARY_UNWRAPPERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("langgraph", "Send"): lambda send: {"node": send.node, "arg": send.arg},
    ("langgraph", "Item"): _store_item,
    ("langgraph", "SearchItem"): _store_item,
}
