import json
from uuid import uuid4

import langsmith
import numpy as np
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otelbridge
from otelbridge.query.backends import Inquiry
from tests.query.conversations import DAY, ago, run_id, turn
from tests.support import processes
from tests.support.agents import on_thread, pipeline
from tests.support.receiver import wait_until


def answer(state):
    return {"answer": 42}


def asked(thread="t"):
    pipeline(answer).invoke({"question": "?"}, on_thread(thread, assistant_id="a") | {"run_id": (judged := uuid4())})
    return judged


def verdicts(run):
    return [(each.key, each.score, each.label, each.comment) for each in run.feedback]


def test_feedback_in_the_application_is_linked_to_its_run(receiver):
    with otelbridge.instrument(endpoint=receiver.url) as bridge:
        otelbridge.feedback(judged := asked(), "helpful", score=False, label="wrong", comment="Not 42")
        assert bridge.flush()

    (root,) = (span for span in receiver.spans if span.get("otelbridge.run.id") == str(judged))
    (span,) = (span for span in receiver.spans if span.name == "feedback helpful")
    assert span.attributes == {
        "otelbridge.feedback.run.id": str(judged),
        "otelbridge.thread.id": "t",
        "otelbridge.assistant.id": "a",
        "gen_ai.conversation.id": "t",
        "gen_ai.evaluation.name": "helpful",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.score.label": "wrong",
        "gen_ai.evaluation.explanation": "Not 42",
    }
    assert [link.span_id for link in span.proto.links] == [root.proto.span_id]
    assert span.proto.trace_id != root.proto.trace_id


def test_feedback_goes_through_the_applications_provider():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with otelbridge.instrument(tracer_provider=provider):
        otelbridge.feedback(asked(), "helpful", np.float32(0.5))

    *_, root, span = exporter.get_finished_spans()
    assert span.attributes["gen_ai.evaluation.score.value"] == 0.5
    assert span.links[0].context.span_id == root.context.span_id


def test_the_application_does_not_wait_for_a_backend_that_hangs(receiver):
    receiver.status = "hang"
    with otelbridge.instrument(endpoint=receiver.url) as bridge:
        otelbridge.feedback(uuid4(), "helpful", 1, thread_id=7)
        wait_until(lambda: receiver.attempts)
        receiver.status = 200
        assert bridge.flush()

    assert [span.get("otelbridge.thread.id") for span in receiver.spans] == ["7"]


def test_feedback_days_later_from_another_process(backend, tmp_path):
    backend.send(spans := turn("t", start_ns=ago(3 * DAY)))
    program = f"""
        reader = otelbridge.connect(**{backend.source!r}, services={backend.services!r})
        otelbridge.feedback({run_id(spans[-1])!r}, "helpful", 0, comment="Sorry, no", reader=reader)
    """
    processes.run(tmp_path, program, {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.endpoint})
    backend.settle()

    assert "Sorry, no" in backend.cli("thread", "t").stdout
    assert [each["thread_id"] for each in backend.json("threads", "--feedback=helpful=0", "--since=1h")] == ["t"]
    assert backend.json("runs", "--feedback=helpful=1") == []


def test_the_command_takes_a_short_id(backend):
    backend.send(spans := turn("t"))
    judged = run_id(spans[0])

    backend.cli("feedback", judged[-8:], "tone", "--score=false", "--label=rude", f"--endpoint={backend.endpoint}")
    backend.settle()

    assert verdicts(backend.connect().run(judged)) == [("tone", 0, "rude", None)]


@pytest.mark.filterwarnings("ignore:Creating feedback for a run without session_id")
def test_langsmiths_client_through_a_sidecar_that_has_restarted(backend, sidecar_of):
    with sidecar_of(backend) as client, langsmith.tracing_context(enabled=True, client=client):
        judged = str(asked())
    with sidecar_of(backend) as client:
        client.create_feedback(judged, "helpful", score=0, value="wrong", comment="Not that")

    assert verdicts(backend.connect().thread("t")) == [("helpful", 0, "wrong", "Not that")]
    assert [each["id"] for each in backend.json("runs", "--feedback=helpful=wrong")] == [judged]


