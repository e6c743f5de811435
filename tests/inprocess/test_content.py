"""Content arrives as it was, once, within the limits, and without credentials."""

import builtins
import collections
import datetime
import enum
import itertools
import json
import types

import numpy as np
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from langsmith import traceable
from pydantic import BaseModel, Field, SecretStr

import otelbridge
from otelbridge.storage.content_store import ContentStore
from tests.support.agents import ask, on_thread, pipeline, tool_loop
from tests.support.model import calls
from tests.support.workloads import long_agent

INPUT, OUTPUT, PROMPT = "otelbridge.run.input", "otelbridge.run.output", "gen_ai.input.messages"


def sent_bytes(app):
    app.spans()
    return sum(map(len, app.receiver.payloads))


@pytest.mark.parametrize("prebuilt", [False, True])
def test_a_trace_grows_linearly_and_restores_exactly(app, prebuilt):
    long_agent(steps=10, result_bytes=20_000, prebuilt=prebuilt)()
    short = sent_bytes(app)
    app.receiver.payloads.clear()
    results = long_agent(steps=40, result_bytes=20_000, prebuilt=prebuilt)()
    assert sent_bytes(app) < 4.5 * short < 3_000_000
    spans = app.spans()
    for count, call in enumerate(spans.having("otelbridge.run.type", "llm")):
        responses = [m["parts"][0]["response"] for m in spans.value(call, PROMPT) if m["role"] == "tool"]
        assert responses == results[:count]
    assert len(spans.value(spans.roots[0], OUTPUT)["messages"]) == 82


def test_a_long_history_overflows_and_nothing_is_cut(app, model):
    history = [HumanMessage(f"{n} " + "字" * 1000) for n in range(100)]
    tool_loop(model).invoke({"messages": history}, on_thread("t"))
    spans = app.spans()
    for call in spans.named("ChatOpenAI"):
        assert [m["parts"][0]["content"] for m in spans.value(call, PROMPT)[:100]] == [m.content for m in history]
        assert all({"role", "parts"} <= message.keys() for message in json.loads(call[PROMPT]))
    assert sent_bytes(app) < 400_000


def test_a_history_with_equal_messages_still_costs_one_reference(app, model):
    history = [HumanMessage("yes" if n % 3 else f"{n:>200}") for n in range(300)]
    tool_loop(model).invoke({"messages": history}, on_thread("t"))
    assert app.spans().one("tools")[INPUT].count("otelbridge.ref") == 1


def test_references_can_be_turned_off(app):
    app.instrument(references=False)
    long_agent(steps=6, result_bytes=20_000)()
    assert not [span for span in app.spans() if "otelbridge.ref" in str(span.attributes)]


def test_a_huge_result_is_cut_says_so_and_spares_its_neighbours(app):
    RunnableLambda(str, name="before").invoke(1)
    long_agent(steps=1, result_bytes=6_000_000)()
    RunnableLambda(str, name="after").invoke(1)
    spans = app.spans()
    assert len(spans.roots) == 3
    result = spans.restore(spans.one("read"), "gen_ai.tool.call.result")
    assert (result.whole, result.value["otelbridge.cut"]) == (False, {"bytes": 6_000_002})
    assert result.value["preview"].endswith("more bytes]")
    last_prompt = spans.restore(spans.having("otelbridge.run.type", "llm")[-1], PROMPT)
    assert not last_prompt.whole
    assert last_prompt.value[1]["parts"] == [{"type": "text", "content": "Read everything."}]


def test_the_content_store_keeps_what_was_cut(app, monkeypatch, tmp_path):
    monkeypatch.setenv("OTELBRIDGE_CONTENT_STORE", str(tmp_path / "content"))
    app.instrument()
    results = long_agent(steps=3, result_bytes=1_000_000)()
    spans, stored = app.spans(), ContentStore(str(tmp_path / "content")).get
    assert [spans.restore(s, "gen_ai.tool.call.result", stored=stored) for s in spans.named("read")] == [
        (result, True) for result in results
    ]
    state = spans.restore(spans.roots[0], OUTPUT, stored=stored)
    assert state.whole
    assert [m["parts"][0]["response"] for m in state.value["messages"] if m["role"] == "tool"] == results


