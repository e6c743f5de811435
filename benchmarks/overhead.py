"""CPU, bytes and memory that each tracer adds to a run: `python -m benchmarks.overhead [--wide] [TRACER...]`.

Every tracer has a process of its own. CPU is process time of all threads, flush included, less that of the same
workload untraced. The receiver is in this process, and counts what arrives.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import mean, median

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.receiver import Receiver

PEERS = ["openinference", "openllmetry", "langfuse", "langsmith"]
HEADLINE = ["idle_handler", "otelbridge_unsampled", "otelbridge", "otelbridge_provider", "official", *PEERS]
WIDE = ["otelbridge", "otelbridge_grpc", "otelbridge_local", "openinference", "langsmith"]
RECORD_LESS = ["idle_handler", "otelbridge_unsampled", "otelbridge_local", "official"]  # or not to the receiver
# Turns a round, and runs a turn.
HEADLINE_WORKLOADS = {"chat": (40, 14), "deep": (2, 204)}
WIDE_WORKLOADS = {
    "chat_async": (25, 14),
    "tagged": (25, 14),
    "create_agent": (6, 43),
    "chinese": (6, 54),
    "pydantic_state": (6, 54),
    "streamed": (4, 1),
    "rag": (15, 9),
    "fan_out": (2, 203),
    "traceable_only": (30, 10),
}
SCALING_WORKLOADS = {"deep": (4, 204), "deep_100": (2, 504), "deep_400": (1, 2004), "deep_1000": (1, 5004)}


def work(tracer, workload, turns, url):
    """Runs a round for each line of standard input."""
    from benchmarks import tracers, workloads

    flush, turn = getattr(tracers, tracer)(url), getattr(workloads, workload)()
    for _ in sys.stdin:
        started = time.process_time()
        for number in range(turns):
            turn({"configurable": {"thread_id": f"thread-{number}"}, "recursion_limit": 10_000})
        flush()
        seconds = time.process_time() - started
        print(seconds, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024, flush=True)


class Contestant:
    """One tracer on one workload, with a receiver of its own."""

    def __init__(self, stack, tracer, workload, turns, runs_a_turn):
        self._receiver = receiver = Receiver("grpc" if tracer.endswith("grpc") else "http/protobuf")
        receiver.max_bytes = float("inf")
        receiver.up()
        stack.callback(receiver.down)
        env = {key: value for key, value in os.environ.items() if not key.startswith(("OTEL", "LANGS", "LANGCHAIN"))}
        env |= {"LANGSMITH_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        env["OTELBRIDGE_DATA_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        command = [sys.executable, "-m", __spec__.name, "--worker", tracer, workload, str(turns), receiver.url]
        self._log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._process = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
        self._runs_a_round = turns * runs_a_turn
        self._runs = self._bytes = self._spans = self.peak_mb = 0
        self.play_round()  # to warm up

    def play_round(self):
        """Returns µs a run."""
        print(file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            self._log.seek(0)
            sys.exit(self._log.read())
        seconds, self.peak_mb = map(float, answer.split())
        self._runs += self._runs_a_round
        while self._receiver.payloads:
            self._bytes += len(payload := self._receiver.payloads.pop())
            resources = ExportTraceServiceRequest.FromString(payload).resource_spans
            self._spans += sum(len(scope.spans) for resource in resources for scope in resource.scope_spans)
        return seconds / self._runs_a_round * 1e6

    def delivered(self):
        return {"bytes": self._bytes / self._runs, "spans": self._spans / self._runs}


def measure(tracers, workload, size, rounds):
    """Each round is set against the untraced ones on either side of it, as a shared machine's speed keeps changing."""
    with ExitStack() as stack:
        untraced = Contestant(stack, "untraced", workload, *size)
        contestants = {name: Contestant(stack, name, workload, *size) for name in tracers}
        baseline, added = [untraced.play_round()], defaultdict(list)
        for name in tracers * rounds:
            traced = contestants[name].play_round()
            baseline.append(untraced.play_round())
            added[name].append(traced / mean(baseline[-2:]) - 1)
    print(f"\n{workload}: {median(baseline):.0f} µs a run and {untraced.peak_mb:.0f} MB untraced")
    return {
        name: {"us": median(added[name]) * median(baseline), "peak_mb": each.peak_mb - untraced.peak_mb}
        | each.delivered()
        for name, each in contestants.items()
    }


def compare(tracers, workloads, rounds):
    """Prints a table for each workload, and returns the figures."""
    figures = {}
    for workload, size in workloads.items():
        measured = measure(tracers, workload, size, rounds)
        print(f"{'':22}{'added µs':>10}{'bytes':>10}{'spans/run':>11}{'added MB':>10}")
        for name, found in measured.items():
            print(f"{name:22}{found['us']:10.0f}{found['bytes']:10.0f}{found['spans']:11.2f}{found['peak_mb']:10.0f}")
        if short := [name for name in measured if name not in RECORD_LESS and measured[name]["spans"] < 1]:
            print(f"NOT EVERY RUN ARRIVED from {', '.join(short)}")
        figures[workload] = measured
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracers", nargs="*")
    parser.add_argument("--wide", action="store_true", help="other workloads and destinations")
    parser.add_argument("--scaling", action="store_true", help="from 40 steps to 1,000")
    parser.add_argument("--only", help="one workload")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chart", help="write the headline figures as an SVG file")
    parser.add_argument("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        tracer, workload, turns, url = options.worker
        return work(tracer, workload, int(turns), url)
    tracers, workloads = (WIDE, WIDE_WORKLOADS) if options.wide else (HEADLINE, HEADLINE_WORKLOADS)
    if options.scaling:
        tracers, workloads = ["otelbridge"], SCALING_WORKLOADS
    chosen = {name: size for name, size in workloads.items() if options.only in (None, name)}
    figures = compare(options.tracers or tracers, chosen, options.rounds)
    if options.chart:
        from benchmarks.chart import write_chart

        write_chart(figures, options.chart)
    return None


if __name__ == "__main__":
    main()
