"""CPU, bytes and memory that each tracer adds to a run: `python -m benchmarks.overhead [--wide] [TRACER...]`.

Every measurement is a process of its own. CPU is process time of all threads, flush included, less that of the same
workload untraced. The receiver is in this process, and counts what arrives.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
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
SCALING_WORKLOADS = {"deep": (10, 204), "deep_400": (1, 2004)}
ROUNDS = 7


def measure_here(tracer, workload, turns, url):
    from benchmarks import tracers, workloads

    flush, turn = getattr(tracers, tracer)(url), getattr(workloads, workload)()
    seconds = []
    for _ in range(1 + ROUNDS):
        started = time.process_time()
        for number in range(turns):
            turn({"configurable": {"thread_id": f"thread-{number}"}, "recursion_limit": 10_000})
        flush()
        seconds.append(time.process_time() - started)
    peak_mb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    print(json.dumps({"seconds": min(seconds[1:]), "peak_mb": peak_mb}))  # the first round only warms up


def measure(tracer, workload, turns, runs_a_turn):
    receiver = Receiver("grpc" if tracer.endswith("grpc") else "http/protobuf")
    receiver.max_bytes = float("inf")
    receiver.up()
    with tempfile.TemporaryDirectory() as data_dir:
        clean = {key: value for key, value in os.environ.items() if not key.startswith(("OTEL", "LANGS", "LANGCHAIN"))}
        loopback = {"LANGSMITH_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        command = [sys.executable, "-m", __spec__.name, "--worker", tracer, workload, str(turns), receiver.url]
        done = subprocess.run(command, env=clean | loopback | {"OTELBRIDGE_DATA_DIR": data_dir}, capture_output=True)
    receiver.down()
    if done.returncode:
        sys.exit(done.stderr.decode())
    result, runs = json.loads(done.stdout), turns * runs_a_turn
    requests = map(ExportTraceServiceRequest.FromString, receiver.payloads)
    spans = sum(
        len(scope.spans) for request in requests for each in request.resource_spans for scope in each.scope_spans
    )
    all_runs = runs * (1 + ROUNDS)
    return {
        "us": result["seconds"] / runs * 1e6,
        "bytes": sum(map(len, receiver.payloads)) / all_runs,
        "spans": spans / all_runs,
        "peak_mb": result["peak_mb"],
    }


def compare(tracers, workloads, repeats):
    """Prints a table for each workload, and returns the figures. Tracers take turns, so drift hits all alike."""
    figures = {}
    for workload, size in workloads.items():
        passes = [{name: measure(name, workload, *size) for name in ["untraced", *tracers]} for _ in range(repeats)]
        best = {name: min((each[name] for each in passes), key=lambda found: found["us"]) for name in passes[0]}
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
    parser.add_argument("--scaling", action="store_true", help="40 steps against 400")
    parser.add_argument("--only", help="one workload")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", help="write the headline figures as an SVG file")
    parser.add_argument("--worker", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        tracer, workload, turns, url = options.worker
        return measure_here(tracer, workload, int(turns), url)
    tracers, workloads = (WIDE, WIDE_WORKLOADS) if options.wide else (HEADLINE, HEADLINE_WORKLOADS)
    if options.scaling:
        tracers, workloads = ["idle_handler", "otelbridge"], SCALING_WORKLOADS
    chosen = {name: size for name, size in workloads.items() if options.only in (None, name)}
    figures = compare(options.tracers or tracers, chosen, options.repeats)
    if options.chart:
        from benchmarks.chart import write_chart

        write_chart(figures, options.chart)
    return None


if __name__ == "__main__":
    main()
