"""A span as the local store keeps it, which is also what every backend hands to the reader."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from otelbridge import semconv


class Record(msgspec.Struct, array_like=True, gc=False):
    """Ids are lower-case hex. The order of the fields is part of the store's format."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int
    service: str
    attributes: dict[str, Any]
    error: str | None = None
    """The status message of a failed span."""
    exception: dict[str, Any] | None = None
    link: tuple[str, str] | None = None
    """The trace id and span id of the first link."""

    @property
    def standing(self) -> int:
        """Of two copies of a span, the higher one counts: a finished run, or the later word on a piece of feedback."""
        if semconv.FEEDBACK_RUN_ID in self.attributes:
            return self.start_ns
        return int(self.attributes.get(semconv.RUN_OUTCOME) != "incomplete")


def records_of(request: bytes) -> Iterator[Record]:
    """The spans of an OTLP export request."""
    from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData  # only writers need protobuf

    for resource_spans in TracesData.FromString(request).resource_spans:
        service = str(_attributes(resource_spans.resource.attributes).get("service.name", ""))
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                record = Record(
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex() or None,
                    span.name,
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    service,
                    _attributes(span.attributes),
                )
                if span.status.code == Status.STATUS_CODE_ERROR:
                    record.error = span.status.message
                for event in span.events:
                    if event.name == "exception":
                        record.exception = _attributes(event.attributes)
                if links := span.links:
                    record.link = links[0].trace_id.hex(), links[0].span_id.hex()
                yield record


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case kind:
            return kind and getattr(value, kind)
