"""What the fuzzers run. Any exception is a finding, as is a record that the mapping fails on."""

import contextlib
import io
import json
from pathlib import Path

from otelbridge import diagnostics
from otelbridge.delivery.otlp import encode_span
from otelbridge.importer.exporting import Exporter
from otelbridge.importer.staging import Staging
from otelbridge.mapping import Mapper
from otelbridge.settings import Capture, Settings
from otelbridge.sidecar.intake import Intake
from otelbridge.sidecar.open_trace import OpenTrace, Waits
from otelbridge.sources.exports.files import Found, read_export
from otelbridge.sources.langsmith.bodies import BadBody, Item, batch_items, decompressed
from otelbridge.sources.langsmith.errors import read_error, without_text
from otelbridge.sources.langsmith.json_text import decode
from otelbridge.sources.langsmith.multipart import multipart_items
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Record, feedback_of
from otelbridge.storage.pauses import MemoryPauses
from tests.importer.shapes import SHAPES
from tests.sidecar.harness import MULTIPART, both, feedback, multipart, run

SETTINGS = Settings(Path("unused"))
MAPPERS = [
    Mapper(Settings(Path("unused"), capture=capture), MemoryPauses())
    for capture in (Capture(), Capture(False, False, False, False))
]
SPLITTERS = [
    lambda body: multipart_items(body, MULTIPART),
    batch_items,
    lambda body: [Item(b"post", head=body)],
    lambda body: [Item(b"feedback", head=body)],
    lambda body: batch_items(decompressed(body, "zstd")),
]


def requests(data):
    """The first byte chooses the endpoint and whether content is captured."""
    choice, splitter = divmod(data[0] if data else 0, len(SPLITTERS))
    mapper = MAPPERS[choice % 2]
    try:
        request = Intake(mapper).read(SPLITTERS[splitter](data[1:]), 1)
    except BadBody:
        return
    trace = OpenTrace(b"0123456789abcdef", mapper, lambda run_id: None)
    after_restart = Intake(mapper).reader
    for arrival in request.arrivals:
        assert b"\0" not in arrival.json
        assert Record.of(after_restart.read(arrival.json).value).id == arrival.record.id, "the journal reads back"
        trace.add(arrival.record, 0, 0)
    for now in (100, 10**6):
        for _, span, _ in trace.export(trace.final_runs(now, Waits(), 0)[0]):
            span and encode_span(span)
        list(trace.snapshot())
    assert not trace.pending
    for stored in request.feedback.values():
        encode_span(mapper.feedback(feedback_of(decode(stored), 1)[0], None, None, None))
    assert not diagnostics.internal_errors, diagnostics.internal_errors


class Encoding:
    def add(self, span, service):
        encode_span(span)

    def wait(self):
        pass


def files(data):
    with contextlib.closing(Staging()) as staging:
        for result in read_export(io.BytesIO(data), reader := Reader()):
            if isinstance(result, Found):
                staging.add(result)
        Exporter(SETTINGS, None, Encoding(), lambda complaint: None).export(staging, reader, lambda count: None)
    assert not diagnostics.internal_errors, diagnostics.internal_errors


def errors(data):
    ending = read_error(data.decode(errors="replace"))
    assert read_error(without_text(ending)).outcome == ending.outcome


def sample_runs():
    message = {"type": "ai", "content": "password=hunter2", "additional_kwargs": {}, "tool_calls": [{"args": "{}"}]}
    ids = (f"00000000-0000-4000-8000-00000000000{number}" for number in range(1, 4))
    root = run("a", id=next(ids), metadata={"thread_id": 1}, tags=["graph:step:1"], inputs={"messages": [message] * 2})
    usage = {"usage_metadata": {"input_tokens": 1, "output_tokens": 2, "total_cost": 0.5}}
    model = run(
        "b", root, id=next(ids), run_type="llm", metadata=usage, outputs={"generations": [[{"message": message}]]}
    )
    model["dotted_order"] = f"20270115T080000000000Z{root['id']}.20270115T080000000000Z{model['id']}"
    return [root, model, run("c", root, id=next(ids), run_type="tool", error="GraphInterrupt((Interrupt(value=1),))")]


def seeds(target):
    runs, judgement = sample_runs(), feedback(sample_runs()[0], score=1, value="v")
    if target is files:
        return [write(runs) for write in SHAPES.values()]
    if target is errors:
        return [
            b"E('a')Traceback (most recent call last):\nE: a",
            b"[{}]\n\nGraphInterrupt: [{}]\n    at f",
            runs[2]["error"].encode(),
        ]
    long_history = runs[0] | {"inputs": {"messages": runs[0]["inputs"]["messages"] * 15}}
    bodies = [multipart([*both(*runs), judgement]), SHAPES["batch"](runs)]
    bodies += [json.dumps(fields).encode() for fields in (long_history, judgement[1])]
    return [bytes([hidden + number]) + body for hidden in (0, len(SPLITTERS)) for number, body in enumerate(bodies)]


TARGETS = {target.__name__: target for target in (requests, files, errors)}
