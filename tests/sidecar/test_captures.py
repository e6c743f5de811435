"""Requests recorded from real clients give the runs that those clients made."""

import json

import pytest

from tests.sidecar.harness import CAPTURES, comparable, recorded_items

NAMES = sorted(path.name for path in CAPTURES.iterdir() if path.is_dir())
OUTCOMES = {"GraphInterrupt": "interrupted", "ParentCommand": "success"}


def test_every_capture_arrives_once_however_often_it_is_sent(sidecar, receiver):
    for prefix in ("", "/api/v1"):
        for name in NAMES:
            sidecar.replay(name, prefix)
    expected = [json.loads((CAPTURES / name / "expect.json").read_text()) for name in NAMES]
    total = sum(each["run_count"] + each["feedback_count"] for each in expected)
    receiver.wait_for(total)
    for name in NAMES:
        sidecar.replay(name)
    assert sidecar.metric("runs_received_total") == sum(each["run_count"] for each in expected)
    assert sidecar.metric("runs_pending") == 0
    sidecar.stop()

    spans = receiver.spans
    assert len(comparable(spans)) == total
    by_id = {span["otelbridge.run.id"]: span for span in spans.runs}
    for run in (run for each in expected for run in each["runs"]):
        span, parent = by_id[run["id"]], spans.parent(by_id[run["id"]])
        assert (span.name, span["otelbridge.run.type"]) == (run["name"], run["run_type"])
        assert (parent and parent["otelbridge.run.id"]) == run["parent"]
        assert span.failed == (run["error"] and not run["control_flow"])
        assert span.resource["service.name"] == span["otelbridge.project.name"]
        if run["control_flow"]:
            assert span.outcome == OUTCOMES[run["control_flow"]]
        if run["thread_id"] is not None:
            assert span["otelbridge.thread.id"] == str(run["thread_id"])


def test_a_resume_links_to_its_pause(bench):
    bench.pipeline.accept(recorded_items("py-interrupt-resume"))
    spans = bench.wait()
    paused, resumed = spans.roots[:2]
    assert (paused.outcome, paused.failed) == ("interrupted", False)
    assert spans.value(paused, "otelbridge.graph.interrupts") == [{"question": "approve?"}]
    assert resumed["otelbridge.graph.resumed"]
    assert [link.span_id for link in resumed.proto.links] == [paused.proto.span_id]


def test_an_attachment_is_listed_on_its_run(bench):
    bench.pipeline.accept(recorded_items("py-attachment-feedback"))
    (attachment,) = json.loads(bench.wait().one("describe")["otelbridge.metadata.attachments"])
    assert attachment.keys() == {"name", "mime_type", "bytes"}
    assert attachment["mime_type"].startswith("image/")


@pytest.mark.parametrize("name", ["py-langgraph-zstd", "py-attachment-feedback", "js-traceable"])
def test_model_calls_carry_their_model_and_usage(bench, name):
    bench.pipeline.accept(recorded_items(name))
    calls = bench.wait().having("otelbridge.run.type", "llm")
    assert calls
    assert all(call["gen_ai.request.model"] and call["gen_ai.usage.input_tokens"] for call in calls)
