"""Gathers spans into batches for the sender, and keeps the accounts."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import cast

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from otelbridge.delivery.otlp import BATCH_BYTES, encode_request, encode_resource, encode_span
from otelbridge.delivery.outlet import Outlet, Stats, content_outlet, span_outlet, with_content_trouble
from otelbridge.diagnostics import contain
from otelbridge.masking import Masker
from otelbridge.settings import Settings
from otelbridge.span import Attributes, Span
from otelbridge.storage.spool import Batch

_MOST_READY = 8


class Delivery:
    """`add` spans, then `send` them. When a batch is full, `add` sends it, or tells `when_ready` to.

    A `durable` delivery sends only by way of the spool, and holds on to what the spool has no room for.
    """

    def __init__(
        self, settings: Settings, *, durable: bool = False, when_ready: Callable[[], object] | None = None
    ) -> None:
        # Now, because detection uses a thread pool, which cannot start at exit.
        self._detected = Resource.create({SERVICE_NAME: settings.service_name} if settings.service_name else {})
        self._durable = durable
        self._when_ready = when_ready
        self._ready: deque[tuple[Outlet, Batch]] = deque()
        self._content = content_outlet(settings)
        self.outlet = span_outlet(settings)
        self._resource = lru_cache(maxsize=256)(self._encode_resource)
        self._lock = threading.RLock()
        self._gathered: defaultdict[bytes, list[bytes]] = defaultdict(list)
        self._gathered_bytes = 0

    def add(self, spans: Iterable[Span], service: str | None = None) -> None:
        """`service` names the spans' service, unless the settings do."""
        resource = self._resource(service)
        with self._lock:
            for span in spans:
                try:
                    size = len(encoded := encode_span(span))
                except Exception as error:
                    contain(error)
                    self.outlet.tally.drop("internal_error", 1, "a span could not be encoded")
                    continue
                if self._gathered_bytes + size > BATCH_BYTES:
                    self._seal()
                self._gathered[resource].append(encoded)
                self._gathered_bytes += size
                if span.whole_values and self._content:
                    self._ready += [(self._content, Batch(value, 1)) for value in span.whole_values]
            if self._ready:
                self._when_ready() if self._when_ready and len(self._ready) < _MOST_READY else self._hand_over()

    def send(self) -> bool:
        """Hands the gathered spans to the sender. False if a durable delivery still has some that are not on disk."""
        with self._lock:
            self._seal()
            return self._hand_over()

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        return all([self.send(), *(outlet.flush(deadline) for outlet in self._outlets())])

    def shutdown(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self.send()
        for outlet in self._outlets():
            outlet.sender.stop(deadline)

    def stats(self) -> Stats:
        stats = with_content_trouble(self.outlet.stats(), self._content)
        with self._lock:
            stats["pending"] += sum(map(len, self._gathered.values())) + sum(batch.spans for _, batch in self._ready)
        return stats

    def _seal(self) -> None:
        if self._gathered:
            gathered, self._gathered, self._gathered_bytes = self._gathered, defaultdict(list), 0
            self._ready.append((self.outlet, _batch(gathered)))

    def _hand_over(self) -> bool:
        while self._ready:
            outlet, batch = self._ready[0]
            if not self._durable:
                outlet.sender.submit(batch)
            elif not outlet.sender.persist(batch):
                return False
            self._ready.popleft()
        return True

    def _outlets(self) -> Iterable[Outlet]:
        return filter(None, (self.outlet, self._content))

    def _encode_resource(self, service: str | None) -> bytes:
        attributes = dict(self._detected.attributes)
        if service and str(attributes[SERVICE_NAME]).startswith("unknown_service"):
            attributes[SERVICE_NAME] = service
        return encode_resource(cast(Attributes, Masker().value(attributes)))


def _batch(spans_by_resource: dict[bytes, list[bytes]]) -> Batch:
    return Batch(encode_request(spans_by_resource), sum(map(len, spans_by_resource.values())))
