"""Received spans, in a form that is easy to assert on."""

from dataclasses import dataclass
from functools import cached_property

from otelbridge.query.restore import Restorer


def plain(attributes):
    def value_of(value):
        kind = value.WhichOneof("value")
        return [value_of(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)

    return {attribute.key: value_of(attribute.value) for attribute in attributes}


@dataclass(eq=False)
class ReceivedSpan:
    proto: object
    resource: dict
    scope: str

    @cached_property
    def attributes(self):
        return plain(self.proto.attributes)

    @property
    def name(self):
        """The run's own name, or else the span's."""
        return self.attributes.get("otelbridge.run.name", self.proto.name)

    @property
    def outcome(self):
        return self.attributes["otelbridge.run.outcome"]

    @property
    def failed(self):
        return self.proto.status.code == self.proto.status.STATUS_CODE_ERROR

    def __getitem__(self, attribute):
        return self.attributes[attribute]

    def get(self, attribute):
        return self.attributes.get(attribute)

    def __repr__(self):
        return f"<span {self.name}>"


class Spans(list):
    @classmethod
    def of(cls, request):
        return cls(
            ReceivedSpan(span, plain(resource_spans.resource.attributes), scope_spans.scope.name)
            for resource_spans in request.resource_spans
            for scope_spans in resource_spans.scope_spans
            for span in scope_spans.spans
        )

    def named(self, name):
        """In the order in which they started."""
        return Spans(sorted((s for s in self if s.name == name), key=lambda span: span.proto.start_time_unix_nano))

    def one(self, name):
        (span,) = self.named(name)
        return span

    def having(self, attribute, value=None):
        return Spans(s for s in self if attribute in s.attributes and value in (None, s[attribute]))

    @property
    def runs(self):
        return self.having("otelbridge.run.id")

    @property
    def roots(self):
        return Spans(sorted(self.having("otelbridge.run.root"), key=lambda span: span.proto.start_time_unix_nano))

    def parent(self, span):
        address = span.proto.trace_id, span.proto.parent_span_id
        return next((each for each in self if (each.proto.trace_id, each.proto.span_id) == address), None)

    def path(self, span):
        """The names from the top of the trace down to the span, as `a > b > c`."""
        above = self.parent(span)
        return f"{self.path(above)} > {span.name}" if above else span.name

    def paths(self):
        return sorted(map(self.path, self))

    def restore(self, span, attribute, **options):
        """An attribute's value with references restored, and whether it is whole."""
        trace = [each.attributes for each in self if each.proto.trace_id == span.proto.trace_id]
        return Restorer(trace, **options).restore(span.attributes, attribute)

    def value(self, span, attribute):
        restored = self.restore(span, attribute)
        assert restored.whole
        return restored.value
