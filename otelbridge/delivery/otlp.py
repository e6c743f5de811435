"""Spans as OTLP protobuf, and requests as batches of bounded size."""

import struct
from collections.abc import Mapping
from functools import lru_cache

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2 as proto

from otelbridge import semconv
from otelbridge.span import AttributeValue, Span
from otelbridge.storage.spool import Batch

BATCH_BYTES = 2 * 1024 * 1024  # half of what a gRPC server takes by default
_SAMPLED = 0x01
_REMEMBERED_LENGTH, _MOST_REMEMBERED = 160, 4096

_SCOPE = proto.ScopeSpans(scope=InstrumentationScope(name="otelbridge"), schema_url=semconv.SCHEMA_URL)
_SCOPE_HEAD = _SCOPE.SerializeToString()

_SPANS_FIELD = proto.ScopeSpans.SPANS_FIELD_NUMBER
_IDS_AND_TIMES = struct.Struct("<2s16s2s8scQcQ")
_TRACE_HEAD = proto.Span(trace_id=bytes(16)).SerializeToString()[:-16]
_SPAN_HEAD = proto.Span(span_id=bytes(8)).SerializeToString()[:-8]
_PARENT_HEAD = proto.Span(parent_span_id=bytes(8)).SerializeToString()[:-8]
_START = proto.Span(start_time_unix_nano=1).SerializeToString()[:-8]
_END = proto.Span(end_time_unix_nano=1).SerializeToString()[:-8]


class _EncodedAttributes(dict[tuple[str, AttributeValue], bytes]):
    """Protobuf messages merge by concatenation, so an attribute that recurs is encoded once."""

    def __missing__(self, attribute: tuple[str, AttributeValue]) -> bytes:
        key, value = attribute
        if not isinstance(value, str):
            encoded = _encode_other(key, value)
        else:
            encoded = _string_head(key, len(text := value.encode())) + text
        # Only metadata can have several types under one key, and a dict takes True, 1 and 1.0 for the same.
        if len(encoded) <= _REMEMBERED_LENGTH and (type(value) is str or not key.startswith(semconv.METADATA_PREFIX)):
            if len(self) >= _MOST_REMEMBERED:
                self.clear()
            self[attribute] = encoded
        return encoded


@lru_cache(maxsize=_MOST_REMEMBERED, typed=True)
def _encode_other(key: str, value: AttributeValue) -> bytes:
    return _holding({key: value}).SerializeToString()


_encode_attribute = _EncodedAttributes().__getitem__


def encode_span(span: Span) -> bytes:
    """The span as an element of `ScopeSpans.spans`."""
    # The fields that every span has, packed at once, which is several times quicker than building a message.
    parts = [
        _IDS_AND_TIMES.pack(
            _TRACE_HEAD, span.trace_id, _SPAN_HEAD, span.span_id, _START, span.start_ns, _END, span.end_ns
        ),
        _name_and_kind(span.name, span.is_client),
        _PARENT_HEAD + span.parent_span_id if span.parent_span_id else b"",
        *map(_encode_attribute, span.attributes.items()),
    ]
    for key, text in span.texts.items():
        parts += _string_head(key, len(text)), text
    if span.error is not None or span.link:
        parts.append(_encode_status_and_link(span))
    return _field_head(_SPANS_FIELD, len(encoded := b"".join(parts))) + encoded


def encode_resource(attributes: Mapping[str, AttributeValue]) -> bytes:
    """The start of a `ResourceSpans`."""
    resource_spans = proto.ResourceSpans()
    resource_spans.resource.attributes.extend(_holding(attributes).attributes)
    return resource_spans.SerializeToString()


def encode_request(spans_by_resource: Mapping[bytes, list[bytes]]) -> bytes:
    parts: list[bytes] = []
    for resource, spans in spans_by_resource.items():
        size = len(_SCOPE_HEAD) + sum(map(len, spans))
        head = resource + _field_head(proto.ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, size)
        outer_head = _field_head(ExportTraceServiceRequest.RESOURCE_SPANS_FIELD_NUMBER, len(head) + size)
        parts += outer_head, head, _SCOPE_HEAD, *spans
    return b"".join(parts)


def halves(batch: Batch) -> list[Batch]:
    """Splits a batch of two or more spans."""
    middle, parts = batch.spans // 2, []
    for start, stop in ((0, middle), (middle, batch.spans)):
        request, seen = ExportTraceServiceRequest.FromString(batch.payload), 0
        for resource_spans in request.resource_spans:
            for scope_spans in resource_spans.scope_spans:
                spans, offset = scope_spans.spans, seen
                seen += len(spans)
                del spans[max(stop - offset, 0) :]
                del spans[: max(start - offset, 0)]
        parts.append(Batch(request.SerializeToString(), stop - start))
    return parts


@lru_cache(maxsize=_MOST_REMEMBERED)
def _name_and_kind(name: str, is_client: bool) -> bytes:
    kind = proto.Span.SPAN_KIND_CLIENT if is_client else proto.Span.SPAN_KIND_INTERNAL
    return proto.Span(name=name, kind=kind, flags=_SAMPLED).SerializeToString()


def _encode_status_and_link(span: Span) -> bytes:
    message = proto.Span()
    if span.error is not None:
        message.status.code, message.status.message = proto.Status.STATUS_CODE_ERROR, span.error
    if span.exception:
        event = message.events.add(name="exception", time_unix_nano=span.end_ns)
        event.attributes.extend(_holding(span.exception).attributes)
    if span.link:
        message.links.add(trace_id=span.link.trace_id, span_id=span.link.span_id)
    return message.SerializeToString()


@lru_cache(maxsize=_MOST_REMEMBERED)
def _string_head(key: str, size: int) -> bytes:
    """What goes before any text of this size."""
    head = _field_head(AnyValue.STRING_VALUE_FIELD_NUMBER, size)
    head = KeyValue(key=key).SerializeToString() + _field_head(KeyValue.VALUE_FIELD_NUMBER, len(head) + size) + head
    return _field_head(proto.Span.ATTRIBUTES_FIELD_NUMBER, len(head) + size) + head


def _holding(attributes: Mapping[str, AttributeValue]) -> proto.Span:
    """A span with nothing but these attributes."""
    message = proto.Span()
    for key, value in attributes.items():
        target = message.attributes.add(key=key).value
        if isinstance(value, str):
            target.string_value = value
        elif isinstance(value, bool):
            target.bool_value = value
        elif isinstance(value, int):
            target.int_value = value
        elif isinstance(value, float):
            target.double_value = value
        else:
            target.array_value.SetInParent()
            for item in value:
                target.array_value.values.add(string_value=str(item))
    return message


@lru_cache(maxsize=_MOST_REMEMBERED)
def _field_head(number: int, size: int) -> bytes:
    """Nests bytes that are encoded already, which the protobuf library could do only by parsing them again."""
    head = [number << 3 | 2]
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])
