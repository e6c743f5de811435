"""Sends a probe trace, reads it back by thread, and says what is wrong."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

from msgspec import structs

from otelbridge import semconv
from otelbridge.delivery import destinations
from otelbridge.delivery.otlp import encode_request, encode_resource, encode_span
from otelbridge.delivery.transport import Reply, Verdict
from otelbridge.mapping.mapper import Mapper
from otelbridge.query.backends.local import LocalStore
from otelbridge.query.errors import NotFound, QueryError
from otelbridge.query.reader import Reader
from otelbridge.query.threads import Thread
from otelbridge.query.units import excerpt
from otelbridge.run import Run
from otelbridge.settings import ATTRIBUTE_LIMIT, Otlp, Settings
from otelbridge.span import Span
from otelbridge.storage.pauses import MemoryPauses

_SERVICE = "otelbridge-doctor"
_POLL_SECONDS = 0.5
_OTHER_PROTOCOL = {"grpc": "http/protobuf", "http/protobuf": "grpc"}
_USUAL_PORTS = "OTLP usually listens on port 4318 for http/protobuf and on 4317 for grpc."
_QUERY_PORTS = {16686: "Jaeger", 3200: "Tempo"}


class Check(NamedTuple):
    name: Literal["settings", "send", "read", "content"]
    status: Literal["ok", "warning", "problem"]
    message: str


def examine(settings: Settings, reader: Reader, wait: float) -> Iterator[Check]:
    """Stops at the first problem that makes the later checks pointless."""
    yield from _check_settings(settings)
    reads_locally = isinstance(reader.backend, LocalStore)
    if settings.otlp is None and not reads_locally:
        advice = "Give its OTLP URL with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT."
        yield Check("send", "problem", f"Spans go to the local store, and not to {reader.backend.name}. {advice}")
        return
    probe = _Probe(settings)
    yield (sent := _check_sending(settings, probe))
    if sent.status == "problem":
        return
    if settings.otlp and reads_locally:
        yield Check("read", "warning", "The probe was not read back. Give the query URL with --jaeger or --tempo.")
        return
    reader = reader.between("1h")
    try:
        thread = _await(reader, probe, wait)
        if thread is None:
            yield Check("read", "problem", _why_missing(reader, probe, wait))
            return
    except QueryError as error:
        yield Check("read", "problem", str(error))
        return
    yield Check("read", "ok", f"Found thread {probe.thread_id} in {reader.backend.name}.")
    yield _check_content(thread, probe)


class _Probe:
    """A run, and under it one whose output is as long as otelbridge lets an attribute be."""

    def __init__(self, settings: Settings) -> None:
        root_id, now_ns = uuid4(), time.time_ns()
        self.thread_id = f"{_SERVICE}-{root_id.hex[:8]}"
        self.trace_id = root_id.hex
        self.size = settings.attribute_limit or ATTRIBUTE_LIMIT
        root = Run(root_id, root_id, "probe", "chain", now_ns, metadata={"thread_id": self.thread_id})
        root.end_ns, root.outcome = now_ns + 10**6, "success"
        child = structs.replace(root, id=uuid4(), name="long value", parent_id=root_id, parent=root)
        mapper = Mapper(settings, MemoryPauses()).trace(root_id.bytes)
        self.long, self.short = mapper.map(child), mapper.map(root)
        self.long.attributes[semconv.RUN_OUTPUT] = '{"output":"'.ljust(self.size - 2, "x") + '"}'


def _check_settings(settings: Settings) -> Iterator[Check]:
    if settings.disabled:
        yield Check("settings", "problem", "OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER=none turns tracing off.")
    if settings.sampling.ratio < 1:
        yield Check("settings", "warning", f"OTEL_TRACES_SAMPLER keeps {settings.sampling.ratio:.0%} of threads.")
    if not (settings.capture.inputs and settings.capture.outputs):
        yield Check("settings", "warning", "Inputs or outputs are not captured, so threads will not show them.")
    if (limit := settings.attribute_limit) and limit < ATTRIBUTE_LIMIT:
        yield Check("settings", "warning", f"OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT cuts values at {limit:,} bytes.")


def _check_sending(settings: Settings, probe: _Probe) -> Check:
    name = destinations.name_of(settings)
    for span in (probe.short, probe.long):
        reply = _send(settings, span)
        detail = excerpt(destinations.reply_masker(settings)(reply.detail), 300)
        if reply.rejected_spans:
            return Check("send", "problem", f"{name} rejected the probe: {detail}")
        if reply.verdict is not Verdict.ACCEPTED:
            advice = _advice(settings, settings.otlp, reply, span) if settings.otlp else "Check OTELBRIDGE_DATA_DIR."
            return Check("send", "problem", f"Could not send to {name}. {advice}\nThe error was: {detail}")
    return Check("send", "ok", f"Sent a probe to {name}{f' over {settings.otlp.protocol}' if settings.otlp else ''}.")


def _send(settings: Settings, span: Span) -> Reply:
    request = encode_request({encode_resource({"service.name": _SERVICE}): [encode_span(span)]})
    return destinations.transport_for(settings)(request)


def _advice(settings: Settings, otlp: Otlp, reply: Reply, span: Span) -> str:
    parts, detail = urlsplit(otlp.url), reply.detail.lower()
    if reply.verdict is Verdict.UNAUTHORIZED:
        problem = "refused the credentials" if otlp.headers else "wants authentication"
        return f"It {problem}: set OTEL_EXPORTER_OTLP_HEADERS, such as authorization=Bearer%20TOKEN."
    if reply.verdict is Verdict.TOO_LARGE:
        return "It refuses even one span as too large: raise its limit on the size of a request."
    if product := _QUERY_PORTS.get(parts.port or 0):
        return f"Port {parts.port} is for querying {product}. {_USUAL_PORTS}"
    if "connection refused" in detail:
        return f"Nothing listens on that port. {_USUAL_PORTS}"
    if "certificate" in detail:
        return "TLS failed: see OTEL_EXPORTER_OTLP_CERTIFICATE, _CLIENT_CERTIFICATE and _CLIENT_KEY."
    if "ssl" in detail or "tls" in detail:
        return "TLS failed. If the port has none, start the URL with http://."
    protocol = _OTHER_PROTOCOL[otlp.protocol]
    other = replace(otlp, protocol=protocol, url=f"{parts.scheme}://{parts.netloc}/v1/traces")
    if _send(replace(settings, otlp=other), span).verdict in (Verdict.ACCEPTED, Verdict.UNAUTHORIZED):
        return f"That port speaks {protocol}, not {otlp.protocol}: set OTEL_EXPORTER_OTLP_PROTOCOL={protocol}."
    return f"Check the host, the port and the protocol. {_USUAL_PORTS}"


def _await(reader: Reader, probe: _Probe, wait: float) -> Thread | None:
    deadline, thread = time.monotonic() + wait, None
    while True:
        with suppress(NotFound):
            thread = reader.thread(probe.thread_id)
        if (thread and len(thread.runs) == 2) or time.monotonic() >= deadline:
            return thread
        time.sleep(_POLL_SECONDS)


def _why_missing(reader: Reader, probe: _Probe, wait: float) -> str:
    name = reader.backend.name
    try:
        trace = reader.trace(probe.trace_id)
    except NotFound:
        return (
            f"The probe did not reach {name} in {wait:g} s. Check that the endpoint leads to this backend and tenant, "
            "and that no Collector on the way samples or drops spans."
        )
    if probe.thread_id not in trace.thread_ids:
        return f"{name} has the probe, but something on the way removed or changed {semconv.THREAD_ID}."
    return f"{name} has the probe, but its search did not find it in {wait:g} s. Try a longer --wait."


def _check_content(thread: Thread, probe: _Probe) -> Check:
    run = next((run for run in thread.runs if not run.is_root), None)
    value = run and run.attributes.get(semconv.RUN_OUTPUT)
    if value == probe.long.attributes[semconv.RUN_OUTPUT]:
        return Check("content", "ok", f"An attribute of {probe.size:,} bytes came back whole.")
    if value and len(value) < probe.size:
        what = f"Attributes are cut at {len(value):,} bytes, which breaks prompts and answers"
    else:
        what = f"A span with an attribute of {probe.size:,} bytes {'lost that attribute' if run else 'was dropped'}"
    advice = (
        "Raise the limit to 65536 (in Tempo, distributor.max_attribute_bytes), or set "
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT to the limit so that otelbridge fits values to it."
    )
    return Check("content", "problem", f"{what}. {advice}")
