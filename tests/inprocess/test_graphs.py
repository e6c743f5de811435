"""Identity, roles, checkpoints and control flow of real LangGraph graphs."""

import asyncio
import operator
import time
from dataclasses import dataclass
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from langsmith import traceable, tracing_context
from pydantic import BaseModel

import otelbridge
from tests.support.agents import ask, book_trip, needs_recent_frameworks, on_thread, pipeline, tool_loop, weather
from tests.support.model import calls

THREAD, ROLE = "otelbridge.thread.id", "otelbridge.run.role"


def step(state):
    return {"done": True}


@pytest.mark.parametrize("thread", ["t-1", 7, 0, uuid4(), '对话 "1"'])
def test_every_span_has_the_plain_thread_and_assistant_ids(app, model, thread):
    tool_loop(model).invoke(ask("hi"), on_thread(thread, assistant_id="support"))
    spans = app.spans()
    assert len(spans) == 9
    assert {(s[THREAD], s["gen_ai.conversation.id"], s["otelbridge.assistant.id"]) for s in spans} == {
        (str(thread), str(thread), "support")
    }
    (root,) = spans.roots
    assert (root.proto.name, root["gen_ai.agent.id"]) == ("invoke_agent assistant", "support")


@pytest.mark.parametrize("key", ["thread_id", "session_id", "conversation_id"])
@pytest.mark.parametrize("place", ["metadata", "configurable"])
def test_the_thread_is_found_under_any_name_for_any_runnable(app, model, key, place):
    config = {place: {key: "c-9"}}
    pipeline(step).invoke({}, config)
    (RunnableLambda(str) | model).invoke("hi", config)
    model.invoke("hi", config)
    list(model.stream("hi", config))
    weather.invoke({"city": "Oslo"}, config)
    assert {span.get(THREAD) for span in app.spans()} == {"c-9"}
    assert not app.spans().having(f"otelbridge.metadata.{key}")


def test_a_thread_is_never_invented(app, model):
    tool_loop(model, checkpointer=None).invoke(ask("hi"))
    assert not app.spans().having(THREAD)
    assert not app.spans().having("otelbridge.checkpoint.id")


def test_a_wrapper_takes_the_thread_that_its_descendants_agree_on(app):
    @traceable
    def handle(*threads):
        for thread in threads:
            pipeline(step).invoke({}, on_thread(thread, assistant_id="support"))

    handle("a", "a")
    handle("a", "b")
    agreed, split = app.spans().roots
    assert (agreed[THREAD], agreed["otelbridge.assistant.id"]) == ("a", "support")
    assert split.get(THREAD) is None


def test_use_thread_names_the_thread_unless_the_run_does(app, model):
    with otelbridge.use_thread("outer", assistant_id="support"):
        model.invoke("hi")
        RunnableLambda(str).invoke(1, on_thread("own"))
    with tracing_context(metadata={"thread_id": "langsmith"}):
        (RunnableLambda(str) | model).invoke(1)
    model.invoke("hi")
    assert [root.get(THREAD) for root in app.spans().roots] == ["outer", "own", "langsmith", None]
    assert len(app.spans().having("otelbridge.assistant.id", "support")) == 2


def test_roles_come_from_structure_and_not_from_names(app):
    inner = pipeline(step, name="chain")
    graph = pipeline(("sub", inner), ("LangGraph", RunnableLambda(step, name="agent")), name="RunnableLambda")
    graph.invoke({})
    spans = app.spans()
    assert {spans.path(span): span.get(ROLE) for span in spans} == {
        "RunnableLambda": "graph",
        "RunnableLambda > sub": "node",
        "RunnableLambda > sub > chain": "graph",
        "RunnableLambda > sub > chain > step": "node",
        "RunnableLambda > LangGraph": "node",
        "RunnableLambda > LangGraph > agent": None,
    }
    assert spans.one("LangGraph")["otelbridge.graph.step"] == 2


def test_checkpoint_ids_are_the_checkpointers_own(app):
    graph = pipeline(("first", step), ("second", step), checkpointer=InMemorySaver())
    graph.invoke({}, on_thread("t"))
    history = {s.next: s.config["configurable"]["checkpoint_id"] for s in graph.get_state_history(on_thread("t"))}
    found = {span.name: span["otelbridge.checkpoint.id"] for span in app.spans()}
    assert found == {"first": history["first",], "second": history["second",], "graph": history[()]}


def test_a_node_in_a_subgraph_has_the_subgraphs_checkpoint(app):
    saver = InMemorySaver()
    pipeline(("sub", pipeline(step)), checkpointer=saver).invoke({}, on_thread("t"))
    saved = [each.config["configurable"] for each in saver.list(None)]
    assert app.spans().one("step")["otelbridge.checkpoint.id"] in [
        c["checkpoint_id"] for c in saved if c["checkpoint_ns"]
    ]


