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
    sections: Data = {}
    if type(span) is Run:
        facts = {**usage_figures(span.total_usage), **facts, "tags": ", ".join(span.tags)}
        sections = _run_sections(span)
    elif type(span) is StoreCall:
        facts |= {"namespace": span.namespace, "key": span.key, "query": span.query}
        if span.operation != "delete":
            sections = {"Found" if span.operation == "read" else "Written": _section(span.records, span.records_state)}
    is_own = type(span) is Span
    names = (name for name in sorted(span.attributes) if is_own or not name.startswith(_SHOWN_RESTORED))
    sections["Attributes"] = _section({name: span.attributes[name] for name in names}, folded=not is_own)
    return {
        "id": span.id if type(span) is Run else span.span_id,
        "facts": {name: fact for name, fact in facts.items() if fact},
        "error": span.error and span.error._asdict(),
        "sections": {title: section for title, section in sections.items() if section},
    }


def _run_sections(run: Run) -> Data:
    # The messages of a model call stand alone, unless it has other content too.
    is_chat = bool(run.prompt) and run.inputs.keys() <= {"messages", "system_instructions"}
    has_replied = bool(run.reply) and run.outputs.keys() == {"messages"}
    return {
        "Waiting for": _section(run.interrupts or None),
        "Prompt" if is_chat else "Input": _section(run.prompt if is_chat else run.inputs, run.inputs_state),
        "Reply" if has_replied else "Output": _section(run.reply if has_replied else run.outputs, run.outputs_state),
        "Tools": _section(run.tools or None, folded=True),
        "Parameters": _section(run.parameters or None, folded=True),
        "Metadata": _section(run.metadata or None, folded=True),
    }


def _section(value: Json, state: str = "whole", *, folded: bool = False) -> Data | None:
    return None if value is None and state == "whole" else {"value": value, "state": state, "folded": folded}
