"""Bad input is refused clearly and costs nothing else."""

import gzip
import json
import socket
from compression import zstd

import pytest

from otelbridge.settings import SettingError
from otelbridge.sidecar.config import load_config
from otelbridge.sources.langsmith.bodies import BadBody, batch_items, decompressed
from tests.sidecar.harness import MULTIPART, both, multipart, patch, post, run

MB = 1024 * 1024


def test_every_encoding(sidecar, receiver):
    for encoding, compress in (("gzip", gzip.compress), ("zstd", zstd.compress), ("identity", bytes)):
        body = multipart(both(run(encoding)))
        frames = [compress(body[:100]), compress(body[100:])]
        headers = {"Content-Type": MULTIPART, "Content-Encoding": encoding}
        assert sidecar.request("POST", "/runs/multipart", iter(frames), headers, chunked=True).status == 202
    assert receiver.wait_for(3).paths() == ["gzip", "identity", "zstd"]


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
@pytest.mark.parametrize("size", [0, 8 * MB, 16 * MB + 256])
def test_frames_of_any_size_decompress_whole_or_not_at_all(encoding, compress, size):
    frame = compress(text := bytes(range(256)) * (size // 256))
    assert decompressed(frame * 2, encoding) == text * 2
    for damaged in (frame[:-1], frame + b"junk"):
        with pytest.raises(BadBody, match="not valid"):
            decompressed(damaged, encoding)


def test_bad_bodies_are_refused_with_their_cause_in_bounded_memory(sidecar):
    megabyte = b" " * MB
    for path, body, headers, status, cause in [
        ("/runs/multipart", zstd.compress(megabyte * 200) * 50, {"Content-Encoding": "zstd"}, 413, "128 MB"),
        ("/runs/batch", gzip.compress(megabyte * 4) * 250, {"Content-Encoding": "gzip"}, 413, "128 MB"),
        ("/runs", zstd.compress(b" ") * 100_000, {"Content-Encoding": "zstd"}, 413, "64 zstd frames"),
        ("/runs", zstd.compress(b"{}")[:-1], {"Content-Encoding": "zstd"}, 400, "not valid zstd"),
        ("/runs", iter([megabyte] * 65), {}, 413, "64 MB"),
        ("/runs", b"{}", {"Content-Encoding": "br"}, 415, "zstd or gzip"),
        ("/runs", b"{}", {"Content-Encoding": "zstd"}, 400, "not valid zstd"),
        ("/runs", b"[" * 100_000 + b"}", {}, 422, "nested more than 128"),
        ("/runs", b'{"inputs": [' + b"[]," * 5_000_000 + b"[]]}", {}, 422, "no id"),
        ("/runs/batch", b'{"post":[' + b"[" * 100_000, {}, 400, "nested more than 128"),
        ("/runs/batch", b'{"post":[' + b"1," * 200_000 + b"1]}", {}, 413, "100,000"),
        ("/runs/batch", b"[]", {}, 400, "must look like"),
        ("/runs/batch", b'{"post": {"id": 1}}', {}, 400, "must look like"),
        ("/runs/multipart", b"", {}, 400, "with a boundary"),
        ("/runs/multipart", multipart(both(run()))[:-20], {"Content-Type": MULTIPART}, 400, "closing boundary"),
        ("/runs/multipart", b"\r\n--b0undary" * 200_000, {"Content-Type": MULTIPART}, 413, "100,000 parts"),
    ]:
        reply = sidecar.request("POST", path, body, headers)
        assert (reply.status, cause in reply.json()["detail"]) == (status, True), reply.data
    assert sidecar.metric("dropped_total", reason="bad_request") == 14
    assert sidecar.peak_megabytes() < 300


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(sidecar):
    with socket.create_connection(("127.0.0.1", int(sidecar.url.rpartition(":")[2])), timeout=30) as connection:
        connection.sendall(b"POST /runs HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_patch_with_too_many_values_is_refused_without_being_decoded(sidecar):
    step, wide = run(), b"{%s}" % b",".join(b'"%x":0' % number for number in range(4_000_001))
    reply = sidecar.send([("post", step), ("patch", step | {"extra": wide})])
    assert (reply.status, "more than 4,000,000 values" in reply.json()["problems"][0]) == (202, True)
    assert sidecar.peak_megabytes() < 400


def test_a_bad_run_costs_only_itself(sidecar, receiver):
    bad = [run(id="not-a-uuid"), run(start_time="yesterday"), run(extra=b"{broken")]
    reply = sidecar.send([("post", each) for each in (run("first"), *bad, run("last"))])
    assert (reply.status, len(reply.json()["problems"])) == (202, 3)
    assert receiver.wait_for(2).paths() == ["first", "last"]
    assert sidecar.metric("dropped_total", reason="bad_run") == 3
    assert f"post {bad[1]['id']}: its start_time is not" in sidecar.log


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (b'{"a": tru', "not valid JSON"),
        (b'{"a": "\xff"}', "not UTF-8"),
        (b"[" * 200 + b"]" * 200, "nested more than 128"),
        (b'{"messages":[' + b'{"a":' * 5000 + b"1" + b"}" * 5000 + b"]}", "nested more than 128"),
        (b'{"n": ' + b"9" * 5000 + b"}", "too long"),
    ],
    ids=["syntax", "encoding", "deep", "deep message", "number"],
)
def test_a_bad_value_costs_only_itself(bench, outputs, cause):
    bench.send([post(step := run(outputs=outputs)), patch(step)])
    spans = bench.wait()
    assert spans.value(spans[0], "otelbridge.run.input") == step["inputs"]
    assert cause in spans[0]["otelbridge.run.output"]
    assert (spans[0].outcome, bench.pipeline.tally.dropped) == ("success", {"bad_value": 1})


def test_what_clients_write_that_is_not_strict_json(bench):
    odd = {"nan": float("nan"), "big": 2**80, "lone": "\ud800", "text": "天气"}
    bench.send(both(run("multipart\ud800", outputs=odd, session_name="\udc00", metadata={"thread_id": "\ud800"})))
    bench.pipeline.accept(batch_items(json.dumps({"post": [run("batch", outputs=odd)], "patch": None}).encode()))
    bench.restart()
    spans = bench.wait()
    expected = {"nan": None, "big": 2**80, "lone": "\\ud800", "text": "天气"}
    assert [spans.value(span, "otelbridge.run.output") for span in spans] == [expected] * 2


def test_a_key_guards_everything_but_health_and_metrics(serve, receiver):
    sidecar = serve(**receiver.env, OTELBRIDGE_API_KEY="the-right-key")
    for headers in ({}, {"x-api-key": "a-wrong-key"}, {"x-api-key": "é"}):
        assert sidecar.send(both(run()), **headers).status == 401
        assert sidecar.request("GET", "/datasets", headers=headers).status == 401
    assert [sidecar.request("GET", path).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert sidecar.send(both(run()), **{"x-api-key": "the-right-key"}).status == 202
    sidecar.stop()
    assert len(receiver.spans) == 1
    assert "-key" not in sidecar.log


def test_without_a_key_web_pages_are_refused(sidecar):
    assert sidecar.send(both(run()), Origin="https://example.com").status == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "sidecar.internal"])
def test_listening_beyond_loopback_needs_a_key(host, monkeypatch):
    with pytest.raises(SettingError, match="OTELBRIDGE_API_KEY"):
        load_config(host, 0, None)
    monkeypatch.setenv("OTELBRIDGE_API_KEY", "the-key")
    assert "the-key" not in repr(load_config(host, 0, None))
