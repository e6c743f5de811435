import os

import pytest
from hypothesis import HealthCheck, settings

from otelbridge import diagnostics
from tests.support.model import ModelServer
from tests.support.receiver import Receiver

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

NOWHERE = "http://127.0.0.1:9"
_FOREIGN = ("OTEL_", "OTELBRIDGE_", "LANGSMITH_", "LANGCHAIN_", "OPENAI_")

for _name in [name for name in os.environ if name.startswith(_FOREIGN) and not name.startswith("OTELBRIDGE_TEST_")]:
    del os.environ[_name]
os.environ |= {"LANGSMITH_ENDPOINT": NOWHERE, "OPENAI_BASE_URL": NOWHERE}


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(autouse=True)
def _no_contained_errors():
    """What production contains and logs, a test must not cause."""
    diagnostics.internal_errors.clear()
    diagnostics._last_logged.clear()
    yield
    assert not diagnostics.internal_errors, "\n".join(diagnostics.internal_errors)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def model_server():
    with ModelServer() as server:
        yield server
