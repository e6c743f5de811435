"""The sidecar's counters, in Prometheus's text format."""

from collections import Counter

from otelbridge.sidecar.forwarding import Forwarder
from otelbridge.sidecar.pipeline import Pipeline

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# A series that starts at 0 shows its first increase.
_REASONS = (
    *("bad_request", "bad_run", "bad_value", "late_end", "journal_damaged"),
    *("spool_damaged", "partial_success", "refused", "too_large"),
)


def render(pipeline: Pipeline, forwarder: Forwarder | None, statuses: Counter[int]) -> str:
    stats, journal = pipeline.delivery.stats(), pipeline.journal
    dropped = dict.fromkeys(_REASONS, 0) | stats["dropped"] | dict(pipeline.tally.dropped)
    answered = dict.fromkeys((202, 401, 503), 0) | dict(statuses)
    families: list[tuple[str, str, int | dict[str, int]]] = [
        ("runs_received_total", "Distinct runs acknowledged.", pipeline.received),
        ("spans_exported_total", "Spans that the destination has accepted.", stats["exported"]),
        ("runs_pending", "Runs in the journal that are not exported yet, open ones included.", journal.pending_runs),
        ("spans_pending", "Spans that wait for the destination.", stats["pending"]),
        ("dropped_total", "What was lost, by reason.", {f'reason="{why}"': n for why, n in dropped.items()}),
        ("spool_bytes", "Bytes that wait in the journal and the spool.", journal.size + stats["spool_bytes"]),
        ("spool_capacity_bytes", "What the journal and the spool may hold together.", 2 * pipeline.capacity),
        ("requests_total", "Requests from clients, by status.", {f'code="{code}"': n for code, n in answered.items()}),
        ("forward_pending", "Requests that wait for LangSmith.", forwarder.waiting if forwarder else 0),
        (
            "forward_dropped_total",
            "Requests that never reached LangSmith.",
            forwarder.tally.dropped.total() if forwarder else 0,
        ),
    ]
    lines: list[str] = []
    for short, meaning, values in families:
        name, kind = f"otelbridge_{short}", "counter" if short.endswith("_total") else "gauge"
        lines += f"# HELP {name} {meaning}", f"# TYPE {name} {kind}"
        if isinstance(values, int):
            lines.append(f"{name} {values}")
        else:
            lines += (f"{name}{{{label}}} {value}" for label, value in values.items())
    return "\n".join(lines) + "\n"
