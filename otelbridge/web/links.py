"""Addresses: of our own pages, and of a trace in Jaeger and Grafana."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

import msgspec

from otelbridge.query import Run, Span, Trace

_MARGIN_MS = 60_000


def thread_path(thread_id: str) -> str:
    if thread_id in (".", ".."):  # browsers resolve these in a path, however they are escaped
        return f"/threads?id={thread_id}"
    return f"/threads/{quote(thread_id, safe='')}"


def anchor(span: Span) -> str:
    """Names a span within a page, after the `#`."""
    return f"run-{span.id}" if type(span) is Run else f"span-{span.trace.id}-{span.span_id}"


def run_path(run: Run) -> str:
    page = thread_path(run.thread_id) if run.thread_id else f"/traces/{run.trace.id}"
    return f"{page}#{quote(anchor(run))}"


@dataclass(frozen=True)
class Grafana:
    url: str
    datasource: str
    """The uid of the Tempo or Jaeger data source."""

    def explore(self, trace: Trace) -> str:
        start_ms = trace.start_ns // 10**6
        pane = {
            "datasource": self.datasource,
            "queries": [{"refId": "A", "datasource": {"uid": self.datasource}, "query": trace.id}],
            "range": {
                "from": str(start_ms - _MARGIN_MS),
                "to": str(start_ms + int(trace.duration * 1000) + _MARGIN_MS),
            },
        }
        query = urlencode({"schemaVersion": 1, "panes": msgspec.json.encode({"trace": pane})})
        return f"{self.url.rstrip('/')}/explore?{query}"


def trace_links(trace: Trace, grafana: Grafana | None) -> dict[str, str]:
    links = {"Jaeger": trace.url, "Grafana": grafana and grafana.explore(trace)}
    return {name: url for name, url in links.items() if url}
