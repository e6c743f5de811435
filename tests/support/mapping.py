"""Runs through the mapping and the protobuf encoder, with no framework and no socket."""

from pathlib import Path
from uuid import UUID, uuid4

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.delivery.otlp import encode_request, encode_span
from otelbridge.mapping import Mapper
from otelbridge.run import Run
from otelbridge.settings import Settings
from otelbridge.storage.pauses import MemoryPauses
from tests.support.convention import violations
from tests.support.spans import Spans

ROOT = UUID(int=1)
NOW_NS = 1_798_761_600 * 10**9


def child(run_type="chain", **fields):
    return Run(uuid4(), ROOT, "run", run_type, NOW_NS, ROOT, **{"outcome": "success"} | fields)


def mapped(*runs, **settings):
    """Returns the spans, checked against the convention, and the values kept for a content store."""
    settings = Settings(Path(), **settings)
    trace = Mapper(settings, MemoryPauses()).trace(ROOT.bytes)
    made = [trace.map(run) for run in runs]
    spans = Spans.of(ExportTraceServiceRequest.FromString(encode_request({b"": list(map(encode_span, made))})))
    assert not [problem for span in spans for problem in violations(span.attributes, settings.attribute_limit)]
    return spans, [value for span in made for value in span.whole_values]
