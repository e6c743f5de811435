"""What a new user of docker-compose.yml does first."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.deploy.cluster import API_KEY, compose, service
from tests.deploy.sidecars import RUNS_PER_TURN, run_langsmith_app
from tests.deploy.traffic import scraped, stored_spans
from tests.support.receiver import wait_until

pytestmark = pytest.mark.backends


@pytest.fixture
def stack(cluster):
    """A second Jaeger stands in for Tempo, which takes the same OTLP on the same port."""
    cluster.start("tempo", service("jaeger"))
    for name in ("jaeger", "collector"):
        cluster.start(name, service(name))
    return cluster


def test_the_demo_fills_both_backends_and_the_metrics(stack):
    demo, entrypoint = service("demo"), compose()["demo"]["entrypoint"]
    script = stack.localized(demo.args[0], "demo", demo).replace("$$", "$")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    with subprocess.Popen([*entrypoint, script], env=env, stdout=subprocess.PIPE, start_new_session=True) as loop:
        try:
            sent = int(re.match(rb"Sent (\d+) spans", loop.stdout.readline())[1])
        finally:
            os.killpg(loop.pid, signal.SIGKILL)
    for host in ("jaeger", "tempo"):
        wait_until(lambda host=host: len(stored_spans(stack, "otelbridge-demo", host)) == sent)
    for metric in ("cost_usd_total", "pauses_total", "tool_duration_seconds_count"):
        assert scraped(stack, "collector", 8889, f"otelbridge_{metric}") > 0


def test_runs_sent_to_the_sidecar_reach_jaeger(stack):
    stack.start("sidecar", service("sidecar"))
    env = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": stack.url("sidecar", 1984), "LANGSMITH_API_KEY": API_KEY}
    run_langsmith_app(env | {"LANGSMITH_PROJECT": "shop"}, "t-1", turns=3)
    wait_until(lambda: len(stored_spans(stack)) == 3 * RUNS_PER_TURN)


@pytest.mark.parametrize("name", ["sidecar", "collector", "jaeger", "prometheus"])
def test_a_health_check_asks_for_something_that_answers(cluster, name):
    cluster.start(name, container := service(name))
    url = cluster.localized(compose()[name]["healthcheck"]["test"][-1], name, container)
    wait_until(lambda: httpx.get(url, trust_env=False).is_success)
