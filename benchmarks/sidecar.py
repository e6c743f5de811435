"""The sidecar's CPU per run beside the LangSmith client's, and its memory at full load.

    python -m benchmarks.sidecar [SECONDS OF FULL LOAD]

The client's figure is its process's CPU time with tracing on, flush included, less that of the same turns untraced.
The sidecar's is the CPU time of its whole process over those turns, until the receiver has every span.
"""

import contextlib
import itertools
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections import deque
from compression import zstd
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from uuid import UUID

from otelbridge.sources.langsmith.bodies import decompressed
from otelbridge.sources.langsmith.records import UUID_TEXT
from tests.sidecar.harness import Sidecar
from tests.support.receiver import Receiver, wait_until

# Tool calls, bytes a result, bytes of system prompt, and turns to measure.
WORKLOADS = {"chat": (2, 200, 200, 400), "deep": (40, 4096, 8192, 15)}
TRIALS = 5


def runs_a_turn(workload):
    return 5 * WORKLOADS[workload][0] + 4


def client_seconds(workload, turns, endpoint):
    """Runs in a process of its own. Every turn has its own text, as a real one would."""
    os.environ |= {"LANGSMITH_ENDPOINT": endpoint, "LANGSMITH_API_KEY": "unused"}
    import langsmith

    from tests.support.workloads import prose, reading_agent

    steps, result_bytes, prompt_bytes, _ = WORKLOADS[workload]
    results, client, seeds = [], langsmith.Client(), itertools.count()
    pages = [prose(result_bytes, step) for step in range(steps)]
    agent = reading_agent(results := pages.copy(), prose(prompt_bytes, -1))

    def measure(turns, traced):
        before = time.process_time()
        with langsmith.tracing_context(enabled=traced, client=client):
            for seed in itertools.islice(seeds, turns):
                results[:] = [f"{seed} {page}" for page in pages]
                config = {"configurable": {"thread_id": f"thread-{seed}"}, "recursion_limit": 1000}
                agent.invoke({"messages": [("user", f"Where is order {seed}?")]}, config)
        client.flush()
        return time.process_time() - before

    measure(1, traced=False)
    return measure(turns, traced=True) - measure(turns, traced=False)


def in_client(workload, turns, endpoint):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(client_seconds, workload, turns, endpoint).result()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def record(workload, turns):
    """The multipart bodies that the client sends, uncompressed, each with its content type."""
    bodies = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(b'{"version": "0.13.0", "instance_flags": {"zstd_compression_enabled": true}}')

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            bodies.append((decompressed(body, self.headers.get("Content-Encoding", "")), self.headers["Content-Type"]))
            self.answer(b"{}")

        def answer(self, reply):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        in_client(workload, turns, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    return bodies


def renumbered(data, ids_from, copy):
    """The same runs with other run, message and thread ids."""
    for prefix in ids_from:
        data = data.replace(prefix, b"%06x%s" % (copy, prefix[6:]))
    return data.replace(b'"thread-', b'"%06x-' % copy)


def id_prefixes(data):
    """What the time-ordered ids of one recording start with."""
    ids = {UUID(each) for each in set(UUID_TEXT.findall(data.decode()))}
    return {str(each)[:7].encode() for each in ids if each.version == 7}


@contextlib.contextmanager
def discarding_receiver():
    receiver = Receiver()
    receiver.payloads = receiver.headers = receiver.paths = deque(maxlen=0)
    receiver.up()
    try:
        yield receiver
    finally:
        receiver.down()


@contextlib.contextmanager
def running_sidecar():
    with tempfile.TemporaryDirectory() as directory, discarding_receiver() as receiver:
        sidecar = Sidecar(Path(directory), OTELBRIDGE_DATA_DIR=directory, **receiver.env).start()
        try:
            yield sidecar
        finally:
            sidecar.kill()


def wait_for_spans(sidecar, count):
    wait_until(lambda: time.sleep(0.5) or sidecar.metric("spans_exported_total") >= count, timeout=600)
    assert sidecar.metric("spans_exported_total") == count


def side_by_side(workload):
    """Microseconds a run, for the client and the sidecar."""
    turns = WORKLOADS[workload][3]
    with running_sidecar() as sidecar:
        in_client(workload, 1, sidecar.url)  # loads the prices
        wait_for_spans(sidecar, runs_a_turn(workload))
        before = cpu_seconds(sidecar.process.pid)
        client = in_client(workload, turns, sidecar.url)
        wait_for_spans(sidecar, (turns + 1) * runs_a_turn(workload))
        scale = 1e6 / (turns * runs_a_turn(workload))
        return client * scale, (cpu_seconds(sidecar.process.pid) - before) * scale


def full_load(workload, seconds):
    """Four senders replay a recording as fast as it is taken. Returns runs a second, µs a run and peak megabytes."""
    turns = WORKLOADS[workload][3] // 10
    bodies = record(workload, turns)
    prefixes, copies = id_prefixes(b"".join(body for body, _ in bodies)), itertools.count(1)

    def send_copies(sidecar, deadline):
        sent = 0
        while time.monotonic() < deadline:
            copy, sent = next(copies), sent + 1
            for body, content_type in bodies:
                unique = renumbered(body, prefixes, copy).replace(b'"content":"0 ', b'"content":"%d ' % copy)
                headers = {"Content-Type": content_type, "Content-Encoding": "zstd"}
                assert sidecar.request("POST", "/runs/multipart", zstd.compress(unique, 1), headers).status == 202
        return sent

    with running_sidecar() as sidecar, ThreadPoolExecutor(4) as senders:
        start, before = time.monotonic(), cpu_seconds(sidecar.process.pid)
        sent = sum(senders.map(send_copies, [sidecar] * 4, [start + seconds] * 4))
        wait_for_spans(sidecar, runs := sent * turns * runs_a_turn(workload))
        cpu = cpu_seconds(sidecar.process.pid) - before
        return runs / (time.monotonic() - start), cpu * 1e6 / runs, sidecar.peak_megabytes()


def main(load_seconds=30):
    for workload in WORKLOADS:
        trials = [side_by_side(workload) for _ in range(TRIALS)]
        client, sidecar = map(median, zip(*trials, strict=True))
        ratios = ", ".join(sorted(f"{theirs / ours:.1f}" for theirs, ours in trials))
        print(f"{workload}: client {client:.0f} µs a run, sidecar {sidecar:.0f} µs; each trial's ratio: {ratios}")
        rate, cpu, megabytes = full_load(workload, float(load_seconds))
        print(f"{workload} at full load: {rate:.0f} runs a second, {cpu:.0f} µs a run, {megabytes:.0f} MB resident")


if __name__ == "__main__":
    main(*sys.argv[1:])
