"""Copies the application's live values into plain data, as they are at this moment.

Strings are shared, not copied. So is the copy of a list item that has not changed since it was last seen, which keeps
the cost of a long history small. No iterator is consumed, and a value that cannot be read costs only itself.
"""

import base64
import dataclasses
import datetime
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import compress, count
from operator import ne
from pathlib import PurePath
from typing import Any, TypeAlias
from uuid import UUID

from otelbridge.run import Json

_SCALARS = frozenset({str, int, float, bool, type(None)})
_DEEPEST = 100
_MOST_CONTAINERS = 1_000_000  # shared and cyclic structures can unfold without end
_LARGEST_ARRAY = 100_000

Copies: TypeAlias = dict[int, dict[str, Json]]
"""Earlier copies of list items, by `id`. Each is compared before use, so a reused id does no harm."""


def snapshot(value: Any, copies: Copies) -> Json:
    return value if type(value) in _SCALARS else _Snapshot(copies).of(value)


class _Snapshot:
    __slots__ = ("_copies", "_left", "_path")

    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._path: set[int] = set()
        self._left = _MOST_CONTAINERS

    def of(self, value: Any) -> Json:
        kind: Any = type(value)
        path, identity = self._path, id(value)
        self._left -= 1
        if identity in path:
            return "<cycle>"
        if len(path) >= _DEEPEST or self._left < 0:
            return f"<{kind.__name__}: too deep or too large to record>"
        path.add(identity)
        try:
            if kind is not dict and kind is not list:
                value = _unwrapper(kind)(value)
                kind = type(value)
            if kind is dict:
                return self._fill(value.copy())
            if kind is list:
                return self._list(value.copy())
            return value if kind in _SCALARS else self.of(value)
        except Exception as error:
            return f"<{kind.__name__}: reading it raised {type(error).__name__}>"
        finally:
            path.discard(identity)

    def _fill(self, fields: dict[Any, Any]) -> Json:
        """Replaces the live values in a shallow copy."""
        for key, value in fields.items():
            if type(key) not in _SCALARS:
                return self._fill({self._key(key): value for key, value in fields.items()})
            if (kind := type(value)) not in _SCALARS:
                fields[key] = kind() if (kind is dict or kind is list) and not value else self.of(value)
        return fields

    def _key(self, key: Any) -> Json:
        plain = key if type(key) in _SCALARS else self.of(key)
        return plain if type(plain) in _SCALARS else str(plain)

    def _list(self, items: list[Any]) -> list[Json]:
        if not items or (live := _fields_of(items)) is None:
            return [item if type(item) in _SCALARS else self.of(item) for item in items]
        copies: list[Json] = list(map(self._copies.get, map(id, items)))
        for index in _changed(copies, live):
            item = items[index]
            copies[index] = self._copies[id(item)] = item if type(item) in _SCALARS else self.of(item)
        return copies


def _fields_of(items: list[Any]) -> list[Any] | None:
    """What to compare with earlier copies, if the items are dicts or Pydantic models such as messages."""
    kind: Any = type(items[0])
    if kind is not dict and _unwrapper(kind) is not _model_fields:
        return None
    try:
        return items if kind is dict else list(map(vars, items))
    except TypeError:
        return None


def _changed(copies: list[Json], live: list[Any]) -> Iterable[int]:
    settled = max(len(live) - 2, 0)  # as a rule, only the last one or two are new
    try:
        if copies[:settled] == live[:settled]:
            return [index for index in range(settled, len(live)) if copies[index] != live[index]]
        return list(compress(count(), map(ne, copies, live)))
    except Exception:  # arrays refuse to be compared
        return range(len(live))


@lru_cache(maxsize=1024)
def _unwrapper(kind: type) -> Callable[[Any], Any]:
    """How to turn a value of this class into a scalar, or a dict or list of live values."""
    for bases, unwrap in _UNWRAPPERS:
        if issubclass(kind, bases):
            return unwrap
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
    fields: dict[str, Any] = vars(model)
    return fields | extra if (extra := getattr(model, "__pydantic_extra__", None)) else fields


def _bytes(value: bytes) -> str:
    """Text stays text, where the masker can see it."""
    try:
        return bytes(value).decode()
    except UnicodeDecodeError:
        return base64.b64encode(value).decode()


def _array(array: Any) -> Any:
    return array.tolist() if array.size <= _LARGEST_ARRAY and array.dtype.char not in "gG" else repr(array)


def _store_item(item: Any) -> dict[str, Any]:
    return {"namespace": item.namespace, "key": item.key, "value": item.value, "score": getattr(item, "score", None)}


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
