import json
import textwrap
from pathlib import Path

import pytest

from tests.query.conversations import MINUTE, ago, llm, spans_of, step, tool, turn
from tests.support.model import COST, calls


def judges(source):
    Path("judges.py").write_text(textwrap.dedent(source))


def means(backend, *arguments, **options):
    return {row["key"]: row["mean"] for row in backend.json("check", *arguments, **options)["scores"]}


def errors(backend, *arguments):
    report = backend.json("check", *arguments, exit_code=1)
    assert not report["passed"]
    return [score["error"] for result in report["results"] for score in result["scores"] if score["score"] is None]


def test_the_rules_on_a_real_agent(backend, converse, model_server):
    converse(backend, "good", "Weather?")
    model_server.script = [calls(("weather", {"city": "Rome"}))] * 3
    converse(backend, "looping", "Weather?")
    rules = ["--no-errors", "--findings", f"--max-cost={3 * COST}", "--max-steps=2", "--max-latency=1h"]

    assert means(backend, *rules, "--must-call=weather", "--must-call=refund", "--must-not-call=weather") == {
        "no_errors": 1,
        "findings": 0.5,
        "max_cost": 0.5,
        "max_latency": 1,
        "max_steps": 0.5,
        "must_call:weather": 1,
        "must_call:refund": 0,
        "must_not_call:weather": 0,
    }
    backend.cli("check", *rules, "--fail-under=1", "--thread=good")
    failed = backend.cli("check", *rules, "--fail-under=1", exit_code=1)
    assert "weather was called 3 times with the same arguments" in failed.stdout
    assert ["max_steps", "2", "0", "0.500", "1", "FAIL"] in map(str.split, failed.stdout.splitlines())
    assert "max_steps is 0.5, under 1" in failed.stderr


@pytest.mark.parametrize(
    ("level", "checked", "mean"), [("run", 6, 4 / 6), ("step", 2, 1), ("turn", 2, 0), ("thread", 1, 0)]
)
def test_each_level(local, level, checked, mean):
    for minutes in (20, 10):
        local.send(turn("t", "hi", llm(ms=40), tool("look", ms=40), start_ns=ago(minutes * MINUTE)))

    report = local.json("check", f"--level={level}", "--max-latency=50ms")

    assert (report["checked"], report["scores"][0]["mean"]) == (checked, mean)


def test_the_default_is_errors_and_findings(local):
    local.send([*spans_of(step("agent", fails="no"), "t"), *turn("u", "hi", tool("look"), tool("look"))])

    assert means(local) == {"no_errors": 0.5, "findings": 0.5}
    assert means(local, "--ignore-finding=repeated_call") == {"no_errors": 0.5, "findings": 1}


def test_a_tool_that_was_asked_for_and_never_ran(local, converse, model_server):
    model_server.script = [calls(("refund", {}))]
    converse(local, "t", "Refund me")

    assert means(local, "--must-call=refund", "--must-not-call=refund") == {
        "must_call:refund": 0,
        "must_not_call:refund": 0,
    }
    assert means(local, "--level=step", "--must-call=refund") == {"must_call:refund": 0.5}


def test_rules_work_with_no_content_but_functions_do_not(local, converse):
    converse(local, "t", "Weather?", capture_content=False)
    judges("def fine(outputs): return True")

    local.cli("check", "--findings", "--max-cost=1", "--must-call=weather", "--must-not-call=refund", "--fail-under=1")
    assert "not captured" in errors(local, "judges:fine")[0]


def test_an_unknown_cost_is_no_pass(local):
    silent = step("silent", run_type="llm", inputs={"prompt": "hi"}, outputs={"output": "hi"})
    local.send([*turn("unpriced", "hi", llm(model="home-made")), *turn("unreported", "hi", llm(), silent)])

    assert "home-made has no known price" in errors(local, "--max-cost=100", "--thread=unpriced")[0]
    assert "silent reported no usage" in errors(local, "--max-cost=100", "--thread=unreported")[0]


def test_a_turn_that_lacks_spans_is_no_pass(local):
    local.send(turn("t")[:-1])
    assert "still running" in errors(local, "--must-not-call=refund")[0]


def test_a_trace_that_the_backend_returns_in_part_is_no_pass(tempo):
    tempo.send(turn("t"))
    tempo.server.is_partial = True
    assert "only part of trace" in errors(tempo, "--must-not-call=refund")[0]


def test_a_check_that_matched_nothing_fails(backend):
    backend.send(turn("t"))

    assert "no turn matched" in backend.cli("check", "--thread=other", exit_code=1).stderr
    assert backend.json("check", "--sample=0", "--fail-under=0", exit_code=1)["passed"] is False


@pytest.mark.parametrize(
    ("bars", "status"),
    [
        ([], 0),
        (["0.1"], 0),
        (["0.11"], 1),
        (["tenth=0.1", "1"], 0),
        (["tenth=0.2", "0"], 1),
        (["misspelt=0"], 1),
        (["nan"], 2),
    ],
)
def test_fail_under_sets_the_exit_status(local, bars, status):
    local.send([span for number in range(10) for span in turn(f"t{number}")])
    judges("def tenth(outputs): return 0.1")

    local.cli("check", "judges:tenth", "--no-errors", *(f"--fail-under={bar}" for bar in bars), exit_code=status)


