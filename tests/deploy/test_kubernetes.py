"""The pod's containers, started and stopped in the order that Kubernetes would."""

import shutil

import pytest

from tests.deploy.cluster import manifests, pod, service, stop
from tests.deploy.sidecars import RUNS_PER_TURN, SERVICE, run_app, start_sidecars
from tests.deploy.traffic import stored_spans
from tests.support.receiver import wait_until

pytestmark = pytest.mark.backends
TURNS = 40


def start_gateway(cluster):
    cluster.start("jaeger", service("jaeger"))
    cluster.start("otelbridge-gateway", pod("otelbridge-gateway")["collector"])


def assert_all_arrive(cluster):
    wait_until(lambda: len(stored_spans(cluster, SERVICE)) == TURNS * RUNS_PER_TURN)
    assert {span["otelbridge.run.outcome"] for span in stored_spans(cluster, SERVICE)} == {"success"}


def test_a_pod_deleted_with_its_volumes_loses_nothing(cluster):
    start_gateway(cluster)
    sidecars = start_sidecars(cluster, "agent-0")
    run_app(cluster, "agent-0", TURNS)
    for process in reversed(sidecars):
        stop(process)
    shutil.rmtree(cluster.directory / "agent-0")
    assert_all_arrive(cluster)


def test_a_pod_replaced_while_the_gateways_are_down_loses_nothing(cluster):
    sidecars = start_sidecars(cluster, "agent-0")
    run_app(cluster, "agent-0", TURNS)
    for process in reversed(sidecars):
        stop(process)
    start_gateway(cluster)
    start_sidecars(cluster, "agent-0")
    assert_all_arrive(cluster)


def test_the_sidecars_are_native_and_answer_their_probes_with_no_gateway(cluster):
    start_sidecars(cluster, "agent-0")
    (agent,) = (each for each in manifests() if (each["kind"], each["metadata"]["name"]) == ("StatefulSet", "agent"))
    for sidecar in agent["spec"]["template"]["spec"]["initContainers"]:
        assert sidecar["restartPolicy"] == "Always"
        for probe in (sidecar["startupProbe"]["httpGet"], sidecar["livenessProbe"]["httpGet"]):
            wait_until(lambda probe=probe: cluster.get("agent-0", probe["port"], probe["path"]).is_success)
