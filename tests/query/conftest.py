"""`backend` runs a test on each place that spans can be read from.

To add a real Tempo, set OTELBRIDGE_TEST_TEMPO to its query URL and OTELBRIDGE_TEST_TEMPO_OTLP to its OTLP/HTTP URL.
"""

import json
import os
from dataclasses import dataclass, field
from uuid import uuid4

import pytest
from click.testing import CliRunner

import otelbridge
from otelbridge.cli import main
from otelbridge.delivery.destinations import transport_for
from otelbridge.delivery.transport import Verdict
from otelbridge.settings import load_settings
from tests.query.conversations import MINUTE, ago, request_of, turn
from tests.query.stand_ins import NewJaeger, Tempo
from tests.support.backends import jaeger
from tests.support.receiver import wait_until

_REAL = ["memory", "badger", *(["real-tempo"] if "OTELBRIDGE_TEST_TEMPO" in os.environ else [])]


@dataclass
class Backend:
    """Real servers are shared between tests, so each test writes and reads under service names of its own."""

    endpoint: str = "local"
    source: dict = field(default_factory=dict)
    server: object = None
    is_slow: bool = False
    service: str = field(default_factory=lambda: f"app-{uuid4().hex[:8]}")

    @property
    def services(self):
        return [self.service, f"{self.service}-other"]

    def send(self, spans, *, other_service=False):
        transport = transport_for(load_settings(endpoint=self.endpoint))
        for start in range(0, len(spans), 500):
            reply = transport(request_of(spans[start : start + 500], self.services[other_service]))
            assert reply.verdict is Verdict.ACCEPTED, reply
        self.settle()

    def settle(self):
        if self.is_slow:
            marker = Backend(self.endpoint, self.source)
            marker.send(turn(marker.service, start_ns=ago(MINUTE // 60)))
            wait_until(lambda: marker.connect(since="1h").threads())

    def instrument(self, **options):
        return otelbridge.instrument(endpoint=self.endpoint, service_name=self.service, **options)

    def connect(self, **options):
        return otelbridge.connect(**self.source, **{"services": self.services} | options)

    def cli(self, *arguments, exit_code=0):
        source = [f"--{name}={url}" for name, url in self.source.items()]
        source += [f"--service={service}" for service in self.services]
        result = CliRunner().invoke(main, [*arguments, *source], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def memory(tmp_path_factory):
    with jaeger(tmp_path_factory.mktemp("memory")) as server:
        yield server


@pytest.fixture(scope="session")
def badger(tmp_path_factory):
    with jaeger(tmp_path_factory.mktemp("badger"), "badger") as server:
        yield server


@pytest.fixture
def local():
    return Backend()


@pytest.fixture
def tempo():
    with Tempo() as server:
        yield Backend(server.url, {"tempo": server.url}, server)


@pytest.fixture
def new_jaeger():
    with NewJaeger() as server:
        yield Backend(server.url, {"jaeger": server.url}, server)


@pytest.fixture(params=["local", "tempo", "new_jaeger", *(pytest.param(p, marks=pytest.mark.backends) for p in _REAL)])
def backend(request):
    if request.param == "real-tempo":
        url, otlp = os.environ["OTELBRIDGE_TEST_TEMPO"], os.environ["OTELBRIDGE_TEST_TEMPO_OTLP"]
        return Backend(otlp, {"tempo": url}, is_slow=True)
    found = request.getfixturevalue(request.param)
    return Backend(found.http, {"jaeger": found.query}) if request.param in _REAL else found
