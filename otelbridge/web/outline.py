"""What the page shows of a conversation before a run is opened: turns, waterfalls and findings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from otelbridge.query import Feedback, Finding, Run, Span, StoreCall, Thread, Trace, Turn, Usage, find, units
from otelbridge.query.dialogue import as_text
from otelbridge.query.threads import turns_of
from otelbridge.run import Json
from otelbridge.web.links import Grafana, anchor, trace_links

type Data = dict[str, Json]
type _Flows = dict[StoreCall, dict[int, str]]
"""From a write to the turns that read it, and from a read to those that wrote what it found, each with an anchor."""

_LONGEST_SPEECH = 8000  # a turn's input may be the whole state, so only its run shows all of it
_LONGEST_LINE = 160


def thread_outline(thread: Thread, grafana: Grafana | None = None) -> Data:
    heading = {"noun": "Thread", "id": thread.id, "assistants": thread.assistant_ids, "notices": thread.notices}
    return heading | _outline(thread.turns, find(thread), grafana)


def trace_outline(trace: Trace, grafana: Grafana | None = None) -> Data:
    heading = {"noun": "Trace", "id": trace.id, "assistants": [], "notices": trace.notices}
    return heading | _outline(turns_of([trace]), find(trace), grafana)


def milliseconds(ns: int) -> int:
    return ns // 10**6


def usage_figures(usage: Usage) -> Data:
    return {"tokens": units.tokens(usage), "cost": units.dollars(usage)}


def feedback_notes(feedback: Iterable[Feedback]) -> list[Data]:
    def verdict(each: Feedback) -> str:
        return " ".join(filter(None, [None if each.score is None else f"{each.score:g}", each.label]))

    return [{"key": each.key, "verdict": verdict(each), "comment": each.comment} for each in feedback]


def _outline(turns: Sequence[Turn], findings: list[Finding], grafana: Grafana | None) -> Data:
    turn_of = {call: turn.number for turn in turns for call in turn.store_calls}
    flows: _Flows = defaultdict(dict)
    for write, *reads in (finding.store_calls for finding in findings if finding.store_calls):
        for read in reads:
            flows[write].setdefault(turn_of[read], anchor(read))
            flows[read][turn_of[write]] = anchor(write)
    return {
        "page": "conversation",
        "duration": units.seconds(sum(turn.duration for turn in turns)),
        **usage_figures(Usage.sum(turn.usage for turn in turns)),
        "findings": list(map(_finding, findings)),
        "turns": [_turn(turn, flows, grafana) for turn in turns],
    }


def _finding(finding: Finding) -> Data:
    return {
        "kind": finding.kind,
        "problem": finding.is_problem,
        "message": finding.message,
        "spans": list(map(anchor, finding.store_calls or finding.runs)),
    }


def _turn(turn: Turn, flows: _Flows, grafana: Grafana | None) -> Data:
    calls = Counter(run.name for run in turn.runs if run.run_type in ("tool", "retriever"))
    return {
        "number": turn.number,
        "kind": turn.kind,
        "outcome": turn.outcome,
        "resumed": turn.resumed,
        "start": milliseconds(turn.start_ns),
        "duration": units.seconds(turn.duration),
        **usage_figures(turn.usage),
        "measures": {"tokens": turn.usage.tokens, "cost": turn.usage.cost or 0, "duration": turn.duration},
        "said": _speech(turn.said, hidden=not turn.said and turn.root.inputs_state == "not captured"),
        "answered": _speech(turn.answered, hidden=not turn.answered and turn.root.outputs_state == "not captured"),
        "interrupts": [units.excerpt(as_text(each) or "", _LONGEST_LINE * 4) for each in turn.interrupts],
        "calls": [name if count == 1 else f"{name} ({count})" for name, count in calls.items()],
        "trace": turn.trace.id,
        "links": trace_links(turn.trace, grafana),
        "rows": list(_rows(turn, flows)),
    }


def _speech(text: str | None, *, hidden: bool) -> Data | None:
    if text is None:
        return {"hidden": True} if hidden else None
    return {"text": text[:_LONGEST_SPEECH], "more": len(text) > _LONGEST_SPEECH}


def _store_call(call: StoreCall, flow: dict[int, str]) -> Data:
    records = [record for record in call.records if type(record) is dict]
    return {
        "operation": call.operation,
        "place": "/".join(filter(None, [call.namespace, call.key])),
        "value": units.excerpt(", ".join(as_text(record.get("content")) or "" for record in records), _LONGEST_LINE),
        "empty": call.operation == "read" and not call.records and call.records_state == "whole" and not call.error,
        "flow": sorted(flow.items()),
    }


def _rows(turn: Turn, flows: _Flows) -> Iterator[Data]:
    """The waterfall. `from` and `to` are shares of the turn's time."""
    length = max(turn.end_ns - turn.start_ns, 1)
    for depth, span in turn.walk():
        row = {
            "span": anchor(span),
            "depth": depth,
            "from": round((span.start_ns - turn.start_ns) / length, 4),
            "to": round((span.end_ns - turn.start_ns) / length, 4),
            "duration": units.seconds(span.duration),
            "error": span.error and units.excerpt(": ".join(filter(None, span.error[:2])), _LONGEST_LINE * 2),
            "store": _store_call(span, flows.get(span, {})) if type(span) is StoreCall else None,
            **_identity(span),
        }
        yield {key: value for key, value in row.items() if value is not None}


def _identity(span: Span) -> Data:
    outcome = "error" if span.error else "success"
    if type(span) is StoreCall:
        return {"name": f"Store {span.operation}", "type": "store", "outcome": outcome}
    if type(span) is not Run:
        return {"name": span.name, "type": "app", "outcome": outcome}
    return {
        "name": span.name,
        "model": span.model,
        "type": span.role or span.run_type,
        "outcome": span.outcome,
        "attempt": span.attempt if span.attempt > 1 else None,
        "feedback": feedback_notes(span.feedback) or None,
    }
