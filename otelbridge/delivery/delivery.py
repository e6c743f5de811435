"""Gathers spans into batches for the sender, and keeps the accounts."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache
from typing import cast

from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from otelbridge.delivery.otlp import BATCH_BYTES, encode_request, encode_resource, encode_span
from otelbridge.delivery.outlet import Outlet, Stats, content_outlet, span_outlet, with_content_trouble
from otelbridge.masking import Masker
from otelbridge.settings import Settings
from otelbridge.span import Attributes, Span
from otelbridge.storage.spool import Batch


class Delivery:
    """`add` spans, then `send` them. `add` sends by itself whenever a batch is full.

    A `durable` delivery sends only by way of the spool, and holds on to what the spool has no room for.
    """

    def __init__(self, settings: Settings, *, durable: bool = False) -> None:
        # Now, because detection uses a thread pool, which cannot start at exit.
        self._detected = Resource.create({SERVICE_NAME: settings.service_name} if settings.service_name else {})
        self._durable = durable
        self._ready: deque[tuple[Outlet, Batch]] = deque()
        self._content = content_outlet(settings)
        self.outlet = span_outlet(settings)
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
        stats = with_content_trouble(self.outlet.stats(), self._content)
        with self._lock:
            stats["pending"] += sum(map(len, self._gathered.values())) + sum(batch.spans for _, batch in self._ready)
        return stats

    def _outlets(self) -> Iterable[Outlet]:
        return filter(None, (self.outlet, self._content))

    def _encode_resource(self, service: str | None) -> bytes:
        attributes = dict(self._detected.attributes)
        if service and str(attributes[SERVICE_NAME]).startswith("unknown_service"):
            attributes[SERVICE_NAME] = service
        return encode_resource(cast(Attributes, Masker().value(attributes)))


def _batch(spans_by_resource: dict[bytes, list[bytes]]) -> Batch:
    return Batch(encode_request(spans_by_resource), sum(map(len, spans_by_resource.values())))