def test_values_are_recorded_as_they_were(app):
    message, notes = HumanMessage([{"type": "text", "text": "first " * 30}]), [{"seen": 0}]

    def edit(state):
        message.content[0]["text"] = "second " * 30
        notes[0]["seen"] += 1
        return state

    pipeline(edit, ("read", lambda state: state)).invoke({"messages": [HumanMessage("hi"), message], "notes": notes})
    message.content[0]["text"] = "too late"
    spans = app.spans()
    seen = [spans.value(spans.one(name), INPUT) for name in ("graph", "edit", "read")]
    assert [(s["messages"][1]["parts"][0]["content"][:5], s["notes"][0]["seen"]) for s in seen] == [
        ("first", 0),
        ("first", 0),
        ("secon", 1),
    ]


class Unprintable:
    def __repr__(self):
        raise RuntimeError


class Account(BaseModel):
    name: str = "shop"
    pin: SecretStr = SecretStr("1234")
    note: str = Field("private", exclude=True)


def cycle():
    value = {"name": "loop"}
    value["self"] = value
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


ODD_VALUES = {
    "surrogate": (lambda: "a\ud800b", "a\\ud800b"),
    "nan": (lambda: [float("nan"), float("inf"), 1.5], [None, None, 1.5]),
    "big integer": (lambda: 10**40, 10**40),
    "enormous integer": (lambda: 1 << 100_000, "<integer of 100001 bits>"),
    "bytes": (lambda: [b"text", b"\xff\x00", b"\xffpassword=a"], ["text", "/wA=", "[REDACTED]"]),
    "cycle": (cycle, {"name": "loop", "self": "<cycle>"}),
    "keys": (
        lambda: {1: "a", None: "b", (1, 2): "c", "\ud800": "d"},
        {"1": "a", "null": "b", "[1, 2]": "c", "\\ud800": "d"},
    ),
    "repr": (lambda: [Unprintable(), 1], ["<Unprintable: reading it raised RuntimeError>", 1]),
    "numpy": (lambda: [{"v": np.arange(3)}, {"v": np.float32(0.5)}], [{"v": [0, 1, 2]}, {"v": 0.5}]),
    "library": (
        lambda: [datetime.date(2027, 1, 2), enum.Enum("Colour", "RED").RED, {3}, collections.OrderedDict(a=(1,))],
        ["2027-01-02", 1, [3], {"a": [1]}],
    ),
    "frozen": (lambda: getattr(builtins, "frozendict", types.MappingProxyType)({"a": [1]}), {"a": [1]}),
    "many scalars": (
        lambda: {"a": 1, "b": "\ud800", "password": "x", "otelbridge.ref": None, 5: 1.5},
        {"a": 1, "b": "\\ud800", "password": "[REDACTED]", "otelbridge.ref": None, "5": 1.5},
    ),
    "pydantic": (Account, {"name": "shop", "pin": "SecretStr('**********')"}),
    "marker": (
        lambda: {"otelbridge.ref": "x/input", "~otelbridge.cut": 1},
        {"otelbridge.ref": "x/input", "~otelbridge.cut": 1},
    ),
}


def test_odd_values_arrive_as_valid_json_beside_their_neighbours(app):
    for name, (make, _) in ODD_VALUES.items():
        RunnableLambda(lambda state: state, name=name).invoke(
            {"odd": make(), "plain": 1}, {"metadata": {"odd": make()}}
        )
    spans = app.spans()
    for name, (_, expected) in ODD_VALUES.items():
        for attribute in (INPUT, OUTPUT):
            assert spans.value(spans.one(name), attribute) == {"odd": expected, "plain": 1}


def test_iterators_are_not_consumed_and_depth_is_bounded(app):
    numbers, endless = (n for n in range(3)), itertools.count()
    RunnableLambda(lambda state: None).invoke(
        {"numbers": numbers, "endless": endless, "deep": nested(5000), "plain": 1}
    )
    assert (list(numbers), next(endless)) == ([0, 1, 2], 0)
    (span,) = spans = app.spans()
    assert spans.value(span, INPUT)["plain"] == 1
    assert "too deep" in span[INPUT]


