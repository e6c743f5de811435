import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from agentevals.trajectory.match import create_trajectory_match_evaluator
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from langsmith import Client, evaluate, traceable, tracing_context
from langsmith.schemas import Example
from openai import APIError
from pydantic import BaseModel

from otelbridge.evals.dataset import add_to_file
from otelbridge.evals.subjects import Selection
from otelbridge.query import RunFilter
from tests.query.conversations import MINUTE, ago, feedback_on, llm, run_id, spans_of, step, turn
from tests.query.conversations import tool as tool_step
from tests.support.agents import ask, book_trip, needs_recent_frameworks, on_thread, pipeline, tool_loop, weather
from tests.support.model import calls
from tests.support.workloads import long_agent

FILE = Path("examples.jsonl")
strict_match = create_trajectory_match_evaluator(trajectory_match_mode="strict")


def in_file():
    return [json.loads(line) for line in FILE.read_text("utf-8-sig").splitlines() if line.strip()]


def roles(fields):
    return [message["role"] for message in fields["messages"]]


def replay(model_server, inputs):
    model = model_server.chat().bind_tools(inputs["tools"]) if inputs["tools"] else model_server.chat()
    model.invoke(inputs["messages"], **inputs["parameters"])
    return model_server.requests[-1]


def test_a_step_replays_as_the_very_same_request(backend, converse, exported, model_server):
    thread = converse(backend, "t", "Weather?", "And tomorrow?")
    sent = model_server.requests[:]

    steps = exported(backend, "--level=step", "--thread=t")

    assert [replay(model_server, each["inputs"]) for each in steps] == sent
    assert [each["metadata"]["run_id"] for each in steps] == [run.id for run in thread.runs if run.run_type == "llm"]
    assert steps[0]["outputs"]["messages"][0]["tool_calls"][0]["function"] == {
        "name": "weather",
        "arguments": '{"city": "Paris"}',
    }


