"""What the Collector's files promise: nothing lost, nothing miscounted."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.cluster import service, stop
from tests.deploy.traffic import large_span, post, request_of, run_ids, run_span, scraped, stored_run_ids, stored_spans
from tests.support.receiver import Receiver, wait_until

pytestmark = pytest.mark.backends
RUNS = "otelbridge_run_duration_seconds_count"


@pytest.mark.parametrize("ending", [stop, lambda process: (process.kill(), process.wait())], ids=["stop", "kill"])
def test_a_jaeger_outage_with_a_collector_restart_loses_nothing(cluster, ending):
    collector, sent = service("collector").reading("base", "jaeger"), []

    def send():
        for spans in ([run_span() for _ in range(50)], [large_span(), large_span()], [large_span(), large_span()]):
            assert post(cluster.url("collector", 4318), request_of(spans)) == 200
            sent.extend(spans)

    jaeger, first = cluster.start("jaeger", service("jaeger")), cluster.start("collector", collector)
    send()
    wait_until(lambda: len(stored_spans(cluster)) == len(sent))
    stop(jaeger)
    send()
    wait_until(lambda: "Will retry" in (cluster.directory / "collector.log").read_text())
    send()  # still being batched at the restart
    ending(first)
    cluster.start("collector", collector)
    send()
    cluster.start("jaeger", service("jaeger"))

    wait_until(lambda: scraped(cluster, "collector", 8888, "otelcol_exporter_queue_size") == 0)
    wait_until(lambda: stored_run_ids(cluster) == run_ids(sent))
    assert scraped(cluster, "collector", 8888, "otelcol_exporter_send_failed_spans") == 0  # so no alert of loss


def test_a_full_queue_makes_the_sender_keep_its_spans(cluster):
    cluster.start("collector", service("collector").reading("base", "jaeger"), QUEUE_BYTES="4000000")
    statuses = [post(cluster.url("collector", 4318), request_of([large_span()])) for _ in range(5)]
    assert statuses == [200, 200, 200, 503, 503]


def test_concurrent_senders_are_counted_exactly(cluster):
    cluster.start("collector", service("collector").reading("base", "metrics"))
    requests = [request_of(run_span() for _ in range(size)) for size in [1, 300] * 150]
    with ThreadPoolExecutor(16) as senders:
        assert set(senders.map(lambda request: post(cluster.url("collector", 4318), request), requests)) == {200}
    wait_until(lambda: scraped(cluster, "collector", 8889, RUNS) == 301 * 150)


def test_an_odd_span_costs_no_other_its_count(cluster):
    cluster.start("collector", service("collector").reading("base", "metrics"))
    odd = {"gen_ai.provider.name": "x", "gen_ai.usage.input_tokens": "many", "otelbridge.assistant.id": 'a"\n\\{}'}
    sound = {"gen_ai.provider.name": "x", "gen_ai.usage.input_tokens": 7}
    assert post(cluster.url("collector", 4318), request_of([run_span(odd), run_span(sound)])) == 200
    wait_until(lambda: scraped(cluster, "collector", 8889, RUNS) == 2)
    assert scraped(cluster, "collector", 8889, "otelbridge_input_tokens_total") == 7


@pytest.mark.parametrize("key", [None, "Bearer a=b/c"])
def test_the_bridge_profile_reaches_a_vendor(cluster, receiver, key):
    headers = {"BACKEND_HEADERS": f"{{authorization: {key}}}"} if key else {}
    collector, receiver.key = service("bridge-collector", "--profile", "bridge", **headers), key
    cluster.start("collector", collector, BACKEND_ENDPOINT=receiver.url)
    spans = [large_span() for _ in range(8)]
    for pair in zip(spans[::2], spans[1::2], strict=True):
        assert post(cluster.url("collector", 4318), request_of(pair)) == 200
    assert run_ids(receiver.wait_for(8)) == run_ids(spans)
    assert max(map(len, receiver.payloads)) <= 3_000_000


def test_tempo_is_told_the_tenant(cluster):
    with Receiver("grpc") as tempo:
        collector = service("collector").reading("base", "tempo")
        cluster.start("collector", collector, TEMPO_ENDPOINT=tempo.url, TEMPO_HEADERS="{X-Scope-OrgID: agents}")
        post(cluster.url("collector", 4318), request_of([run_span()]))
        tempo.wait_for(1)
    assert tempo.headers[0]["x-scope-orgid"] == "agents"
