"""Tells how much of a long list is as it was when it was last copied.

Any item may have been edited in place, so every run has to look at each. An older LangChain message needs only a
glance: assignments to its fields are logged, which leaves the containers inside it to compare.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from otelbridge.prefixes import shared_length
from otelbridge.run import Json

MESSAGE_CONTENT = ("content", "additional_kwargs", "tool_calls", "invalid_tool_calls", "artifact")
"""The recorded fields that can be edited without an assignment."""

_RECENT = 8
_LONGEST_LOG = 20_000
_fields = attrgetter("__dict__")


class _Assignments:
    log: list[int] | None = None
    """The `id` of each message that was assigned to, once that is patched. A full log gives way to a new one."""


def around_message_assignment(original: Callable[..., None], recorder: object) -> Callable[..., None]:
    def wrapper(message: Any, name: str, value: Any) -> None:
        original(message, name, value)
        if (log := _Assignments.log) is None or len(log) > _LONGEST_LOG:
            _Assignments.log = []
        else:
            log.append(id(message))

    _Assignments.log = []
    return wrapper


class LongList:
    """For one thread at a time."""

    def __init__(self, is_message: Callable[[type], bool]) -> None:
        self.copies: list[Json] = []
        self._is_message = is_message
        self._settled = _SettledMessages()

    def unchanged_start(self, items: list[Any]) -> list[Json]:
        """The copies of the leading items that have not changed. The items are dicts, or else Pydantic models."""
        if not self._settled.are_start_of(items):
            self._settled = _SettledMessages()
        rest = items[(start := len(self._settled.messages)) :]
        same = shared_length(self.copies, rest if type(items[0]) is dict else list(map(_fields, rest)), start)
        if same >= 2 * _RECENT and all(map(self._is_message, map(type, older := rest[: same - _RECENT]))):
            self._settled.extend(older, self.copies[start : start + len(older)])
        return self.copies[: start + same]


class _SettledMessages:
    def __init__(self) -> None:
        self.messages: list[Any] = []
        self._ids: set[int] = set()
        self._empty: list[Any] = []
        self._filled: list[Any] = []
        self._filled_copies: list[Json] = []
        self._log, self._read_to = _Assignments.log, len(_Assignments.log or ())

    def extend(self, messages: list[Any], copies: list[Json]) -> None:
        self.messages += messages
        self._ids.update(map(id, messages))
        for live, copy in zip(map(_fields, messages), copies, strict=True):
            for name in MESSAGE_CONTENT:
                if (part := live.get(name)) is None or type(part) is str:
                    continue
                if type(part) in (list, dict) and not part:
                    self._empty.append(part)
                else:
                    self._filled.append(part)
                    self._filled_copies.append(copy[name])

    def are_start_of(self, items: list[Any]) -> bool:
        """And are as they were."""
        if self._log is None or self._log is not _Assignments.log:
            return False
        assigned = self._log[self._read_to :]
        self._read_to += len(assigned)
        return (
            self._ids.isdisjoint(assigned)
            and items[: len(self.messages)] == self.messages
            and not any(self._empty)
            and self._filled == self._filled_copies
        )