def test_media_names_and_parameters_replay_too(local, exported, model_server):
    blocks = [
        {"type": "text", "text": "Qu'est-ce que c'est ? 🐈"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
        {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/cat.png"}},
        {"type": "audio", "base64": "aGk=", "mime_type": "audio/wav"},
    ]
    messages = [
        SystemMessage("Be brief."),
        HumanMessage(blocks, name="ada"),
        AIMessage("Looking.", tool_calls=[{"name": "look", "args": {}, "id": "c1"}]),
        ToolMessage([{"type": "text", "text": "a cat"}], tool_call_id="c1"),
    ]
    with local.instrument():
        model_server.chat(max_tokens=9, seed=1, top_p=0.5).invoke(messages, stop=["END"])

    (example,) = exported(local, "--level=step")

    assert replay(model_server, example["inputs"]) == model_server.requests[0]
    assert roles(exported(local)[0]["outputs"]) == ["system", "user", "assistant", "tool", "assistant"]


def test_a_forced_tool_and_a_response_format_replay(local, exported, model_server):
    class Forecast(BaseModel):
        sunny: bool

    model_server.answer = '{"sunny": true}'
    with local.instrument():
        model_server.chat().bind_tools([weather], tool_choice="weather", parallel_tool_calls=False).invoke("Weather?")
        model_server.chat().with_structured_output(Forecast).invoke("Weather?")
    forced, structured = model_server.requests

    steps = exported(local, "--level=step")

    assert replay(model_server, steps[0]["inputs"]) == forced
    schemas = [
        r["response_format"]["json_schema"]["schema"] for r in (replay(model_server, steps[1]["inputs"]), structured)
    ]
    assert schemas[0]["properties"] == schemas[1]["properties"]


def test_a_later_turn_brings_its_history_and_matches_in_agentevals(backend, converse, exported, model_server):
    converse(backend, "t", "Weather?", "And tomorrow?")

    _, second = exported(backend, "--thread=t")

    assert roles(second["inputs"]) == ["user", "assistant", "tool", "assistant", "user"]
    assert second["outputs"]["answer"] == "It is sunny in Paris."
    assert second["outputs"]["trajectory"] == [
        {"name": "weather", "args": {"city": "Paris"}, "outcome": "success", "output": "sunny in Paris"}
    ]
    agent = tool_loop(model_server.chat(), checkpointer=None)
    assert strict_match(outputs=agent.invoke(second["inputs"]), reference_outputs=second["outputs"])["score"]
    model_server.script = [calls(("weather", {"city": "Rome"}))]
    assert not strict_match(outputs=agent.invoke(second["inputs"]), reference_outputs=second["outputs"])["score"]


@pytest.mark.parametrize("level", ["step", "turn", "thread"])
@needs_recent_frameworks  # older ones send a tool's arguments as their repr
def test_the_sidecar_gives_the_same_examples(local, converse, exported, model_server, sidecar_of, level):
    converse(local, "in process", "Weather?", "And tomorrow?")
    model_server.requests.clear()  # the ids of tool calls start again
    agent = tool_loop(model_server.chat(temperature=0.2))
    with sidecar_of(local) as client, tracing_context(enabled=True, client=client):
        for question in ("Weather?", "And tomorrow?"):
            agent.invoke(ask(question), on_thread("sidecar"))

    ours, theirs = (exported(local, f"--level={level}", f"--thread={each}") for each in ("in process", "sidecar"))

    assert [(e["inputs"], e["outputs"]) for e in theirs] == [(e["inputs"], e["outputs"]) for e in ours]


def test_a_thread_is_its_turns_in_order(backend, converse, exported, model_server):
    thread = converse(backend, "t", "Weather?", "Weather?", "Thanks")

    (example,) = exported(backend, "--level=thread")

    assert example["metadata"]["run_ids"] == [each.root.id for each in thread.turns]
    assert [each["messages"] for each in example["inputs"]["turns"]] == [
        [{"role": "user", "content": text}] for text in ("Weather?", "Weather?", "Thanks")
    ]
    agent = tool_loop(model_server.chat())
    *_, state = [agent.invoke(inputs, on_thread("again")) for inputs in example["inputs"]["turns"]]
    assert strict_match(outputs=state, reference_outputs=example["outputs"])["score"]


def test_a_thread_with_no_memory_keeps_every_exchange(local, converse, exported, model_server):
    model_server.script = ["Hello", "Hello", "Bye"]
    converse(local, "t", "Hi", "Hi", "Hi", agent=tool_loop(model_server.chat(), checkpointer=None))

    (example,) = exported(local, "--level=thread")

    assert [each["content"] for each in example["outputs"]["messages"]] == ["Hi", "Hello", "Hi", "Hello", "Hi", "Bye"]


def test_a_pause_and_its_resume(local, exported, model_server):
    agent = tool_loop(model_server.chat(), [book_trip])
    with local.instrument():
        agent.invoke(ask("Book it"), on_thread("t"))
        agent.invoke(Command(resume=False), on_thread("t"))

    (example,) = exported(local, "--level=thread")

    assert example["inputs"]["turns"][1] == {"resume": False}
    assert "Book Paris?" in json.dumps(example["outputs"]["turns"][0]["interrupts"])
    assert roles(example["outputs"]) == ["user", "assistant", "tool", "assistant"]


def test_a_failed_turn_is_an_example_with_its_history_and_error(local, exported, model_server):
    model_server.script = ["Hello", calls(("weather", {"city": "Rome"})), 500]
    agent = tool_loop(model_server.chat())
    with local.instrument(), suppress(APIError):
        for text in ("Hi", "Weather?"):
            agent.invoke(ask(text), on_thread("t"))

    (example,) = exported(local, "--outcome=error")
    (call,) = exported(local, "--outcome=error", "--level=step")
    (thread,) = exported(local, "--level=thread")

    assert roles(example["inputs"]) == ["user", "assistant", "user"]
    assert roles(example["outputs"]) == roles(thread["outputs"]) == ["user", "assistant", "user", "assistant", "tool"]
    assert example["outputs"]["answer"] is None
    assert "overloaded" in example["metadata"]["error"]
    assert roles(call["inputs"]) == roles(example["outputs"])


def test_a_function_that_knows_no_messages_has_a_trajectory(local, exported):
    @traceable
    def forecast(question):
        return weather.invoke({"city": "Oslo"}).upper()

    with local.instrument():
        forecast("Weather?")

    (example,) = exported(local)

    assert example["inputs"] == {"question": "Weather?"}
    call = AIMessage("", tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": "1"}])
    expected = [HumanMessage("Weather?"), call, ToolMessage("", tool_call_id="1"), AIMessage("SUNNY IN OSLO")]
    assert strict_match(outputs=example["outputs"], reference_outputs=expected)["score"]


def test_other_things_named_messages_stay_as_they_are(local, exported):
    @tool
    def send(messages: list[str]) -> str:
        """Sends text messages."""
        return "sent"

    def notify(state):
        return {"messages": [send.invoke(state)]}

    with local.instrument():
        pipeline(notify).invoke({"messages": ["user", "signed up"]})

    (example,) = exported(local)

    assert example["inputs"] == example["outputs"]["trajectory"][0]["args"] == {"messages": ["user", "signed up"]}
    assert example["outputs"]["state"] == {"messages": ["sent"]}


def test_a_function_may_return_nothing(local, exported):
    with local.instrument():
        traceable(lambda text: None)("note")

    assert [(each["inputs"], each["outputs"]["state"]) for each in exported(local)] == [
        ({"text": "note"}, {"output": None})
    ]


def test_the_file_works_in_langsmiths_evaluate_offline(local, converse, model_server, receiver):
    converse(local, "t", "Weather?", "And tomorrow?")
    local.cli("dataset", "-o", str(FILE))
    agent = tool_loop(model_server.chat(), checkpointer=None)
    model_server.script = [calls(("weather", {"city": "Rome"}))]

    client = Client(api_url=receiver.url, api_key="unused", info={})

    def target(inputs):
        with tracing_context(enabled=False):  # or LangChain uploads its runs in spite of upload_results=False
            return agent.invoke(inputs)

    def same_tools(outputs, reference_outputs):
        return strict_match(outputs=outputs, reference_outputs=reference_outputs)["score"]

    data = [Example(id=each["metadata"]["run_id"], **each) for each in in_file()]
    results = evaluate(target, data, [same_tools], upload_results=False, client=client)
    client.flush()

    assert [each["evaluation_results"]["results"][0].score for each in results] == [False, True]
    assert receiver.paths == []


def test_the_filters_choose_steps_by_what_is_above_them(local, exported):
    wrapper = step("wrapper", llm(text="inner", model="small"), run_type="llm", inputs={"x": 1}, outputs={"y": 1})
    bad, good = turn("bad", "bad", llm(text="outer"), wrapper), turn("good", "good")
    local.send([*bad, *good, feedback_on(bad[-1], score=0, comment="No"), feedback_on(good[-1], score=1)])

    def prompts(*arguments):
        return [each["inputs"]["messages"][0]["content"] for each in exported(local, "--level=step", *arguments)]

    assert prompts("--feedback=helpful=0") == ["outer", "inner"]
    assert prompts("--feedback=helpful=0", "--model=small") == ["inner"]
    assert prompts("--run", run_id(good[0])[-8:]) == ["good"]
    assert exported(local, "--level=step", "--thread=bad")[0]["metadata"]["feedback"][0]["comment"] == "No"
    assert exported(local, "--level=thread", "--run", run_id(good[0]))[0]["metadata"]["thread_id"] == "good"


def test_the_limit_counts_examples_not_runs(local, exported):
    tools = [tool_step("look", {"page": page}) for page in range(30)]
    local.send([s for n in range(9) for s in turn(f"t{n}", str(n), *tools, start_ns=ago((20 - n) * MINUTE))])

    assert [each["inputs"]["question"] for each in exported(local, "-n3")] == ["6", "7", "8"]


@pytest.mark.parametrize("level", ["step", "turn", "thread"])
def test_adding_never_duplicates_and_keeps_edits(backend, level):
    backend.send(turn("first", start_ns=ago(20 * MINUTE)))
    backend.cli("dataset", f"--level={level}", "-o", str(FILE))
    edited = in_file()[0] | {"outputs": {"answer": "corrected"}}
    FILE.write_text(f'{{"inputs": {{"own": 1}}}}\r\n\r\n{json.dumps(edited)}', encoding="utf-8-sig", newline="")
    backend.send(turn("second", "line\u2028break\x85"))

    reports = [backend.cli("dataset", f"--level={level}", "-o", str(FILE)).stderr for _ in range(2)]

    own, first, second = in_file()
    assert (own, first, second["metadata"]["thread_id"]) == ({"inputs": {"own": 1}}, edited, "second")
    assert f"Added 1 {level} to {FILE}; 1 already there." in reports[0]
    assert f"Added 0 {level}s to {FILE}; 2 already there." in reports[1]


def test_processes_that_add_at_once_do_not_duplicate(local):
    local.send([span for number in range(300) for span in turn(f"t{number}")])
    command = [sys.executable, "-m", "otelbridge", "dataset", "-o", FILE]

    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]
    assert len(in_file()) == 300


def test_a_thread_that_has_grown_is_reported_and_left_alone(local):
    local.send(turn("t", start_ns=ago(20 * MINUTE)))
    local.cli("dataset", "--level=thread", "-o", str(FILE))
    before = FILE.read_bytes()
    local.send(turn("t"))

    assert "thread t without its latest turns" in local.cli("dataset", "--level=thread", "-o", str(FILE)).stderr
    assert FILE.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b'{"inputs": {}}\n{"inputs": {"cut sh', "line 2 of examples.jsonl is not an example"),
        (b"[1, 2]\n", "line 1 of examples.jsonl is not an example"),
        (b"\xff\xfe{\x00", "not UTF-8"),
        (b'{"inputs": {}, "metadata": {"otelbridge_format": 2}}\n', "upgrade otelbridge"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_untouched(local, content, complaint):
    local.send(turn("t"))
    FILE.write_bytes(content)

    assert complaint in local.cli("dataset", "-o", str(FILE), exit_code=1).stderr
    assert FILE.read_bytes() == content


def test_an_interrupted_export_leaves_the_file_as_it_was(local):
    local.send(turn("t"))
    FILE.write_text('{"inputs": {}}')

    def interrupted():
        yield from Selection("turn", RunFilter()).subjects(local.connect())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add_to_file(FILE, interrupted())
    assert FILE.read_text() == '{"inputs": {}}'


def test_nothing_matched_fails_and_makes_no_file(local):
    assert "no turn matched" in local.cli("dataset", "--thread=none", "-o", str(FILE), exit_code=1).stderr
    assert not FILE.exists()


@pytest.mark.parametrize("level", ["step", "turn", "thread"])
def test_what_was_cut_is_refused_by_name_and_the_rest_exported(tempo, converse, level):
    converse(tempo, "whole", "Weather?")
    cut = converse(tempo, "cut", "long " * 20_000)

    result = tempo.cli("dataset", f"--level={level}", "-o", str(FILE), exit_code=1)

    culprit = next(run for run in cut.runs if run.run_type == "llm" or level != "step")
    assert f"the input of {culprit.name} ({culprit.id}) was cut" in result.stderr
    assert {each["metadata"]["thread_id"] for each in in_file()} == {"whole"}


def test_the_content_store_makes_it_whole(tempo, converse, exported, tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT_STORE", str(tmp_path / "content"))
    converse(tempo, "t", question := "long " * 20_000)

    assert exported(tempo)[0]["inputs"]["messages"] == [{"role": "user", "content": question}]


def test_a_long_agent_is_restored_from_its_references(backend, exported):
    with backend.instrument() as bridge:
        results = long_agent(12, 9000)()
        assert bridge.flush()
    backend.settle()

    last = exported(backend, "--level=step")[-1]

    assert [each["content"] for each in last["inputs"]["messages"] if each["role"] == "tool"] == results


@pytest.mark.parametrize("level", ["step", "turn", "thread"])
@pytest.mark.parametrize("side", ["input", "output"])
def test_what_was_not_captured_is_refused(local, converse, monkeypatch, side, level):
    monkeypatch.setenv(f"LANGSMITH_HIDE_{side.upper()}S", "true")
    converse(local, "t", "Weather?")

    result = local.cli("dataset", f"--level={level}", exit_code=1)

    assert result.stdout == ""
    assert f"the {side} of" in result.stderr
    assert "was not captured" in result.stderr


@pytest.mark.parametrize(
    ("spans", "complaint"),
    [
        (lambda: spans_of(step("hidden by a client", inputs={}, outputs={"a": 1}), "t"), "not captured"),
        (lambda: spans_of(step("hidden by a client", inputs={"a": 1}, outputs={}), "t"), "not captured"),
        (lambda: spans_of(step("killed", inputs={"a": 1}, outcome="incomplete"), "t"), "never finished"),
        (lambda: turn("t")[:-1], "still running"),
        (lambda: turn("t", "hi", step("lost", llm()))[::2], "late or was lost"),
    ],
)
def test_a_turn_with_a_part_missing_is_refused(local, spans, complaint):
    local.send(spans())
    for level in ("turn", "thread"):
        result = local.cli("dataset", f"--level={level}", exit_code=1)
        assert (result.stdout, complaint in result.stderr) == ("", True)
