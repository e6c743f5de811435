import pytest

from tests.query.conversations import llm, spans_of, step, tool
from tests.support.agents import ask, on_thread, tool_loop, weather
from tests.support.model import calls

KNOWN = step("agent", llm(), step("tools", tool("a"), tool("b")), llm())


def compared(local, first, second, exit_code):
    traces = spans_of(first), spans_of(second)
    local.send(traces[0] + traces[1])
    ids = [spans[0].trace_id.hex() for spans in traces]
    assert ("differs" in local.cli("diff", *ids, exit_code=exit_code).output) == bool(exit_code)
    return local.json("diff", *ids, exit_code=exit_code)


def test_tokens_and_time_are_compared_but_are_not_structure(local):
    slower = step("agent", llm(500, ms=1000), step("tools", tool("a", {"x": 1}), tool("b")), llm())
    _, model, *_ = compared(local, KNOWN, slower, 0)["paths"]
    assert model["path"] == ["agent", "model"]
    assert [(model[s]["runs"], model[s]["input_tokens"], model[s]["duration"]) for s in "ab"] == [
        (2, 200, 0.002),
        (2, 600, pytest.approx(1.001)),
    ]


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ([tool("a")], [("removed", "agent > tools > b")]),
        ([tool("a"), tool("b"), tool("b")], [("added", "agent > tools > b")]),
        ([tool("a"), step("b")], [("removed", "agent > tools > b"), ("added", "agent > tools > b")]),
        ([tool("a"), tool("b", fails="no")], [("outcome", "agent > tools > b")]),
        ([tool("b"), tool("a")], [("order", "agent > tools")]),
        ([tool("b", at=1, ms=5), tool("a", at=2)], []),
    ],
)
def test_differences(local, tools, expected):
    report = compared(local, KNOWN, step("agent", llm(), step("tools", *tools), llm()), int(bool(expected)))
    assert [(each["kind"], each["path"]) for each in report["differences"]] == expected


def test_the_order_of_parallel_tool_calls_is_not_structure(local, model_server):
    other = weather.model_copy(update={"name": "forecast"})
    requests = [("weather", {"city": "Oslo"}), ("forecast", {"city": "Oslo"})]
    model_server.script = [calls(*requests), "Sunny.", calls(*requests[::-1]), "Fine."]
    with local.instrument():
        for thread in "ab":
            tool_loop(model_server.chat(), (weather, other)).invoke(
                ask("?"), on_thread(thread) | {"max_concurrency": 1}
            )
    assert local.json("diff", *(local.connect().thread(thread).traces[0].id for thread in "ab"))["same_structure"]
