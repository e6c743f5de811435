"""The JSON in which spans come back: OTLP, Tempo's dialect of it, and Jaeger's older model."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import msgspec

from otelbridge.storage.local_record import Record


class Reply(msgspec.Struct, rename="camel", gc=False):
    """Empty fields are left out, so every field has a default."""


class _Array(Reply):
    values: list[_Value] = []


class _Value(Reply):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: _Array | None = None

    def plain(self) -> Any:
        if self.array_value:
            return [value.plain() for value in self.array_value.values]
        if self.int_value is not None:
            return self.int_value
        return next((v for v in (self.bool_value, self.double_value, self.string_value) if v is not None), None)


class Attribute(Reply):
    key: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Part(Reply):
    """A resource, an event or a link."""

    name: str = ""
    trace_id: str = ""
    span_id: str = ""
    attributes: list[Attribute] = []


class _Status(Reply):
    code: int | str = 0
    message: str = ""


class _Span(_Part):
    parent_span_id: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: list[_Part] = []
    links: list[_Part] = []
    status: _Status | None = None


class _ScopeSpans(Reply):
    spans: list[_Span] = []


class _ResourceSpans(Reply):
    resource: _Part = msgspec.field(default_factory=_Part)
    scope_spans: list[_ScopeSpans] = []


class OtlpTraces(Reply):
    resource_spans: list[_ResourceSpans] = []

    def records(self) -> Iterator[Record]:
        for resource_spans in self.resource_spans:
            service = str(plain(resource_spans.resource.attributes).get("service.name", ""))
            for span in (span for scope_spans in resource_spans.scope_spans for span in scope_spans.spans):
                record = Record(
                    _hex(span.trace_id),
                    _hex(span.span_id),
                    _hex(span.parent_span_id) or None,
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    service,
                    plain(span.attributes),
                )
                if span.status and span.status.code in (2, "STATUS_CODE_ERROR"):
                    record.error = span.status.message
                for event in span.events:
                    if event.name == "exception":
                        record.exception = plain(event.attributes)
                if span.links:
                    record.link = _hex(span.links[0].trace_id), _hex(span.links[0].span_id)
                yield record


def plain(attributes: list[Attribute]) -> dict[str, Any]:
    return {each.key: each.value.string_value or each.value.plain() for each in attributes}


def _hex(span_or_trace_id: str) -> str:
    """Tempo writes ids in base64, which for 8 or 16 bytes always ends in padding."""
    return b64decode(span_or_trace_id).hex() if span_or_trace_id.endswith("=") else span_or_trace_id


class _Tag(Reply):
    key: str = ""
    value: Any = None


class _Log(Reply):
    fields: list[_Tag] | None = None


class _Reference(Reply, rename={"ref_type": "refType", "trace_id": "traceID", "span_id": "spanID"}):
    ref_type: str = ""
    trace_id: str = ""
    span_id: str = ""


class _JaegerSpan(Reply):
    span_id: str = msgspec.field(default="", name="spanID")
    process_id: str = msgspec.field(default="", name="processID")
    operation_name: str = ""
    start_time: int = 0
    duration: int = 0
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Process(Reply):
    service_name: str = ""


class JaegerTrace(Reply):
    trace_id: str = msgspec.field(default="", name="traceID")
    spans: list[_JaegerSpan] = []
    processes: dict[str, _Process] = {}

    def records(self) -> Iterator[Record]:
        trace_id = self.trace_id.zfill(32)
        services = {key: process.service_name for key, process in self.processes.items()}
        for span in self.spans:
            tags = {tag.key: tag.value for tag in span.tags or ()}
            start_ns, end_ns = span.start_time * 1000, (span.start_time + span.duration) * 1000
            service = services.get(span.process_id, "")
            record = Record(trace_id, span.span_id, None, span.operation_name, start_ns, end_ns, service, tags)
            if tags.pop("error", None) in (True, "true") or tags.get("otel.status_code") == "ERROR":
                record.error = str(tags.get("otel.status_description", ""))
            for reference in span.references or ():
                address = reference.trace_id.zfill(32), reference.span_id
                if reference.ref_type == "CHILD_OF" and address[0] == trace_id and not record.parent_span_id:
                    record.parent_span_id = reference.span_id
                else:
                    record.link = record.link or address
            for log in span.logs or ():
                if (fields := {tag.key: tag.value for tag in log.fields or ()}).pop("event", None) == "exception":
                    record.exception = fields
            yield record
