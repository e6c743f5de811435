"""What the spans of model, tool and retriever calls say."""

import openai
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import ToolException, tool
from pydantic import BaseModel

from tests.support.agents import ask, on_thread, tool_loop
from tests.support.model import COST, MODEL


def test_a_model_call(app, model_server):
    model = model_server.chat(temperature=0, max_tokens=50, top_p=0.9, seed=7, stop=["END"])
    tool_loop(model).invoke(ask("巴黎天气?"), on_thread("t"))
    spans = app.spans()
    first, second = spans.named("ChatOpenAI")
    assert (first.proto.name, first.proto.kind) == (f"chat {MODEL}", first.proto.SPAN_KIND_CLIENT)
    assert {key.removeprefix("gen_ai."): value for key, value in first.attributes.items() if "gen_ai" in key} == {
        "conversation.id": "t",
        "operation.name": "chat",
        "provider.name": "openai",
        "request.model": MODEL,
        "request.temperature": 0.0,
        "request.max_tokens": 50,
        "request.top_p": 0.9,
        "request.seed": 7,
        "request.stop_sequences": ["END"],
        "response.model": f"{MODEL}-2024-07-18",
        "response.id": "chatcmpl-1",
        "response.finish_reasons": ["tool_calls"],
        "usage.input_tokens": 100,
        "usage.output_tokens": 20,
        "usage.cache_read.input_tokens": 40,
        "usage.reasoning.output_tokens": 8,
        "input.messages": '[{"role":"user","parts":[{"type":"text","content":"巴黎天气?"}]}]',
        "output.messages": '[{"role":"assistant","parts":[{"type":"tool_call","id":"call_1_0","name":"weather",'
        '"arguments":{"city":"Paris"}}],"finish_reason":"tool_call"}]',
        "tool.definitions": '[{"type":"function","name":"weather","description":"Tells the weather.","parameters":'
        '{"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}}]',
    }
    assert "otelbridge.ref" not in second["gen_ai.input.messages"] + second["gen_ai.tool.definitions"]
    assert sum(span.get("otelbridge.cost.usd") or 0 for span in spans) == pytest.approx(2 * COST)
    call = spans.one("weather")
    assert (call.proto.name, call["gen_ai.tool.call.id"]) == ("execute_tool weather", "call_1_0")
    assert (call["gen_ai.tool.call.arguments"], call["gen_ai.tool.call.result"]) == (
        '{"city":"Paris"}',
        "sunny in Paris",
    )


def test_a_streamed_call_has_its_first_token_time_and_its_usage_once(app, model, model_server):
    model_server.delay = 0.05
    list(model.stream("hi"))
    (call,) = app.spans()
    duration = (call.proto.end_time_unix_nano - call.proto.start_time_unix_nano) / 1e9
    assert 0.05 <= call["gen_ai.response.time_to_first_chunk"] <= duration
    assert (call["gen_ai.usage.input_tokens"], call["otelbridge.cost.usd"]) == (100, pytest.approx(COST))


def test_structured_output_keeps_its_schema(app, model, model_server):
    class Verdict(BaseModel):
        refund: bool

    model_server.script = ['{"refund": true}']
    model.with_structured_output(Verdict).invoke("hi")
    spans = app.spans()
    call = spans.one("ChatOpenAI")
    wanted = spans.value(call, "otelbridge.request.options")["response_format"]["json_schema"]
    assert (call["gen_ai.output.type"], wanted["name"], wanted["schema"]["required"]) == ("json", "Verdict", ["refund"])


def test_a_cache_hit_costs_nothing(app, model_server):
    model = model_server.chat(cache=InMemoryCache())
    model.invoke("hi")
    model.invoke("hi")
    miss, hit = app.spans().roots
    assert miss["otelbridge.cost.usd"] == pytest.approx(COST)
    assert (hit["otelbridge.cost.usd"], hit["otelbridge.cache.hit"], hit.get("gen_ai.usage.input_tokens")) == (
        0,
        True,
        None,
    )


