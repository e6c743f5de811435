"""Made-up runs, put through the real mapping, for shapes and sizes that a live agent cannot give quickly."""

import time
from pathlib import Path
from uuid import uuid4

from msgspec.structs import replace

from otelbridge.delivery.otlp import encode_request, encode_resource, encode_span
from otelbridge.mapping import Mapper
from otelbridge.run import Failure, Feedback, Run
from otelbridge.settings import Settings
from otelbridge.span import Span, SpanAddress
from otelbridge.storage.pauses import MemoryPauses

MS, MINUTE, DAY = 10**6, 60 * 10**9, 86_400 * 10**9
SETTINGS = Settings(Path("unused"))


def ago(ns):
    return (time.time_ns() - ns) // MS * MS


def step(name, *children, run_type="chain", ms=1, at=None, fails=None, **fields):
    """A run that takes `ms` after its children, which run in a row unless they start `at` ms into it."""
    outcome = {"outcome": "error", "failure": Failure("ValueError", fails)} if fails else {"outcome": "success"}
    return {"name": name, "run_type": run_type, **outcome, **fields}, children, ms, at


def llm(tokens=100, model="gpt-4o-mini", text="hello", **fields):
    metadata = {"ls_model_name": model, "ls_provider": "openai"}
    metadata["usage_metadata"] = {"input_tokens": tokens, "output_tokens": 10}
    content = {"inputs": {"messages": [{"role": "user", "content": text}]}, "outputs": {"output": "hi"}}
    return step("model", run_type="llm", metadata=metadata, **content | fields)


def tool(name, arguments=None, **fields):
    return step(name, run_type="tool", inputs=arguments or {}, **{"outputs": {"output": "done"}} | fields)


def spans_of(tree, thread=None, *, start_ns=None, settings=SETTINGS, **metadata):
    """Children first, as they are exported. The root's span is the last."""
    root_id = tree[0].get("id") or uuid4()
    mapper, spans = Mapper(settings, MemoryPauses()).trace(root_id.bytes), []

    def finish(node, parent, start):
        fields, children, ms, _ = node
        run_id = (fields.get("id") or uuid4()) if parent else root_id
        run = Run(**fields | {"id": run_id}, trace_id=root_id, start_ns=start)
        run.parent, run.parent_id = parent, parent and parent.id
        run.metadata = (parent.metadata if parent else metadata | {"thread_id": thread}) | run.metadata
        end = start + MS
        for child in children:
            end = max(end, finish(child, run, end if child[3] is None else start + child[3] * MS))
        run.end_ns = end + (ms - 1) * MS
        spans.append(mapper.map(run))
        return run.end_ns

    finish(tree, None, start_ns or ago(10 * MINUTE))
    return spans


def turn(thread, text="hello", *children, start_ns=None, **metadata):
    content = {"inputs": {"question": text}, "outputs": {"answer": f"re: {text}"}}
    return spans_of(step("agent", *children or [llm(text=text)], **content), thread, start_ns=start_ns, **metadata)


def run_id(span):
    return span.texts["otelbridge.run.id"].decode()


def feedback_on(span, key="helpful", *, thread=None, time_ns=None, linked=True, feedback_id=None, **verdict):
    feedback = Feedback(feedback_id or uuid4(), run_id(span), key, time_ns or ago(5 * MINUTE), **verdict)
    address = SpanAddress(span.trace_id, span.span_id) if linked else None
    return Mapper(SETTINGS, MemoryPauses()).feedback(feedback, address, thread, None)


def under_request(*traces):
    """The traces as one, below an HTTP span of the application, which comes last."""
    spans = [span for trace in traces for span in trace]
    start, end = min(span.start_ns for span in spans), max(span.end_ns for span in spans)
    http = Span(uuid4().bytes, uuid4().bytes[:8], None, "POST /chat", start - MS, end + MS, {"http.route": "/chat"})
    return [*(replace(s, trace_id=http.trace_id, parent_span_id=s.parent_span_id or http.span_id) for s in spans), http]


def request_of(spans, service="app"):
    return encode_request({encode_resource({"service.name": service}): list(map(encode_span, spans))})