def test_a_pause_is_no_error_and_its_resume_links_to_it(app, model):
    agent = tool_loop(model, [book_trip])
    agent.invoke(ask("book"), on_thread("t"))
    app.instrument(references=False)  # a new bridge knows of the pause only from the disk
    agent.invoke(Command(resume=True), on_thread("t"))
    spans = app.spans()
    paused, resumed = spans.roots
    assert not any(span.failed for span in spans)
    assert {s.name for s in spans if s.outcome == "interrupted"} == {"book_trip", "tools", "assistant"}
    assert paused["otelbridge.graph.interrupts"] == '["Book Paris?"]'
    assert (resumed.outcome, resumed["otelbridge.graph.resumed"]) == ("success", True)
    assert [(link.trace_id, link.span_id) for link in resumed.proto.links] == [
        (paused.proto.trace_id, paused.proto.span_id)
    ]


async def test_a_static_pause_and_one_in_a_subgraph_are_seen(app):
    static = pipeline(step, checkpointer=InMemorySaver(), interrupt_before=["step"])
    nested = pipeline(("sub", pipeline(("ask", lambda _: {"a": interrupt("?")}))), checkpointer=InMemorySaver())
    for graph, thread, resume in ((static, "a", None), (nested, "b", Command(resume=1))):
        await graph.ainvoke({"x": 1}, on_thread(thread))
        await graph.ainvoke(resume, on_thread(thread))
    roots = app.spans().roots
    assert [(root[ROLE], root.outcome, len(root.proto.links)) for root in roots] == [
        ("graph", "interrupted", 0),
        ("graph", "success", 1),
    ] * 2


def test_a_fork_names_its_checkpoint_and_is_no_resume(app):
    graph = pipeline(("first", step), ("second", step), checkpointer=InMemorySaver())
    graph.invoke({}, on_thread("t"))
    earlier = next(s.config for s in graph.get_state_history(on_thread("t")) if s.next == ("second",))
    graph.invoke(None, earlier)
    original, fork = app.spans().roots
    assert fork["otelbridge.checkpoint.forked_from"] == earlier["configurable"]["checkpoint_id"]
    assert fork.get("otelbridge.graph.resumed") is None
    assert original.get("otelbridge.checkpoint.forked_from") is None


def test_a_hand_off_from_a_tool_is_no_error(app, model):
    @tool
    def transfer(city: str) -> Command:
        """Hands over."""
        return Command(goto="billing", graph=Command.PARENT)

    graph = StateGraph(dict).add_node("triage", tool_loop(model, [transfer], checkpointer=None))
    graph.add_node("billing", step).add_edge(START, "triage").compile().invoke(ask("refund"))
    spans = app.spans()
    assert spans.one("billing")
    assert {(span.outcome, span.failed) for span in spans} == {("success", False)}


async def test_a_cancelled_agent_is_no_error_and_every_run_ends(app, model, model_server):
    async def agent(state):
        await model.ainvoke("hi")

    model_server.delay = 30
    running = asyncio.create_task(pipeline(agent).ainvoke({}))
    while not model_server.requests:
        await asyncio.sleep(0.01)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    spans = app.spans()
    assert {s.name: (s.outcome, s.failed) for s in spans} == dict.fromkeys(
        ["graph", "agent", "ChatOpenAI"], ("cancelled", False)
    )


async def test_closed_streams_are_no_errors(app, model):
    for stream in (model.stream("hi"), pipeline(("a", step), ("b", step)).stream({})):
        next(stream)
        stream.close()
    stream = model.astream("hi")
    await anext(stream)
    await stream.aclose()
    assert [(root.outcome, root.failed) for root in app.spans().roots] == [("cancelled", False)] * 3


def test_a_slow_failure_has_type_message_and_stack(app):
    def broken(state):
        time.sleep(0.7)
        raise ValueError("no such order \ud800")

    with pytest.raises(ValueError, match="no such order"):
        pipeline(broken).invoke({})
    spans = app.spans()
    assert {(s.outcome, s.failed, s["error.type"]) for s in spans} == {("error", True, "ValueError")}
    node = spans.one("broken").proto
    event = {each.key: each.value.string_value for each in node.events[0].attributes}
    assert node.status.message == event["exception.message"] == "no such order \\ud800"
    assert "in broken" in event["exception.stacktrace"]


def test_retries_are_numbered_and_a_second_visit_is_not(app):
    def failing(times):
        left = iter(range(times))

        def attempt(state):
            if next(left, None) is not None:
                raise ConnectionError
            return state

        return attempt

    policy = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}
    graph = pipeline(("flaky", failing(2), policy), checkpointer=InMemorySaver())
    graph.invoke({"x": 1}, on_thread("t"))
    graph.invoke({"x": 1}, on_thread("t"))
    RunnableLambda(failing(1), name="lambda").with_retry(wait_exponential_jitter=False).invoke(1)
    spans = app.spans()
    assert [(s.get("otelbridge.run.attempt"), s.outcome) for s in spans.named("flaky")] == [
        (None, "error"),
        (2, "error"),
        (3, "success"),
        (None, "success"),
    ]
    assert [s["otelbridge.run.attempt"] for s in spans.named("lambda").having("otelbridge.run.attempt")] == [2]


