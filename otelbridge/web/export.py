"""A thread as a file to share."""

from otelbridge.query import Thread
from otelbridge.web.details import details_of
from otelbridge.web.document import document
from otelbridge.web.links import Grafana
from otelbridge.web.outline import thread_outline


def thread_page(thread: Thread, grafana: Grafana | None = None) -> str:
    """The thread's page with the content of every run, as HTML that loads nothing. Save it as UTF-8."""
    return document(thread.id, thread_outline(thread, grafana), details_of(thread.traces))
