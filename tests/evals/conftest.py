import json
import sys
from contextlib import contextmanager

import langsmith
import pytest

from tests.query.conftest import backend, badger, local, memory, new_jaeger, tempo  # noqa: F401
from tests.sidecar.harness import Sidecar
from tests.support.agents import ask, on_thread, tool_loop


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    """Loading an evaluator changes the import path and the environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")
    yield
    sys.modules.pop("judges", None)


@pytest.fixture
def converse(model_server):
    """Asks a real agent, which looks up the weather before each answer. Returns the thread as it was recorded."""

    def converse(place, thread, *questions, agent=None, **options):
        agent = agent or tool_loop(model_server.chat(temperature=0.2))
        with place.instrument(**options) as bridge:
            for question in questions:
                agent.invoke(ask(question), on_thread(thread, assistant_id="forecaster"))
            assert bridge.flush()
        place.settle()
        return place.connect().thread(thread)

    return converse


@pytest.fixture
def sidecar_of(tmp_path):
    """Gives a LangSmith client. By the end of the block, what it sent is in the backend."""

    @contextmanager
    def sidecar_of(place):
        sidecar = Sidecar(tmp_path, f"--endpoint={place.endpoint}", OTEL_SERVICE_NAME=place.service).start()
        try:
            # An old client's `flush` does not wait for a batch that is on its way.
            yield langsmith.Client(api_url=sidecar.url, api_key="unused", auto_batch_tracing=False)
            sidecar.stop()
        finally:
            sidecar.kill()
        place.settle()

    return sidecar_of


@pytest.fixture
def exported():
    def exported(place, *arguments, **options):
        return [json.loads(line) for line in place.cli("dataset", *arguments, **options).stdout.splitlines()]

    return exported
