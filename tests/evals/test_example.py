import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT


def walk(*arguments, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if name != "MODEL"} | {"PATH": path} | variables
    result = subprocess.run(
        [ROOT / "examples/feedback_loop/walk.sh", *arguments], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    before, after = result.stdout.split("5. The fix")
    for shown in ("I only asked where it was", "1 failed, 1 passed", "must_not_call:refund=0", "FAIL"):
        assert shown in before
    assert "2 passed" in after
    assert after.count(" pass\n") == 4


def test_the_whole_cycle():
    walk()


@pytest.mark.backends
def test_the_whole_cycle_on_jaeger(memory):
    walk("--jaeger", memory.query, OTEL_EXPORTER_OTLP_ENDPOINT=memory.http)
