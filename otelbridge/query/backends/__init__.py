"""A backend returns the spans of whole traces. It may return too many: the reader checks every match again."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from otelbridge.query.window import Window
from otelbridge.storage.local_record import Record

type IdKind = Literal["thread", "trace", "run"]


@dataclass
class Inquiry:
    """What the backend has learned while answering one question."""

    notes: dict[str, bool] = field(default_factory=dict)
    """Each notice for the user, and whether it tells of a gap in the result."""
    losses: dict[str, list[str]] = field(default_factory=dict)
    """The notices that are about one trace, by its id."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The backend's own, for what is worth keeping until the question is answered."""

    @property
    def notices(self) -> list[str]:
        return list(self.notes)

    def note(self, notice: str, *, is_gap: bool = True, trace_id: str | None = None) -> None:
        self.notes[notice] = is_gap
        if trace_id and notice not in self.losses.setdefault(trace_id, []):
            self.losses[trace_id].append(notice)


class Backend(Protocol):
    name: str

    def trace(self, trace_id: str, inquiry: Inquiry) -> list[Record]:
        """Empty if there is no such trace."""

    def search(self, attributes: Mapping[str, str], window: Window, inquiry: Inquiry) -> Iterator[list[Record]]:
        """Each trace with a span that has these attributes and starts in the window, once, newest first."""

    def feedback(self, run_ids: Collection[str] | None, since_ns: int, inquiry: Inquiry) -> list[Record]:
        """The feedback on these runs, or on any. None of it that matters is older than `since_ns`."""

    def ids(self, kind: IdKind, part: str, window: Window, inquiry: Inquiry) -> set[str]:
        """Some ids, among them at least two of those that start or end with `part`, if there are as many."""

    def horizon_ns(self) -> int:
        """How far back a search is sure to go if its window has no start."""

    def scope(self, window: Window, inquiry: Inquiry) -> str:
        """What was searched, for a message that nothing was found."""

    def url_of(self, trace_id: str) -> str | None:
        """Where the backend shows the trace, if it has a page."""


def has_all(record: Record, attributes: Mapping[str, str]) -> bool:
    return attributes.items() <= record.attributes.items()
