import logging

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import otelbridge


class App:
    """An application with a tracer of its own, instrumented by one of the two routes."""

    def __init__(self, route, receiver):
        self.route, self.receiver, self.bridge = route, receiver, None
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
        self.span = self.provider.get_tracer("app").start_as_current_span

    def instrument(self, **options):
        target = {"endpoint": self.receiver.url} if self.route == "own" else {"tracer_provider": self.provider}
        self.bridge = otelbridge.instrument(**target, **options)

    def spans(self):
        assert self.bridge.flush()
        assert self.provider.force_flush()
        return self.receiver.spans


@pytest.fixture(params=["own", "provider"])
def app(request, receiver, caplog):
    app = App(request.param, receiver)
    app.instrument()
    yield app
    app.bridge.shutdown()
    app.provider.shutdown()
    complaints = [record for record in caplog.get_records("call") if record.levelno >= logging.WARNING]
    assert not [each.getMessage() for each in complaints if each.name.startswith(("opentelemetry", "langchain_core"))]


@pytest.fixture
def model(model_server):
    return model_server.chat()