def test_the_functional_api(app):
    @task
    def double(number):
        return number * 2

    @entrypoint(checkpointer=InMemorySaver())
    def workflow(number):
        return RunnableLambda(lambda n: double(n).result(), name="helper").invoke(number)

    assert workflow.invoke(2, on_thread("t")) == 4
    spans = app.spans()
    assert {spans.path(span): span.get(ROLE) for span in spans} == {
        "LangGraph": "graph",
        "LangGraph > workflow": "node",
        "LangGraph > workflow > helper": None,
        "LangGraph > workflow > helper > double": "node",
    }


async def test_send_fans_out_under_the_graph(app):
    class State(TypedDict):
        results: Annotated[list, operator.add]

    graph = StateGraph(State).add_node("work", lambda n: {"results": [n]})
    graph.add_conditional_edges(START, lambda _: [Send("work", n) for n in range(20)])
    await graph.compile(name="graph").ainvoke({"results": []})
    spans = app.spans()
    workers = spans.named("work")
    assert {spans.path(worker) for worker in workers} == {"graph > work"}
    assert sorted(spans.value(worker, "otelbridge.run.input")["input"] for worker in workers) == list(range(20))
    assert len({span.proto.span_id for span in spans}) == len(spans)
    assert not spans.having("otelbridge.run.attempt")


@dataclass
class DataclassState:
    question: str


class PydanticState(BaseModel):
    question: str


@pytest.mark.parametrize("state", [DataclassState, PydanticState])
def test_typed_state_is_recorded_by_field(app, state):
    pipeline(("node", lambda _: {"question": "answered"}), state=state).invoke(state(question="天气怎么样"))
    assert app.spans().one("node")["otelbridge.run.input"] == '{"input":{"question":"天气怎么样"}}'


@needs_recent_frameworks
def test_a_nodes_trace_policy_is_honoured(app):
    from langgraph.types import TracePolicy

    policy = {"trace_policy": TracePolicy(process_inputs=lambda _: {"hidden": True})}
    pipeline(("node", step, policy)).invoke({"salary": 1})
    assert app.spans().one("node")["otelbridge.run.input"] == '{"hidden":true}'


@needs_recent_frameworks
def test_create_agent(app, model):
    create_agent(model, [weather], name="forecaster").invoke(ask("hi"), on_thread("t"))
    spans = app.spans()
    assert spans.roots[0].proto.name == "invoke_agent forecaster"
    assert spans.path(spans.one("weather")) == "forecaster > tools > weather"


@needs_recent_frameworks
def test_a_deep_agents_subagent_is_a_graph_under_its_tool(app, model, model_server):
    from deepagents import create_deep_agent

    model_server.script = [calls(("task", {"description": "look", "subagent_type": "general-purpose"})), "found", "ok"]
    create_deep_agent(model, name="deep").invoke(ask("research"), on_thread("t"))
    spans = app.spans()
    assert [graph.name for graph in spans.having(ROLE, "graph")] == ["general-purpose", "deep"]
    assert spans.parent(spans.one("general-purpose")).name == "task"
    assert {span[THREAD] for span in spans} == {"t"}
    for call in spans.named("ChatOpenAI"):
        assert "write_file" in {each["name"] for each in spans.value(call, "gen_ai.tool.definitions")}


async def test_store_calls_are_memory_spans_and_not_runs(app):
    def remember(state, runtime):
        runtime.store.put(("users", "42"), "city", {"name": "Paris"})

    async def recall(state, runtime):
        await runtime.store.aget(("users", "42"), key="city")
        await runtime.store.aget(("users", "42"), "unknown")
        await runtime.store.asearch(("users",), query="home")
        await runtime.store.adelete(("users", "42"), "city")

    store = InMemoryStore()
    store.put(("outside",), "any", {"run": False})
    await pipeline(remember, recall, store=store).ainvoke({}, on_thread("t"))
    spans = app.spans()
    memory = spans.having("gen_ai.memory.store.id", "InMemoryStore")
    assert [(spans.path(s), s.get("gen_ai.memory.record.id"), s.get("gen_ai.memory.record.count")) for s in memory] == [
        ("graph > remember > upsert_memory", "city", 1),
        ("graph > recall > search_memory", "city", 1),
        ("graph > recall > search_memory", "unknown", 0),
        ("graph > recall > search_memory", None, 1),
        ("graph > recall > delete_memory", "city", None),
    ]
    record = {"id": "city", "namespace": "users.42", "content": {"name": "Paris"}}
    assert [spans.value(s, "gen_ai.memory.records") for s in memory.having("gen_ai.memory.records")] == [[record]] * 3
    assert not memory.runs
    assert {span[THREAD] for span in memory} == {"t"}