def test_functions_of_every_shape(local):
    local.send(turn("t", "hi"))
    judges("""
        import asyncio

        def spoils(inputs, outputs):
            print("chatter")
            inputs.clear(), outputs.clear()
            return True

        def keywords(*, outputs, inputs=None, reference_outputs=None, **kwargs):
            return {"key": "echoes", "score": outputs["answer"] == f"re: {inputs['question']}", "comment": None}

        async def several(metadata):
            await asyncio.sleep(0)
            return [{"key": metadata["thread_id"], "score": 0.25}, {"key": "other", "score": False}]
    """)

    assert means(local, "judges:spoils", "judges.py:keywords", "judges:several") == {
        "spoils": 1,
        "echoes": 1,
        "t": 0.25,
        "other": 0,
    }


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("raise RuntimeError('bad key sk-proj-' + 'a1B2' * 12)", "RuntimeError: bad key"),
        ("raise SystemExit(0)", "SystemExit"),
        ("assert outputs is None", "AssertionError"),
        ("return None", "it returned None"),
        ("return []", "it returned []"),
        ("return 'false'", "it returned 'false'"),
        ("return {'key': 'k', 'score': float('nan')}", "nan"),
    ],
)
def test_an_evaluator_that_fails_is_an_error_and_never_a_pass(local, kind, body, complaint):
    local.send([*turn("t", "bad"), *turn("u", "good")])
    judges(f"{kind} judge(inputs, outputs):\n if inputs['question'] == 'good': return True\n {body}")

    (error,) = errors(local, "judges:judge", "--fail-under=0")

    assert complaint in error
    assert "a1B2" not in error


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("judges", "module:function"),
        ("judges:absent", "has no attribute 'absent'"),
        ("absent:judge", "No module named 'absent'"),
        ("absent.py:judge", "there is no file"),
        ("judges:limit", "not a function"),
        ("json.py:loads", "rename the file"),
    ],
)
def test_an_evaluator_that_cannot_be_loaded(local, name, complaint):
    judges("limit = 3")
    Path("json.py").write_text("def loads(outputs): return 0")
    assert complaint in local.cli("check", name, exit_code=1).stderr


@pytest.mark.parametrize("factory", ["create_llm_as_judge", "create_async_llm_as_judge"])
def test_a_model_judge_from_openevals(local, model_server, factory):
    local.send([span for number in range(4) for span in turn(f"t{number}", f"question {number}")])
    model_server.script = [json.dumps({"reasoning": "Rude.", "score": False})]
    model_server.answer = json.dumps({"reasoning": "Kind.", "score": True})
    judges(f"""
        from openevals.llm import {factory}
        from tests.support.model import chat_model

        kindness = {factory}(prompt="Kind? {{inputs}} {{outputs}}", judge=chat_model({model_server.url!r}))
    """)

    result = local.cli("check", "judges:kindness", "--jobs=2", "--fail-under=0.8", exit_code=1)

    assert "kindness=0  Rude." in result.stdout
    assert "kindness is 0.75, under 0.8" in result.stderr
    assert sum("re: question 3" in request["messages"][0]["content"] for request in model_server.requests) == 1


def test_a_dataset_is_the_reference_for_agentevals(local, converse, model_server):
    converse(local, "golden", "Weather?")
    local.cli("dataset", "-o", "golden.jsonl")
    converse(local, "same", "Weather?")
    converse(local, "unknown", "Something else")
    model_server.script = ["No idea"]
    converse(local, "lazy", "Weather?")
    judges("""
        from agentevals.trajectory.match import create_trajectory_match_evaluator
        match = create_trajectory_match_evaluator(trajectory_match_mode="superset")
    """)
    arguments = "judges:match", "--reference=golden.jsonl"

    assert means(local, *arguments, "--thread=same") == {"trajectory_superset_match": 1}
    assert means(local, *arguments, "--thread=lazy") == {"trajectory_superset_match": 0}
    assert "needs reference_outputs" in errors(local, *arguments, "--thread=unknown")[0]
    assert "needs reference_outputs" in errors(local, "judges:match", "--thread=lazy")[0]


def test_published_scores_replace_earlier_ones(backend):
    backend.send(turn("t", "hi", llm(), llm()))
    judges("def broken(outputs): raise ValueError('no')")
    publish = "--publish", f"--endpoint={backend.endpoint}"

    backend.cli("check", "--max-steps=5", *publish)
    backend.cli("check", "--max-steps=1", "judges:broken", *publish, exit_code=1)
    backend.settle()

    assert {(each.key, each.score, each.label, each.comment) for each in backend.connect().thread("t").feedback} == {
        ("max_steps", 0, None, "It made 2 model calls, over 1"),
        ("broken", None, "error", "ValueError: no"),
    }
    assert [each["thread_id"] for each in backend.json("threads", "--feedback=max_steps=0")] == ["t"]
    assert backend.json("threads", "--feedback=max_steps=1") == []


def test_scores_are_not_published_where_their_runs_are_not(local, tempo, receiver, monkeypatch):
    assert "OTLP URL" in tempo.cli("check", "--publish", exit_code=1).stderr
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    assert "`local`" in local.cli("check", "--publish", exit_code=1).stderr


def test_a_sample_is_whole_threads_and_always_the_same(local):
    local.send([span for number in range(200) for span in turn(f"t{number // 2}")])

    first, second = ([r["thread_id"] for r in local.json("check", "--sample=0.3")["results"]] for _ in range(2))

    assert first == second
    assert len(first) == 2 * len(set(first))
    assert 15 < len(set(first)) < 45


def test_comments_cannot_drive_the_terminal(local):
    local.send(turn("t\x1b[2J"))
    judges(r"def judge(outputs): return {'key': '[red]k', 'score': 0, 'comment': '\x1b]0;title\x07\ud800'}")

    result = local.cli("check", "judges:judge", "--level=thread", "--fail-under=1", "--publish", exit_code=1)

    assert "\x1b" not in result.output
    assert "[red]k=0" in result.stdout
