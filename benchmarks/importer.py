"""The importer's CPU per run and peak memory, for each format and for a large import.

    python -m benchmarks.importer [RUNS IN THE LARGE IMPORT]

The runs are copies, with new ids, of what the LangSmith client sent for the sidecar's workloads. CPU is that of the
whole command, less that of importing a single turn, and the receiver is another process. Each format's figure, and
the single turn's, is the median of three.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.sidecar import WORKLOADS, discarding_receiver, id_prefixes, record, renumbered
from otelbridge.sources.langsmith.multipart import multipart_items
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Record
from otelbridge.sources.langsmith.tree import Tree
from tests.importer.shapes import SHAPES

TURNS = {"chat": 700, "deep": 20}
FORMATS = [
    "list_runs",
    "cli",
    "runs.query",
    "nested",
    "log",
    "batch",
    "pretty array",
    "failed requests",
    "csv",
    "parquet",
]
_PEAK = "import atexit, runpy, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"


def one_turn(workload):
    """As JSON Lines, parents first."""
    tree, reader = Tree(b""), Reader()
    for body, content_type in record(workload, 1):
        for item in multipart_items(body, content_type):
            tree.add(Record.of(item.read(reader, []).value))
    runs = sorted((versions.whole.fields for versions in tree.versions.values()), key=lambda run: run["dotted_order"])
    return b"".join(msgspec.json.encode({k: v for k, v in run.items() if k != "operation"}) + b"\n" for run in runs)


def copies(turn, count):
    prefixes = id_prefixes(turn)
    for copy in range(1, count + 1):
        yield renumbered(turn, prefixes, copy).replace(b'"content":"1 ', b'"content":"%d ' % copy)


def measure(url, path="-", pieces=()):
    """Returns the runs imported, CPU seconds and peak megabytes."""
    program = f"{_PEAK}; runpy.run_module('otelbridge', run_name='__main__')"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    before = sum(os.times()[2:4])
    process = subprocess.Popen([sys.executable, "-c", program, "import", path, "--endpoint", url], **pipes)
    process.stdin.writelines(pieces)
    summary, status = map(bytes.decode, process.communicate())
    assert process.returncode == 0, status
    runs = int(summary.split()[1].replace(",", ""))
    return runs, sum(os.times()[2:4]) - before, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def typical(url, path="-", pieces=()):
    return sorted(measure(url, path, pieces) for _ in range(3))[1]


def report(title, result, baseline):
    (runs, seconds, megabytes), (few, start_up, _) = result, baseline
    print(f"{title}: {runs:,} runs, {(seconds - start_up) * 1e6 / (runs - few):.0f} µs a run, {megabytes:.0f} MB")


def main(large=1_000_000):
    with tempfile.TemporaryDirectory() as directory, discarding_receiver() as receiver:
        os.environ["OTELBRIDGE_DATA_DIR"], path = directory, Path(directory, "export")
        turns = {workload: one_turn(workload) for workload in WORKLOADS}
        for workload, turn in turns.items():
            baseline = typical(receiver.url, pieces=[turn])
            runs = [msgspec.json.decode(line) for copy in copies(turn, TURNS[workload]) for line in copy.splitlines()]
            for name in FORMATS:
                path.write_bytes(SHAPES[name](runs))
                report(f"{workload}, {name}", typical(receiver.url, path), baseline)
        baseline = typical(receiver.url, pieces=[turns["chat"]])
        for runs in (int(large) // 10, int(large)):
            pieces = copies(turns["chat"], -(-runs // baseline[0]))
            report("chat, JSON Lines from a pipe", measure(receiver.url, pieces=pieces), baseline)


if __name__ == "__main__":
    main(*sys.argv[1:])
