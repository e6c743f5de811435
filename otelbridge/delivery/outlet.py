"""A sender with its spool and its accounts."""

from typing import TypedDict

from otelbridge.delivery import destinations
from otelbridge.delivery.sender import Sender
from otelbridge.delivery.transport import Transport, storing_with
from otelbridge.diagnostics import Tally, internal_errors
from otelbridge.settings import Settings
from otelbridge.storage.spool import Spool

EXIT_SECONDS = 1.5
"""How long an exit waits for the destination, before it leaves the rest in the spool."""


class Stats(TypedDict):
    exported: int
    pending: int
    """Spans that are on their way, in memory or in the spool."""
    spooled: int
    spool_bytes: int
    dropped: dict[str, int]
    internal_errors: int
    problem: str | None


class Outlet:
    def __init__(self, settings: Settings, transport: Transport, name: str, identity: tuple[str, str]) -> None:
        self.tally = Tally()
        self.spool = Spool(settings.data_dir, *identity, settings.spool_bytes, self.tally)
        self.sender = Sender(transport, self.spool, self.tally, name, destinations.reply_masker(settings))

    def flush(self, deadline: float) -> bool:
        """True if nothing is left to send, and nothing was lost since the last flush that got this far."""
        return self.sender.drain(deadline) and not self.tally.has_new_losses()

    def stats(self) -> Stats:
        spooled, spool_bytes = self.spool.waiting()
        pending = self.sender.in_memory()[0] + spooled
        return stats_of(self.tally) | {
            "pending": pending,
            "spooled": spooled,
            "spool_bytes": spool_bytes,
            "problem": self.sender.problem,
        }


def span_outlet(settings: Settings) -> Outlet:
    name, identity = destinations.name_of(settings), destinations.identity_of(settings)
    return Outlet(settings, destinations.transport_for(settings), name, identity)


def content_outlet(settings: Settings) -> Outlet | None:
    """Carries whole values to the content store, with the same retries and spool as spans get."""
    if (url := settings.content_store) is None:
        return None
    from otelbridge.storage.content_store import ContentStore

    return Outlet(settings, storing_with(ContentStore(url).put), "the content store", (f"content {url}", ""))


def stats_of(tally: Tally) -> Stats:
    return Stats(
        exported=tally.exported,
        pending=0,
        spooled=0,
        spool_bytes=0,
        dropped=dict(tally.dropped),
        internal_errors=internal_errors.total(),
        problem=None,
    )


def with_content_trouble(stats: Stats, content: Outlet | None) -> Stats:
    if content:
        stats["dropped"] |= {f"content_{reason}": count for reason, count in content.tally.dropped.items()}
        stats["problem"] = stats["problem"] or content.sender.problem
    return stats
