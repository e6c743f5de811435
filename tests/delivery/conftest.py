import pytest

from tests.support.receiver import Receiver


@pytest.fixture(params=["http/protobuf", "grpc"])
def receiver(request, monkeypatch):
    """The standard variables point at it."""
    with Receiver(request.param) as receiver:
        for name, value in receiver.env.items():
            monkeypatch.setenv(name, value)
        yield receiver
