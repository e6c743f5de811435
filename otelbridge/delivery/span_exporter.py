"""Our delivery as a standard SDK exporter."""

import os
import time
from collections.abc import Mapping, Sequence
from weakref import WeakSet

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, export
from opentelemetry.sdk.trace.export import SpanExportResult

from otelbridge.delivery.otlp import BATCH_BYTES, halves
from otelbridge.delivery.outlet import EXIT_SECONDS, Stats, span_outlet
from otelbridge.settings import load_settings
from otelbridge.storage.spool import Batch

_exporters: WeakSet[SpanExporter] = WeakSet()


class SpanExporter(export.SpanExporter):
    """An OTLP exporter that splits batches by size, outlasts outages on disk and never waits on the network.

    It takes the same arguments and `OTEL_EXPORTER_OTLP_*` variables as `instrument()`.
    """

    def __init__(
        self, endpoint: str | None = None, *, protocol: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        self._settings = load_settings(endpoint=endpoint, protocol=protocol, headers=headers)
        self._outlet = span_outlet(self._settings)
        _exporters.add(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Success means that the spans are ours to deliver. `force_flush` tells whether they have arrived."""
        batches = [Batch(encode_spans(spans).SerializeToString(), len(spans))] if spans else []
        while batches:
            batch = batches.pop()
            if len(batch.payload) > BATCH_BYTES and batch.spans > 1:
                batches += reversed(halves(batch))
            else:
                self._outlet.sender.submit(batch)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._outlet.flush(time.monotonic() + timeout_millis / 1000)

    def shutdown(self) -> None:
        _exporters.discard(self)
        self._outlet.sender.stop(time.monotonic() + EXIT_SECONDS)

    def stats(self) -> Stats:
        return self._outlet.stats()


def flush_exporters(deadline: float) -> bool:
    """Flushes every exporter of ours, which the SDK's own flush does not. What cannot go yet is put on disk."""
    behind = [exporter._outlet for exporter in list(_exporters) if not exporter._outlet.flush(deadline)]
    for outlet in behind:
        outlet.sender.park()
    return not behind


def _restart_in_child() -> None:
    """What was queued is the parent's to send, and its threads do not come along."""
    for exporter in _exporters:
        exporter._outlet = span_outlet(exporter._settings)


if os.name == "posix":
    os.register_at_fork(after_in_child=_restart_in_child)
