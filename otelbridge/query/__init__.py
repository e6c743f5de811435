"""Reads threads, traces and runs back from Jaeger, Tempo or the local store."""

from otelbridge.query.errors import NotFound, QueryError
from otelbridge.query.filters import FeedbackFilter, RunFilter
from otelbridge.query.findings import Finding, find
from otelbridge.query.reader import Reader, Results, connect
from otelbridge.query.spans import Feedback, Run, Span, StoreCall, Usage
from otelbridge.query.threads import Thread, Turn
from otelbridge.query.traces import Trace

__all__ = [
    "Feedback",
    "FeedbackFilter",
    "Finding",
    "NotFound",
    "QueryError",
    "Reader",
    "Results",
    "Run",
    "RunFilter",
    "Span",
    "StoreCall",
    "Thread",
    "Trace",
    "Turn",
    "Usage",
    "connect",
    "find",
]
