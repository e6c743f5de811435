"""One correct tree, however the code is run, and no context left behind."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from langchain_core.documents import Document
from langchain_core.language_models import LLM
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import tool
from langsmith import get_current_run_tree, get_tracing_context, trace, traceable, tracing_context
from langsmith.wrappers import wrap_openai
from opentelemetry.context import get_current

from tests.support.agents import ask, needs_recent_frameworks, on_thread, pipeline, tool_loop
from tests.support.model import COST, MODEL


@pytest.fixture
def model(app, model_server):
    """Its HTTP client opens a span for each request, as an instrumented one does."""

    def on_request(request):
        with app.span("POST"):
            pass

    async def on_async_request(request):
        on_request(request)

    return model_server.chat(
        http_client=httpx.Client(event_hooks={"request": [on_request]}),
        http_async_client=httpx.AsyncClient(event_hooks={"request": [on_async_request]}),
    )


async def run(way, runnable, value, config=None):
    """Runs it, and checks that the caller's context is untouched, between chunks too."""
    before = get_current()
    if way in ("stream", "astream", "astream_events"):
        stream = getattr(runnable, way)(value, config)
        contexts = [get_current() for _ in stream] if way == "stream" else [get_current() async for _ in stream]
        assert contexts
        assert all(context is before for context in contexts)
    else:
        result = getattr(runnable, way)([value] if "batch" in way else value, config)
        if way.startswith("a"):
            await result
    assert get_current() is before


WAYS = pytest.mark.parametrize("way", ["invoke", "ainvoke", "stream", "astream", "astream_events", "batch", "abatch"])


@WAYS
async def test_an_agent_under_the_applications_span_with_its_spans_inside(app, model, way):
    @tool
    def lookup(city: str) -> str:
        """Looks."""
        with app.span("SELECT"):
            return city

    @tool
    async def fetch(city: str) -> str:
        """Fetches."""
        with app.span("GET"):
            await asyncio.sleep(0)
        return city

    tools = [lookup, fetch] if way.startswith("a") else [lookup]
    with app.span("request"):
        await run(way, tool_loop(model, tools), ask("hi"), on_thread("t"))
    spans = app.spans()
    assert {spans.path(span) for span in spans if span.scope == "app"} == {
        "request",
        "request > assistant > agent > ChatOpenAI > POST",
        "request > assistant > tools > lookup > SELECT",
        *(["request > assistant > tools > fetch > GET"] if fetch in tools else []),
    }
    assert [root.name for root in spans.roots] == ["assistant"]


@WAYS
async def test_a_piped_chain(app, model, way):
    chain = ChatPromptTemplate.from_template("About {topic}") | model | StrOutputParser()
    await run(way, chain.with_config(run_name="chain"), {"topic": "rain"})
    spans = app.spans()
    assert spans.paths() == [
        "chain",
        "chain > ChatOpenAI",
        "chain > ChatOpenAI > POST",
        "chain > ChatPromptTemplate",
        "chain > StrOutputParser",
    ]
    assert {span["otelbridge.run.type"] for span in spans.runs} == {"chain", "prompt", "llm", "parser"}
    assert spans.value(spans.one("chain"), "otelbridge.run.input") == {"topic": "rain"}


@WAYS
async def test_a_bare_model_a_text_model_and_a_retriever(app, model, way):
    class Search(BaseRetriever):
        def _get_relevant_documents(self, query):
            with app.span("vectors"):
                return [Document("text")]

    class TextModel(LLM):
        _llm_type = "text"

        def _call(self, *args, **kwargs):
            with app.span("generate"):
                return "text"

    for runnable in (model, Search(), TextModel()):
        await run(way, runnable, "hi")
    assert {"ChatOpenAI > POST", "Search > vectors", "TextModel > generate"} <= set(app.spans().paths())


async def test_each_prompt_of_one_generate_call_has_its_own_request(app, model):
    prompts = [[HumanMessage("a")], [HumanMessage("b")]]
    model.generate(prompts)
    await model.agenerate(prompts)
    spans = app.spans()
    assert len({spans.parent(request) for request in spans.named("POST")} & set(spans.runs)) == 4


@needs_recent_frameworks
async def test_the_v3_event_stream(app, model):
    async def agent(state):
        await model.ainvoke("hi")

    async for _ in await pipeline(agent).astream_events({}, version="v3"):
        pass
    spans = app.spans()
    assert spans.path(spans.one("POST")) == "graph > agent > ChatOpenAI > POST"
    assert spans.one("ChatOpenAI")["gen_ai.response.time_to_first_chunk"] > 0


def test_a_run_under_the_applications_span_inside_a_node(app, model):
    def node(state):
        with app.span("work"):
            model.invoke("hi")

    pipeline(node).invoke({})
    spans = app.spans()
    assert spans.path(spans.one("POST")) == "graph > node > work > ChatOpenAI > POST"
    assert spans.one("ChatOpenAI")["otelbridge.run.parent.id"] == spans.one("node")["otelbridge.run.id"]


