"""What can be checked of the files whose programs cannot run here: Docker, Kubernetes, Tempo and Grafana."""

import json
import re

import kubernetes_validate
import pytest
import yaml

from deploy.grafana import generate
from deploy.grafana.panels import Metric
from otelbridge import semconv
from otelbridge.settings import ATTRIBUTE_LIMIT
from tests.deploy.cluster import DEPLOY, ROOT, compose, manifests, output_of, pod
from tests.support.convention import ATTRIBUTES
from tests.support.traceql import check_traceql

backends = pytest.mark.backends


def test_the_dashboards_are_what_the_generator_writes():
    shipped = {path.name: path.read_text() for path in generate.FOLDER.iterdir()}
    assert shipped == generate.files(), "run python -m deploy.grafana.generate"


def test_the_configs_name_only_attributes_of_the_convention():
    configs = "".join(path.read_text() for path in DEPLOY.glob("*/*") if path.suffix in (".yaml", ".json"))
    configs = re.sub(r"- name: otelbridge\.\S+", "", configs)  # metrics
    named = set(re.findall(r"\b(?:otelbridge|gen_ai)\.[a-z_.]*[a-z](?![\w.])", configs))
    assert len(named) > 50
    assert named <= ATTRIBUTES.keys()


def test_tempo_takes_our_largest_attribute_and_has_columns_for_what_we_search():
    tempo = yaml.safe_load((DEPLOY / "tempo/tempo.yaml").read_text())
    assert tempo["distributor"]["max_attribute_bytes"] >= ATTRIBUTE_LIMIT
    columns = {column["name"] for column in tempo["storage"]["trace"]["block"]["parquet_dedicated_columns"]}
    assert {semconv.THREAD_ID, semconv.ASSISTANT_ID, semconv.RUN_TYPE} <= columns


@backends
def test_the_thread_explorers_queries_are_traceql():
    panels = json.loads((generate.FOLDER / "thread.json").read_text())["panels"]
    assert len(panels) == 6
    check_traceql([panel["targets"][0]["query"].replace("${thread:doublequote}", r'"a \"b\""') for panel in panels])


@backends
def test_the_kubernetes_scrape_jobs_find_every_metrics_port(tmp_path):
    config = yaml.safe_load((DEPLOY / "prometheus/kubernetes.yaml").read_text())
    wanted = {job["relabel_configs"][0]["regex"] for job in config["scrape_configs"]}
    assert wanted == set(re.findall(r"name: (\w+-metrics)", yaml.safe_dump(manifests())))
    for job in config["scrape_configs"]:
        del job["kubernetes_sd_configs"]  # Debian's Prometheus is built without it
    (path := tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config))
    output_of("promtool", "check", "config", "--syntax-only", path)


@backends
def test_the_alerts_fire_when_they_should():
    output_of("promtool", "check", "config", "deploy/prometheus/prometheus.yaml")
    output_of("promtool", "test", "rules", "tests/deploy/alerts.test.yaml")


@backends
def test_a_dashboards_total_stays_exact_across_a_restart_and_a_gap_in_scraping(tmp_path):
    series = {'since="1"': "5 6 _x200 7 9 stale", 'since="2"': "_x205 3 4 4 4", 'since="0"': "8x10"}
    expression = Metric("pauses_total", ()).total("10m")
    check = {"expr": expression, "eval_time": "208m", "exp_samples": [{"labels": "{}", "value": 9 - 6 + 4}]}
    inputs = [{"series": f"otelbridge_pauses_total{{{labels}}}", "values": values} for labels, values in series.items()]
    tests = [{"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}]
    (path := tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": tests}))
    output_of("promtool", "test", "rules", path)


@backends
def test_profiles_start_everything_or_only_the_bridge():
    everything = {"setup", "sidecar", "collector", "jaeger", "tempo", "prometheus", "grafana", "ui", "demo"}
    assert compose().keys() == compose("--profile", "full").keys() == everything
    assert compose("--profile", "bridge").keys() == {"setup", "sidecar", "bridge-collector"}


@backends
def test_compose_services_are_pinned_checked_and_on_loopback():
    for name, service in compose("--profile", "*").items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert ("healthcheck" in service) == (name not in ("setup", "demo")), name
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}, name
        binds = [volume["source"] for volume in service.get("volumes", ()) if volume["type"] == "bind"]
        assert all((ROOT / source).is_dir() for source in binds), name


@backends
def test_every_collector_is_the_version_that_the_tests_run():
    images = [compose()["collector"]["image"], pod("agent")["collector"].image]
    version = re.search(r"COLLECTOR=v(\S+)", (ROOT / "scripts/build-backends").read_text())[1]
    assert images == [f"otel/opentelemetry-collector-contrib:{version}"] * 2


@backends
@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_the_manifests_fit_the_kubernetes_schema(version):
    for manifest in manifests():
        kubernetes_validate.validate(manifest, version, strict=True)
    (configs,) = (manifest["data"] for manifest in manifests() if manifest["kind"] == "ConfigMap")
    assert {*configs, "kustomization.yaml"} == {path.name for path in (DEPLOY / "collector").iterdir()}