@pytest.mark.parametrize("with_bridge", [False, True])
def test_the_local_store_gives_the_link_and_thread(local, with_bridge):
    local.send(spans := turn("t"))
    bridge = with_bridge and local.instrument()

    otelbridge.feedback(run_id(spans[-1]), "helpful", 1)

    if bridge:
        bridge.shutdown(30)
    reader = local.connect()
    (record,) = reader.backend.feedback(None, 0, Inquiry())
    assert record.link == (spans[-1].trace_id.hex(), spans[-1].span_id.hex())
    assert record.attributes["otelbridge.thread.id"] == "t"


def test_feedback_may_arrive_before_its_run(local, caplog):
    spans = turn("t")
    otelbridge.feedback(run_id(spans[-1]), "helpful", 1)
    local.send(spans)

    assert verdicts(local.connect().thread("t")) == [("helpful", 1, None, None)]
    assert "no link" in caplog.text


def test_feedback_outlives_an_outage(local, receiver):
    receiver.down()
    result = local.cli("feedback", str(uuid4()), "first", "--score=1", f"--endpoint={receiver.url}", exit_code=1)
    otelbridge.feedback(uuid4(), "second", 1, endpoint=receiver.url)
    receiver.up()
    local.cli("feedback", str(uuid4()), "third", "--score=1", f"--endpoint={receiver.url}")

    assert "in the spool" in result.stderr
    assert sorted(span.name for span in receiver.spans) == ["feedback first", "feedback second", "feedback third"]


def test_feedback_that_is_refused_fails_the_command(local, receiver):
    receiver.status = 400
    result = local.cli("feedback", str(uuid4()), "helpful", "--score=1", f"--endpoint={receiver.url}", exit_code=1)
    assert "lost" in result.stderr


def test_feedback_is_not_sent_where_its_run_is_not(tempo, data_dir):
    tempo.send(spans := turn("t"))

    assert "OTLP URL" in tempo.cli("feedback", run_id(spans[-1]), "helpful", "--score=1", exit_code=1).stderr
    with pytest.raises(otelbridge.SettingError, match="OTLP URL"):
        otelbridge.feedback(run_id(spans[-1]), "helpful", 1, reader=tempo.connect())
    assert not (data_dir / "store.sqlite").exists()


def test_the_command_refuses_a_run_that_does_not_exist(local):
    local.send(turn("t"))
    assert "No run" in local.cli("feedback", str(uuid4()), "helpful", "--score=1", exit_code=1).stderr


def test_comments_are_masked_and_obey_the_content_switch(receiver, monkeypatch):
    key = "sk-proj-" + "a1B2" * 12
    otelbridge.feedback(uuid4(), "helpful", comment=f"It showed {key}", endpoint=receiver.url)
    monkeypatch.setenv("OTELBRIDGE_CAPTURE_CONTENT", "false")
    otelbridge.feedback(uuid4(), "helpful", 0, comment="private words", endpoint=receiver.url)

    sent = json.dumps([span.attributes for span in receiver.wait_for(2)])
    assert "It showed" in sent
    assert key not in sent
    assert "private words" not in sent


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"run_id": "latest"}, "UUID"),
        ({"key": " "}, "needs a key"),
        ({"score": "0.5"}, "finite number"),
        ({"score": float("nan")}, "finite number"),
        ({"score": 10**400}, "finite number"),
        ({"score": None}, "a score, a label or a comment"),
        ({"label": 3}, "strings"),
    ],
)
def test_a_bad_argument_is_named(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        otelbridge.feedback(**{"run_id": uuid4(), "key": "helpful", "score": 1} | arguments)
