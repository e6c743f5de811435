"""Two pods, a gateway, Kafka, two consumers and Jaeger. Run with scripts/setup-kafka, then `pytest -m kafka`."""

import uuid
from collections import Counter

import pytest

from tests.deploy.broker import PARTITIONS, Broker
from tests.deploy.cluster import pod, service
from tests.deploy.sidecars import RUNS_PER_TURN, SERVICE, run_app, start_sidecars
from tests.deploy.traffic import large_span, post, request_of, run_ids, scraped, stored_run_ids, stored_spans
from tests.support.receiver import wait_until

pytestmark = pytest.mark.kafka
PODS, CONSUMERS, TURNS = ("agent-0", "agent-1"), ("consumer-0", "consumer-1"), 25


def test_every_span_arrives_through_a_broker_crash_and_each_trace_keeps_to_one_partition(cluster):
    broker, collector = Broker(cluster), pod("otelbridge-gateway")["collector"]
    cluster.start("jaeger", service("jaeger"))
    cluster.start("otelbridge-gateway", collector.reading("base", "to-kafka"))
    for host in PODS:
        start_sidecars(cluster, host)

    trace_id = uuid.uuid4().bytes
    large = [large_span(trace_id=trace_id) for _ in range(6)]
    for half in (large[:3], large[3:]):
        assert post(cluster.url("otelbridge-gateway", 4318), request_of(half)) == 200
    run_app(cluster, PODS[0], TURNS)
    produced = len(large) + TURNS * RUNS_PER_TURN
    wait_until(lambda: scraped(cluster, "otelbridge-gateway", 8888, "otelcol_exporter_sent_spans") == produced)

    broker.process.kill()
    run_app(cluster, PODS[1], TURNS)
    broker.start()
    for host in CONSUMERS:  # late, so they must begin at the earliest offset
        cluster.start(host, collector.reading("base", "from-kafka", "metrics", "jaeger"))

    expected = dict.fromkeys(PODS, TURNS * RUNS_PER_TURN)
    wait_until(
        lambda: Counter(span["otelbridge.thread.id"] for span in stored_spans(cluster, SERVICE)) == expected, 180
    )
    wait_until(lambda: stored_run_ids(cluster) == run_ids(large))

    placed = broker.keys_by_partition()
    traces = {span["traceID"].zfill(32) for span in stored_spans(cluster, SERVICE)} | {trace_id.hex()}
    assert sorted(key for _, key in placed) == sorted(traces)
    assert len({partition for partition, _ in placed}) == PARTITIONS
    # Delivery is at least once, and a batch that is read again when the consumers rebalance is counted again.
    counted = sum(scraped(cluster, host, 8889, "otelbridge_run_duration_seconds_count") for host in CONSUMERS)
    assert counted >= len(large) + sum(expected.values())
