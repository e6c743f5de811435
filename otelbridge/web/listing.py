"""The list of threads, and its search."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from otelbridge.query import FeedbackFilter, QueryError, Reader, RunFilter, Thread, Turn, units
from otelbridge.query.reader import Results
from otelbridge.web.links import thread_path
from otelbridge.web.outline import Data, feedback_notes, milliseconds, usage_figures

_LISTED, _SEARCHED = 50, 200
_EXCERPT_LENGTH, _LEAD = 140, 30
_LATEST_FEEDBACK = 2
_THREADLESS = "threadless"
_VIEWS = {
    "errors": RunFilter(outcome="error"),
    "pauses": RunFilter(outcome="interrupted"),
    "feedback": RunFilter(feedback=[FeedbackFilter()]),
}


def listing(reader: Reader, search: str, view: str, limit: int | None) -> Data:
    """Looks at the `limit` most recent threads. A thread's id finds it however old it is."""
    limit = limit or (_SEARCHED if search else _LISTED)
    found: Results[Any]
    if view == _THREADLESS:
        found = reader.runs(RunFilter(root=True), limit=limit)
        traces = dict.fromkeys(run.trace for run in found if run.thread_id is None)
        threads = {f"/traces/{trace.id}": Thread(trace.id, [trace]) for trace in traces}
    else:
        found = reader.threads(_VIEWS.get(view, RunFilter()), limit=limit)
        threads = {thread_path(thread.id): thread for thread in found}
    rows = [_row(path, thread, search.casefold()) for path, thread in threads.items()]
    if search and not view:
        with suppress(QueryError):  # the text is no id, or is the start of several
            named = reader.thread(search)
            rows = [_row(thread_path(named.id), named, ""), *(row for row in rows if row and row["id"] != named.id)]
    return {
        "page": "listing",
        "search": search,
        "view": view,
        "limit": limit,
        "more": found.more,
        "notices": found.notices,
        "window": str(reader.window),
        "rows": list(filter(None, rows)),
    }


def _row(path: str, thread: Thread, search: str) -> Data | None:
    """None if the thread does not match the search."""
    excerpt = units.excerpt(thread.turns[0].said or "", _EXCERPT_LENGTH)
    if not any(search in name.casefold() for name in [thread.id, *thread.assistant_ids]):
        matches = ((turn, text) for turn in thread.turns for text in _texts(turn) if search in text.casefold())
        if (match := next(matches, None)) is None:
            return None
        turn, text = match
        start = max(text.casefold().index(search) - _LEAD, 0)
        excerpt = f"Turn {turn.number}: {'…' if start else ''}{units.excerpt(text[start:], _EXCERPT_LENGTH)}"
        path += f"#turn-{turn.number}"
    return {
        "id": thread.id,
        "path": path,
        "excerpt": excerpt,
        "assistant": ", ".join(thread.assistant_ids),
        "turns": len(thread.turns),
        "errors": thread.errors,
        "pauses": thread.pauses,
        "feedback": feedback_notes(thread.feedback[-_LATEST_FEEDBACK:]),
        **usage_figures(thread.usage),
        "end": milliseconds(thread.end_ns),
    }


def _texts(turn: Turn) -> Iterator[str]:
    yield turn.said or ""
    yield turn.answered or ""
    yield from (feedback.comment or "" for feedback in turn.feedback)
    for run in turn.runs:
        yield run.name
        yield ": ".join(run.error[:2]) if run.error else ""
