"""Trouble at the destination or on the disk, over real sockets."""

import logging
import shutil

import pytest
from langchain_core.runnables import RunnableLambda
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import otelbridge
from otelbridge.delivery import sender
from tests.support.receiver import Receiver, wait_until
from tests.support.workloads import prose


def work(*names, size=10):
    for name in names:
        RunnableLambda(len, name=str(name)).invoke(prose(size, name))


def names(receiver):
    return sorted(span.name for span in receiver.spans)


def spool_files(data_dir):
    return sorted(data_dir.glob("spool/*/*.v1"))


def leave_in_spool(receiver, *runs, **options):
    receiver.status = 503
    with otelbridge.instrument(**options):
        work(*runs)
    receiver.status = 200


@pytest.mark.parametrize("trouble", ["down", "hang", 429, 503])
def test_everything_arrives_once_after_an_outage(receiver, monkeypatch, trouble):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300" if trouble == "hang" else "10000")
    with otelbridge.instrument() as bridge:
        receiver.fail(trouble)
        for name in "abc":
            work(name)
            assert not bridge.flush(timeout=0.2)
        wait_until(lambda: bridge.stats()["spooled"] == 3)
        assert "unavailable" in bridge.stats()["problem"]
        receiver.recover()
        assert bridge.flush()
        stats = bridge.stats()
    assert names(receiver) == ["a", "b", "c"]
    assert (stats["exported"], stats["pending"], stats["dropped"], stats["problem"]) == (3, 0, {}, None)


def test_it_recovers_without_being_flushed(receiver):
    receiver.status = 503
    with otelbridge.instrument():
        work("a")
        wait_until(lambda: receiver.attempts)
        receiver.status = 200
        assert len(receiver.wait_for(1)) == 1


def test_retry_after_is_honoured():
    with Receiver() as receiver, otelbridge.instrument(endpoint=receiver.url) as bridge:
        receiver.status, receiver.retry_after = 429, 60
        work("a")
        assert not bridge.flush(timeout=2)
        assert receiver.attempts == 1


def test_memory_is_bounded_while_the_backend_hangs(receiver, monkeypatch):
    monkeypatch.setattr(sender, "MEMORY_BYTES", 3_000_000)
    receiver.status = "hang"
    with otelbridge.instrument() as bridge:
        work(*range(200), size=50_000)
        assert not bridge.flush(timeout=0.1)
        assert bridge.stats()["spool_bytes"] > 7_000_000
        receiver.status = 200
        assert bridge.flush()
    assert len(set(names(receiver))) == 200


def test_a_wrong_key_keeps_the_data_for_the_right_one(receiver, caplog):
    receiver.key = "right"
    with otelbridge.instrument(headers={"Authorization": "wr0ng-k3y"}) as bridge:
        work("a")
        assert not bridge.flush(timeout=0.5)
    assert "OTEL_EXPORTER_OTLP_HEADERS" in caplog.text
    assert "wr0ng-k3y" not in caplog.text
    with otelbridge.instrument(headers={"Authorization": "right"}) as bridge:
        assert bridge.flush()
    assert names(receiver) == ["a"]


@pytest.mark.parametrize("header", ["X-Scope-OrgID", "Authorization"])
def test_the_spool_never_goes_to_another_destination_or_account(receiver, header):
    leave_in_spool(receiver, "a", headers={header: "one"})
    with Receiver(receiver.protocol) as other:
        for options in ({"headers": {header: "two"}}, {"headers": {header: "one"}, "endpoint": other.url}):
            with otelbridge.instrument(**options) as bridge:
                assert bridge.flush()
        assert not other.spans
    assert not receiver.spans
    with otelbridge.instrument(headers={header: "one"}) as bridge:
        assert bridge.flush()
    assert names(receiver) == ["a"]


def test_a_batch_refused_for_size_is_split(receiver):
    receiver.max_bytes = 30_000
    with otelbridge.instrument() as bridge:
        work(*range(20), size=10_000)
        work("too large", size=40_000)
        assert not bridge.flush()
        assert bridge.stats()["dropped"] == {"too_large": 1}
    assert names(receiver) == sorted(map(str, range(20)))


