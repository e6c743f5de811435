"""Starts the sidecar, keeps it exporting, and drains it when it is told to stop."""

import asyncio
import gc
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aiohttp import web

from otelbridge.diagnostics import contain, log
from otelbridge.settings import SettingError, Settings
from otelbridge.sidecar.api import Api
from otelbridge.sidecar.config import Config
from otelbridge.sidecar.forwarding import Forwarder
from otelbridge.sidecar.pipeline import Pipeline

_REUSED_BYTES = 16 * 1024 * 1024
_TICK_SECONDS = 1.0
_REQUEST_SECONDS = 5.0
_PATIENCE_SECONDS = 1.5
_DRAIN_SECONDS = 20.0  # Kubernetes allows 30


def serve(settings: Settings, config: Config, announce: Callable[[str], None]) -> None:
    """Runs until SIGTERM or SIGINT. `announce` gets the URL once it listens."""
    logging.getLogger("aiohttp.server").disabled = True  # it quotes malformed requests, keys included
    # Once glibc has freed a block this large, it reuses smaller ones rather than asking the kernel for fresh pages.
    bytes(_REUSED_BYTES)
    asyncio.run(_serve(Pipeline(settings, config.waits, config.remembered_runs), config, announce))


async def _serve(pipeline: Pipeline, config: Config, announce: Callable[[str], None]) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    forwarder = Forwarder(config.forward, config.forward_api_key) if config.forward else None
    api = Api(pipeline, forwarder, config.api_key)
    runner = web.AppRunner(api.application(), access_log=None, auto_decompress=False, shutdown_timeout=_REQUEST_SECONDS)
    await runner.setup()
    try:
        announce(await _listen(runner, config))
        # Decoded runs are many and hold no cycles, so the collector would only keep walking them.
        gc.freeze()
        gc.set_threshold(500_000)
        while not stopping.is_set():
            if not await api.in_turn(partial(_export, pipeline)):
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _TICK_SECONDS)
    finally:
        await runner.cleanup()
        forwarded = [forwarder.close(2 * _PATIENCE_SECONDS)] if forwarder else []
        await asyncio.gather(api.in_turn(partial(_drain, pipeline)), *forwarded)


async def _listen(runner: web.AppRunner, config: Config) -> str:
    try:
        await web.TCPSite(runner, config.host, config.port).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SettingError(f"cannot listen on {config.host}:{config.port}: {cause}. See --host and --port") from error
    host, port, *_ = runner.addresses[0]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _export(pipeline: Pipeline, *, closing: bool = False) -> bool:
    try:
        return pipeline.export(closing=closing)
    except Exception as error:
        contain(error)
        return False


def _drain(pipeline: Pipeline) -> None:
    """Goes on for as long as the destination takes spans. What is left stays on disk for the next start."""
    deadline, delivery = time.monotonic() + _DRAIN_SECONDS, pipeline.delivery
    while time.monotonic() < deadline:
        if _export(pipeline, closing=True):
            continue
        before = delivery.stats()
        if not before["pending"]:
            break
        delivery.flush(_PATIENCE_SECONDS)
        if delivery.stats()["exported"] == before["exported"]:
            break
    runs, spans = pipeline.journal.pending_runs, delivery.stats()["pending"]
    if runs or spans:
        log.warning("otelbridge: %d open runs and %d spans stay on disk for the next start", runs, spans)
    pipeline.close(0)
