"""Keeps the runs that are open, finds each one's parent, and hands it to a route when it ends."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, cast
from uuid import UUID

from opentelemetry.context import Context, create_key, get_current
from opentelemetry.trace import INVALID_SPAN, Span, set_span_in_context

from otelbridge.run import FRAMEWORK_KEYS, Json, Run, thread_key
from otelbridge.settings import Settings
from otelbridge.sources.inprocess.endings import failure_of, interrupts_of, outcome_of
from otelbridge.sources.inprocess.snapshot import Copies, snapshot
from otelbridge.sources.inprocess.threads import chosen_identity

(_SPAN_KEY,) = set_span_in_context(INVALID_SPAN, Context())
_RUN_KEY = create_key("otelbridge.run")

# A run whose end never comes must not be held for ever.
_MOST_OPEN = 50_000
_LONGEST_OPEN_NS = 24 * 3600 * 10**9

_PRIVATE_WORDS = ("key", "token", "secret", "password", "auth", "checkpoint_")
_ID_KEYS = ("thread_id", "assistant_id", "graph_id")


class TraceRoute(Protocol):
    """Where the runs of one trace go."""

    def start(self, run: Run, above: Span, parent: Span | None) -> Span:
        """`above` is the span to nest under; `parent` is the parent run's, which may be the same."""

    def end(self, run: Run, span: Span) -> None: ...


@dataclass(slots=True, eq=False)
class OpenRun:
    run: Run
    parent: OpenRun | None
    route: TraceRoute
    span: Span
    recorded: bool
    copies: Copies
    defaults: Mapping[str, Json]
    """Metadata for the run's descendants that LangChain does not hand down itself."""
    has_callbacks: bool

    def context(self) -> Context:
        """The current context, with this run in force."""
        return Context({**get_current(), _SPAN_KEY: self.span, _RUN_KEY: self})

    def descends_from(self, other: OpenRun) -> bool:
        ancestor = self.parent
        while ancestor is not None and ancestor is not other:
            ancestor = ancestor.parent
        return ancestor is other

    def adopt(self, configurable: Mapping[str, Any]) -> None:
        """Takes the scalars of `configurable` as metadata, as LangSmith's tracer does. Callbacks never see them."""
        metadata = self.run.metadata
        found = {
            key: snapshot(value, self.copies)
            for key, value in configurable.items()
            if isinstance(value, str | int | float | UUID)
            and type(key) is str
            and not key.startswith("__")
            and metadata.get(key) is self.defaults.get(key)
            and not any(word in key.lower() for word in _PRIVATE_WORDS)
        }
        if found:
            self.run.metadata, self.defaults = metadata | found, {**self.defaults, **found}

    @property
    def needs_config(self) -> bool:
        """False if an ancestor's config has already told all that this run's could."""
        return self.parent is None or not self.parent.has_callbacks or thread_key(self.run.metadata) is None


def current_run() -> OpenRun | None:
    return cast("OpenRun | None", get_current().get(_RUN_KEY))


