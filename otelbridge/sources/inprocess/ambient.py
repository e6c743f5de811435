"""OpenTelemetry's current context. Its API takes two Python calls to reach the variable, several times a run."""

from contextvars import ContextVar
from typing import Any

from opentelemetry.context import Context, attach, create_key, detach, get_current
from opentelemetry.trace import INVALID_SPAN, set_span_in_context

detach(_token := attach(get_current()))
ambient: ContextVar[Any] = _token.var

(SPAN_KEY,) = set_span_in_context(INVALID_SPAN, Context())
RUN_KEY = create_key("otelbridge.run")
CALL_KEY = create_key("otelbridge.call")
