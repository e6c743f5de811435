"""The main job: one line in an app, through a real Collector, into a real Jaeger, found there by thread."""

import json
import subprocess
import sys
import time

import pytest
import urllib3

import otelbridge
from tests.support import backends
from tests.support.agents import ask, on_thread, tool_loop
from tests.support.processes import ROOT
from tests.support.receiver import wait_until
from tests.support.workloads import long_agent


def search(jaeger, service, thread):
    """Jaeger's own search, with none of our reading code."""
    fields = {"service": service, "tags": json.dumps({"otelbridge.thread.id": thread}), "end": time.time_ns() // 1000}
    return urllib3.request("GET", f"{jaeger.query}/api/traces", fields=fields).json()["data"] or []


def sizes(traces):
    return sorted(len(trace["spans"]) for trace in traces)


@pytest.mark.backends
@pytest.mark.parametrize(("protocol", "storage"), [("http/protobuf", "memory"), ("grpc", "badger")])
def test_a_search_by_thread_returns_exactly_that_conversation(tmp_path, model_server, protocol, storage):
    with backends.jaeger(tmp_path, storage) as jaeger, backends.collector(tmp_path, jaeger.grpc) as collector:
        endpoint = collector.grpc if protocol == "grpc" else collector.http
        with otelbridge.instrument(endpoint=endpoint, protocol=protocol, service_name="shop") as bridge:
            agent = tool_loop(model_server.chat())
            for thread in ("t-1", "t-10", "t-1", "t-1"):
                agent.invoke(ask("hi"), on_thread(thread))
            long_agent(steps=40, result_bytes=20_000)("deep")
            long_agent(steps=1, result_bytes=6_000_000)("huge")
            assert bridge.flush()
        expected = {"t-1": [9, 9, 9], "t-10": [9], "deep": [204], "huge": [9], "t": []}
        wait_until(lambda: {thread: sizes(search(jaeger, "shop", thread)) for thread in expected} == expected)
        tags = [tag for trace in search(jaeger, "shop", "t-1") for span in trace["spans"] for tag in span["tags"]]
    assert [tag["value"] for tag in tags if tag["key"] == "otelbridge.thread.id"] == ["t-1"] * 27


def otelbridge_command(*arguments, python=sys.executable, **options):
    return subprocess.run([python, "-m", "otelbridge", *arguments], capture_output=True, text=True, **options)


def test_the_demo_shows_its_thread_and_thread_shows_it_again():
    shown = otelbridge_command("demo", "--thread", "first", check=True).stdout
    for part in ("4 turns", "attempt 2", "Policies", "Refund $39 for order A7?", "resumed", "tokens", "$0.000"):
        assert part in shown
    assert "Done: $39 is on its way" in otelbridge_command("thread", "first", check=True).stdout


def test_the_demo_sends_to_an_endpoint_and_says_so_only_if_it_arrived(receiver):
    sent = otelbridge_command("demo", "--endpoint", receiver.url, check=True).stdout
    assert f"Sent {len(receiver.spans)} spans" in sent
    assert [root.outcome for root in receiver.spans.roots] == ["success", "success", "interrupted", "success"]
    receiver.status = 400
    refused = otelbridge_command("demo", "--endpoint", receiver.url)
    assert refused.returncode == 1
    assert "HTTP 400" in refused.stderr


@pytest.mark.backends
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_runs(tmp_path, source):
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    if source == "wheel":
        subprocess.run([*uv, "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    url = next(tmp_path.glob("*.whl")).as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "env", f"otelbridge[all] @ {url}"], check=True)
    shown = subprocess.run([tmp_path / "env/bin/otelbridge", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert "4 turns" in shown.stdout, shown.stderr
    page = tmp_path / "thread.html"
    command = ("thread", shown.stdout.split()[1], "--html", page)
    otelbridge_command(*command, python=tmp_path / "env/bin/python", cwd=tmp_path, check=True)
    assert "It arrived cracked" in page.read_text()
