"""`--forward`, against a stand-in for LangSmith."""

import json
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import langsmith
import pytest

from otelbridge import semconv
from otelbridge.settings import SettingError
from otelbridge.sidecar.config import load_config
from tests.sidecar.harness import both, multipart, recorded, run
from tests.support.ports import free_port
from tests.support.receiver import wait_until

Request = namedtuple("Request", "method path body headers")
DATASET = {"id": "0b1c2d3e-0000-4000-8000-000000000001", "name": "golden", "created_at": "2027-01-01T00:00:00Z"}
EXAMPLE = DATASET | {"dataset_id": DATASET["id"], "inputs": {"question": "2 + 2"}, "outputs": {"answer": "4"}}
EXPERIMENT = DATASET | {"name": "trial", "tenant_id": DATASET["id"], "reference_dataset_id": DATASET["id"]}


def reply_to(path):
    known = {"/datasets": [DATASET], "/examples": [EXAMPLE], "/sessions": EXPERIMENT}
    return next((known[name] for name in known if name in path), {"version": "0.9.0", "instance_flags": {}})


@pytest.fixture
def upstream():
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.awake.wait()
            if (status := server.status) == 200 and not self.path.endswith("/info"):
                server.taken.append(Request(self.command, self.path, body, self.headers))
            reply = json.dumps(reply_to(self.path))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply.encode())

        do_GET = do_POST = do_PATCH = answer

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.taken, server.awake = 200, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *arguments: None
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


def test_both_sides_get_everything_and_other_calls_keep_working(serve, receiver, upstream):
    sidecar = serve("--forward", upstream.url + "/api/v1", **receiver.env)
    for prefix in ("", "/api/v1"):  # a repeat is forwarded once
        sidecar.replay("py-attachment-feedback", prefix)
    client = langsmith.Client(sidecar.url, api_key="theirs", auto_batch_tracing=False)
    assert client.read_dataset(dataset_name="golden & co").name == "golden"
    assert (client.info.version, client.info.instance_flags) == ("0.9.0", {})
    sidecar.stop()

    copies = [request for request in upstream.taken if request.method == "POST"]
    (call,) = (request for request in upstream.taken if "datasets" in request.path)
    sent = [(f"/api/v1{path}", body) for method, path, body, _ in recorded("py-attachment-feedback") if body]
    assert sorted((copy.path, copy.body) for copy in copies) == sorted(sent)
    assert {copy.headers["x-api-key"] for copy in copies} == {"test-key"}
    assert (call.path.startswith("/api/v1/datasets?"), "golden+%26+co" in call.path) == (True, True)
    assert len(receiver.spans) == 7


def test_what_only_langsmith_can_answer_goes_there(serve, upstream):
    calls = [
        ("GET", "/feedback?run=1", b""),
        ("GET", "/runs/1", b""),
        ("POST", "/runs/query", b'{"trace": "1"}'),
        ("PATCH", "/sessions/a%2Fb", b'{"end_time": null}'),
        ("POST", "/feedback", b'{"session_id": "1", "run_id": null, "key": "mean score"}'),
    ]
    sidecar = serve("--forward", upstream.url)
    assert [sidecar.request(method, path, body or None).status for method, path, body in calls] == [200] * 4 + [202]
    assert sidecar.metric("dropped_total", reason="bad_run") == 0
    sidecar.stop()
    assert [request[:3] for request in upstream.taken] == calls


def test_evaluate_works_and_both_sides_get_its_runs_and_scores(serve, receiver, upstream):
    def answer(inputs):
        return {"answer": "4"}

    def correct(outputs, reference_outputs):
        return outputs == reference_outputs

    sidecar = serve("--forward", upstream.url, **receiver.env)
    client = langsmith.Client(sidecar.url, api_key="theirs")
    (row,) = langsmith.evaluate(answer, data="golden", evaluators=[correct], client=client)
    client.flush()
    wait_until(lambda: any(semconv.FEEDBACK_RUN_ID in span.attributes for span in receiver.spans))
    sidecar.stop()

    assert row["evaluation_results"]["results"][0].score is True
    forwarded = b"".join(request.body for request in upstream.taken)
    assert (str(row["run"].id).encode() in forwarded, b'"key":"correct"' in forwarded) == (True, True)
    scored = {span.attributes.get(semconv.FEEDBACK_RUN_ID) for span in receiver.spans}
    assert str(row["run"].id) in scored & {span.attributes.get(semconv.RUN_ID) for span in receiver.spans}


def test_without_it_other_calls_say_so(sidecar):
    client = langsmith.Client(sidecar.url, api_key="unused", auto_batch_tracing=False)
    for call in (lambda: client.read_dataset(dataset_name="golden"), lambda: client.pull_prompt_commit("greeting")):
        with pytest.raises(langsmith.utils.LangSmithError, match="otelbridge serve --forward"):
            call()


@pytest.mark.parametrize("trouble", [503, "hang"])
def test_an_outage_of_langsmith_holds_nothing_up(serve, receiver, upstream, trouble):
    upstream.awake.clear() if trouble == "hang" else setattr(upstream, "status", trouble)
    sidecar = serve("--forward", upstream.url, **receiver.env)
    assert sidecar.request("GET", "/info").json()["version"] == "0.13.0"
    assert [sidecar.send(both(run())).status for _ in range(6)] == [202] * 6
    receiver.wait_for(6)
    assert (upstream.taken, sidecar.metric("forward_pending")) == ([], 6)
    upstream.status = 200
    upstream.awake.set()
    wait_until(lambda: len(upstream.taken) == 6)
    assert sidecar.metric("forward_dropped_total") == 0


def test_a_full_sidecar_does_not_hold_langsmith_up(serve, receiver, upstream):
    sidecar = serve("--forward", upstream.url, **receiver.env, OTELBRIDGE_SPOOL_MB="0")
    operations = both(run())
    assert [sidecar.send(operations).status for _ in range(3)] == [503] * 3
    sidecar.stop()
    assert [request.body for request in upstream.taken] == [multipart(operations)]


def test_copies_that_are_refused_or_find_no_room_are_counted(serve, receiver, upstream):
    upstream.status = 403
    sidecar = serve("--forward", upstream.url, **receiver.env)
    sidecar.send(both(run()))
    wait_until(lambda: sidecar.metric("forward_dropped_total") == 1)
    upstream.status = 503
    for _ in range(7):
        assert sidecar.send([("post", run(serialized=b" " * 10 * 1024 * 1024))]).status == 202
    assert (sidecar.metric("forward_pending"), sidecar.metric("forward_dropped_total")) == (6, 2)
    assert len(receiver.wait_for(8)) == 8


def test_the_sidecars_key_is_swapped_for_langsmiths(serve, receiver, upstream, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_FORWARD_API_KEY", "theirs")
    with pytest.raises(SettingError, match="any caller"):
        load_config("127.0.0.1", 0, upstream.url)
    sidecar = serve("--forward", upstream.url, **receiver.env, OTELBRIDGE_API_KEY="ours")
    assert [sidecar.send(both(run()), **{"X-Api-Key": key}).status for key in ("ours", "other")] == [202, 401]
    sidecar.stop()
    assert [request.headers.get_all("x-api-key") for request in upstream.taken] == [["theirs"]]


def test_an_unreachable_langsmith_is_named(serve):
    sidecar = serve("--forward", url := f"http://127.0.0.1:{free_port()}")
    reply = sidecar.request("GET", "/datasets")
    assert (reply.status, url in reply.json()["detail"]) == (502, True)
