"""What the mapping produces and delivery consumes."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field

type AttributeValue = str | bool | int | float | tuple[str, ...]
type Attributes = dict[str, AttributeValue]


class SpanAddress(NamedTuple):
    trace_id: bytes
    span_id: bytes


class Span(Struct):
    trace_id: bytes
    span_id: bytes
    parent_span_id: bytes | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    texts: dict[str, bytes] = field(default_factory=dict)
    """More attributes, in UTF-8: those, such as content, that no other span has."""
    is_client: bool = False
    error: str | None = None
    """The status message of a failed span."""
    exception: Attributes | None = None
    link: SpanAddress | None = None
    whole_values: Sequence[bytes] = ()
    """Values that the attributes had to cut, for the content store."""
