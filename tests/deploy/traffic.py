"""Sending spans into a cluster, and reading what became of them."""

import re
import secrets
import time
import uuid

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.delivery.otlp import encode_request, encode_resource, encode_span
from otelbridge.span import Span

SERVICE = "shop"
_RESOURCE = encode_resource({"service.name": SERVICE})


def run_span(attributes=(), *, trace_id=None):
    """A chain run that took a second."""
    run_id, now = uuid.uuid4(), time.time_ns()
    required = {"id": str(run_id), "name": "step", "type": "chain", "outcome": "success"}
    attributes = {f"otelbridge.run.{key}": value for key, value in required.items()} | dict(attributes)
    return Span(trace_id or run_id.bytes, run_id.bytes[8:], None, "step", now - 10**9, now, attributes)


def large_span(**options):
    """A megabyte, as large as otelbridge makes them, that does not compress."""
    return run_span({f"otelbridge.overflow.{n}": f'"{secrets.token_urlsafe(44_990)}"' for n in range(17)}, **options)


def request_of(spans):
    return ExportTraceServiceRequest.FromString(encode_request({_RESOURCE: list(map(encode_span, spans))}))


_client = httpx.Client(headers={"content-type": "application/x-protobuf"}, timeout=60, trust_env=False)


def post(url, request):
    """Returns the HTTP status."""
    return _client.post(f"{url}/v1/traces", content=request.SerializeToString()).status_code


def stored_spans(cluster, service=SERVICE, host="jaeger"):
    """Each span that Jaeger has, as its tags with `traceID` and `spanID`."""
    reply = cluster.get(host, 16686, "/api/traces", service=service, limit=10_000, raw="true").json()
    return [
        {tag["key"]: tag["value"] for tag in span["tags"]} | {"traceID": span["traceID"], "spanID": span["spanID"]}
        for trace in reply["data"] or ()
        for span in trace["spans"]
    ]


def stored_run_ids(cluster, **where):
    return sorted(span["otelbridge.run.id"] for span in stored_spans(cluster, **where))


def run_ids(spans):
    return sorted(span.attributes["otelbridge.run.id"] for span in spans)


def scraped(cluster, host, port, metric):
    """The sum of a metric's series."""
    page = cluster.get(host, port, "/metrics").text
    return sum(float(value) for value in re.findall(rf"^{metric}(?:{{.*}})? (\S+)$", page, re.MULTILINE))
