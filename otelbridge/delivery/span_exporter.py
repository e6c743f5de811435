"""Our delivery as a standard SDK exporter."""

import os
import time
from collections.abc import Mapping, Sequence
from weakref import WeakSet

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, export

from otelbridge.delivery.delivery import EXIT_SECONDS, Delivery, Stats
from otelbridge.delivery.otlp import BATCH_BYTES, halves
from otelbridge.settings import load_settings
from otelbridge.storage.spool import Batch

_exporters: "WeakSet[SpanExporter]" = WeakSet()


class SpanExporter(export.SpanExporter):
    """An OTLP exporter that splits batches by size, outlasts outages on disk and never waits on the network.

    It takes the same arguments and `OTEL_EXPORTER_OTLP_*` variables as `instrument()`.
    """

    def __init__(
        self, endpoint: str | None = None, *, protocol: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self._settings = load_settings(endpoint=endpoint, protocol=protocol, headers=headers)
        self._deliveries = {os.getpid(): Delivery(self._settings)}
        _exporters.add(self)

    def export(self, spans: Sequence[ReadableSpan]) -> export.SpanExportResult:
        """Success means that the spans are ours to deliver. `force_flush` tells whether they have arrived."""
        batches = [Batch(encode_spans(spans).SerializeToString(), len(spans))] if spans else []
        while batches:
            batch = batches.pop()
            if len(batch.payload) > BATCH_BYTES and batch.spans > 1:
                batches += reversed(halves(batch))
            else:
                self._delivery().outlet.sender.submit(batch)
        return export.SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._delivery().flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        _exporters.discard(self)
        if delivery := self._deliveries.get(os.getpid()):
            delivery.shutdown(EXIT_SECONDS)

    def stats(self) -> Stats:
        return self._delivery().stats()

    def _delivery(self) -> Delivery:
        """A forked child needs its own, as the parent's threads do not come along."""
        if (pid := os.getpid()) not in self._deliveries:
            self._deliveries = {pid: Delivery(self._settings)}
        return self._deliveries[pid]


def flush_exporters(deadline: float) -> bool:
    """Flushes every exporter of ours, which the SDK's own flush does not. What cannot go yet is put on disk."""
    flushed = True
    for delivery in [exporter._delivery() for exporter in _exporters]:
        if not delivery.flush(deadline - time.monotonic()):
            delivery.outlet.sender.park()
            flushed = False
    return flushed
