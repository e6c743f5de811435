"""Posts and patches become spans once, whatever way they arrive in."""

import json
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.sidecar import open_traces
from otelbridge.sources.langsmith.bodies import Item, batch_items
from tests.sidecar.harness import Bench, both, comparable, patch, post, run
from tests.support.receiver import Receiver

HOUR = 3600
PAUSE = "GraphInterrupt((Interrupt(value='ok?', id='1'),))Traceback (most recent call last):\n"


def message(number):
    kind = "ai" if number % 2 else "human"
    return {"type": kind, "content": f"message {number} " * 150, "additional_kwargs": {}}


def node(name, graph, step, **fields):
    metadata = {"langgraph_node": name, "langgraph_step": step, "langgraph_checkpoint_ns": f"{name}:{step}"}
    fields = {"start": step, "end": step + 0.9, "metadata": metadata | {"thread_id": "t"}, **fields}
    return run(name, graph, tags=[f"graph:step:{step}"], **fields)


def conversation():
    """A wrapper round a graph that retries, calls a model through a wrapper and pauses; then its resume."""
    history, usage = [message(number) for number in range(6)], {"usage_metadata": {"input_tokens": 7}}
    wrapper = run("wrapper", end=10)
    graph = run("graph", wrapper, end=9, metadata={"thread_id": "t"}, inputs={"messages": history[:3]})
    failed = node("think", graph, 1, end=1.2, error="ValueError('no')", inputs={"messages": history[:3]})
    think = node("think", graph, 1, start=1.3, inputs={"messages": history[:3]}, outputs={"messages": history[:4]})
    outer = run("router", think, start=1.4, end=1.8, run_type="llm", outputs=usage)
    inner = run("model", outer, start=1.5, end=1.8, run_type="llm", inputs={"messages": history[:3]}, outputs=usage)
    ask = node("ask", graph, 2, error=PAUSE, inputs={"messages": history[:5]}, outputs=None)
    resume = run("resume", start=20, end=30, metadata={"thread_id": "t"}, inputs={"input": None})
    again = node("ask", resume, 2, start=21, end=22, inputs={"messages": history})
    return [wrapper, graph, failed, think, outer, inner, ask, resume, again]


CONVERSATION = conversation()


def spans_from(monkeypatch, directory, steps):
    """Each step is a request, a wait in seconds or "restart"."""
    monkeypatch.setenv("OTELBRIDGE_DATA_DIR", str(directory))
    with Receiver() as receiver:
        bench = Bench(receiver)
        for step in steps:
            bench.restart() if step == "restart" else bench.send(step) if isinstance(step, list) else bench.wait(step)
        spans = bench.wait()
        assert (bench.pipeline.journal.pending_runs, bench.pipeline.journal.size) == (0, 0)
        bench.close()
        return spans


@pytest.fixture
def spans_of(monkeypatch, tmp_path_factory):
    return lambda steps: spans_from(monkeypatch, tmp_path_factory.mktemp("data"), steps)


def test_the_tree_is_understood(spans_of):
    spans = spans_of([both(*CONVERSATION)])
    assert [span.get("otelbridge.run.attempt") for span in spans.named("think")] == [None, 2]
    assert [span.name for span in spans.having("gen_ai.usage.input_tokens")] == ["model"]
    assert (spans.one("graph").outcome, spans.one("graph")["otelbridge.run.role"]) == ("interrupted", "graph")
    assert len(spans.having("otelbridge.thread.id", "t")) == len(CONVERSATION)
    assert spans.one("resume").proto.links[0].span_id == spans.one("graph").proto.span_id


@st.composite
def plans(draw, count, *, shuffled, between):
    """Requests, as the numbers of the operations in them, and what happens in between."""
    sent = [*range(count), *draw(st.lists(st.integers(0, count - 1), max_size=8))]
    steps = [[]]
    for number in draw(st.permutations(sent)) if shuffled else sent:
        steps[-1].append(number)
        if draw(st.booleans()):
            steps += [*draw(st.lists(st.sampled_from(between), max_size=2)), []]
    return steps


def filled(plan, operations):
    return [[operations[number] for number in step] if isinstance(step, list) else step for step in plan]


@pytest.mark.parametrize("hand_made", [False, True])
def test_any_order_split_or_repetition_gives_the_same_spans(spans_of, hand_made):
    expected, operations = comparable(spans_of([both(*CONVERSATION)])), both(*CONVERSATION)
    if hand_made:  # no trace ids, and patches that say only how the run ended
        kept = {
            "post": CONVERSATION[0].keys() - {"trace_id"} | {"tags"},
            "patch": {"id", "end_time", "outputs", "error"},
        }
        operations = [(kind, {key: fields[key] for key in kept[kind] & fields.keys()}) for kind, fields in operations]

    @settings(max_examples=20)
    @given(plans(len(operations), shuffled=True, between=[0, 0, 0, "restart"]))
    def check(plan):
        assert comparable(spans_of(filled(plan, operations))) == expected

    check()


