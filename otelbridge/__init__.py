"""LangChain and LangGraph runs, traces and threads as OpenTelemetry spans."""

lazy from otelbridge.bridge import Bridge, instrument
lazy from otelbridge.delivery.span_exporter import SpanExporter
lazy from otelbridge.evals.feedback import feedback
lazy from otelbridge.query import Run, Thread, Trace, connect
lazy from otelbridge.settings import SettingError
lazy from otelbridge.sources.inprocess.threads import use_thread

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
