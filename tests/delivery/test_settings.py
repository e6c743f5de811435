"""The standard variables mean what the specification says, and a bad one fails at start-up by name."""

from uuid import UUID

import pytest
import trustme
from langchain_core.runnables import RunnableLambda
from langsmith import traceable
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, get_current_span, use_span

import otelbridge
from otelbridge.ids import span_id_of
from tests.support.agents import on_thread, pipeline
from tests.support.receiver import Receiver


@pytest.fixture
def env(monkeypatch):
    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_all


def export_one(timeout=30, **options):
    with otelbridge.instrument(**options) as bridge:
        RunnableLambda(str).invoke(1)
        return bridge.flush(timeout)


def test_headers_compression_and_resource(receiver, env):
    env(
        OTEL_EXPORTER_OTLP_HEADERS="ignored=1",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS="X-Team=a%20b,other=c=d",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_RESOURCE_ATTRIBUTES="service.name=overridden,deployment.environment.name=test",
        OTEL_SERVICE_NAME="shop",
    )
    assert export_one()
    (headers,), (span,) = receiver.headers, receiver.spans
    assert (headers["x-team"], headers["other"], "ignored" in headers) == ("a b", "c=d", False)
    assert receiver.protocol == "grpc" or headers["content-encoding"] == "gzip"
    assert (span.resource["service.name"], span.resource["deployment.environment.name"]) == ("shop", "test")


def test_the_traces_endpoint_is_used_as_written_and_an_argument_wins(env):
    with Receiver() as receiver:
        env(OTEL_EXPORTER_OTLP_ENDPOINT=f"{receiver.url}/base/")
        export_one()
        env(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{receiver.url}/exact")
        export_one()
        export_one(endpoint=f"{receiver.url}/v1/traces", service_name="chosen")
        assert receiver.paths == ["/base/v1/traces", "/exact", "/v1/traces"]
        assert receiver.spans[-1].resource["service.name"] == "chosen"


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_mutual_tls(env, tmp_path, protocol):
    authority = trustme.CA()
    client = authority.issue_cert("client.test")
    for name, pem in {
        "ca": authority.cert_pem,
        "cert": client.cert_chain_pems[0],
        "key": client.private_key_pem,
    }.items():
        pem.write_to_path(tmp_path / name)
    with Receiver(protocol, tls=authority) as receiver:
        env(**receiver.env)
        assert not export_one(timeout=0.5)
        env(OTEL_EXPORTER_OTLP_CERTIFICATE=tmp_path / "ca")
        assert not export_one(timeout=0.5)
        env(OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=tmp_path / "cert", OTEL_EXPORTER_OTLP_CLIENT_KEY=tmp_path / "key")
        assert export_one()
        assert len(receiver.spans) == 1


@pytest.mark.parametrize(
    "setting", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_TRACES_SAMPLER": "always_off"}]
)
def test_switched_off(receiver, env, setting):
    env(**setting)
    assert export_one()
    assert not receiver.spans


def test_a_length_limit_keeps_json_valid(receiver, env):
    env(OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=1000)
    with otelbridge.instrument():
        RunnableLambda(str).invoke({"text": "字" * 5000, "rows": [{"n": n} for n in range(5000)]})
    assert 500 < max(len(str(value).encode()) for value in receiver.spans[0].attributes.values()) <= 1000


def test_ids_derive_from_the_run(receiver):
    export_one()
    (span,) = receiver.spans
    run_id = UUID(span["otelbridge.run.id"])
    assert (span.proto.trace_id, span.proto.span_id) == (run_id.bytes, span_id_of(run_id))
    assert span_id_of(UUID(int=1)).hex() == "4152418f75dd93bb"


def test_a_thread_is_sampled_whole_or_not_at_all(receiver, env):
    env(OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG=0.5)
    graph, flags = (
        pipeline(("node", lambda _: flags.append(get_current_span().get_span_context().trace_flags.sampled))),
        [],
    )

    @traceable
    def wrapper(thread):
        RunnableLambda(str, name="before").invoke(1)
        graph.invoke({}, on_thread(thread))

    with otelbridge.instrument():
        for thread in range(40):
            graph.invoke({}, on_thread(thread))
            wrapper(thread)
    spans = receiver.spans
    kept = {span["otelbridge.thread.id"] for span in spans.roots}
    assert 10 < len(kept) < 30
    assert len(spans) == 6 * len(kept)
    assert flags == [str(thread) in kept for thread in range(40) for _ in range(2)]


@pytest.mark.parametrize("sampled", [False, True])
def test_sampling_follows_an_ambient_parent(receiver, env, sampled):
    env(OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG=0 if sampled else 1)
    with use_span(NonRecordingSpan(SpanContext(7, 9, is_remote=True, trace_flags=TraceFlags(sampled)))):
        export_one()
    found = [(span.proto.trace_id, span.proto.parent_span_id) for span in receiver.spans]
    assert found == [((7).to_bytes(16), (9).to_bytes(8))] * sampled


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team=shop,production"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:port"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://user:s3cret@127.0.0.1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "thrift"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "s3cret"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=s3cret%0D%0Ab: c"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zip"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "alone.pem"),
        ("OTEL_TRACES_SAMPLER", "sometimes"),
        ("OTEL_TRACES_SAMPLER_ARG", "50"),
        ("OTELBRIDGE_CAPTURE_CONTENT", "nope"),
        ("OTELBRIDGE_SPOOL_MB", "-1"),
        ("OTELBRIDGE_PRICES", "missing.json"),
        ("OTELBRIDGE_CONTENT_STORE", "nosuchscheme://bucket"),
    ],
)
def test_a_bad_setting_is_named_and_never_quotes_a_secret(env, name, value):
    env(**{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9", "OTEL_TRACES_SAMPLER": "traceidratio", name: value})
    with pytest.raises(otelbridge.SettingError, match=name) as raised:
        otelbridge.instrument()
    assert "s3cret" not in str(raised.value)
