"""Real clients, through the sidecar, to real Jaeger. scripts/setup-clients installs them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from tests.support import backends
from tests.support.ports import free_port
from tests.support.receiver import wait_until

pytestmark = pytest.mark.backends

APPS = Path(__file__).parent / "clients"
CLIENTS = backends.CACHE / "clients"
PYTHON_APP = """
from langgraph.types import Command
from tests.support.agents import ask, book_trip, on_thread, tool_loop
from tests.support.model import chat_model
import sys

agent = tool_loop(chat_model(sys.argv[1]), [book_trip])
agent.invoke(ask("Book it."), on_thread("live"))
agent.invoke(Command(resume=True), on_thread("live"))
"""


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with backends.jaeger(tmp_path_factory.mktemp("jaeger")) as running:
        yield running


@pytest.fixture
def through(serve, jaeger, request):
    """A sidecar with a key, the environment for its clients, and a way to get its spans from Jaeger by run name."""
    sidecar, project = serve("--endpoint", jaeger.http, OTELBRIDGE_API_KEY="unused"), request.node.name

    def found():
        traces = urllib3.request("GET", f"{jaeger.query}/api/traces", fields={"service": project}).json()["data"]
        spans = sorted((span for trace in traces or () for span in trace["spans"]), key=lambda span: span["startTime"])
        return [span | {tag["key"]: tag["value"] for tag in span["tags"]} for span in spans]

    def spans():
        wait_until(lambda: not sidecar.metric("runs_pending"))
        sidecar.stop()
        assert "lost" not in sidecar.log
        named = {}
        for span in found():
            named.setdefault(span.get("otelbridge.run.name", span["operationName"]), []).append(span)
        return named

    return sidecar, os.environ | sidecar.client_env | {"LANGSMITH_PROJECT": project}, spans


def launch(command, env, **options):
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, **options)
    assert (result.returncode, result.stderr) == (0, "")


def assert_resumed(turns, waiting_on):
    paused, resumed = turns
    assert (paused["otelbridge.run.outcome"], paused.get("error")) == ("interrupted", None)
    assert json.loads(paused["otelbridge.graph.interrupts"]) == [waiting_on]
    assert [reference["spanID"] for reference in resumed["references"]] == [paused["spanID"]]


def threads(named):
    return {span.get("otelbridge.thread.id") for spans in named.values() for span in spans}


def test_python(through, model_server):
    _, env, spans = through
    launch([sys.executable, "-c", PYTHON_APP, model_server.url], env, cwd=Path(__file__).parents[2])
    assert_resumed((named := spans())["assistant"], "Book Paris?")
    assert [span["gen_ai.usage.input_tokens"] for span in named["ChatOpenAI"]] == [100, 100]
    assert threads(named) == {"live"}


def test_javascript(through, tmp_path):
    _, env, spans = through
    (tmp_path / "node_modules").symlink_to(CLIENTS / "js" / "node_modules")
    launch(["node", shutil.copy(APPS / "app.mjs", tmp_path)], env)
    assert_resumed((named := spans())["booking"], {"question": "Shall I book it?"})
    assert {name for name, found in named.items() if any(span.get("error") for span in found)} == {"finish", "booking"}
    assert named["hand_off"][0]["otelbridge.run.outcome"] == "success"
    assert (named["finish"][0]["error.type"], named["words"][0]["otelbridge.run.outcome"]) == (
        "RangeError",
        "cancelled",
    )
    assert "A trip to Paris" in named["FakeListChatModel"][0]["gen_ai.input.messages"]
    assert named["feedback helpful"][0]["references"][0]["spanID"] == named["words"][0]["spanID"]
    assert threads(named) == {"live"}


def test_old_python(through):
    _, env, spans = through
    launch([CLIENTS / "old/bin/python", APPS / "old_app.py"], env | {"LANGCHAIN_TRACING_V2": "true"})
    named = spans()
    assert named.keys() == {"answer", "look_up", "FakeListChatModel", "feedback helpful"}
    assert (named["look_up"][0]["otelbridge.run.type"], named["look_up"][0]["error.type"]) == ("tool", "KeyError")
    assert named["FakeListChatModel"][0]["gen_ai.request.stream"]
    assert threads(named) == {"live"}


def test_langgraph_dev(through, tmp_path):
    sidecar, env, spans = through
    shutil.copy(APPS / "served_graph.py", tmp_path)
    config = {"dependencies": ["."], "graphs": {"support": "./served_graph.py:graph"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    env |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGCHAIN_ENDPOINT": sidecar.url}
    # Whatever else it might call goes to a closed port.
    env |= dict.fromkeys(["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"], "http://127.0.0.1:9")
    env |= dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1,localhost")
    port = free_port()
    command = [CLIENTS / "server/bin/langgraph", "dev", "--no-browser", "--no-reload", "--port", str(port)]

    def call(path, **body):
        return urllib3.request("POST", f"http://127.0.0.1:{port}{path}", json=body, timeout=60).json()

    with backends.running(command, tmp_path / "server.log", [port], env=env, cwd=tmp_path):
        thread = call("/threads")["thread_id"]
        call(f"/threads/{thread}/runs/wait", assistant_id="support", input={"messages": [["user", "Hello"]]})
        call(f"/threads/{thread}/runs/wait", assistant_id="support", command={"resume": "yes"})
        wait_until(lambda: sidecar.metric("runs_received_total") == 4 and not sidecar.metric("runs_pending"))
    assert_resumed((named := spans())["support"], "Go ahead?")
    assert (threads(named), named["support"][0]["gen_ai.operation.name"]) == ({thread}, "invoke_agent")
