"""What the page shows of a span once it is opened."""

from collections.abc import Iterable

from otelbridge import markers, semconv
from otelbridge.query import Run, Span, StoreCall, Trace, units
from otelbridge.run import Json
from otelbridge.web.links import anchor
from otelbridge.web.outline import Data, usage_figures
from otelbridge.web.pool import Pool

_SHOWN_RESTORED = (
    *markers.SLOTS.values(),
    semconv.GEN_AI_TOOL_CALL_ARGUMENTS,
    semconv.GEN_AI_TOOL_CALL_RESULT,
    semconv.GRAPH_INTERRUPTS,
    semconv.RUN_METADATA,
    semconv.METADATA_PREFIX,
    semconv.OVERFLOW_PREFIX,
)


def details_of(traces: Iterable[Trace]) -> Data:
    """A pool of values, and for each span's anchor the number of its details in that pool."""
    pool, spans = Pool(), dict[str, int]()
    for trace in traces:
        spans |= {anchor(span): pool.add(_details(span)) for span in trace.spans}
        pool.forget_objects()
    return {"pool": pool.entries, "spans": spans}


def _details(span: Span) -> Data:
    facts = {"self time": units.seconds(span.self_time) if span.children else None, "service": span.service}
    sections: list[Data] = []
    if type(span) is Run:
        facts = {**usage_figures(span.total_usage), **facts, "tags": ", ".join(span.tags)}
        sections = _run_sections(span)
    elif type(span) is StoreCall:
        facts |= {"namespace": span.namespace, "key": span.key, "query": span.query}
        title = "Found" if span.operation == "read" else "Written"
        sections = [] if span.operation == "delete" else [_section(title, span.records, span.records_state)]
    attributes = {
        key: value
        for key, value in sorted(span.attributes.items())
        if type(span) is Span or not key.startswith(_SHOWN_RESTORED)
    }
    sections.append(_section("Attributes", attributes, folded=type(span) is not Span))
    return {
        "id": span.id if type(span) is Run else span.span_id,
        "facts": {name: fact for name, fact in facts.items() if fact},
        "error": span.error and span.error._asdict(),
        "sections": [section for section in sections if section["value"] is not None or section["state"] != "whole"],
    }


def _run_sections(run: Run) -> list[Data]:
    # The messages of a model call stand alone, unless it has other content too.
    is_chat = bool(run.prompt) and run.inputs.keys() <= {"messages", "system_instructions"}
    has_replied = bool(run.reply) and run.outputs.keys() == {"messages"}
    return [
        _section("Waiting for", run.interrupts or None),
        _section("Prompt" if is_chat else "Input", run.prompt if is_chat else run.inputs, run.inputs_state),
        _section("Reply" if has_replied else "Output", run.reply if has_replied else run.outputs, run.outputs_state),
        _section("Tools", run.tools or None, folded=True),
        _section("Parameters", run.parameters or None, folded=True),
        _section("Metadata", run.metadata or None, folded=True),
    ]


def _section(title: str, value: Json, state: str = "whole", *, folded: bool = False) -> Data:
    return {"title": title, "value": value, "state": state, "folded": folded}
