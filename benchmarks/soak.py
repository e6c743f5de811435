"""The reliability cases that take too long for the test suite: `python -m benchmarks.soak [CASE...]`.

Each case prints its figures, and fails if a promise of docs/reliability.md does not hold. Receivers are on loopback.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from otelbridge.masking import Masker
from otelbridge.storage.content_store import ContentStore
from tests.sidecar import harness
from tests.support import processes
from tests.support.receiver import Receiver, wait_until
from tests.support.workloads import prose

PROTOCOLS = ("http/protobuf", "grpc")
MEASURING = """
import json, psutil
from tests.support.workloads import long_agent
bridge, resident_mb = otelbridge.instrument(), lambda: psutil.Process().memory_info().rss / 1e6
"""


def start(directory, source, receiver, **env):
    env |= {**receiver.env, "OTELBRIDGE_DATA_DIR": f"{directory}/data"}
    return processes.start(Path(directory), MEASURING + source, env)


def outage(options):
    """A steady agent while the backend is down, hangs, or answers 429 or 503, over both protocols at once."""
    source = f"""
turn = long_agent(steps=2, result_bytes=4000)
def steady(seconds):
    latencies, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        started = time.perf_counter()
        turn()
        latencies.append(time.perf_counter() - started)
        time.sleep(0.5)
    return latencies
healthy = steady(30)
before = resident_mb()
print(flush=True)
troubled = steady({options.minutes * 60})
print(json.dumps([healthy, troubled, resident_mb() - before]), flush=True)
input()
assert bridge.flush(120)
"""

    def one(protocol, trouble):
        with tempfile.TemporaryDirectory() as directory, Receiver(protocol) as receiver:
            process = start(directory, source, receiver)
            process.stdout.readline()
            receiver.fail(trouble)
            healthy, troubled, grown = json.loads(process.stdout.readline())
            receiver.recover()
            print(file=process.stdin, flush=True)
            processes.finish(process)
            made, arrived = 14 * len(healthy + troubled), len({span.proto.span_id for span in receiver.spans})
        milliseconds = [f"{statistics.median(each) * 1000:.1f}" for each in (healthy, troubled)]
        print(f"{protocol} {trouble}: {arrived}/{made} spans, {grown:+.0f} MB, ms a turn {' to '.join(milliseconds)}")
        assert arrived == made
        assert grown < 80

    in_every_outage(one)


def sidecar_outage(options):
    """The same outages behind a sidecar, which takes a trace of ten runs every half second."""

    def one(protocol, trouble):
        with tempfile.TemporaryDirectory() as directory, Receiver(protocol) as receiver:
            sidecar = harness.Sidecar(Path(directory), OTELBRIDGE_DATA_DIR=directory, **receiver.env).start()
            try:
                receiver.fail(trouble)
                made, until = 0, time.monotonic() + options.minutes * 60
                while time.monotonic() < until:
                    root = harness.run("root")
                    steps = [harness.run(parent=root, outputs={"text": prose(4000, made + n)}) for n in range(9)]
                    assert sidecar.send(harness.both(root, *steps)).status == 202
                    made += 10
                    time.sleep(0.5)
                receiver.recover()
                wait_until(lambda: sidecar.metric("spans_exported_total") >= made)
                megabytes = sidecar.peak_megabytes()
            finally:
                sidecar.kill()
            arrived = len({span.proto.span_id for span in receiver.spans})
        print(f"{protocol} {trouble}: {arrived}/{made} spans, at most {megabytes:.0f} MB")
        assert arrived == made

    in_every_outage(one)


def in_every_outage(case):
    troubles = ("down", "hang", 429, 503, 200)  # the last is none, to compare with
    outages = [(protocol, trouble) for protocol in PROTOCOLS for trouble in troubles]
    with ThreadPoolExecutor(len(outages)) as pool:
        list(pool.map(case, *zip(*outages, strict=True)))


def exit_time(options):
    """How long a process takes to end while the backend hangs."""
    for protocol in PROTOCOLS:
        with tempfile.TemporaryDirectory() as directory, Receiver(protocol) as receiver:
            receiver.status = "hang"
            process = start(directory, "long_agent(2, 100)(); print(flush=True)", receiver)
            process.stdout.readline()
            started = time.monotonic()
            processes.finish(process)
        print(f"{protocol}: exit took {(seconds := time.monotonic() - started):.1f} s")
        assert seconds < 3


def memory(options):
    """100,000 invocations and 10,000 abandoned streams."""
    source = """
