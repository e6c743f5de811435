import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool as as_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, interrupt

import otelbridge
from otelbridge.query import connect, find
from tests.query.conversations import MINUTE, ago, llm, step, tool, turn
from tests.support.agents import on_thread, pipeline, weather


def found(*kinds, subject=None):
    return [finding for finding in find(subject or connect().thread("t")) if finding.kind in kinds]


def failing(times):
    failures = iter(range(times))

    def flaky(state):
        if next(failures, None) is not None:
            raise ConnectionError("reset")
        return state

    return flaky


def test_the_same_call_again_is_a_problem_only_within_a_turn(local):
    again = [tool("search", {"q": "a", "n": 1}), tool("search", {"q": "b"}), tool("search", {"n": 1, "q": "a"})]
    local.send(turn("t", "x", *again, tool("time")) + turn("t", "y", tool("time"), start_ns=ago(MINUTE)))
    assert [(f.runs[0].name, len(f.runs), f.turns, f.is_problem) for f in found("repeated_call")] == [
        ("search", 2, [1], True),
        ("time", 2, [1, 2], False),
    ]


def test_hidden_arguments_are_not_the_same_arguments(local):
    with local.instrument(capture_content=False), otelbridge.use_thread("t"):
        RunnableLambda(lambda _: [weather.invoke({"city": city}) for city in ("Oslo", "Rome")]).invoke(0)
    assert not found("repeated_call")
    assert {(run.inputs, run.inputs_state) for run in connect().runs()} == {(None, "not captured")}
    assert "(not captured)" in local.cli("thread", "t").output


def test_a_repeated_failure_is_reported_where_it_arose(local):
    attempt = step("wrapper", tool("pay", {"sum": 5}, fails="declined"), fails="declined", inputs={"a": 1})
    local.send(turn("t", "x", attempt, attempt, tool("pay", {"sum": 6}, fails="declined")))
    (finding,) = found("repeated_failure", "repeated_call", "retry")
    assert finding.message == 'pay failed 2 times with the same input, {"sum": 5} (ValueError: declined)'


def test_a_retry_is_not_a_second_call(local):
    flaky = failing(2)

    def fetch(state):
        weather.invoke({"city": "Oslo"})
        return flaky(state)

    policy = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}
    hopeless = RunnableLambda(failing(9)).with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
    with local.instrument(), pytest.raises(ConnectionError):
        pipeline(("fetch", fetch, policy), ("last", hopeless)).invoke({"a": 1}, on_thread("t"))
    findings = found("retry", "repeated_call", "repeated_failure")
    assert [(finding.message, len(finding.runs), finding.is_problem) for finding in findings] == [
        ("flaky was retried (ConnectionError: reset), and attempt 2 failed too", 2, True),
        ("fetch was retried (ConnectionError: reset), and attempt 3 succeeded", 3, False),
    ]


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([500, 900, 1400, 2000], "from 500 to 2,000 tokens over 4 calls"),
        ([9000, 500, 900, 1400, 2000], "from 500 to 2,000 tokens over 4 calls"),
        ([500, 900, 1400, 2000, 600], None),
        ([5000, 5100, 5200, 5300, 5900], None),
        ([10, 20, 30, 40], None),
        ([500, 500, 500, 4000], None),
    ],
)
def test_a_prompt_that_keeps_growing(local, sizes, expected):
    local.send(
        [span for n, size in enumerate(sizes) for span in turn("t", "x", llm(size), start_ns=ago((9 - n) * MINUTE))]
    )
    assert [f.message.partition("growing: ")[2] for f in found("growing_prompt")] == ([expected] if expected else [])


def test_where_time_and_money_went(local):
    local.send(turn("t", "x", llm(1000, "gpt-4o", ms=199), tool("search", ms=700), llm(1000, ms=100)))
    time, cost = found("time", "cost")
    assert time.message == "Time went to search 70% (700 ms), gpt-4o 20% (199 ms), gpt-4o-mini 10% (100 ms)"
    assert cost.message == "Money went to gpt-4o 94% ($0.0026), gpt-4o-mini 6% ($0.000156)"
    assert [run.model for run in cost.runs] == ["gpt-4o", "gpt-4o-mini"]


def test_pauses_that_were_not_resumed(local):
    def approve(state):
        weather.invoke({"city": "Oslo"})  # runs again on a resume
        return {"approved": interrupt(state["question"])}

    graph = pipeline(approve, checkpointer=InMemorySaver())
    with local.instrument():
        graph.invoke({"question": "first?"}, on_thread("t"))
        graph.invoke({"question": "second?"}, on_thread("t"))
        graph.invoke(Command(resume=True), on_thread("t"))
        RunnableLambda(lambda state: graph.invoke(state, on_thread("t"))).invoke({"question": "third?"})
    assert [(finding.message, finding.turns) for finding in found("unresumed_pause", "repeated_call")] == [
        ("graph paused on first? and was never resumed; the thread went on without it", [1]),
        ("graph paused on third? and has not been resumed", [4]),
    ]
    wrapped = connect().thread("t").turns[3]
    assert (wrapped.kind, wrapped.outcome, wrapped.interrupts) == ("chain", "interrupted", ["third?"])


def test_turn_11_reads_what_turn_6_wrote(local):
    @as_tool
    def memory(action: str, diet: str = "") -> str:
        """Keeps a diet."""
        if action == "write":
            get_store().put(("users", "u1"), "diet", {"diet": diet})
        return str(get_store().search(("users",))) if action == "read" else ""

    graph = pipeline(("node", lambda state: {"result": memory.invoke(state)}), store=(store := InMemoryStore()))
    script = {2: {"action": "write", "diet": "any"}, 6: {"action": "write", "diet": "vegan"}, 11: {"action": "read"}}
    with local.instrument():
        for number in range(1, 12):
            graph.invoke(script.get(number, {"action": "none"}), on_thread("t"))
        store.put(("users", "u1"), "diet", {"diet": "changed elsewhere"})
        graph.invoke({"action": "read"}, on_thread("t"))
    (finding,) = found("store_flow")
    assert finding.message == 'Turn 6 wrote users.u1/diet = {"diet": "vegan"} to the Store, and turn 11 read it'
    assert [call.operation for call in finding.store_calls] == ["write", "read"]
    assert finding.runs[0].id[-8:] in local.cli("thread", "t").output


def test_a_graph_with_no_thread_is_pointed_out(local):
    with local.instrument():
        pipeline(failing(0)).invoke({})
        pipeline(failing(0)).invoke({}, on_thread("t"))
    shown = [local.cli("trace", run.id).output for run in connect().runs() if run.is_root]
    assert ["no thread id" in text for text in shown] == [False, True]
