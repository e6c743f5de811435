"""Starts the real Jaeger and Collector that scripts/build-backends builds, on loopback."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import yaml

from tests.support.ports import free_port, is_listening
from tests.support.receiver import wait_until

_DEFAULT_CACHE = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "otelbridge-tests"
CACHE = Path(os.environ.get("OTELBRIDGE_TEST_CACHE", _DEFAULT_CACHE))


def binary(name):
    path = CACHE / "bin" / name
    assert path.exists(), f"{path} is missing; run scripts/build-backends"
    return path


@contextmanager
def running(command, log, ports, **options):
    """A server process, once it listens on all its ports."""
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        wait_until(lambda: process.poll() is not None or all(map(is_listening, ports)))
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()


@contextmanager
def jaeger(directory, storage="memory"):
    """Yields `query` (the API's URL), and `http` and `grpc` (OTLP URLs). `storage` is memory or badger."""
    query, query_grpc, http, grpc = (free_port() for _ in range(4))
    folders = {"keys": str(directory / "keys"), "values": str(directory / "values")}
    backend = {"memory": {"max_traces": 100_000}, "badger": {"ephemeral": False, "directories": folders}}[storage]
    config = {
        "extensions": {
            "jaeger_storage": {"backends": {"main": {storage: backend}}},
            "jaeger_query": {"storage": {"traces": "main"}, "enable_tracing": False, **_listeners(query, query_grpc)},
        },
        "receivers": {"otlp": {"protocols": _listeners(http, grpc)}},
        "exporters": {"jaeger_storage_exporter": {"trace_storage": "main"}},
    }
    with _collector_like("jaeger", directory, config, [query, http, grpc]):
        yield SimpleNamespace(query=_url(query), http=_url(http), grpc=_url(grpc))


@contextmanager
def collector(directory, to_grpc):
    """A plain Collector that passes spans on. Yields `http` and `grpc` (OTLP URLs)."""
    http, grpc = free_port(), free_port()
    config = {
        "receivers": {"otlp": {"protocols": _listeners(http, grpc)}},
        "exporters": {"otlp_grpc": {"endpoint": to_grpc.removeprefix("http://"), "tls": {"insecure": True}}},
    }
    with _collector_like("otelcol", directory, config, [http, grpc]):
        yield SimpleNamespace(http=_url(http), grpc=_url(grpc))


def _collector_like(name, directory, config, ports):
    config["service"] = {
        "extensions": list(config.get("extensions", ())),
        "pipelines": {"traces": {"receivers": ["otlp"], "exporters": list(config["exporters"])}},
        "telemetry": {"metrics": {"level": "none"}},
    }
    directory.mkdir(parents=True, exist_ok=True)
    (path := directory / f"{name}.yaml").write_text(yaml.safe_dump(config))
    return running([binary(name), "--config", path], directory / f"{name}.log", ports)


def _listeners(http, grpc):
    return {"http": {"endpoint": f"127.0.0.1:{http}"}, "grpc": {"endpoint": f"127.0.0.1:{grpc}"}}


def _url(port):
    return f"http://127.0.0.1:{port}"