class Recorder:
    """Called from any thread. It takes no lock, so a signal handler can use it too."""

    def __init__(self, settings: Settings, open_trace: Callable[[], TraceRoute]) -> None:
        self._settings = settings
        self._open_trace = open_trace
        self._open: dict[int, OpenRun] = {}
        self.active = True

    def find(self, run_id: UUID | None) -> OpenRun | None:
        return self._open.get(run_id.int) if run_id else None

    def start(self, run: Run, inputs: Any, *, has_callbacks: bool = True) -> OpenRun:
        """Opens a run whose `parent_id` and `metadata` are still as its framework gave them."""
        context = get_current()
        current = cast("OpenRun | None", context.get(_RUN_KEY))
        above = cast(Span, context.get(_SPAN_KEY)) or INVALID_SPAN
        parent = self._parent(run.parent_id, current, has_callbacks)
        if parent is None:
            self._expire_oldest(run.start_ns)
            run.parent_id, route, copies = None, self._open_trace(), Copies()
        else:
            run.parent, run.parent_id, run.trace_id = parent.run, parent.run.id, parent.run.trace_id
            run.checkpoint_id, route, copies = parent.run.checkpoint_id, parent.route, parent.copies
            if above is not parent.span and (current is not parent or not _in_same_trace(above, parent.span)):
                above = parent.span
        defaults = _defaults(parent, has_callbacks)
        run.project = run.project or (parent.run.project if parent else self._settings.project)
        run.metadata = _plain_metadata({**defaults, **run.metadata}, copies)
        span = route.start(run, above, parent.span if parent else None)
        opened = OpenRun(run, parent, route, span, span.is_recording(), copies, defaults, has_callbacks)
        self.set_inputs(opened, inputs)
        if self.active:
            self._open[run.id.int] = opened
        return opened

    def set_inputs(self, opened: OpenRun, inputs: Any) -> None:
        if opened.recorded and self._settings.capture.inputs:
            opened.run.inputs = snapshot(inputs, opened.copies)

    def end(self, opened: OpenRun, outputs: Any = None, error: BaseException | None = None) -> None:
        """Only the first end of a run counts."""
        run = opened.run
        if self._open.pop(run.id.int, None) is None:
            return
        run.end_ns = time.time_ns()
        if opened.recorded:
            if error is not None:
                self.note_exception(opened, error)
            elif run.outcome == "incomplete":
                run.outcome = "success"
            # Other runs' outputs hold usage and status, which are not content.
            if self._settings.capture.outputs or run.run_type != "chain":
                run.outputs = snapshot(outputs, opened.copies)
        opened.route.end(run, opened.span)

    def note_exception(self, opened: OpenRun, error: BaseException) -> None:
        run = opened.run
        run.outcome = outcome_of(error)
        if run.outcome == "error":
            run.failure = failure_of(error)
        elif run.outcome == "interrupted":
            run.interrupts = snapshot(interrupts_of(error), opened.copies)

    def close(self) -> None:
        """Ends the open runs as incomplete, children first, and records no more."""
        self.active = False
        for key in reversed(list(self._open)):
            self._abandon(key)

    def forget_open_runs(self) -> None:
        """In a forked child: the runs that were open are the parent's to export."""
        self._open = {}

    def _parent(self, declared_id: UUID | None, current: OpenRun | None, has_callbacks: bool) -> OpenRun | None:
        """LangChain and LangSmith each know only their own runs. The context knows of any that came between."""
        declared = self._open.get(declared_id.int) if declared_id else None
        if declared is None or current is None or current is declared:
            return declared or current
        both_langchain = has_callbacks and current.has_callbacks and declared.has_callbacks
        return current if not both_langchain and current.descends_from(declared) else declared

    def _expire_oldest(self, now_ns: int) -> None:
        with suppress(RuntimeError, StopIteration):  # another thread changed the dict, or it is empty
            while True:
                key, oldest = next(iter(self._open.items()))
                if len(self._open) < _MOST_OPEN and now_ns - oldest.run.start_ns < _LONGEST_OPEN_NS:
                    return
                self._abandon(key)

    def _abandon(self, key: int) -> None:
        if opened := self._open.pop(key, None):
            opened.run.end_ns = time.time_ns()
            opened.route.end(opened.run, opened.span)


def _in_same_trace(one: Span, other: Span) -> bool:
    return one.get_span_context().trace_id == other.get_span_context().trace_id


def _defaults(parent: OpenRun | None, has_callbacks: bool) -> Mapping[str, Json]:
    defaults = parent.defaults if parent else {}
    if parent and not (has_callbacks and parent.has_callbacks):
        inherited = parent.run.metadata.items()
        defaults = {key: value for key, value in inherited if not key.startswith(("ls_", "usage_metadata"))}
    return {**defaults, **chosen} if (chosen := chosen_identity.get()) else defaults


def _plain_metadata(metadata: dict[Any, Any], copies: Copies) -> dict[str, Json]:
    """The framework's own entries never change, so most runs need no copy."""
    for key in _ID_KEYS:
        if key in metadata and type(metadata[key]) is not str:
            metadata[key] = snapshot(metadata[key], copies)
    if not FRAMEWORK_KEYS.issuperset(metadata):
        for key in [key for key in metadata if key not in FRAMEWORK_KEYS]:
            metadata[str(snapshot(key, copies))] = snapshot(metadata.pop(key), copies)
    return metadata
