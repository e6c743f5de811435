import json
import sqlite3
from contextlib import closing
from uuid import UUID

from otelbridge.sources.langsmith.bodies import Item
from tests.sidecar.harness import START, Bench, both, feedback, patch, post, run


def judgement(spans, judged="step"):
    (span,) = spans.having("otelbridge.feedback.run.id")
    (link,), run_span = span.proto.links, spans.one(judged).proto
    assert (link.trace_id, link.span_id) == (run_span.trace_id, run_span.span_id)
    return span


def test_feedback_days_later_and_after_a_restart_finds_its_run(bench):
    root = run("agent", metadata={"thread_id": "t", "assistant_id": "a"})
    bench.send(both(root, step := run("step", root)))
    bench.wait()
    bench.now += 5 * 24 * 3600
    bench.restart()
    given = feedback(step, score=0.25, value="meh", comment="too slow")
    for _ in range(2):
        bench.send([given])
        span = judgement(bench.wait())
    assert span.resource["service.name"] == "shop"
    assert {
        "gen_ai.evaluation.name": "helpful",
        "gen_ai.evaluation.score.value": 0.25,
        "gen_ai.evaluation.score.label": "meh",
        "gen_ai.evaluation.explanation": "too slow",
        "otelbridge.thread.id": "t",
        "otelbridge.assistant.id": "a",
    }.items() <= span.attributes.items()


def test_feedback_that_overtakes_its_run_waits_for_it(bench):
    step = run(metadata={"thread_id": "t"})
    bench.send([feedback(step, score=True)])
    assert not bench.wait(20)
    bench.send([post(step)])
    assert not bench.wait(600)
    bench.send([patch(step)])
    bench.wait()
    span = judgement(bench.wait(60))
    assert (span["otelbridge.thread.id"], span["gen_ai.evaluation.score.value"]) == ("t", 1.0)


def test_feedback_on_a_forgotten_run_goes_out_with_what_it_says_itself(receiver):
    bench = Bench(receiver, remembered_runs=2)
    for step in (steps := [run(f"step {number}", metadata={"thread_id": "t"}) for number in range(4)]):
        bench.send(both(step))
        bench.wait()
    bench.send([feedback(steps[0], trace_id=steps[0]["id"], score=0)])
    assert judgement(bench.wait(61), "step 0").get("otelbridge.thread.id") is None
    bench.send([feedback(steps[1], "unlinked", score=0)])
    assert not bench.wait(61).one("feedback unlinked").proto.links
    bench.close()


def test_feedback_on_an_old_run_that_was_traced_elsewhere_does_not_wait_long(bench):
    for key, minted in (("old", START - 3600), ("recent", START)):
        run_id = UUID(int=minted * 1000 << 80 | 0x7000_8000 << 48)
        bench.send([feedback({"id": str(run_id)}, key, score=1)])
    assert bench.wait(6).paths() == ["feedback old"]
    assert len(bench.wait(60)) == 2


def test_the_feedback_endpoint(sidecar, receiver):
    sidecar.send(both(step := run()))
    refused = sidecar.request("POST", "/feedback", json.dumps({"run_id": step["id"], "score": 1}))
    assert (refused.status, "a key" in refused.json()["detail"]) == (422, True)
    body = json.dumps({"run_id": step["id"], "key": "ok", "score": 1, "feedback_source": {"metadata": {"id": 1}}})
    assert sidecar.request("POST", "/api/v1/feedback", body).status == 202
    assert judgement(receiver.wait_for(2))["gen_ai.evaluation.name"] == "ok"


def test_junk_in_a_member_that_no_span_shows_costs_nothing_even_after_a_restart(bench):
    judged = run()
    for kind, fields in ("post", judged), feedback(judged, score=1):
        body = json.dumps(fields).encode().replace(b"{", b'{"unknown": "\xff", ', 1)
        assert bench.pipeline.accept([Item(kind.encode(), head=body)]) == (1, [])
    bench.restart()
    bench.wait()
    assert sorted(span.name for span in bench.wait()) == ["feedback helpful", "step"]


def test_damaged_feedback_in_the_journal_costs_only_itself(bench, data_dir):
    bench.send([*both(judged := run()), damaged := feedback(judged, "damaged"), feedback(judged, "whole")])
    bench.close()
    with closing(sqlite3.connect(*data_dir.glob("journal/*.sqlite"))) as journal, journal:
        journal.execute("UPDATE feedback SET json = ? WHERE id = ?", (b'{"id', UUID(damaged[1]["id"]).bytes))
    bench.open()
    bench.wait()
    assert sorted(span.name for span in bench.wait()) == ["feedback whole", "step"]
    assert bench.pipeline.tally.dropped == {"journal_damaged": 1}
