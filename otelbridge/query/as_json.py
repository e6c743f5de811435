"""Results as plain data, for `--json`."""

import re
from typing import Any

import msgspec

from otelbridge.query.diff import Comparison, PathTotals
from otelbridge.query.filters import Total
from otelbridge.query.findings import Finding, find
from otelbridge.query.spans import Run, Span, StoreCall, Usage
from otelbridge.query.threads import Thread, Turn
from otelbridge.query.traces import Trace
from otelbridge.query.window import moment

type Object = dict[str, Any]

_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")  # JSON allows these, and terminals obey them


def encode(value: object) -> bytes:
    return _C1_CONTROL.sub(lambda match: b"\\u%04x" % ord(match[1]), msgspec.json.encode(value))


def thread_summary(thread: Thread) -> Object:
    return {
        "thread_id": thread.id,
        "assistant_ids": thread.assistant_ids,
        "turns": len(thread.turns),
        "errors": thread.errors,
        "pauses": thread.pauses,
        "start_time": moment(thread.start_ns),
        "end_time": moment(thread.end_ns),
        **_usage(thread.usage),
        "feedback": thread.feedback,
        "notices": thread.notices,
    }


def thread_json(thread: Thread) -> Object:
    return thread_summary(thread) | {
        "turns": list(map(_turn, thread.turns)),
        "findings": list(map(_finding, find(thread))),
        "traces": list(map(_trace, thread.traces)),
    }


def trace_json(trace: Trace) -> Object:
    return _trace(trace) | {"findings": list(map(_finding, find(trace))), "notices": trace.notices}


def run_json(run: Run) -> Object:
    described = {
        "id": run.id,
        "parent_id": run.parent_id,
        "name": run.name,
        "run_type": run.run_type,
        "outcome": run.outcome,
        "trace_id": run.trace.id,
        "thread_id": run.thread_id,
        "assistant_id": run.assistant_id,
        **_span(run),
        "role": run.role,
        "node": run.node,
        "attempt": run.attempt,
        "model": run.model,
        **_usage(run.usage),
        "tags": run.tags,
        "metadata": run.metadata,
        "feedback": run.feedback,
        "inputs": run.inputs,
        "outputs": run.outputs,
        "inputs_state": run.inputs_state,
        "outputs_state": run.outputs_state,
    }
    return described | {"parameters": run.parameters, "tools": run.tools} if run.run_type == "llm" else described


def total_json(total: Total) -> Object:
    return {**total.group, "runs": total.runs, "errors": total.errors, "seconds": total.duration, **_usage(total.usage)}


def comparison_json(comparison: Comparison) -> Object:
    def side(totals: PathTotals) -> Object:
        return {"runs": totals.runs, "duration": totals.duration, **_usage(totals.usage)}

    return {
        "same_structure": not comparison.differences,
        "differences": [difference._asdict() for difference in comparison.differences],
        "paths": [{"path": path, "a": side(a), "b": side(b)} for path, (a, b) in comparison.paths.items()],
    }


def _trace(trace: Trace) -> Object:
    return {
        "trace_id": trace.id,
        "runs": list(map(run_json, trace.runs)),
        "store_calls": [_store_call(span) for span in trace.spans if type(span) is StoreCall],
        "spans": [_span(span) | {"attributes": span.attributes} for span in trace.spans if type(span) is Span],
    }


def _turn(turn: Turn) -> Object:
    return {
        "number": turn.number,
        "kind": turn.kind,
        "trace_id": turn.trace.id,
        "run_id": turn.root.id,
        "outcome": turn.outcome,
        "said": turn.said,
        "answered": turn.answered,
        "resumed": turn.resumed,
        "interrupts": turn.interrupts,
        "start_time": turn.start,
        "duration": turn.duration,
        **_usage(turn.usage),
    }


def _span(span: Span) -> Object:
    return {
        "name": span.name,
        "span_id": span.span_id,
        "parent_span_id": span.record.parent_span_id,
        "service": span.service,
        "start_time": span.start,
        "end_time": moment(span.end_ns),
        "duration": span.duration,
        "self_time": span.self_time,
        "error": error._asdict() if (error := span.error) else None,
    }


def _store_call(call: StoreCall) -> Object:
    where = {"operation": call.operation, "namespace": call.namespace, "key": call.key, "query": call.query}
    return _span(call) | where | {"run_id": call.parent and call.parent.id, "records": call.records}


def _finding(finding: Finding) -> Object:
    about = {"kind": finding.kind, "is_problem": finding.is_problem, "message": finding.message}
    return about | {"run_ids": [run.id for run in finding.runs], "turns": finding.turns}


def _usage(usage: Usage) -> Object:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": usage.cost,
        "unpriced_calls": usage.unpriced_calls,
    }