from langchain_core.language_models import FakeListChatModel
model, sizes = FakeListChatModel(responses=["hello"]), []
for number in range(100_000):
    with otelbridge.use_thread(number):
        work("step", {"text": f"message {number} " * 20})
        if number % 10 == 0:
            next(model.stream("hi"))
    if number % 20_000 == 19_999:
        assert bridge.flush()
        sizes.append(round(resident_mb()))
print(json.dumps([sizes, bridge.stats()["exported"]]))
"""
    with tempfile.TemporaryDirectory() as directory, Receiver() as receiver:
        sizes, exported = json.loads(processes.finish(start(directory, source, receiver), timeout=900).stdout)
        receiver.payloads.clear()
    print(f"{exported} spans; MB resident every 20,000 invocations: {sizes}")
    assert exported == 110_000
    assert sizes[-1] - sizes[0] < 10


def long_trace(options):
    """An agent of 100 steps against one of 1,000."""
    sent = {}
    for steps in (100, 1000):
        source = f"before = resident_mb(); long_agent({steps}, 4096)(); bridge.flush(); print(resident_mb() - before)"
        with tempfile.TemporaryDirectory() as directory, Receiver() as receiver:
            grown = float(processes.finish(start(directory, source, receiver), timeout=900).stdout)
            spans, sent[steps] = receiver.spans, sum(map(len, receiver.payloads))
            assert len(spans.value(spans.roots[0], "otelbridge.run.output")["messages"]) == 2 * steps + 2
        print(f"{steps} steps: {len(spans)} spans, {sent[steps] / 1e6:.1f} MB sent, {grown:+.0f} MB resident")
    assert sent[1000] < 11 * sent[100]


def content_store(options):
    """A trace with 200 MB of tool results reads back byte for byte."""
    with tempfile.TemporaryDirectory() as directory, Receiver("grpc") as receiver:
        source, store = "long_agent(40, 5_000_000)(); assert bridge.flush(300)", f"{directory}/content"
        processes.finish(start(directory, source, receiver, OTELBRIDGE_CONTENT_STORE=store), timeout=900)
        spans = receiver.spans
        state, whole = spans.restore(spans.roots[0], "otelbridge.run.output", stored=ContentStore(store).get)
    results = [message["parts"][0]["response"] for message in state["messages"] if message["role"] == "tool"]
    print(
        f"{sum(map(len, results)) / 1e6:.0f} MB read back from {sum(map(len, receiver.payloads)) / 1e6:.1f} MB of spans"
    )
    assert whole
    assert results == [prose(5_000_000, seed) for seed in range(40)]


def masking(options):
    """Text made of the beginnings of secrets, at two sizes."""
    for piece in (
        "sk-",
        "://a:",
        "password=",
        'token:"',
        "token: a",
        "-----BEGIN PRIVATE KEY-----",
        "eyJaaaaaaaaa",
        "bearer ",
        "\\",
    ):
        seconds = []
        for size in (200_000, 2_000_000):
            started = time.process_time()
            Masker().json("password=x " + piece * (size // len(piece)))
            seconds.append(time.process_time() - started)
        print(f"{piece!r}: {seconds[0] * 1000:.0f} ms, and {seconds[1] * 1000:.0f} ms for ten times as much")
        assert seconds[1] < 25 * seconds[0] + 0.02


CASES = {
    case.__name__: case for case in (masking, exit_time, memory, long_trace, content_store, outage, sidecar_outage)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(CASES))
    parser.add_argument("--minutes", type=float, default=10, help="the length of the outage")
    arguments = parser.parse_args()
    os.environ["LANGSMITH_TRACING"] = "false"
    for name in arguments.cases or CASES:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        CASES[name](arguments)
