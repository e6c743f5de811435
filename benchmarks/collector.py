"""CPU, memory and disk of each Collector tier, with the files that we ship: python -m benchmarks.collector [--kafka]

Needs scripts/build-backends and scripts/setup-deploy, and for --kafka scripts/setup-kafka.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import otelbridge
from tests.deploy.broker import Broker
from tests.deploy.cluster import Cluster, pod, service
from tests.deploy.traffic import post, scraped
from tests.support.receiver import Receiver, wait_until
from tests.support.workloads import long_agent

SPANS = 20_000
WORKLOADS = {"chat": (2, 500), "research": (20, 20_000)}  # tool calls in a turn, and bytes in each result
GATEWAY = "otelbridge-gateway"


def recorded(steps, result_bytes):
    """One request of real spans: whole turns, and at least 100 spans."""
    with Receiver() as receiver, otelbridge.instrument(endpoint=receiver.url, service_name="shop") as bridge:
        while len(receiver.spans) < 100:
            long_agent(steps, result_bytes)()
            bridge.flush()
    return ExportTraceServiceRequest.FromString(b"".join(receiver.payloads))


def spans_of(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def replay(url, request):
    """Sends the request again and again as new traces, and returns how many spans that was."""
    spans, sent = spans_of(request), 0
    while sent < SPANS:
        fresh = {span.trace_id: os.urandom(16) for span in spans}
        for span in spans:
            span.trace_id = fresh[span.trace_id]
        while post(url, request) != 200:
            time.sleep(0.1)
        sent += len(spans)
    return sent


def start_tiers(cluster, *, kafka):
    """Returns each tier's process, and the host whose export is the last."""
    collector = pod(GATEWAY)["collector"]
    tiers = {"Pod's Collector": cluster.start("agent", pod("agent")["collector"])}
    if kafka:
        Broker(cluster)
        tiers["Gateway to Kafka"] = cluster.start(GATEWAY, collector.reading("base", "to-kafka"))
        tiers["Consumer"] = cluster.start("consumer", collector.reading("base", "from-kafka", "metrics", "jaeger"))
    else:
        tiers["Gateway"] = cluster.start(GATEWAY, collector)
    tiers["Jaeger"] = cluster.start("jaeger", service("jaeger"))
    return {name: psutil.Process(process.pid) for name, process in tiers.items()}, "consumer" if kafka else GATEWAY


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def peak_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure_tiers(directory, request, *, kafka):
    with Cluster(directory) as cluster:
        tiers, last = start_tiers(cluster, kafka=kafka)
        before = {name: cpu_seconds(process) for name, process in tiers.items()}
        sent = replay(cluster.url("agent", 4318), request)
        wait_until(lambda: time.sleep(1) or scraped(cluster, last, 8888, "otelcol_exporter_sent_spans") >= sent, 600)
        for name, process in tiers.items():
            each = (cpu_seconds(process) - before[name]) / sent
            peak = peak_megabytes(process)
            print(f"  {name:<17}{each * 1e6:6.0f} µs a span {1 / each:8,.0f} a core-second {peak:6.0f} MB")


def measure_outage(directory, request):
    with Cluster(directory) as cluster:
        cluster.start(GATEWAY, pod(GATEWAY)["collector"])
        sent = replay(cluster.url(GATEWAY, 4318), request)
        queued = scraped(cluster, GATEWAY, 8888, "otelcol_exporter_queue_size")
        on_disk = sum(path.stat().st_size for path in (directory / GATEWAY / "var/lib/otelcol").iterdir())
        print(f"  With Jaeger down, {queued / sent:,.0f} bytes a span in the queue and {on_disk / sent:,.0f} on disk")


def main():
    for name, shape in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as directory:
            os.environ["OTELBRIDGE_DATA_DIR"] = directory
            request = recorded(*shape)
            print(f"{name}: {request.ByteSize() / len(spans_of(request)):,.0f} bytes a span")
            measure_tiers(Path(directory, "tiers"), request, kafka="--kafka" in sys.argv)
            measure_outage(Path(directory, "outage"), request)


if __name__ == "__main__":
    main()
