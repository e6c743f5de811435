"""Runs small programs as real processes."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = """
import os, signal, sys, time
from langchain_core.runnables import RunnableLambda
import otelbridge

def work(name, value=1):
    return RunnableLambda(lambda value: value, name=name).invoke(value)
"""


def start(directory, source, env, *, launcher=()):
    """Starts a program that has `otelbridge` imported, and `work(name)` to make a run."""
    script = directory / "program.py"
    script.write_text(PRELUDE + textwrap.dedent(source))
    return subprocess.Popen(
        [*launcher, sys.executable, script],
        env={**os.environ, "PYTHONPATH": str(ROOT), **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0, timeout=120):
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, errors
    assert "internal error" not in errors, errors
    assert "Traceback" not in errors, errors
    return subprocess.CompletedProcess(process.args, status, output, errors)


def run(directory, source, env, *, status=0, **options):
    return finish(start(directory, source, env, **options), status)
