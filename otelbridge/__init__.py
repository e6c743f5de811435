"""LangChain and LangGraph runs, traces and threads as OpenTelemetry spans."""

from importlib import import_module

TYPE_CHECKING = False  # `typing` alone would double the time that this import takes
if TYPE_CHECKING:
    from otelbridge.bridge import Bridge, instrument
    from otelbridge.delivery.span_exporter import SpanExporter
    from otelbridge.evals.feedback import feedback
    from otelbridge.query import Run, Thread, Trace, connect
    from otelbridge.settings import SettingError
    from otelbridge.sources.inprocess.threads import use_thread

__all__ = [
    "Bridge",
    "Run",
    "SettingError",
    "SpanExporter",
    "Thread",
    "Trace",
    "connect",
    "feedback",
    "instrument",
    "use_thread",
]

_HOMES = {
    "Bridge": "bridge",
    "instrument": "bridge",
    "SettingError": "settings",
    "SpanExporter": "delivery.span_exporter",
    "feedback": "evals.feedback",
    "connect": "query",
    "Thread": "query",
    "Trace": "query",
    "Run": "query",
    "use_thread": "sources.inprocess.threads",
}


def __getattr__(name: str) -> object:
    """Loads each public name when it is first used."""
    if name not in _HOMES:
        raise AttributeError(f"module 'otelbridge' has no attribute {name!r}")
    return getattr(import_module(f"otelbridge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals().keys() | _HOMES.keys()]