def test_users_prices_win_and_an_unknown_model_has_no_cost(app, model):
    app.instrument(prices={MODEL: {"input": 10, "output": 100, "cache_read": 1}})
    model.invoke("hi")
    FakeListChatModel(responses=["hello"]).invoke("hi")
    priced, unknown = app.spans().roots
    assert priced["otelbridge.cost.usd"] == pytest.approx((60 * 10 + 40 * 1 + 20 * 100) / 1e6)
    assert unknown.get("otelbridge.cost.usd") is None


def test_a_failed_model_call_keeps_its_prompt(app, model, model_server):
    model_server.script = [500]
    with pytest.raises(openai.InternalServerError):
        model.invoke("hi")
    (call,) = app.spans()
    assert call.failed
    assert "overloaded" in call.proto.status.message
    assert '"hi"' in call["gen_ai.input.messages"]
    assert call.get("gen_ai.output.messages") is None


def test_images_and_reasoning(app):
    picture = [
        {"type": "image", "base64": "AAAA", "mime_type": "image/png"},
        {"type": "image", "url": "https://a.test/b"},
    ]
    thought = [{"type": "reasoning", "reasoning": "hmm"}, {"type": "text", "text": "A cat."}]
    FakeListChatModel(responses=["ok"]).invoke([HumanMessage(picture), AIMessage(thought)])
    spans = app.spans()
    assert [message["parts"] for message in spans.value(spans[0], "gen_ai.input.messages")] == [
        [
            {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"},
            {"type": "uri", "modality": "image", "uri": "https://a.test/b"},
        ],
        [{"type": "reasoning", "content": "hmm"}, {"type": "text", "content": "A cat."}],
    ]


def test_a_tool_that_reports_its_error_to_the_model_has_failed(app, model):
    @tool
    def lookup(city: str) -> str:
        """Looks."""
        raise ToolException("no such city")

    lookup.handle_tool_error = True
    tool_loop(model, [lookup]).invoke(ask("hi"), on_thread("t"))
    assert [(span.name, span.proto.status.message) for span in app.spans() if span.failed] == [
        ("lookup", "no such city")
    ]


def test_a_retrieval(app):
    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("30 days", id="d1", metadata={"score": 0.9})]

    Policies().invoke("refunds")
    (span,) = spans = app.spans()
    assert (span.proto.name, span["gen_ai.retrieval.query.text"]) == ("retrieval Policies", "refunds")
    assert spans.value(span, "gen_ai.retrieval.documents") == [
        {"id": "d1", "score": 0.9, "content": "30 days", "metadata": {"score": 0.9}}
    ]


def test_metadata_that_is_equal_but_not_the_same_is_told_apart(app):
    def each_kind(_):
        for index, value in enumerate([1, True, 1.0, [1], [True]]):
            RunnableLambda(str, name=f"step {index}").invoke(0, {"metadata": {"flag": value}})

    RunnableLambda(each_kind).invoke(0)
    flags = [app.spans().one(f"step {index}")["otelbridge.metadata.flag"] for index in range(5)]
    assert list(map(repr, flags)) == ["1", "True", "1.0", "'[1]'", "'[true]'"]


def test_metadata_keeps_its_types_and_never_crowds_out_the_convention(app):
    odd = {"text": "a", "count": 1, "ratio": 1.0, "flag": True, "none": None, "pair": (1, "b"), "big": 2**70, 5: "five"}
    many = {f"key{n}": n for n in range(500)}
    RunnableLambda(str).invoke(1, {"metadata": {**odd, **many, "thread_id": "t"}, "tags": ["beta"]})
    (span,) = spans = app.spans()
    shown = {key.rpartition(".")[2]: value for key, value in span.attributes.items() if ".metadata." in key}
    assert repr({key: value for key, value in shown.items() if key not in many}) == repr(
        {"text": "a", "count": 1, "ratio": 1.0, "flag": True, "pair": '[1,"b"]', "big": str(2**70), "5": "five"}
    )
    assert many.items() <= (shown | spans.value(span, "otelbridge.run.metadata")).items()
    assert (span["otelbridge.thread.id"], span["otelbridge.run.tags"]) == ("t", ["beta"])
    assert span.proto.dropped_attributes_count == 0
