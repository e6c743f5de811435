"""The local store: spans in one SQLite file."""

import sqlite3
from contextlib import closing

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge import semconv
from otelbridge.settings import Settings
from otelbridge.storage.files import private_file

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS spans (
    trace_id BLOB, span_id BLOB, thread_id TEXT, resource BLOB, span BLOB, UNIQUE (trace_id, span_id)
);
"""


def write_spans(settings: Settings, request: bytes) -> None:
    """Stores an OTLP export request. A span that is there already is left as it is."""
    rows = [
        (span.trace_id, span.span_id, thread, resource_spans.resource.SerializeToString(), span.SerializeToString())
        for resource_spans in ExportTraceServiceRequest.FromString(request).resource_spans
        for scope_spans in resource_spans.scope_spans
        for span in scope_spans.spans
        for thread in [next((a.value.string_value for a in span.attributes if a.key == semconv.THREAD_ID), None)]
    ]
    with closing(sqlite3.connect(private_file(settings.data_dir / "store.sqlite"))) as database, database:
        database.executescript(_SCHEMA)
        database.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?)", rows)