def test_a_trace_that_is_exported_as_it_goes_gives_the_same_spans(spans_of, monkeypatch):
    expected = comparable(spans_of([both(*CONVERSATION)]))
    timed = [(fields["start_time"], index, post(fields)) for index, fields in enumerate(CONVERSATION)]
    timed += [(fields["end_time"], -index, patch(fields)) for index, fields in enumerate(CONVERSATION)]
    in_order = [operation for *_, operation in sorted(timed, key=lambda each: (each[0][:19], each[0][19:-6], each[1]))]

    @settings(max_examples=20)
    @given(plans(len(in_order), shuffled=False, between=[2, 2, 600, "restart"]), st.booleans(), st.booleans())
    def check(plan, forgets, compacts):
        monkeypatch.setattr(open_traces, "MEMORY_BYTES", 0 if forgets else 10**9)
        monkeypatch.setattr(open_traces, "_NOT_WORTH_SAVING", 0)
        monkeypatch.setattr(open_traces, "_WORTH_COMPACTING", -(10**9) if compacts else 10**9)
        assert comparable(spans_of(filled(plan, in_order))) == expected

    check()


def test_a_finished_step_is_exported_while_its_agent_runs_for_hours(bench):
    root = run("agent", end=5 * HOUR, metadata={"thread_id": "t"})
    bench.send([post(root)])
    for step in range(5):
        bench.send(both(run("step", root)))
        assert len(bench.wait()) == step + 1
        assert len(bench.wait(HOUR)) == step + 1
    bench.send([patch(root)])
    spans = bench.wait()
    assert {(span.outcome, span["otelbridge.thread.id"]) for span in spans} == {("success", "t")}
    assert spans.value(spans.one("agent"), "otelbridge.run.input") == root["inputs"]


def test_a_run_whose_end_never_comes_is_incomplete(bench):
    root = run("agent")
    bench.send([post(root), *both(run("step", root, end=7))])
    assert len(bench.wait(2 * HOUR - 5)) == 1
    spans = bench.wait(10)
    agent = spans.one("agent")
    assert (agent.outcome, agent.failed, agent.get("otelbridge.run.output")) == ("incomplete", False, None)
    assert agent.proto.end_time_unix_nano == spans.one("step").proto.end_time_unix_nano

    bench.send([patch(root)])
    assert len(bench.wait(100)) == 2
    assert bench.pipeline.tally.dropped == {"late_end": 1}


def test_time_spent_down_does_not_time_a_run_out(bench):
    bench.send([post(root := run())])
    bench.now += 10 * HOUR
    bench.restart()
    assert not bench.wait(20)
    bench.send([patch(root)])
    assert bench.wait().one("step").outcome == "success"


def test_a_patch_waits_for_a_post_that_is_being_retried_but_not_for_ever(bench):
    retried, lost = run("retried"), run("lost")
    bench.send([patch(retried), patch(lost)])
    assert not bench.wait(30)
    bench.send([post(retried)])
    assert bench.wait().one("retried")["otelbridge.run.input"]
    assert bench.wait(30).one("lost").get("otelbridge.run.input") is None


def test_a_child_may_outlive_its_parent(bench):
    root = run("agent", metadata={"thread_id": "t", "assistant_id": "a"})
    background, later = run("background", root), run("later", root)
    bench.send([*both(root), post(background)])
    assert not bench.wait(30)
    assert bench.wait(31).paths() == ["agent"]
    bench.send([patch(background)])
    assert len(bench.wait()) == 2
    bench.restart()
    bench.send(both(later))
    spans = bench.wait()
    assert spans.paths() == ["agent", "agent > background", "agent > later"]
    assert {(span["otelbridge.thread.id"], span["otelbridge.assistant.id"]) for span in spans} == {("t", "a")}


def test_a_patch_replaces_placeholder_inputs_and_keeps_what_it_leaves_out(bench):
    streamed = run(inputs={"input": ""}, metadata={"thread_id": "t"}, tags=["first"])
    ending = {"id": streamed["id"], "end_time": streamed["end_time"], "name": None, "tags": None, "inputs": {"q": 1}}
    body = {"post": [post(streamed)[1]], "patch": [ending | {"extra": {"metadata": {"late": True}}}]}
    bench.pipeline.accept(batch_items(json.dumps(body).encode()))
    span = bench.wait().one("step")
    assert (span["otelbridge.run.input"], span["otelbridge.run.tags"]) == ('{"q":1}', ["first"])
    assert (span["otelbridge.thread.id"], span["otelbridge.metadata.late"]) == ("t", True)


def test_a_hand_made_child_finds_its_trace_through_a_parent_that_comes_later(bench):
    root = run("root")
    middle = run("middle", root)
    for fields in (run("leaf", middle), middle, root):
        bench.pipeline.accept([Item(b"post", head=json.dumps(fields | {"trace_id": None}).encode())])
        bench.wait(5)
    spans = bench.wait()
    assert spans.paths() == ["root", "root > middle", "root > middle > leaf"]
    assert {span.proto.trace_id for span in spans} == {UUID(root["id"]).bytes}


def test_runs_that_name_each_other_as_parents_still_go_out(bench):
    first = run("first")
    second = run("second", first)
    bench.send(both(first | {"parent_run_id": second["id"]}, second))
    assert len(bench.wait(61)) == 2


def test_sampling_keeps_a_thread_whole(receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    bench = Bench(receiver)
    for turn in range(40):
        wrapper = run("wrapper")
        bench.send(both(wrapper, run("graph", wrapper, metadata={"thread_id": turn % 20})))
    threads = [span["otelbridge.thread.id"] for span in bench.wait()]
    assert 0 < len(set(threads)) < 20
    assert {threads.count(thread) for thread in threads} == {4}
    assert not bench.pipeline.tally.dropped
    bench.close()
