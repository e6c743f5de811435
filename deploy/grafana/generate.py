"""Writes dashboards/*.json. From the repository's root: python -m deploy.grafana.generate"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    DynamicConfigValue,
    VariableOption,
    VariableRefresh,
)

from deploy.grafana.panels import PROMETHEUS, RANGE, STEP, TITLES, Metric, bars, breakdown, lines, number, ratio, spans
from otelbridge import semconv

FOLDER = Path(__file__).with_name("dashboards")

ASSISTANT, MODEL, KEY = "otelbridge_assistant_id", "gen_ai_request_model", "gen_ai_evaluation_name"
RUNS, NODES = Metric("run_duration_seconds"), Metric("node_duration_seconds")
TOOLS, MODELS = Metric("tool_duration_seconds"), Metric("model_duration_seconds")
TRACES = RUNS.where('otelbridge_run_root="true"')
FIRST_TOKEN = Metric("model_time_to_first_token_seconds")
COST, UNPRICED = Metric("cost_usd_total"), Metric("unpriced_calls_total")
INPUT, OUTPUT, CACHED = (Metric(f"{kind}_tokens_total") for kind in ("input", "output", "cache_read"))
PAUSES, FEEDBACK, SCORES = Metric("pauses_total"), Metric("feedback_total"), Metric("feedback_score")
USD, SHARE = "currencyUSD", "percentunit"


def _legend(*labels: str) -> str:
    return " ".join(f"{{{{{label}}}}}" for label in labels)


def _performance(metric: Metric, heading: str, *by: str) -> dict[str, tuple[str, str]]:
    return {
        heading: (metric.count(RANGE, *by), "short"),
        "Errors": (metric.error_rate(RANGE, *by), SHARE),
        "Mean": (metric.mean(RANGE, *by), "s"),
        "p95": (metric.quantile(0.95, RANGE, *by), "s"),
    }


def overview() -> Iterator[Any]:
    yield number("Traces", TRACES.count(RANGE), about="Top runs. A thread has one for each turn or resume.")
    yield number("Error rate", TRACES.error_rate(RANGE), SHARE, about="Of traces. A pause or a cancel is no error.")
    yield number("p95 latency", TRACES.quantile(0.95, RANGE), "s")
    yield number("Pauses", PAUSES.total(RANGE))
    yield number("Runs", RUNS.count(RANGE))
    yield number("Cost", COST.total(RANGE), USD)
    yield bars("Traces by outcome", {_legend("otelbridge_run_outcome"): TRACES.count(STEP, "otelbridge_run_outcome")})
    yield lines("Trace latency", {f"p{n}": TRACES.quantile(n / 100, STEP) for n in (50, 95, 99)}, "s")
    pauses = {"Pauses": (PAUSES.total(RANGE, "service_name", ASSISTANT), "short")}
    yield breakdown("Assistants", _performance(TRACES, "Traces", "service_name", ASSISTANT) | pauses)
    yield breakdown("Nodes", _performance(NODES, "Runs", ASSISTANT, "otelbridge_graph_node"))
    yield breakdown("Run types", _performance(RUNS, "Runs", "otelbridge_run_type"))
    label = "gen_ai_evaluation_score_label"
    yield bars("Feedback", {_legend(KEY, label): FEEDBACK.total(STEP, KEY, label)}, about="By when it was given.")
    yield lines("Mean feedback score", {_legend(KEY): SCORES.mean(STEP, KEY)}, "none")
    judged = {
        "Given": (FEEDBACK.total(RANGE, ASSISTANT, KEY), "short"),
        "Mean score": (SCORES.mean(RANGE, ASSISTANT, KEY), "none"),
    }
    yield breakdown("Feedback by assistant", judged)


def cost() -> Iterator[Any]:
    yield number("Cost", COST.total(RANGE), USD)
    yield number("Cost per trace", ratio(COST.total(RANGE), TRACES.count(RANGE)), USD)
    yield number("Input tokens", INPUT.total(RANGE), about="Cached ones included.")
    yield number("Output tokens", OUTPUT.total(RANGE), about="Reasoning included.")
    yield number("Read from cache", ratio(CACHED.total(RANGE), INPUT.total(RANGE)), SHARE)
    yield number("Unpriced calls", UNPRICED.total(RANGE), about="Missing from the cost. Set OTELBRIDGE_PRICES.")
    for label in (MODEL, ASSISTANT):
        yield bars(f"Cost by {TITLES[label].lower()}", {_legend(label): COST.total(STEP, label)}, USD)
    for title, tokens in (("Input tokens", INPUT), ("Output tokens", OUTPUT)):
        yield bars(f"{title} by model", {_legend(MODEL): tokens.total(STEP, MODEL)})
    counts = {
        "Input": INPUT,
        "Cache read": CACHED,
        "Cache write": Metric("cache_write_tokens_total"),
        "Output": OUTPUT,
        "Reasoning": Metric("reasoning_tokens_total"),
        "Unpriced calls": UNPRICED,
    }
    columns = {heading: (metric.total(RANGE, ASSISTANT, MODEL), "short") for heading, metric in counts.items()}
    yield breakdown("Spending", {"Cost": (COST.total(RANGE, ASSISTANT, MODEL), USD)} | columns)


def tools_and_models() -> Iterator[Any]:
    by_model, tool = ("gen_ai_provider_name", MODEL), "gen_ai_tool_name"
    first_token = {"p95 first token": (FIRST_TOKEN.quantile(0.95, RANGE, *by_model), "s")}
    yield breakdown("Models", _performance(MODELS, "Calls", *by_model) | first_token)
    yield breakdown("Tools", _performance(TOOLS, "Calls", tool))
    for kind, metric, label in (("Model", MODELS, MODEL), ("Tool", TOOLS, tool)):
        yield bars(f"{kind} calls", {_legend(label): metric.count(STEP, label)})
        yield lines(f"{kind} error rate", {_legend(label): metric.error_rate(STEP, label)}, SHARE)
        yield lines(f"{kind} latency, p95", {_legend(label): metric.quantile(0.95, STEP, label)}, "s")
    yield lines("Time to first token, p95", {_legend(MODEL): FIRST_TOKEN.quantile(0.95, STEP, MODEL)}, "s")


def thread() -> Iterator[Any]:
    is_root, ours = f"span.{semconv.RUN_ROOT} = true", f"span.{semconv.THREAD_ID} = ${{thread:doublequote}}"
    choose = {"title": "Show this thread", "url": "/d/otelbridge-thread?var-thread=${__value.raw:percentencode}"}
    choose["url"] += "&${__url_time_range}"
    yield spans(
        "Recent turns of all threads",
        f"{is_root} && span.{semconv.THREAD_ID} != nil",
        *(semconv.THREAD_ID, semconv.ASSISTANT_ID, semconv.RUN_OUTCOME),
        about="Click a thread id to fill the panels below, or a span id to open its trace.",
    ).override_by_name(semconv.THREAD_ID, [DynamicConfigValue("links", [choose])])
    yield spans("Turns", f"{ours} && {is_root}", semconv.RUN_OUTCOME, semconv.RUN_INPUT, semconv.GRAPH_INTERRUPTS)
    yield spans(
        "Model calls",
        f'{ours} && span.{semconv.RUN_TYPE} = "llm"',
        *(semconv.GRAPH_NODE, semconv.GEN_AI_USAGE_INPUT_TOKENS, semconv.GEN_AI_USAGE_OUTPUT_TOKENS, semconv.COST_USD),
    )
    yield spans(
        "Tool calls",
        f'{ours} && span.{semconv.RUN_TYPE} = "tool"',
        *(semconv.RUN_OUTCOME, semconv.GEN_AI_TOOL_CALL_ARGUMENTS, semconv.GEN_AI_TOOL_CALL_RESULT),
    )
    yield spans("Errors", f"{ours} && span:status = error", semconv.GRAPH_NODE, semconv.ERROR_TYPE)
    yield spans(
        "Feedback",
        f"{ours} && span.{semconv.FEEDBACK_RUN_ID} != nil",
        *(semconv.GEN_AI_EVALUATION_SCORE_VALUE, semconv.GEN_AI_EVALUATION_SCORE_LABEL),
        *(semconv.GEN_AI_EVALUATION_EXPLANATION, semconv.FEEDBACK_RUN_ID),
    )


def health() -> Iterator[Any]:
    def per_second(counter: str, by: str = "") -> str:
        return f"sum by ({by}) (rate({counter}[$__rate_interval]))"

    refused = 'otelcol_exporter_send_failed_spans{exporter!="otlp_http/gateway"}'
    spool, queue = "otelbridge_spool_bytes", "otelcol_exporter_queue_size"
    yield number("Targets down", 'sum(1 - up{job=~"otelbridge-.+"})')
    yield number("Dropped by sidecars", "sum(otelbridge_dropped_total)", about="Since each started.")
    yield number("Dropped by Collectors", f"sum({refused})", about="Refused for good by a backend, since each started.")
    yield number("Runs waiting to end", "sum(otelbridge_runs_pending)")
    yield number("In spools", f"sum({spool})", "bytes")
    yield number("In queues", f"sum({queue})", "bytes")
    received, sent = per_second("otelbridge_runs_received_total"), per_second("otelbridge_spans_exported_total")
    yield lines("Sidecars", {"runs received": received, "spans exported": sent}, "cps")
    flow = {
        "accepted": per_second("otelcol_receiver_accepted_spans"),
        "turned away": per_second("otelcol_receiver_refused_spans"),
        "to {{exporter}}": per_second("otelcol_exporter_sent_spans", "exporter"),
    }
    yield lines("Collectors' spans", flow, "cps")
    losses = {
        "sidecar: {{reason}}": per_second("otelbridge_dropped_total", "reason"),
        "not forwarded to LangSmith": per_second("otelbridge_forward_dropped_total"),
        "refused by {{exporter}}": per_second(refused, "exporter"),
    }
    yield lines("Loss", losses, "cps")
    fullness = {
        "spool {{instance}}": f"{spool} / otelbridge_spool_capacity_bytes",
        "queue {{exporter}} {{instance}}": f"{queue} / otelcol_exporter_queue_capacity",
    }
    yield lines("Backlog on disk", fullness, SHARE)
    yield lines(
        "Waiting in sidecars", {"runs": "sum(otelbridge_runs_pending)", "spans": "sum(otelbridge_spans_pending)"}
    )
    yield lines("Collectors' memory", {"{{instance}}": "otelcol_process_memory_rss"}, "bytes")


def _link(title: str, kind: DashboardLinkType) -> dashboard.DashboardLink:
    link = dashboard.DashboardLink(title).type(kind)
    link.build().placement = None  # type: ignore[assignment]  # the SDK's default hides the link in a menu
    return link


def _board(name: str, title: str, source: str, panels: Iterable[Any]) -> dashboard.Dashboard:
    siblings = _link("otelbridge", DashboardLinkType.DASHBOARDS).tags(["otelbridge"])
    board = (
        dashboard.Dashboard(title)
        .uid(f"otelbridge-{name}")
        .tags(["otelbridge"])
        .time("now-1h", "now")
        .link(siblings.keep_time(True))
        .with_variable(dashboard.DatasourceVariable(source).label(source.title()).type(source))
    )
    for panel_id, panel in enumerate(panels, 1):
        board.with_panel(panel.id(panel_id))
    return board if source == "tempo" else board.refresh("30s")


def _filtered(board: dashboard.Dashboard) -> dashboard.Dashboard:
    for name, label in (("service", "service_name"), ("assistant", ASSISTANT)):
        board.with_variable(
            dashboard.QueryVariable(name)
            .label(TITLES[label])
            .datasource(PROMETHEUS)
            .query(f"label_values(otelbridge_run_duration_seconds_count, {label})")
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .multi(True)
            .include_all(True)
            .all_value(".*")
            .current(VariableOption(text="All", value="$__all"))
        )
    return board


def files() -> dict[str, str]:
    """The text of each dashboard, by file name."""
    page = _link("Read in otelbridge", DashboardLinkType.LINK).target_blank(True)
    boards = {
        "overview": _filtered(_board("overview", "Overview", "prometheus", overview())),
        "cost": _filtered(_board("cost", "Cost", "prometheus", cost())),
        "tools": _filtered(_board("tools", "Tools and models", "prometheus", tools_and_models())),
        "thread": _board("thread", "Thread explorer", "tempo", thread())
        .time("now-24h", "now")
        .with_variable(dashboard.TextBoxVariable("thread").label("Thread id").default_value(""))
        .link(page.url("http://localhost:8484/threads/${thread:percentencode}")),
        "health": _board("health", "Bridge health", "prometheus", health()),
    }
    encoder = JSONEncoder(sort_keys=True, indent=1)
    return {f"{name}.json": encoder.encode(board.build()) + "\n" for name, board in boards.items()}


if __name__ == "__main__":
    for file_name, text in files().items():
        (FOLDER / file_name).write_text(text)
