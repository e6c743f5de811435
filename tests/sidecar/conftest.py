import pytest

from tests.sidecar.harness import Bench, Sidecar


@pytest.fixture
def serve(tmp_path):
    """Starts sidecars. One that logs an internal error fails the test."""
    started = []

    def start(*arguments, **options):
        started.append(sidecar := Sidecar(tmp_path, *arguments, **options))
        return sidecar.start()

    yield start
    for sidecar in started:
        sidecar.kill()
        assert "internal error" not in sidecar.log
        assert "Traceback" not in sidecar.log


@pytest.fixture
def sidecar(serve, receiver):
    return serve(**receiver.env)


@pytest.fixture
def bench(receiver):
    yield (bench := Bench(receiver))
    bench.close()
