"""One backend gets everything, the other no content."""

import re
import time
import uuid

import pytest
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.config import get_store
from langgraph.store.memory import InMemoryStore

import otelbridge
from otelbridge.run import Feedback
from tests.deploy.cluster import DEPLOY, service
from tests.deploy.traffic import post, request_of, run_span
from tests.support.agents import ask, book_trip, on_thread, pipeline, tool_loop
from tests.support.convention import ATTRIBUTES
from tests.support.model import calls
from tests.support.receiver import Receiver

PRIVATE = "confidential"
CONTENT = {
    *("otelbridge.run.input", "otelbridge.run.output", "otelbridge.run.tags", "otelbridge.run.metadata"),
    *("otelbridge.metadata", "otelbridge.overflow", "otelbridge.graph.interrupts", "otelbridge.store.namespace"),
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "gen_ai.request.stop_sequences"),
    *("gen_ai.tool.definitions", "gen_ai.tool.description", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
    *("gen_ai.retrieval.query.text", "gen_ai.retrieval.documents", "otelbridge.tool.result.json"),
    *("gen_ai.memory.record.id", "gen_ai.memory.query.text", "gen_ai.memory.records"),
    *("gen_ai.evaluation.explanation", "exception.message", "exception.stacktrace", "otelbridge.request.options"),
}


def test_every_attribute_of_the_convention_is_either_let_through_or_content():
    allowed = set(re.findall(r'"([a-z_.]+)"', (DEPLOY / "collector/no-content.yaml").read_text()))
    assert ATTRIBUTES.keys() - allowed == CONTENT


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(PRIVATE)]


@tool(description=PRIVATE)
def look_up(city: str) -> str:
    get_store().put((PRIVATE,), PRIVATE, {PRIVATE: city})
    get_store().search((PRIVATE,), query=PRIVATE)
    return Shelf().invoke(city)[0].page_content


def fail(state):
    raise ValueError(PRIVATE)


def put_content_everywhere(url, model_server, **settings):
    """Returns how many spans that made."""
    with otelbridge.instrument(endpoint=url, **settings) as bridge:
        model_server.script = [calls(("look_up", {"city": PRIVATE})), calls(("book_trip", {"city": PRIVATE}))]
        agent = tool_loop(
            model_server.chat(stop=[PRIVATE], model_kwargs={"tool_choice": PRIVATE}),
            [look_up, book_trip],
            store=InMemoryStore(),
        )
        config = on_thread("t-1") | {"tags": [PRIVATE], "metadata": {PRIVATE: PRIVATE, "long": PRIVATE * 500}}
        history = [message for n in range(40) for message in ask(f"{n} {PRIVATE} " * 200)["messages"]]
        agent.invoke({"messages": history}, config)
        with pytest.raises(ValueError, match=PRIVATE):
            pipeline(fail).invoke({PRIVATE: 1})
        feedback = Feedback(uuid.uuid4(), uuid.uuid4(), "helpful", time.time_ns(), 0, "no", PRIVATE)
        bridge.export(bridge.mapper.feedback(feedback, None, "t-1", None))
        assert bridge.flush()
        return bridge.stats()["exported"]


@pytest.fixture
def backends(cluster):
    with Receiver() as full, Receiver() as bare:
        collector = service("collector").reading("base", "otlp", "no-content")
        cluster.start("collector", collector, BACKEND_ENDPOINT=full.url, NO_CONTENT_ENDPOINT=bare.url)
        yield full, bare


@pytest.mark.backends
def test_the_second_backend_gets_what_capture_content_false_would_send(cluster, backends, model_server, receiver):
    full, bare = backends
    count = put_content_everywhere(cluster.url("collector", 4318), model_server)
    put_content_everywhere(receiver.url, model_server, capture_content=False)

    holders = {key for span in full.wait_for(count) for key, value in span.attributes.items() if PRIVATE in str(value)}
    holders = {re.sub(rf"\.(\d+|{PRIVATE})$", "", key) for key in holders}
    elsewhere = {
        "exception.message",
        "exception.stacktrace",
        "gen_ai.system_instructions",
        "otelbridge.tool.result.json",
    }
    assert holders == CONTENT - elsewhere

    def outline(spans):
        return sorted(
            (span.proto.name, span.proto.status.message, len(span.proto.events), sorted(span.attributes))
            for span in spans.runs
        )

    assert outline(bare.wait_for(count)) == outline(receiver.spans)
    assert PRIVATE.encode() not in b"".join(bare.payloads)


@pytest.mark.backends
def test_the_spans_of_other_libraries_lose_their_content_too(cluster, backends):
    full, bare = backends
    request = request_of([run_span({"db.query.text": PRIVATE, "http.route": "/chat"})])
    resource_spans = request.resource_spans[0]
    scope, span = resource_spans.scope_spans[0].scope, resource_spans.scope_spans[0].spans[0]
    scope.name, span.status.message = "another", PRIVATE
    link = span.links.add(trace_id=b"1" * 16, span_id=b"1" * 8)
    events = [span.events.add(name=PRIVATE), span.events.add(name="exception")]
    for holder in (resource_spans.resource, scope, link, *events):
        holder.attributes.add(key="anything").value.string_value = PRIVATE

    assert post(cluster.url("collector", 4318), request) == 200
    assert full.wait_for(1)[0].proto == span
    (stripped,) = bare.wait_for(1)
    assert (stripped["http.route"], stripped.resource) == ("/chat", {"service.name": "shop"})
    assert PRIVATE.encode() not in b"".join(bare.payloads)
