"""The application is never hurt: not by our patches, our bugs or our memory."""

import gc
import inspect
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest
from blockbuster import blockbuster_ctx
from langchain_core.callbacks import CallbackManager
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Command, interrupt

import otelbridge
from otelbridge import diagnostics
from otelbridge.mapping import TraceMapper
from otelbridge.run import Run
from otelbridge.sources.inprocess import recorder
from tests.support import processes
from tests.support.agents import on_thread, pipeline

FRAMEWORKS = ("langchain_core", "langgraph", "langsmith")


def unchanged(state):
    return state


def everything_patchable():
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(FRAMEWORKS)]
    owners = modules + [value for module in modules for value in vars(module).values() if isinstance(value, type)]
    found = {(id(owner), name): value for owner in owners for name, value in vars(owner).items() if callable(value)}
    return found | {"exit": os._exit, "sigterm": signal.getsignal(signal.SIGTERM)}


def test_shutdown_undoes_every_patch(receiver):
    otelbridge.instrument(endpoint=receiver.url).shutdown()  # loads the modules
    before = everything_patchable()
    with otelbridge.instrument(endpoint=receiver.url):
        assert sum(value is not before.get(key, value) for key, value in everything_patchable().items()) > 30
    assert everything_patchable() == before
    assert CallbackManager.configure().handlers == []


def test_instrumenting_twice_doubles_nothing(receiver):
    with otelbridge.instrument(endpoint=receiver.url) as bridge:
        assert otelbridge.instrument(endpoint=receiver.url) is bridge
        RunnableLambda(str).invoke(1)
    assert len(receiver.spans) == 1


def test_moved_targets_cost_one_warning_and_tracing_goes_on(receiver, monkeypatch, caplog):
    with monkeypatch.context() as moved:
        moved.delattr(PregelLoop, "_first")
        moved.delattr("langchain_core.runnables.config._set_config_context")
        bridge = otelbridge.instrument(endpoint=receiver.url)
    with bridge:
        pipeline(("node", unchanged)).invoke({})
    (warning,) = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert "PregelLoop._first" in warning
    assert "_set_config_context" in warning
    assert receiver.spans.one("graph")["otelbridge.run.role"] == "graph"


def test_a_bug_of_ours_is_contained_and_counted(app, monkeypatch):
    monkeypatch.setattr(TraceMapper, "map", lambda *args: 1 / 0)
    assert RunnableLambda(str).invoke(1) == "1"
    assert not app.bridge.flush()
    assert app.bridge.stats()["dropped"] == {"internal_error": 1}
    assert diagnostics.internal_errors.total() == 1
    diagnostics.internal_errors.clear()
    app.receiver.payloads.clear()


def test_nothing_is_kept_of_finished_runs_and_abandoned_streams(receiver):
    def count_runs():
        gc.collect()
        return sum(type(each) is Run for each in gc.get_objects())

    model, graph, before = (
        FakeListChatModel(responses=["hello"]),
        pipeline(("a", unchanged), ("b", unchanged)),
        count_runs(),
    )
    with otelbridge.instrument(endpoint=receiver.url) as bridge:
        for _ in range(200):
            graph.invoke({})
            next(graph.stream({}))
            next(model.stream("hi"))
        gc.collect()
        assert bridge.flush()
        assert count_runs() == before
    assert len(receiver.spans.having("otelbridge.run.outcome", "cancelled")) == 400


def test_runs_that_never_end_are_bounded_and_go_out_as_incomplete(app, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_OPEN", 10)
    for _ in range(25):
        CallbackManager.configure().on_chain_start(None, {}, run_id=uuid4(), name="forgotten")
    assert [span.outcome for span in app.spans()] == ["incomplete"] * 15


async def test_nothing_is_lost_where_blocking_calls_raise_as_under_langgraph_dev(app):
    async def ask(state):
        interrupt("?")

    graph = pipeline(ask, checkpointer=InMemorySaver())
    with blockbuster_ctx():
        for thread in range(20):
            await graph.ainvoke({"x": 1}, on_thread(thread))
            await graph.ainvoke(Command(resume=1), on_thread(thread))
    assert [len(root.proto.links) for root in app.spans().roots] == [0, 1] * 20


@pytest.mark.parametrize("name", otelbridge.__all__)
def test_public_names_are_listed_and_their_signatures_can_be_read(name):
    assert name in dir(otelbridge)
    public = getattr(otelbridge, name)
    methods = [method for _, method in inspect.getmembers(public, inspect.isfunction)]
    for function in methods if inspect.isclass(public) else [public]:
        assert inspect.signature(function).parameters  # raises if an annotation names what is not there


def test_importing_is_light_and_the_core_needs_no_langchain(tmp_path, receiver):
    script = """if True:
        import sys, otelbridge
        assert not [name for name in sys.modules if name.startswith(("opentelemetry", "lang", "grpc", "msgspec"))]
        sys.modules.update(dict.fromkeys(["langchain_core", "langgraph", "langsmith"]))
        assert otelbridge.instrument().flush()
    """
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | receiver.env).returncode == 0


MIXED = """
from langsmith import traceable, trace
otelbridge.instrument()

@traceable
def inner():
    with trace("block"):
        work("leaf")

traceable(name="outer")(lambda: RunnableLambda(lambda _: inner(), name="chain").invoke(1))()
time.sleep(0.5)
"""


@pytest.mark.parametrize("langsmith_on", [False, True])
def test_langsmith_hears_of_runs_only_if_the_application_traces_to_it(tmp_path, receiver, langsmith_on):
    with LangSmith() as langsmith:
        env = {"LANGSMITH_ENDPOINT": langsmith.url, "LANGSMITH_API_KEY": "unused", **receiver.env}
        processes.run(tmp_path, MIXED, env | {"LANGSMITH_TRACING": str(langsmith_on).lower()})
    assert receiver.spans.paths()[-1] == "outer > chain > inner > block > leaf"
    assert len(receiver.spans) == 5
    assert sorted(langsmith.posted) == sorted(span["otelbridge.run.id"] for span in receiver.spans) * langsmith_on
    assert bool(langsmith.requests) == langsmith_on


class LangSmith(ThreadingHTTPServer):
    """Notes which runs a real LangSmith client posts."""

    def __init__(self):
        requests, posted = self.requests, self.posted = [], []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                posted.extend(re.findall(r'name="post\.([-\w]{36})"', body.decode()))
                if self.path.endswith("/batch"):  # older clients
                    posted.extend(run["id"] for run in json.loads(body).get("post", []))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"{}")

            do_POST = do_GET

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
