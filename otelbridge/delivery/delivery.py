"""Gathers spans into batches for the sender, and keeps the accounts."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache
from typing import TypedDict, cast

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from otelbridge.delivery import destinations
from otelbridge.delivery.otlp import BATCH_BYTES, encode_request, encode_resource, encode_span
from otelbridge.delivery.sender import Sender
from otelbridge.delivery.transport import Transport, storing_with
from otelbridge.diagnostics import Tally, internal_errors
from otelbridge.masking import Masker
from otelbridge.settings import Settings
from otelbridge.span import Attributes, Span
from otelbridge.storage.spool import Batch, Spool

EXIT_SECONDS = 2.0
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
    """A sender with its spool and its tally."""

    def __init__(self, settings: Settings, transport: Transport, name: str, identity: tuple[str, str]) -> None:
        self.tally = Tally()
        self.spool = Spool(settings.data_dir, *identity, settings.spool_bytes, self.tally)
        self.sender = Sender(transport, self.spool, self.tally, name, destinations.reply_masker(settings))
        self._losses_told = 0

    def flush(self, deadline: float) -> bool:
        """True if nothing is left to send, and nothing was lost since the last flush."""
        drained = self.sender.drain(deadline)
        told, self._losses_told = self._losses_told, self.tally.dropped.total()
        return drained and told == self._losses_told


class ContentOutlet(Outlet):
    """Carries whole values to the content store, with the same retries and spool as spans get."""

    def __init__(self, settings: Settings, url: str) -> None:
        from otelbridge.storage.content_store import ContentStore

        super().__init__(settings, storing_with(ContentStore(url).put), "the content store", (f"content {url}", ""))

    def losses(self) -> dict[str, int]:
        return {f"content_{reason}": count for reason, count in self.tally.dropped.items()}


class Delivery:
    """`add` spans, then `send` them. `add` sends by itself whenever a batch is full.

    A `durable` delivery sends only by way of the spool, and holds on to what the spool has no room for.
    """

    def __init__(self, settings: Settings, *, durable: bool = False) -> None:
        # Now, because detection uses a thread pool, which cannot start at exit.
        self._detected = Resource.create({SERVICE_NAME: settings.service_name} if settings.service_name else {})
        self._durable = durable
        self._ready: deque[tuple[Outlet, Batch]] = deque()
        self._content = ContentOutlet(settings, settings.content_store) if settings.content_store else None
        self.outlet = Outlet(
            settings,
            destinations.transport_for(settings),
            destinations.name_of(settings),
            destinations.identity_of(settings),
        )
        self._resource = lru_cache(maxsize=256)(self._encode_resource)
        self._lock = threading.RLock()
        self._gathered: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._gathered_bytes = 0

    def add(self, span: Span, service: str | None = None) -> None:
        """`service` names the span's service, unless the settings do."""
        encoded = encode_span(span)
        with self._lock:
            if span.whole_values and self._content:
                self._ready += [(self._content, Batch(value, 1)) for value in span.whole_values]
                self.send()
            elif self._gathered_bytes + len(encoded) > BATCH_BYTES:
                self.send()
            self._gathered[self._resource(service)].append(encoded)
            self._gathered_bytes += len(encoded)

    def send(self) -> bool:
        """Hands the gathered spans to the sender. False if a durable delivery still has some that are not on disk."""
        with self._lock:
            if self._gathered:
                self._ready.append((self.outlet, _batch(self._gathered)))
                self._gathered.clear()
                self._gathered_bytes = 0
            while self._ready:
                outlet, batch = self._ready[0]
                if not self._durable:
                    outlet.sender.submit(batch)
                elif not outlet.sender.persist(batch):
                    return False
                self._ready.popleft()
            return True

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        return all([self.send(), *(outlet.flush(deadline) for outlet in self._outlets())])

    def shutdown(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self.send()
        for outlet in self._outlets():
            outlet.sender.stop(deadline)

    def stats(self) -> Stats:
        spooled, spool_bytes = self.outlet.spool.waiting()
        with self._lock:
            gathered = sum(map(len, self._gathered.values())) + sum(batch.spans for _, batch in self._ready)
        return Stats(
            exported=self.outlet.tally.exported,
            pending=gathered + self.outlet.sender.in_memory()[0] + spooled,
            spooled=spooled,
            spool_bytes=spool_bytes,
            dropped={**self.outlet.tally.dropped, **(self._content.losses() if self._content else {})},
            internal_errors=internal_errors.total(),
            problem=next(filter(None, (outlet.sender.problem for outlet in self._outlets())), None),
        )

    def _outlets(self) -> Iterable[Outlet]:
        return filter(None, (self.outlet, self._content))

    def _encode_resource(self, service: str | None) -> bytes:
        attributes = dict(self._detected.attributes)
        if service and str(attributes[SERVICE_NAME]).startswith("unknown_service"):
            attributes[SERVICE_NAME] = service
        return encode_resource(cast(Attributes, Masker().value(attributes)))


def _batch(spans_by_resource: dict[bytes, list[bytes]]) -> Batch:
    return Batch(encode_request(spans_by_resource), sum(map(len, spans_by_resource.values())))