def test_batches_stay_under_the_default_limit(receiver):
    with otelbridge.instrument() as bridge:
        work(*range(200), size=50_000)
        assert bridge.flush()
    assert receiver.attempts == len(receiver.payloads) > 4
    assert len(receiver.spans) == 200


@pytest.mark.parametrize(
    ("trouble", "dropped"),
    [({"reject": 1}, {"partial_success": 1}), ({"status": 400}, {"refused": 2}), ({"status": 500}, {"refused": 2})],
)
def test_final_refusals_are_counted_logged_and_not_retried(receiver, caplog, monkeypatch, trouble, dropped):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "60000")
    vars(receiver).update(trouble)
    with otelbridge.instrument() as bridge:
        work("a", "b")
        assert not bridge.flush()
        assert bridge.stats()["dropped"] == dropped
    assert receiver.attempts == 1
    assert next(iter(dropped)) in caplog.text


def test_the_spools_cap_drops_the_oldest_and_counts_them(receiver, monkeypatch, data_dir):
    monkeypatch.setenv("OTELBRIDGE_SPOOL_MB", "0.1")
    receiver.status = 503
    with otelbridge.instrument() as bridge:
        for name in "abcde":
            work(name, size=40_000)
            bridge.flush(timeout=0)
            wait_until(lambda: bridge.stats()["pending"] == bridge.stats()["spooled"])
        assert bridge.stats()["dropped"] == {"spool_full": 3}
        assert {path.stat().st_mode & 0o077 for path in [data_dir, *data_dir.rglob("*")]} == {0}
        receiver.status = 200
        assert not bridge.flush()
    assert names(receiver) == ["d", "e"]


def test_an_unusable_spool_is_reported_once_and_memory_stands_in(receiver, data_dir, caplog):
    data_dir.write_text("a file where the directory should be")
    receiver.status = 503
    with otelbridge.instrument() as bridge:
        for name in "ab":
            work(name)
            assert not bridge.flush(timeout=0.6)
        receiver.status = 200
        assert bridge.flush()
    assert names(receiver) == ["a", "b"]
    assert caplog.text.count("spool cannot be used") == 1


def test_what_neither_destination_nor_spool_takes_is_counted(receiver, data_dir):
    data_dir.write_text("a file where the directory should be")
    receiver.status = 503
    with otelbridge.instrument() as bridge:
        work("a")
    assert bridge.stats()["dropped"] == {"shutdown": 1}


def test_a_damaged_file_costs_only_itself_and_a_newer_one_is_left_alone(receiver, data_dir, caplog):
    leave_in_spool(receiver, "a")
    leave_in_spool(receiver, "b")
    damaged, sound = spool_files(data_dir)
    newer = shutil.copy(sound, sound.with_suffix(".v2"))
    kept = newer.read_bytes()
    damaged.write_bytes(damaged.read_bytes()[:-20])
    with otelbridge.instrument() as bridge:
        assert not bridge.flush()
        assert bridge.stats()["dropped"] == {"spool_damaged": 1}
    assert names(receiver) == ["b"]
    assert (newer.read_bytes(), spool_files(data_dir)) == (kept, [])
    assert any(record.levelno == logging.WARNING and "damaged" in record.message for record in caplog.records)


def test_the_span_exporter_splits_and_spools_an_applications_own_spans(receiver):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(otelbridge.SpanExporter()))
    receiver.status = 503
    with otelbridge.instrument(tracer_provider=provider) as bridge:
        for number in range(100):
            provider.get_tracer("app").start_span(str(number), attributes={"text": "x" * 100_000}).end()
        work("run")
        assert not bridge.flush(timeout=1)
    provider.shutdown()
    receiver.status = 200
    successor = otelbridge.SpanExporter()
    assert successor.force_flush()
    successor.shutdown()
    assert names(receiver) == sorted(["run", *map(str, range(100))])