async def test_concurrent_conversations_do_not_mix(app, model):
    def branch(name):
        return RunnableLambda(lambda text: model.invoke(text), name=name)

    fan = RunnableParallel(left=branch("left"), right=branch("right")).with_config(run_name="fan")
    await asyncio.gather(*(fan.ainvoke("hi", on_thread(f"async {n}")) for n in range(4)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: fan.invoke("hi", on_thread(f"sync {n}")), range(4)))
    spans = app.spans()
    assert len({(span.proto.trace_id, span["otelbridge.thread.id"]) for span in spans.runs}) == 8
    requests = sorted(map(spans.path, spans.named("POST")))
    assert requests == ["fan > left > ChatOpenAI > POST"] * 8 + ["fan > right > ChatOpenAI > POST"] * 8


def test_traceable_and_langchain_runs_nest_under_each_other(app, model):
    @traceable(run_type="tool")
    def inner(text):
        with trace("block", inputs={"a": 1}) as block:
            block.end(outputs={"b": model.invoke(text).content})

    @traceable(metadata={"session_id": "s"})
    def outer():
        get_current_run_tree().metadata["plan"] = "pro"
        pipeline(("node", lambda _: inner("hi"))).invoke({})

    outer()
    spans = app.spans()
    assert spans.path(spans.one("POST")) == "outer > graph > node > inner > block > ChatOpenAI > POST"
    assert {span["otelbridge.thread.id"] for span in spans.runs} == {"s"}
    assert spans.one("outer")["otelbridge.metadata.plan"] == "pro"
    assert spans.one("inner")["gen_ai.tool.call.arguments"] == '{"text":"hi"}'
    assert spans.one("block")["otelbridge.run.output"] == '{"b":"It is sunny in Paris."}'


async def test_spans_nest_under_async_traceables(app):
    @traceable
    async def letters():
        with app.span("held open"):
            for letter in "ab":
                with app.span(letter):
                    pass
                yield letter

    @traceable
    async def outer():
        async for letter in letters():
            with app.span(f"got {letter}"):
                pass

    before = get_current()
    await outer()
    assert get_current() is before
    held = "outer > letters > held open"
    assert {f"{held} > a", f"{held} > b", "outer > got a", "outer > got b"} <= set(app.spans().paths())


def test_restating_langsmiths_context_keeps_the_nesting(app):
    def step(_):
        with tracing_context(**get_tracing_context()), app.span("inside"):
            pass

    traceable(name="outer")(lambda: RunnableLambda(step).invoke(1))()
    assert "outer > step > inside" in app.spans().paths()


async def test_async_and_generator_traceables(app, model):
    @traceable
    def letters():
        with app.span("inside"):
            yield from "ab"

    @traceable
    async def chunks():
        async for chunk in model.astream("hi"):
            yield chunk.content

    @traceable
    async def outer():
        before = get_current()
        async with trace("block"):
            assert list(letters()) == ["a", "b"]
        async for _ in chunks():
            assert get_current() is before

    await outer()
    assert {"outer > block > letters > inside", "outer > chunks > ChatOpenAI > POST"} <= set(app.spans().paths())


@needs_recent_frameworks
def test_a_traceable_can_switch_itself_off(app):
    traceable(enabled=False)(lambda: 1)()
    assert not app.spans()


def test_a_traceable_that_fails_is_switched_off_or_is_closed(app):
    @traceable
    def broken():
        raise KeyError("x")

    @traceable
    def endless():
        while True:
            yield 1

    with pytest.raises(KeyError):
        broken()
    next(stream := endless())
    stream.close()
    with tracing_context(enabled=False):
        traceable(lambda: 1)()
    assert {span.name: span.outcome for span in app.spans()} == {"broken": "error", "endless": "cancelled"}


@pytest.mark.parametrize("stream", [False, True])
def test_wrap_openai_inside_a_wrapper_that_repeats_its_usage(app, model_server, stream):
    client = wrap_openai(openai.OpenAI(base_url=model_server.url, api_key="unused"))

    @traceable(run_type="llm", metadata={"ls_provider": "openai", "ls_model_name": MODEL})
    def wrapper():
        messages = [{"role": "user", "content": "hi"}]
        reply = client.chat.completions.create(model=MODEL, messages=messages, temperature=0.5, stream=stream)
        list(reply)
        return {"usage_metadata": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}}

    wrapper()
    spans = app.spans()
    (call,) = spans.having("gen_ai.usage.input_tokens")
    assert spans.path(call) == "wrapper > ChatOpenAI"
    assert (call.proto.name, call["gen_ai.request.temperature"]) == (f"chat {MODEL}", 0.5)
    assert sum(span.get("otelbridge.cost.usd") or 0 for span in spans) == pytest.approx(COST)
    assert spans.value(call, "gen_ai.output.messages")[0]["parts"][0]["content"] == "It is sunny in Paris."
    assert ("gen_ai.response.time_to_first_chunk" in call.attributes) == stream
