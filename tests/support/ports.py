"""Ports on loopback that stay a test's own while nothing listens on them."""

import contextlib
import itertools
import os
import random
import socket

# Below the range that the system hands out, and dealt among pytest's workers.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_SHARE = range(20_000 + _WORKER, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
# Not seeded, as suites that run at once must differ.
_ports = itertools.cycle(random.SystemRandom().sample(_SHARE, len(_SHARE)))


def free_port():
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_ports)))
            return port


def is_listening(port, address="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
