"""Runs the containers of docker-compose.yml and deploy/kubernetes as processes, with their own commands and files.

Each host name becomes a loopback address of its own, and each volume a directory. Nothing else changes, not even ports.
"""

import json
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import httpx
import yaml

from tests.support.backends import binary
from tests.support.ports import is_listening
from tests.support.receiver import wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
API_KEY = "local"

_PROGRAMS = {  # by image: the program, and the port and path that say when it is ready
    "opentelemetry-collector": ("otelcol", 13133, "/"),
    "jaeger": ("jaeger", 4317, None),
    "prometheus": ("prometheus", 9090, "/-/ready"),
}
_ADDRESS = re.compile(r"\b(?:0\.0\.0\.0|127\.0\.0\.1)\b|(?<![\w.:])(?!localhost)(?P<name>[a-z][a-z-]*)(?=:\d{4,5}\b)")


@dataclass(frozen=True)
class Container:
    image: str
    args: list
    env: dict
    mounts: dict = field(default_factory=dict)
    """By path in the container, the text of the files there by name."""

    def reading(self, *names):
        """A Collector with other files of deploy/collector."""
        return replace(self, args=[f"--config=/etc/otelcol/{name}.yaml" for name in names])


def output_of(program, *args, env=None):
    done = subprocess.run([binary(program), *args], cwd=ROOT, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compose(*options, **env):
    command = ["--env-file", os.devnull, *options, "config", "--format", "json"]
    return json.loads(output_of("docker-compose", *command, env=env))["services"]


def service(name, *options, **env):
    found = compose(*options, **env)[name]
    mounts = {
        volume["target"]: {file.name: file.read_text() for file in Path(volume["source"]).iterdir()}
        if volume["type"] == "bind"
        else {}
        for volume in found.get("volumes", ())
    }
    return Container(found.get("image", "otelbridge"), found["command"], found.get("environment", {}), mounts)


@cache
def manifests():
    return list(yaml.safe_load_all(output_of("kustomize", "build", "deploy/kubernetes")))


def pod(name):
    """A StatefulSet's containers by name, in the order in which Kubernetes starts them."""
    (workload,) = (each for each in manifests() if (each["kind"], each["metadata"]["name"]) == ("StatefulSet", name))
    spec = workload["spec"]["template"]["spec"]
    maps = {each["metadata"]["name"]: each["data"] for each in manifests() if each["kind"] == "ConfigMap"}
    files = {volume["name"]: maps[volume["configMap"]["name"]] for volume in spec["volumes"] if "configMap" in volume}
    return {
        each["name"]: Container(
            each["image"],
            each.get("args", []),
            {variable["name"]: variable.get("value", API_KEY) for variable in each["env"]},
            {mount["mountPath"]: files.get(mount["name"], {}) for mount in each.get("volumeMounts", ())},
        )
        for each in [*spec.get("initContainers", ()), *spec["containers"]]
    }


class Cluster(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, self._hosts = directory, {}
        draw = random.SystemRandom()  # not seeded, as clusters that run at once must differ
        self._network = f"127.{draw.randint(1, 254)}.{draw.randint(0, 255)}"

    def address(self, host):
        return self._hosts.setdefault(host, f"{self._network}.{len(self._hosts) + 1}")

    def url(self, host, port):
        return f"http://{self.address(host)}:{port}"

    def get(self, host, port, path, **params):
        return httpx.get(self.url(host, port) + path, params=params, timeout=60, trust_env=False)

    def environment(self, host, container):
        return {name: self.localized(value, host, container) for name, value in container.env.items()}

    def start(self, host, container, **env):
        """Returns the process once it is ready. Starting a host again finds its volumes as they were left."""
        for path, files in container.mounts.items():
            (folder := self.directory / host / path.strip("/")).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (folder / name).write_text(self.localized(text, host, container))
        args = [self.localized(arg, host, container) for arg in container.args]
        env = self.environment(host, container) | env
        for image, (program, port, path) in _PROGRAMS.items():
            if image in container.image:
                process = self.run(host, port, [binary(program), *args], env)
                wait_until(lambda port=port, path=path: not path or self.get(host, port, path).is_success)
                return process
        data_dir = re.search(r"OTELBRIDGE_DATA_DIR=(\S+)", (DEPLOY / "Dockerfile").read_text())[1]
        env = {"OTELBRIDGE_DATA_DIR": f"{self.directory / host}{data_dir}", **env}
        port = {"serve": 1984, "ui": 8484}[args[0]]
        return self.run(host, port, [sys.executable, "-m", "otelbridge", *args], env)

    def run(self, host, port, command, env):
        self.directory.mkdir(parents=True, exist_ok=True)
        with (log := self.directory / f"{host}.log").open("ab") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=env, cwd=ROOT)
        self.callback(process.wait)
        self.callback(process.kill)
        wait_until(lambda: process.poll() is not None or is_listening(port, self.address(host)))
        assert process.poll() is None, log.read_text()
        return process

    def localized(self, text, host, container):
        if container.mounts:
            mounted = rf"(?<![\w/])(?:{'|'.join(container.mounts)})\b"
            text = re.sub(mounted, lambda path: f"{self.directory / host}{path[0]}", text)
        return _ADDRESS.sub(lambda found: self.address(found["name"] or host), text)


def stop(process):
    """As an engine would, with SIGTERM."""
    process.terminate()
    assert process.wait(90) == 0
