"""What was acknowledged is delivered: through kills, outages and trouble with the disk."""

import random
import resource
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest
import urllib3

from tests.sidecar.harness import both, comparable, patch, post, run
from tests.support.receiver import Receiver, wait_until


@pytest.fixture(params=["http/protobuf", "grpc"])
def backend(request):
    with Receiver(request.param) as receiver:
        yield receiver


def bulky(seed, size=50_000):
    return run(f"run {seed}", inputs={"text": random.Random(seed).randbytes(size // 2).hex()})


def ids(spans):
    return {span["otelbridge.run.id"] for span in spans}


def test_a_kill_loses_nothing_that_was_acknowledged(serve, backend):
    sidecar, straddling, acknowledged = serve(**backend.env), run("straddling"), set()

    def keep_sending():
        try:
            while sidecar.send(both(each := run())).status == 202:
                acknowledged.add(each["id"])
        except urllib3.exceptions.HTTPError:
            return

    assert sidecar.send([post(straddling)]).status == 202
    (sender := threading.Thread(target=keep_sending)).start()
    wait_until(lambda: backend.payloads)
    sidecar.kill()
    sender.join()
    assert sidecar.start().send([patch(straddling)]).status == 202
    sidecar.stop()

    spans = backend.spans
    assert ids(spans) > acknowledged
    assert spans.value(spans.one("straddling"), "otelbridge.run.input") == straddling["inputs"]
    assert spans.one("straddling").outcome == "success"


@pytest.mark.parametrize("trouble", ["down", "hang", 503])
def test_what_arrives_in_an_outage_is_sent_by_the_next_process(serve, backend, trouble):
    backend.down() if trouble == "down" else setattr(backend, "status", trouble)
    sidecar, runs = serve(**backend.env), [run() for _ in range(20)]
    assert [sidecar.send(both(each)).status for each in runs] == [202] * 20
    sidecar.stop()
    assert "20 spans stay on disk" in sidecar.log

    with Receiver() as elsewhere:
        serve(**elsewhere.env).stop()
        assert not elsewhere.spans
    backend.up() if trouble == "down" else setattr(backend, "status", 200)
    sidecar.start().stop()
    assert len(comparable(backend.spans)) == 20


def test_a_full_sidecar_pushes_back_and_then_delivers_everything(serve, backend):
    backend.status = 429
    sidecar, acknowledged = serve(**backend.env, OTELBRIDGE_SPOOL_MB="2"), set()
    assert sidecar.send([post(straddling := run("straddling"))]).status == 202
    for seed in range(1000):
        if (reply := sidecar.send(both(each := bulky(seed)))).status == 202:
            acknowledged.add(each["id"])
        elif sidecar.metric("spans_pending") and backend.attempts and sidecar.request("GET", "/readyz").status == 503:
            break
        else:
            wait_until(lambda: backend.attempts)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
    assert "OTELBRIDGE_SPOOL_MB" in reply.json()["detail"]
    assert sidecar.request("GET", "/healthz").status == 200
    assert sidecar.metric("spool_bytes") > 0.4 * sidecar.metric("spool_capacity_bytes")
    assert sidecar.send([patch(straddling)]).status == 202, "the end of an open trace still has room"

    backend.status = 200
    wait_until(lambda: sidecar.request("GET", "/readyz").status == 200)
    sidecar.stop()
    assert ids(backend.spans) == acknowledged | {straddling["id"]}
    assert len(backend.spans) == len(acknowledged) + 1


def test_a_wrong_backend_key_keeps_the_spans(serve, backend):
    backend.key = "right-key"
    sidecar = serve(**backend.env, OTEL_EXPORTER_OTLP_HEADERS="authorization=wrong-key")
    sidecar.send(both(run()))
    sidecar.stop()
    assert ("OTEL_EXPORTER_OTLP_HEADERS" in sidecar.log, "wrong-key" in sidecar.log) == (True, False)
    serve(**backend.env, OTEL_EXPORTER_OTLP_HEADERS="authorization=right-key").stop()
    assert len(backend.spans) == 1


def test_a_huge_result_and_partial_success(serve, backend):
    sidecar = serve(**backend.env)
    sidecar.send(both(run("before"), run("huge", run_type="tool", outputs={"output": "x" * 6_000_000}), run("after")))
    assert backend.wait_for(3).paths() == ["after", "before", "huge"]
    backend.reject = 1
    sidecar.send(both(run(), run()))
    wait_until(lambda: sidecar.metric("dropped_total", reason="partial_success") == 1)
    assert sidecar.metric("spans_exported_total") == 4


def test_a_disk_that_takes_no_more_is_refused_and_recovered_from(sidecar, receiver):
    """A limit on the size of files fails writes as a full disk does, and also for root."""
    assert sidecar.send(both(before := run())).status == 202
    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert [sidecar.send(both(bulky(seed))).status for seed in range(3)] == [503] * 3
    assert sidecar.request("GET", "/readyz").status == 503
    assert sidecar.log.count("the journal cannot be written") == 1

    resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert sidecar.request("GET", "/readyz").status == 200
    assert sidecar.send(both(after := run())).status == 202
    assert sidecar.metric("runs_received_total") == 2
    sidecar.stop()
    assert sorted(span["otelbridge.run.id"] for span in receiver.spans) == sorted([before["id"], after["id"]])


def test_a_damaged_journal_is_set_aside(sidecar, receiver, data_dir):
    sidecar.stop()
    (journal,) = data_dir.glob("journal/*.sqlite")
    journal.write_bytes(b"not a database" * 100)
    assert sidecar.start().send(both(run())).status == 202
    assert sidecar.metric("dropped_total", reason="journal_damaged") == 1
    assert journal.with_suffix(".sqlite.damaged").read_bytes().startswith(b"not a database")
    assert len(receiver.wait_for(1)) == 1


def test_a_damaged_record_costs_only_its_runs(bench, data_dir):
    bench.send(both(run("damaged")))
    bench.send(both(run("whole")))
    bench.close()
    with closing(sqlite3.connect(*data_dir.glob("journal/*.sqlite"))) as journal, journal:
        journal.execute("UPDATE records SET packed = substr(packed, 1, 40) WHERE rowid = 1")
    bench.open()
    assert bench.wait().paths() == ["whole"]
    assert (bench.pipeline.tally.dropped, bench.pipeline.journal.pending_runs) == ({"journal_damaged": 1}, 0)


def refusal(*arguments):
    command = [sys.executable, "-m", "otelbridge", "serve", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    return result.stderr


def test_a_journal_that_is_in_use_or_newer_is_left_alone(serve, data_dir):
    sidecar = serve()
    assert "another sidecar" in refusal("--port", "0")
    assert "Address already in use" in refusal("--port", sidecar.url.rpartition(":")[2], "--endpoint", sidecar.url)
    sidecar.stop()
    for path in (paths := list(data_dir.glob("journal/*.sqlite"))):
        with closing(sqlite3.connect(path)) as journal:
            journal.execute("PRAGMA user_version = 2")
    before = [path.read_bytes() for path in paths]
    assert "newer otelbridge" in refusal("--port", "0")
    assert [path.read_bytes() for path in paths] == before


def test_a_data_directory_that_cannot_be_made_is_named(data_dir):
    data_dir.write_text("a file")
    assert "OTELBRIDGE_DATA_DIR" in refusal("--port", "0")


def test_memory_is_bounded_with_many_open_traces(sidecar, receiver):
    runs = [run(inputs={"text": f"{number} " + "word " * 20_000}) for number in range(2500)]  # 250 MB
    for start in range(0, len(runs), 50):
        assert sidecar.send(map(post, runs[start : start + 50])).status == 202
    assert sidecar.metric("runs_pending") == len(runs)
    assert sidecar.send([patch(runs[0])]).status == 202
    assert receiver.wait_for(1)[0]["otelbridge.run.input"].count("word") > 1000
    assert sidecar.peak_megabytes() < 200
