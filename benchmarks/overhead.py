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
from contextlib import ExitStack
from pathlib import Path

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
    "create_agent": (6, 43),
    "chinese": (6, 54),
    "pydantic_state": (6, 54),
    "streamed": (4, 1),
    "rag": (15, 9),
    "fan_out": (2, 203),
    "traceable_only": (30, 10),
}
SCALING_WORKLOADS = {"deep": (10, 204), "deep_100": (4, 504), "deep_400": (1, 2004), "deep_1000": (1, 5004)}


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
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(subprocess.Popen(command, env=env, text=True, **pipes))
        self._runs_a_round, self._seconds = turns * runs_a_turn, []
        self._bytes = self._spans = self._peak_mb = 0

    def play_round(self):
        print(file=self._process.stdin, flush=True)
        seconds, self._peak_mb = map(float, self._process.stdout.readline().split())
        self._seconds.append(seconds)
        while self._receiver.payloads:
            self._bytes += len(payload := self._receiver.payloads.pop())
            resources = ExportTraceServiceRequest.FromString(payload).resource_spans
            self._spans += sum(len(scope.spans) for resource in resources for scope in resource.scope_spans)

    def figures(self):
        runs = self._runs_a_round * len(self._seconds)
        us = min(self._seconds[1:]) / self._runs_a_round * 1e6  # the first round only warms up
        return {"us": us, "bytes": self._bytes / runs, "spans": self._spans / runs, "peak_mb": self._peak_mb}


def compare(tracers, workloads, rounds):
    """Prints a table for each workload, and returns the figures. Tracers take turns, so drift hits all alike."""
    figures = {}
    for workload, size in workloads.items():
        with ExitStack() as stack:
            contestants = {name: Contestant(stack, name, workload, *size) for name in ["untraced", *tracers]}
            for _ in range(1 + rounds):
                for contestant in contestants.values():
                    contestant.play_round()
        best = {name: contestant.figures() for name, contestant in contestants.items()}
        base = best.pop("untraced")
        print(f"\n{workload}: {base['us']:.0f} µs a run and {base['peak_mb']:.0f} MB untraced")
        print(f"{'':22}{'added µs':>10}{'bytes':>10}{'spans/run':>11}{'added MB':>10}")
        for name, found in best.items():
            found |= {"us": found["us"] - base["us"], "peak_mb": found["peak_mb"] - base["peak_mb"]}
            print(f"{name:22}{found['us']:10.0f}{found['bytes']:10.0f}{found['spans']:11.2f}{found['peak_mb']:10.0f}")
        if short := [name for name in best if name not in RECORD_LESS and best[name]["spans"] < 1]:
            print(f"NOT EVERY RUN ARRIVED from {', '.join(short)}")
        figures[workload] = best
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracers", nargs="*")
    parser.add_argument("--wide", action="store_true", help="other workloads and destinations")
    parser.add_argument("--scaling", action="store_true", help="from 40 steps to 1,000")
    parser.add_argument("--only", help="one workload")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--chart", help="write the headline figures as an SVG file")
    parser.add_argument("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        tracer, workload, turns, url = options.worker
        return work(tracer, workload, int(turns), url)
    tracers, workloads = (WIDE, WIDE_WORKLOADS) if options.wide else (HEADLINE, HEADLINE_WORKLOADS)
    if options.scaling:
        tracers, workloads = ["idle_handler", "otelbridge"], SCALING_WORKLOADS
    chosen = {name: size for name, size in workloads.items() if options.only in (None, name)}
    figures = compare(options.tracers or tracers, chosen, options.rounds)
    if options.chart:
        from benchmarks.chart import write_chart

        write_chart(figures, options.chart)
    return None


if __name__ == "__main__":
    main()
