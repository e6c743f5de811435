"""A sidecar as a real process or as a pipeline with a clock of its own, and requests for either."""

import json
import os
import re
import subprocess
import sys
from compression import zstd
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from otelbridge import markers
from otelbridge.settings import load_settings
from otelbridge.sidecar.open_trace import Waits
from otelbridge.sidecar.pipeline import Pipeline
from otelbridge.sources.langsmith.bodies import decompressed
from otelbridge.sources.langsmith.multipart import multipart_items
from tests.support.receiver import wait_until

CAPTURES = Path(__file__).parents[1] / "captures"
MULTIPART = "multipart/form-data; boundary=b0undary"
START = 1_800_000_000
_OWN_PARTS = ("inputs", "outputs", "events", "extra", "error", "serialized")


def run(name="step", parent=None, *, start=0, end=1, metadata=None, **fields):
    """A finished run, with times in seconds from START."""
    run_id = fields.pop("id", None) or str(uuid4())
    return {
        "id": run_id,
        "trace_id": parent["trace_id"] if parent else run_id,
        "parent_run_id": parent and parent["id"],
        "name": name,
        "run_type": "chain",
        "session_name": "shop",
        "start_time": datetime.fromtimestamp(START + start, UTC).isoformat(),
        "end_time": datetime.fromtimestamp(START + end, UTC).isoformat(),
        "inputs": {"question": f"into {name}"},
        "outputs": {"answer": f"out of {name}"},
        "extra": {"metadata": metadata or {}},
        **fields,
    }


def post(fields):
    return "post", {key: value for key, value in fields.items() if key not in ("end_time", "error")} | {"outputs": {}}


def patch(fields):
    return "patch", {key: value for key, value in fields.items() if key != "inputs"}


def both(*runs):
    return [*map(post, runs), *map(patch, reversed(runs))]


def feedback(judged, key="helpful", **fields):
    return "feedback", {"id": str(uuid4()), "run_id": judged["id"], "key": key, **fields}


def multipart(operations):
    """A field given as bytes is sent as it is."""
    parts = []
    for kind, fields in operations:
        named = {"": {key: value for key, value in fields.items() if key not in _OWN_PARTS}}
        named |= {f".{key}": value for key, value in fields.items() if key in _OWN_PARTS}
        for suffix, value in named.items():
            head = f'--b0undary\r\nContent-Disposition: form-data; name="{kind}.{fields["id"]}{suffix}"\r\n\r\n'
            parts += head.encode(), value if isinstance(value, bytes) else json.dumps(value).encode(), b"\r\n"
    return b"".join([*parts, b"--b0undary--\r\n"])


def recorded(name):
    """A capture's requests, as method, path, body and headers."""
    for request in json.loads((CAPTURES / name / "requests.json").read_text()):
        framing = ("host", "content-length", "transfer-encoding")
        headers = {key.title(): value for key, value in request["headers"].items() if key.lower() not in framing}
        yield request["method"], request["path"], (CAPTURES / name / request["body_file"]).read_bytes(), headers


def recorded_items(name):
    return [
        item
        for _, path, body, headers in recorded(name)
        if path.endswith("multipart")
        for item in multipart_items(decompressed(body, headers.get("Content-Encoding", "")), headers["Content-Type"])
    ]


def comparable(spans):
    """Everything about each span, with its content restored, by span id."""
    described = {}
    for span in spans:
        attributes = {
            name: spans.value(span, name) if name in markers.SLOTS.values() else value
            for name, value in span.attributes.items()
            if not name.startswith("otelbridge.overflow.")
        }
        bare = type(span.proto).FromString(span.proto.SerializeToString())
        bare.ClearField("attributes")
        assert span.proto.span_id not in described, f"{span} was exported twice"
        described[span.proto.span_id] = attributes, str(bare)
    return described


def on_disk(directory):
    """Every byte under the directory, with whatever is compressed in it also decompressed."""
    stored = b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
    unpacked = []
    for frame in re.finditer(rb"\x28\xb5\x2f\xfd", stored):
        try:
            unpacked.append(zstd.ZstdDecompressor().decompress(stored[frame.start() : frame.start() + 100_000]))
        except zstd.ZstdError:  # split over pages
            continue
    return b"".join([stored, *unpacked])


class Bench:
    """The pipeline without HTTP, and with time passing only in `wait`."""

    def __init__(self, receiver, **options):
        self._receiver, self._options, self.now = receiver, options, float(START)
        self.open()

    def open(self):
        settings = load_settings(endpoint=self._receiver.url)
        self.pipeline = Pipeline(settings, Waits(), clock=lambda: self.now, **self._options)

    def close(self):
        self.pipeline.close(10)

    def restart(self):
        self.close()
        self.open()

    def send(self, operations):
        return self.pipeline.accept(multipart_items(multipart(operations), MULTIPART))

    def wait(self, seconds=2):
        """Returns all the spans so far."""
        self.now += seconds
        while self.pipeline.export():
            pass
        assert self.pipeline.delivery.flush(30)
        return self._receiver.spans


class Sidecar:
    """`otelbridge serve`, started by `start`."""

    def __init__(self, directory, *arguments, wrapper=(), **env):
        self._command = [*wrapper, sys.executable, "-m", "otelbridge", "serve", *arguments]
        self._env, self._log, self._port = env, directory / f"sidecar-{uuid4().hex}.log", "0"
        self._http = urllib3.PoolManager(retries=False, timeout=60, maxsize=8)

    def start(self):
        starts = self.log.count("Listening on")
        with self._log.open("ab") as log:
            command, env = [*self._command, "--port", self._port], os.environ | self._env
            self.process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        wait_until(lambda: self.log.count("Listening on") > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.url, self._port = re.findall(r"Listening on (http://[\d.]+:(\d+))", self.log)[-1]
        self._http.clear()
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Returns once it has drained."""
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def client_env(self):
        return {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": self.url, "LANGSMITH_API_KEY": "unused"}

    def request(self, method, path, body=None, headers=None, **options):
        return self._http.request(method, self.url + path, body=body, headers=headers, **options)

    def send(self, operations, **headers):
        return self.request("POST", "/runs/multipart", multipart(operations), {"Content-Type": MULTIPART, **headers})

    def replay(self, capture, prefix=""):
        for method, path, body, headers in recorded(capture):
            reply = self.request(method, prefix + path, body, headers)
            assert (reply.status, path == "/info" or reply.json()) in ((200, True), (202, {})), reply.data

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics").data.decode())
        samples = (sample for family in families for sample in family.samples)
        (value,) = (each.value for each in samples if each.name == f"otelbridge_{name}" and each.labels == labels)
        return value

    def peak_megabytes(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024
