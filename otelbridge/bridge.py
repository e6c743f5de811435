"""`instrument()`, and the handle that it returns."""

import dataclasses
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any
from uuid import UUID

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider as SdkTracerProvider

from otelbridge.delivery.outlet import EXIT_SECONDS, Stats, stats_of
from otelbridge.diagnostics import Tally, contained
from otelbridge.lifecycle import Lifecycle
from otelbridge.mapping import Mapper
from otelbridge.mapping.prices import load_catalogue
from otelbridge.routes.own_delivery import OwnRoute
from otelbridge.run import assistant_of, thread_of
from otelbridge.settings import ATTRIBUTE_LIMIT, Prices, SettingError, Settings, load_settings
from otelbridge.sources.inprocess import patches
from otelbridge.sources.inprocess.recorder import Recorder, TraceRoute
from otelbridge.span import Span, SpanAddress
from otelbridge.storage.pauses import DiskPauses

if TYPE_CHECKING:
    from otelbridge.routes.app_provider import ProviderRoute

_lifecycle = Lifecycle()
_switching = threading.RLock()
_active: Bridge | None = None


def instrument(
    *,
    endpoint: str | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    service_name: str | None = None,
    capture_content: bool | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    mask: Callable[[str], str] | None = None,
    prices: Prices | None = None,
    references: bool | None = None,
) -> Bridge:
    """Starts turning every LangChain, LangGraph and `@traceable` run in this process into a span.

    Spans go to `endpoint` (an OTLP URL, or "local") or through `tracer_provider`. With neither, they go through the
    global SDK provider if the application sets one, and else to the standard OTLP destination. A second call returns
    the same bridge, or replaces it if the settings differ. A bad setting raises `SettingError`.
    """
    global _active
    if endpoint and tracer_provider:
        raise SettingError("give endpoint or tracer_provider, not both")
    provider = tracer_provider or (None if endpoint else _global_provider())
    settings = load_settings(
        endpoint=endpoint,
        protocol=protocol,
        headers=headers,
        service_name=service_name,
        capture_content=capture_content,
        mask=mask,
        prices=prices,
        references=references,
        through_provider=provider is not None,
    )
    with _switching:
        if _active is None or _active._chosen != (settings, provider):
            replaced, bridge = _active, Bridge(settings, provider, awaits_provider=not (endpoint or provider))
            if replaced:
                replaced.shutdown()
            bridge._install()
            _active = bridge
        return _active


def active_bridge() -> Bridge | None:
    return _active


class Bridge:
    """Made by `instrument()`. As a context manager, it shuts down at the end of the block."""

    def __init__(self, settings: Settings, provider: trace.TracerProvider | None, *, awaits_provider: bool) -> None:
        self._chosen = settings, provider
        self._awaits_provider = awaits_provider
        self.mapper = _mapper(settings, provider)
        self._routes: list[OwnRoute | ProviderRoute] = []
        """The last is the one in use."""
        if not settings.disabled:
            self._routes.append(_provider_route(self.mapper, provider) if provider else OwnRoute(self.mapper))
        self._recorder = Recorder(settings, self._open_trace)
        self._undo = ExitStack()

    def flush(self, timeout: float = 30) -> bool:
        """Waits for finished runs to be delivered. True only if all were, and none was lost since the last flush."""
        deadline = time.monotonic() + timeout
        return all([route.flush(deadline - time.monotonic()) for route in self._routes])  # noqa: C419 - flush each

    def stats(self) -> Stats:
        """Counts of spans: exported, pending, spooled, and dropped by reason."""
        return self._routes[-1].stats() if self._routes else stats_of(Tally())

    def shutdown(self, timeout: float = EXIT_SECONDS) -> None:
        """Exports open runs as incomplete, sends what it can in time, spools the rest and undoes every patch."""
        global _active
        deadline = time.monotonic() + timeout
        contained(self._recorder.close)()
        for route in self._routes:
            contained(route.shutdown)(deadline)
        self._undo.close()
        if _active is self:
            _active = None

    def export(self, span: Span) -> None:
        """Sends a span that belongs to no run, such as feedback, the way that runs go."""
        for route in self._routes[-1:]:
            route.export(span)

    def locate(self, run_id: UUID) -> tuple[SpanAddress, str | None, str | None] | None:
        """The span, thread and assistant of a run that is open in this process, or ended here lately."""
        if opened := self._recorder.find(run_id):
            ids = opened.span.get_span_context()
            address = SpanAddress(ids.trace_id.to_bytes(16), ids.span_id.to_bytes(8))
            return address, thread_of(opened.run), assistant_of(opened.run)
        if self._routes and isinstance(route := self._routes[-1], OwnRoute):
            route.map_finished()
        return self.mapper.locate(run_id)

    def __enter__(self) -> Bridge:
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()

    def _install(self) -> None:
        if self._routes:
            load_catalogue()
            patches.install(self._recorder, self._undo)
            _lifecycle.watch(self.shutdown, self._after_fork, self._undo)

    def _open_trace(self) -> TraceRoute[Any]:
        if self._awaits_provider and (provider := _global_provider()):
            self._awaits_provider = False
            self.mapper = _mapper(self.mapper.settings, provider)
            self._routes.append(_provider_route(self.mapper, provider))
        return self._routes[-1].open_trace()

    def _after_fork(self) -> None:
        self._recorder.forget_open_runs()
        for route in self._routes:
            route.after_fork()


def _global_provider() -> trace.TracerProvider | None:
    provider = trace.get_tracer_provider()
    return provider if isinstance(provider, SdkTracerProvider) else None


def _mapper(settings: Settings, provider: trace.TracerProvider | None) -> Mapper:
    # An SDK cuts longer values blindly, which would break their JSON.
    if limit := getattr(getattr(provider, "_span_limits", None), "max_span_attribute_length", None):
        settings = dataclasses.replace(settings, attribute_limit=min(limit, ATTRIBUTE_LIMIT))
    return Mapper(settings, DiskPauses(settings, scope=settings.service_name or ""))


def _provider_route(mapper: Mapper, provider: trace.TracerProvider) -> ProviderRoute:
    from otelbridge.routes.app_provider import ProviderRoute

    return ProviderRoute(mapper, provider)