def plant_everywhere(text, model_server):
    """Runs an agent that has the text in every field that a user can reach."""

    @tool(description=text)
    def lookup(city: str) -> dict:
        return {"found": text, text: text.encode()}

    @traceable(metadata={"note": text})
    def remember(value):
        store = InMemoryStore()
        store.put(("users", text), text, {"note": text})
        store.search(("users",), query=text)
        return "padding " * 7235 + text + " padding" * 999  # across the place where it is cut

    def pause(state):
        interrupt(text)

    def fail(state):
        raise ValueError(text)

    config = {"tags": [text], "metadata": {"note": text, text: [text]}, "configurable": {"thread_id": "t", "who": text}}
    model_server.script = [calls(("lookup", {"city": text})), text]
    tool_loop(model_server.chat(stop=[text]), [lookup]).invoke(ask(text), config)
    remember(text)
    pipeline(pause).invoke({"note": text}, config)
    with pytest.raises(ValueError, match=text):
        pipeline(fail).invoke({"note": text}, config)


def test_no_planted_credential_gets_out(app, model_server, monkeypatch, data_dir, caplog):
    monkeypatch.setenv("OTELBRIDGE_CONTENT_STORE", str(data_dir / "content"))
    app.instrument()
    key = "sk-proj-" + "Zx9" * 12
    plant_everywhere(f"use {key} now", model_server)
    RunnableLambda(str, name=key).invoke({"password": "Zx9Zx9"}, {"metadata": {"api_key": "Zx9Zx9", "thread_id": key}})
    assert app.spans().one("lookup")["gen_ai.tool.call.arguments"] == '{"city":"use [REDACTED] now"}'
    on_disk = [path.read_bytes() for path in data_dir.rglob("*") if path.is_file()]
    assert any(b"padding" in data for data in on_disk)
    assert b"Zx9" not in b"".join([*app.receiver.payloads, *on_disk, caplog.text.encode()])


def test_the_local_store_keeps_values_whole_and_holds_no_credential(model_server, data_dir):
    with otelbridge.instrument(endpoint="local") as bridge:
        plant_everywhere("use sk-proj-" + "Zx9" * 12, model_server)
        (result,) = long_agent(steps=1, result_bytes=300_000)("large")
        assert bridge.flush()
    (call,) = [run for run in otelbridge.connect().thread("large").runs if run.name == "read"]
    assert call.outputs == {"output": result}
    assert b"Zx9" not in b"".join(path.read_bytes() for path in data_dir.rglob("*") if path.is_file())


def test_a_users_mask_function_sees_every_field(app, model_server):
    app.instrument(mask=lambda text: text.replace("ada@example", "[email]"))
    plant_everywhere("ada@example", model_server)
    assert app.spans().one("lookup")["gen_ai.tool.call.arguments"] == '{"city":"[email]"}'
    assert b"ada@" not in b"".join(app.receiver.payloads)


@pytest.mark.parametrize(
    "setting",
    [{}, {"OTELBRIDGE_CAPTURE_CONTENT": "false"}, {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "NO_CONTENT"}],
)
def test_with_content_off_no_planted_text_gets_out(app, model_server, monkeypatch, setting):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    app.instrument(capture_content=None if setting else False)
    plant_everywhere("PLANTED", model_server)
    spans = app.spans()
    assert b"PLANTED" not in b"".join(app.receiver.payloads)
    assert spans.one("fail")["error.type"] == "ValueError"
    assert [call["gen_ai.usage.input_tokens"] for call in spans.named("ChatOpenAI")] == [100, 100]


@pytest.mark.parametrize(("hidden", "left"), [("INPUTS", "gen_ai.output.messages"), ("OUTPUTS", PROMPT)])
def test_langsmiths_hide_settings_are_honoured(app, model, monkeypatch, hidden, left):
    monkeypatch.setenv(f"LANGSMITH_HIDE_{hidden}", "true")
    app.instrument()
    model.invoke("hi")
    (span,) = app.spans()
    assert [key for key in span.attributes if key.endswith(".messages")] == [left]
    assert span["otelbridge.content.hidden"] == [hidden.lower()]
