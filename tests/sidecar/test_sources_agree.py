"""One agent, traced in process, through the sidecar and by way of an export, gives the same spans."""

import langsmith
import pytest
from click.testing import CliRunner
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.types import Command
from langsmith._internal._serde import dumps_json

import otelbridge
from otelbridge.cli import main
from tests.sidecar.harness import comparable
from tests.support.agents import ask, book_trip, needs_recent_frameworks, on_thread, tool_loop, weather
from tests.support.model import calls
from tests.support.receiver import Receiver


@tool
def broken(city: str) -> str:
    """Always fails."""
    raise LookupError(f"no {city}")


def essentials(spans):
    """All but what depends on the observer: times, stack frames, and what only one of them is told."""
    described = {}
    for span_id, (attributes, _) in comparable(spans).items():
        (span,) = (each.proto for each in spans if each.proto.span_id == span_id)
        kept = {name: value for name, value in attributes.items() if not name.startswith("otelbridge.metadata.")}
        for name in (
            "otelbridge.imported",
            "otelbridge.project.name",
            "otelbridge.checkpoint.id",
            "gen_ai.tool.description",
        ):
            kept.pop(name, None)
        place = span.trace_id, span.parent_span_id, [link.span_id for link in span.links]
        described[span_id] = kept | {"name": span.name, "place": place, "status": str(span.status)}
    return described


@needs_recent_frameworks  # older ones send a tool's arguments as their repr
def test_the_three_sources_agree(serve, receiver, model_server, tmp_path):
    model_server.script = [calls((name, {"city": "Paris"})) for name in ("weather", "book_trip", "broken")]
    agent, collected = (
        tool_loop(model_server.chat(), [weather, book_trip, broken]),
        RunCollectorCallbackHandler(_schema_format="original+chat"),
    )
    config = on_thread("t", assistant_id="travel") | {"callbacks": [collected]}
    with Receiver() as direct:
        sidecar = serve(**receiver.env)
        client = langsmith.Client(sidecar.url, api_key="unused")
        with otelbridge.instrument(endpoint=direct.url), langsmith.tracing_context(enabled=True, client=client):
            agent.invoke(ask("Plan a trip."), config)
            with pytest.raises(LookupError):
                agent.invoke(Command(resume=True), config)
        client.flush()
        receiver.wait_for(len(direct.spans))  # an old client's `flush` can return early
        sidecar.stop()

    (dump := tmp_path / "runs.jsonl").write_text("\n".join(map(as_json, collected.traced_runs)))
    with Receiver() as imported:
        assert CliRunner().invoke(main, ["import", str(dump), "--endpoint", imported.url]).exit_code == 0

    expected = essentials(direct.spans)
    assert {span.outcome for span in direct.spans} == {"success", "interrupted", "error"}
    assert essentials(receiver.spans) == expected
    assert essentials(imported.spans) == expected


def as_json(run):
    """A run and its descendants, as the client serialises them."""

    def nested(run):
        fields = ("id", "trace_id", "name", "run_type", "start_time", "end_time", "inputs", "outputs", "error", "extra")
        return {name: getattr(run, name) for name in (*fields, "tags")} | {
            "child_runs": list(map(nested, run.child_runs))
        }

    return dumps_json(nested(run)).decode()
