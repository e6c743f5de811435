"""Keeps the runs that are open, finds each one's parent, and hands it to a route when it ends."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol
from uuid import UUID

from msgspec import Struct
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Span

from otelbridge.run import FRAMEWORK_KEYS, SCALARS, Json, Run, thread_of
from otelbridge.settings import Settings
from otelbridge.sources.inprocess.ambient import RUN_KEY, SPAN_KEY, ambient
from otelbridge.sources.inprocess.endings import failure_of, interrupts_of, outcome_of
from otelbridge.sources.inprocess.snapshot import Snapshots
from otelbridge.sources.inprocess.threads import chosen_identity

# A run whose end never comes must not be held for ever.
_MOST_OPEN = 50_000
_LONGEST_OPEN_NS = 24 * 3600 * 10**9

_PRIVATE_WORDS = ("key", "token", "secret", "password", "auth", "checkpoint_")
_STRUCTURE_KEYS = FRAMEWORK_KEYS - {"assistant_id", "graph_id"}  # ids can be any object, such as a UUID
_UNCHANGING_KEYS = _STRUCTURE_KEYS - {"thread_id"}
_NO_DEFAULTS: Mapping[str, Json] = {}


class TraceRoute[RouteSpan: Span](Protocol):
    """Where the runs of one trace go."""

    samples_whole_subtrees: bool
    """True if nothing below an unsampled run can be sampled."""

    def start(self, run: Run, above: Span, parent: RouteSpan | None) -> RouteSpan:
        """`above` is the span to nest under; `parent` is the parent run's, which may be the same."""

    def end(self, run: Run, span: RouteSpan) -> None: ...


class OpenRun(Struct, eq=False):
    run: Run
    parent: OpenRun | None
    route: TraceRoute[Any]
    span: Span
    recorded: bool
    snapshots: Snapshots
    defaults: Mapping[str, Json]
    """Metadata for the run's descendants that LangChain does not hand down itself."""
    has_callbacks: bool
    needs_config: bool
    """False if an ancestor's config has already told all that this run's could."""
    suspended_in: Context | None = None
    """Set between the steps of a generator that holds a span open."""

    def context(self) -> Context:
        """The current context, with this run in force."""
        return Context({**ambient.get(), SPAN_KEY: self.span, RUN_KEY: self})

    def came_between(self, declared: OpenRun, child_has_callbacks: bool) -> bool:
        """LangChain and LangSmith each know only their own runs, so the parent that one declares may be too far up."""
        if child_has_callbacks and self.has_callbacks and declared.has_callbacks:
            return False
        return self.is_within(declared)

    def is_within(self, other: OpenRun) -> bool:
        run: OpenRun | None = self
        while run is not None and run is not other:
            run = run.parent
        return run is other

    def adopt(self, configurable: Mapping[str, Any]) -> None:
        """Takes the scalars of `configurable` as metadata, as LangSmith's tracer does. Callbacks never see them."""
        metadata = self.run.metadata
        found = {
            key: self.snapshots.of(value)
            for key, value in configurable.items()
            if isinstance(value, str | int | float | UUID)
            and type(key) is str
            and not key.startswith("__")
            and metadata.get(key) is self.defaults.get(key)
            and not any(word in key.lower() for word in _PRIVATE_WORDS)
        }
        if found:
            self.run.metadata, self.defaults = metadata | found, {**self.defaults, **found}


def current_run() -> OpenRun | None:
    opened: OpenRun | None = ambient.get().get(RUN_KEY)
    return opened


