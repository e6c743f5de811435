"""A known workload through the compose stack: its metrics, its dashboards and its links."""

import json
import math
import re
import time
import uuid
from collections import Counter
from urllib.parse import parse_qsl, quote, urlsplit

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import otelbridge
from otelbridge.run import Feedback
from tests.deploy.cluster import DEPLOY, Cluster, service
from tests.deploy.traffic import SERVICE, post, request_of, run_span, stored_spans
from tests.support.agents import ask, book_trip, on_thread, pipeline, tool_loop
from tests.support.model import COST, MODEL, ModelServer
from tests.support.receiver import Receiver, wait_until

pytestmark = pytest.mark.backends
THREAD = "trip #1/é&x"
PRICED_CALLS = 3 * 2 + 2 + 2 + 1
FEEDBACK = [(1, "up"), (1, "up"), (-1, "down"), (None, "Write to me at 12 Main Street")]


@tool
def broken(city: str) -> str:
    """Fails."""
    get_store().get(("cities",), city)
    raise RuntimeError("out of order")


def work(url, model_server):
    model = model_server.chat()
    with otelbridge.instrument(endpoint=url, service_name=SERVICE) as bridge:
        support = tool_loop(model)
        for _ in range(3):
            support.invoke(ask("Weather?"), on_thread(THREAD, assistant_id="support"))
        list(support.stream(ask("Weather?"), on_thread("t-2", assistant_id="support"), stream_mode="messages"))

        inner = tool_loop(model, [book_trip], checkpointer=None)
        travel = pipeline(("inner", inner), state=MessagesState, checkpointer=InMemorySaver())
        for turn in (ask("Book it"), Command(resume=True)):
            travel.invoke(turn, on_thread("t-3", assistant_id="travel"))

        with pytest.raises(RuntimeError):
            tool_loop(model, [broken], store=InMemoryStore()).invoke(ask("Go"), on_thread("t-4", assistant_id="travel"))
        model_server.script = [500]
        with pytest.raises(Exception, match="overloaded"):
            support.invoke(ask("Weather?"), on_thread("t-5", assistant_id="support"))

        usage = {
            "input_tokens": 9,
            "output_tokens": 2,
            "total_tokens": 11,
            "input_token_details": {"cache_creation": 5},
        }
        reply = AIMessage("Hello", usage_metadata=usage, response_metadata={"model_name": "homemade"})
        GenericFakeChatModel(messages=iter([reply])).invoke("Hi")

        for score, label in FEEDBACK:
            feedback = Feedback(uuid.uuid4(), uuid.uuid4(), "helpful", time.time_ns(), score, label)
            bridge.export(bridge.mapper.feedback(feedback, None, THREAD, "support"))
        assert bridge.flush()
        return bridge.stats()["exported"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Tempo's stand-in refuses everything, which gives the panels and alerts about loss something to show."""
    directory = tmp_path_factory.mktemp("stack")
    with Cluster(directory) as cluster, Receiver("grpc") as tempo, pytest.MonkeyPatch.context() as environment:
        environment.setenv("OTELBRIDGE_DATA_DIR", str(directory / "data"))
        tempo.status = 400
        cluster.start("collector", service("collector"), TEMPO_ENDPOINT=tempo.url)
        for name in ("prometheus", "jaeger", "sidecar"):
            cluster.start(name, service(name))

        url = cluster.url("collector", 4318)
        imported = {"otelbridge.imported": True, "gen_ai.provider.name": "openai", "otelbridge.cost.usd": 5.0}
        assert post(url, request_of([run_span(imported)])) == 200
        with ModelServer() as model_server:
            sent = work(url, model_server) + 1
        wait_until(lambda: len(stored_spans(cluster)) == sent)
        wait_until(lambda: total(cluster, "otelbridge_feedback_total") == len(FEEDBACK))
        for counter in ("otelcol_exporter_send_failed_spans", "otelbridge_runs_received_total"):
            wait_until(lambda counter=counter: query(cluster, f"rate({counter}[5m])"))
        yield cluster


def query(cluster, expression):
    reply = cluster.get("prometheus", 9090, "/api/v1/query", query=expression).json()
    assert reply["status"] == "success", (expression, reply)
    return [(series["metric"], float(series["value"][1])) for series in reply["data"]["result"]]


def total(cluster, metric):
    return sum(value for _, value in query(cluster, metric))


def totals(cluster, metric, *labels):
    found = query(cluster, f"sum by ({', '.join(labels)}) ({metric})")
    return {" ".join(series.get(label, "") for label in labels): value for series, value in found}


def test_traces_are_counted_by_assistant_and_outcome(stack):
    traces = 'otelbridge_run_duration_seconds_count{otelbridge_run_root="true"}'
    assert totals(stack, traces, "service_name", "otelbridge_assistant_id", "otelbridge_run_outcome") == {
        "shop support success": 4,
        "shop support error": 1,
        "shop travel interrupted": 1,
        "shop travel success": 1,
        "shop travel error": 1,
        "shop (none) success": 1,
    }


def test_runs_are_counted_but_not_imports_feedback_or_store_calls(stack):
    spans = stored_spans(stack)
    assert any("gen_ai.memory.store.id" in span for span in spans)
    live = [span for span in spans if "otelbridge.run.id" in span and "otelbridge.imported" not in span]
    expected = Counter(span["otelbridge.run.type"] for span in live)
    assert totals(stack, "otelbridge_run_duration_seconds_count", "otelbridge_run_type") == expected


def test_nodes_tools_and_models_are_counted(stack):
    def by(kind, label):
        return totals(stack, f"otelbridge_{kind}_duration_seconds_count", label, "otelbridge_run_outcome")

    assert by("node", "otelbridge_graph_node") == {
        "agent success": PRICED_CALLS,
        "agent error": 1,
        "inner interrupted": 1,
        "inner success": 1,
        "tools success": 5,
        "tools interrupted": 1,
        "tools error": 1,
    }
    tools = {"weather success": 4, "book_trip interrupted": 1, "book_trip success": 1, "broken error": 1}
    assert by("tool", "gen_ai_tool_name") == tools
    models = {f"{MODEL} success": PRICED_CALLS, f"{MODEL} error": 1, "homemade success": 1}
    assert by("model", "gen_ai_request_model") == models


def test_a_pause_in_a_subgraph_is_one_pause(stack):
    assert totals(stack, "otelbridge_pauses_total", "otelbridge_assistant_id") == {"travel": 1}


def test_tokens_and_cost_are_exact(stack):
    def by_model(name):
        return totals(stack, f"otelbridge_{name}_total", "gen_ai_request_model")

    assert by_model("input_tokens") == {MODEL: 100 * PRICED_CALLS, "homemade": 9}
    assert by_model("output_tokens") == {MODEL: 20 * PRICED_CALLS, "homemade": 2}
    assert by_model("cache_read_tokens") == {MODEL: 40 * PRICED_CALLS}
    assert by_model("cache_write_tokens") == {"homemade": 5}
    assert by_model("reasoning_tokens") == {MODEL: 8 * PRICED_CALLS}
    assert by_model("cost_usd") == {MODEL: pytest.approx(COST * PRICED_CALLS)}
    assert by_model("unpriced_calls") == {"homemade": 1}


def test_times_are_the_spans_own_in_seconds(stack):
    first_chunks = [span[key] for span in stored_spans(stack) for key in span if key.endswith("time_to_first_chunk")]
    assert total(stack, "otelbridge_model_time_to_first_token_seconds_count") == len(first_chunks) == 2
    assert total(stack, "otelbridge_model_time_to_first_token_seconds_sum") == pytest.approx(sum(first_chunks))
    traces = stack.get("jaeger", 16686, "/api/traces", service=SERVICE).json()["data"]
    spans = [span for trace in traces for span in trace["spans"] if span["operationName"].startswith("chat")]
    seconds = sum(span["duration"] for span in spans) / 1e6
    assert total(stack, "otelbridge_model_duration_seconds_sum") == pytest.approx(seconds, abs=1e-4)


def test_feedback_is_counted_by_label_and_its_scores_summed(stack):
    labels = "otelbridge_assistant_id", "gen_ai_evaluation_name", "gen_ai_evaluation_score_label"
    expected = {"support helpful up": 2, "support helpful down": 1, "support helpful (other)": 1}
    assert totals(stack, "otelbridge_feedback_total", *labels) == expected
    assert [total(stack, f"otelbridge_feedback_score_{part}") for part in ("sum", "count")] == [1, 3]


def test_no_id_of_a_thread_run_user_or_process_is_a_label(stack):
    assert {label for series, _ in query(stack, '{job="otelbridge-runs"}') for label in series} == {
        *("__name__", "job", "instance", "le", "since", "service_name", "otelbridge_assistant_id"),
        *("otelbridge_run_type", "otelbridge_run_outcome", "otelbridge_run_root", "otelbridge_graph_node"),
        *("gen_ai_tool_name", "gen_ai_provider_name", "gen_ai_request_model"),
        *("gen_ai_evaluation_name", "gen_ai_evaluation_score_label"),
    }


def panel_queries(dashboard):
    """Each panel's title and PromQL, with the variables as Grafana first fills them."""
    values = {"service": ".*", "assistant": ".*", "__range": "3600s", "__interval": "10m", "__rate_interval": "10m"}
    for panel in json.loads((DEPLOY / f"grafana/dashboards/{dashboard}.json").read_text())["panels"]:
        for target in panel["targets"]:
            yield panel["title"], re.sub(r"\$(\w+)", lambda name: values[name[1]], target["expr"])


@pytest.mark.parametrize("dashboard", ["overview", "cost", "tools", "health"])
def test_every_query_of_a_dashboard_returns_data(stack, dashboard):
    answers = [(title, expression, query(stack, expression)) for title, expression in panel_queries(dashboard)]
    assert len(answers) > 10
    assert not [answer for answer in answers if not any(math.isfinite(value) for _, value in answer[2])]


def test_the_overview_shows_exact_totals_from_the_very_first_run(stack):
    expected = {
        "Traces": 9,
        "Error rate": 2 / 9,
        "Pauses": 1,
        "Cost": COST * PRICED_CALLS,
        "Mean feedback score": 1 / 3,
    }
    shown = {title: total(stack, expression) for title, expression in panel_queries("overview") if title in expected}
    assert shown == pytest.approx(expected)


def test_a_backend_that_refuses_spans_raises_the_alert(stack):
    def firing():
        # Not the ALERTS series, which a new Prometheus writes only from its third evaluation on.
        alerts = stack.get("prometheus", 9090, "/api/v1/alerts").json()["data"]["alerts"]
        return [alert["labels"] for alert in alerts if alert["state"] == "firing"]

    (alert,) = wait_until(firing)
    assert (alert["alertname"], alert["exporter"]) == ("CollectorDroppingSpans", "otlp_grpc/tempo")


def test_the_alerts_read_metrics_that_exist(stack):
    text = (DEPLOY / "prometheus/alerts.yaml").read_text()
    read = set(re.findall(r"(?<![\w:.])((?:otelbridge|otelcol)_\w+)(?=[\[{]| [/>]|\) >)", text))
    assert len(read) > 10
    assert read <= set(stack.get("prometheus", 9090, "/api/v1/label/__name__/values").json()["data"])


def test_jaegers_links_lead_from_a_span_to_its_thread(stack):
    traces = stack.get("jaeger", 16686, "/api/traces", service=SERVICE).json()["data"]
    tags = [
        {tag["key"]: tag["value"] for tag in trace["processes"][span["processID"]]["tags"] + span["tags"]}
        for trace in traces
        for span in trace["spans"]
    ]
    known = next(each for each in tags if each.get("otelbridge.thread.id") == THREAD)
    search, page = (
        urlsplit(re.sub(r"#\{(.+?)\}", lambda name: quote(known[name[1]], safe=""), pattern["url"]))
        for pattern in json.loads((DEPLOY / "jaeger/ui.json").read_text())["linkPatterns"]
    )
    assert len(stack.get("jaeger", 16686, "/api/traces", **dict(parse_qsl(search.query))).json()["data"]) == 3 + 4

    stack.start("ui", service("ui"))
    assert "It is sunny in Paris." in stack.get("ui", page.port, page.path).text
