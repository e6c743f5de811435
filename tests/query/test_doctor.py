import pytest

from tests.support.ports import free_port
from tests.support.receiver import Receiver


def diagnosis(backend, endpoint=None):
    backend.service = "otelbridge-doctor"
    report = backend.json("doctor", "--wait=0", "--endpoint", endpoint or backend.endpoint, exit_code=1)
    (problem,) = (check["message"] for check in report["checks"] if check["status"] == "problem")
    return problem


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_a_closed_port(local, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    assert "Nothing listens on that port" in diagnosis(local, f"http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(("spoken", "used"), [("grpc", "http/protobuf"), ("http/protobuf", "grpc")])
def test_the_wrong_protocol(local, monkeypatch, spoken, used):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", used)
    with Receiver(spoken) as receiver:
        assert f"OTEL_EXPORTER_OTLP_PROTOCOL={spoken}" in diagnosis(local, receiver.url)


def test_authentication(local, receiver, monkeypatch):
    receiver.key = "right"
    assert "wants authentication" in diagnosis(local, receiver.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=opensesame")
    assert "refused the credentials" in (message := diagnosis(local, receiver.url))
    assert "opensesame" not in message


def test_sending_and_reading_in_different_places(local, tempo, receiver):
    assert "Spans go to the local store" in diagnosis(tempo, "local")
    assert "did not reach Tempo" in diagnosis(tempo, receiver.url)
    assert "was not read back" in local.cli("doctor", "--endpoint", receiver.url).output


def test_attributes_being_cut(tempo, monkeypatch):
    def cut(span):
        for attribute in span.proto.attributes:
            if len(attribute.value.string_value) > 2048:
                attribute.value.string_value = attribute.value.string_value[:2048]
        return span

    tempo.server.on_arrival = cut
    assert "Attributes are cut at 2,048 bytes" in diagnosis(tempo)
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "2048")
    assert "2,048 bytes came back whole" in tempo.cli("doctor", "--endpoint", tempo.endpoint).output


def test_large_spans_being_dropped(new_jaeger):
    new_jaeger.server.on_arrival = lambda span: span if span.proto.ByteSize() < 10_000 else None
    assert "was dropped" in diagnosis(new_jaeger)


def test_tracing_that_is_switched_off(local, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert "turns tracing off" in diagnosis(local)