class Recorder:
    """Called from any thread. It needs no lock, as each change is one operation on a dict."""

    def __init__(self, settings: Settings, open_trace: Callable[[], TraceRoute[Any]]) -> None:
        self._settings = settings
        self._capture = settings.capture
        self._open_trace = open_trace
        self._open: dict[int, OpenRun] = {}
        self.active = True

    def find(self, run_id: UUID | None) -> OpenRun | None:
        return self._open.get(run_id.int) if run_id else None

    def skips(self, run_id: UUID, parent_id: UUID) -> bool:
        """Below an unsampled run, a run is only another name for that one, so that spans inside are unsampled too."""
        parent = self._open.get(parent_id.int)
        if parent is None or parent.recorded or not parent.route.samples_whole_subtrees:
            return False
        self._open[run_id.int] = parent
        return True

    def start(self, run: Run, inputs: Any, *, has_callbacks: bool = True) -> OpenRun:
        """Opens a run whose `parent_id` and `metadata` are still as its framework gave them."""
        context = ambient.get()
        current, above = context.get(RUN_KEY), context.get(SPAN_KEY, INVALID_SPAN)
        parent = self._open.get(run.parent_id.int, current) if run.parent_id else current
        if current is not parent and current and parent and current.came_between(parent, has_callbacks):
            parent = current
        if parent is None:
            self._expire_oldest(run.start_ns)
            run.parent_id, run.project = None, run.project or self._settings.project
            route, snapshots, defaults, parent_span = self._open_trace(), Snapshots(), _NO_DEFAULTS, None
        else:
            elder = run.parent = parent.run
            run.parent_id, run.trace_id, run.checkpoint_id = elder.id, elder.trace_id, elder.checkpoint_id
            if elder.project and not run.project:
                run.project = elder.project
            route, snapshots, parent_span = parent.route, parent.snapshots, parent.span
            defaults = parent.defaults if has_callbacks and parent.has_callbacks else _inheritable(elder)
            if above is not parent_span and (current is not parent or not _in_same_trace(above, parent_span)):
                above = parent_span
        if chosen := chosen_identity.get():
            defaults = {**defaults, **chosen}
        metadata = run.metadata = {**defaults, **run.metadata}
        if not _STRUCTURE_KEYS.issuperset(metadata) or type(metadata.get("thread_id", "")) is not str:
            run.metadata = _plain(metadata, snapshots)
        span = route.start(run, above, parent_span)
        if (recorded := span.is_recording()) and self._capture.inputs:
            run.inputs = snapshots.of(inputs)
        needs_config = not (parent and parent.has_callbacks) or (parent.needs_config and thread_of(run) is None)
        opened = OpenRun(run, parent, route, span, recorded, snapshots, defaults, has_callbacks, needs_config)
        if self.active:
            self._open[run.id.int] = opened
        return opened

    def set_inputs(self, run_id: UUID, inputs: Any) -> None:
        if (opened := self.find(run_id)) and opened.recorded and self._capture.inputs:
            opened.run.inputs = opened.snapshots.of(inputs)

    def end(self, run_id: UUID, outputs: Any = None, error: BaseException | None = None) -> None:
        """Only the first end of a run counts."""
        if (opened := self._open.pop(run_id.int, None)) is None:
            return
        run = opened.run
        if opened.recorded:
            run.end_ns = time.time_ns()
            if error is not None:
                self.note_exception(opened, error)
            elif run.outcome == "incomplete":
                run.outcome = "success"
            # Other runs' outputs hold usage and status, which are not content.
            if self._capture.outputs or run.run_type != "chain":
                run.outputs = opened.snapshots.of(outputs)
        elif run.id.int != run_id.int:  # it was skipped
            return
        opened.route.end(run, opened.span)

    def note_exception(self, opened: OpenRun, error: BaseException) -> None:
        run = opened.run
        run.outcome = outcome_of(error)
        if run.outcome == "error":
            run.failure = failure_of(error)
        elif run.outcome == "interrupted":
            run.interrupts = opened.snapshots.of(interrupts_of(error))

    def close(self) -> None:
        """Ends the open runs as incomplete, children first, and records no more."""
        self.active = False
        for key in reversed(list(self._open)):
            self._abandon(key)

    def forget_open_runs(self) -> None:
        """In a forked child: the runs that were open are the parent's to export."""
        self._open = {}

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


def _inheritable(parent: Run) -> Mapping[str, Json]:
    return {key: value for key, value in parent.metadata.items() if not key.startswith(("ls_", "usage_metadata"))}


def _plain(metadata: dict[Any, Any], snapshots: Snapshots) -> dict[str, Json]:
    """With copies of the user's entries. The framework's own never change."""
    if set(map(type, metadata)) != {str}:
        metadata = {str(snapshots.of(key)): value for key, value in metadata.items()}
    for key in metadata.keys() - _UNCHANGING_KEYS:
        if type(metadata[key]) not in SCALARS:
            metadata[key] = snapshots.of(metadata[key])
    return metadata
