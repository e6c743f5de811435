"""LangSmith's `@traceable` (which its OpenAI and Anthropic wrappers use too) and `trace`, as runs.

Switching LangSmith on to hear of these would attach its tracer to every LangChain run as well, at many times our whole
cost. So where it is off, it stays off: the decorator builds its run for us alone, and sends nothing.
"""

import inspect
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from datetime import datetime
from functools import cache
from typing import Any

from langsmith import Client, run_helpers
from langsmith.run_helpers import get_tracing_context
from langsmith.utils import tracing_is_enabled
from opentelemetry.context import attach, get_current

from otelbridge.diagnostics import contained
from otelbridge.run import Failure, Run
from otelbridge.sources.inprocess.ambient import SPAN_KEY
from otelbridge.sources.inprocess.nesting import Function
from otelbridge.sources.inprocess.recorder import OpenRun, Recorder, current_run

_OFF_BUT_OBSERVED = 0
"""As LangSmith's `enabled` flag, this is off. We can tell it from the user's own False, which silences us too."""


class _SilentClient(Client):
    """A run always has a client, and a default one would contact LangSmith as soon as it was made."""

    def create_run(self, *args: Any, **kwargs: Any) -> None:
        """Sends nothing."""

    def update_run(self, *args: Any, **kwargs: Any) -> None:
        """Sends nothing."""


@cache
def _silent_client() -> Client:
    return _SilentClient(auto_batch_tracing=False, info={})


def around_setup(original: Function, recorder: Recorder) -> Function:
    set_tracing_context = run_helpers._set_tracing_context

    def set_up_unsent(*args: Any, **kwargs: Any) -> Any:
        set_tracing_context({"enabled": "local"})  # builds the run without posting it
        container = original(*args, **kwargs)
        container["context"].run(set_tracing_context, {"enabled": _OFF_BUT_OBSERVED})
        return container

    def wrapper(func: Any, container_input: Any, langsmith_extra: Any = None, *args: Any, **kwargs: Any) -> Any:
        ambient, chosen = get_tracing_context(), container_input.get("enabled")
        if chosen is False or (chosen is None and ambient["enabled"] is False):
            return original(func, container_input, langsmith_extra, *args, **kwargs)
        if chosen or tracing_is_enabled(ambient):
            container = original(func, container_input, langsmith_extra, *args, **kwargs)
        else:
            extra = {**(langsmith_extra or {}), "client": _silent_client()}
            container = copy_context().run(set_up_unsent, func, container_input, extra, *args, **kwargs)
        if container["new_run"] is not None and (opened := _start(recorder, container["new_run"])):
            container["context"].run(attach, opened.context())
        return container

    return wrapper


def around_tracing_context(original: Function, recorder: Recorder) -> Function:
    @contextmanager
    def wrapper(**settings: Any) -> Iterator[None]:
        opened, current = recorder.find(getattr(settings.get("parent"), "id", None)), current_run()
        if opened and current and current.is_within(opened):
            opened = None
        with original(**settings), _resumed(opened) if opened else nullcontext():
            yield

    return wrapper


@contextmanager
def _resumed(opened: OpenRun) -> Iterator[None]:
    """A generator comes back for each step, and may hold a span open from one to the next."""
    token = attach(opened.suspended_in or opened.context())
    try:
        yield
    finally:
        opened.suspended_in = None if (context := get_current()).get(SPAN_KEY) is opened.span else context
        _detach_if_still_here(token)


def around_end(original: Function, recorder: Recorder) -> Function:
    def wrapper(container: Any, outputs: Any = None, error: BaseException | None = None, **kwargs: Any) -> Any:
        try:
            return original(container, outputs, error, **kwargs)
        finally:
            _end(recorder, container.get("new_run"), error, container.get("exceptions_to_handle"))

    return wrapper


def around_enter(original: Function, recorder: Recorder) -> Function:
    def entered(block: Any, tree: Any) -> Any:
        if get_tracing_context()["enabled"] is not False and (opened := _start(recorder, tree)):
            block._otelbridge_token = attach(opened.context())
        return tree

    def wrapper(block: Any) -> Any:
        return entered(block, original(block))

    async def async_wrapper(block: Any) -> Any:
        return entered(block, await original(block))

    return async_wrapper if inspect.iscoroutinefunction(original) else wrapper


def around_exit(original: Function, recorder: Recorder) -> Function:
    def leave(block: Any, error: BaseException | None) -> None:
        if token := vars(block).pop("_otelbridge_token", None):
            _detach_if_still_here(token)
            _end(recorder, block.new_run, error, block.exceptions_to_handle)

    def wrapper(block: Any, kind: Any = None, error: Any = None, traceback: Any = None) -> Any:
        try:
            return original(block, kind, error, traceback)
        finally:
            leave(block, error)

    async def async_wrapper(block: Any, kind: Any = None, error: Any = None, traceback: Any = None) -> Any:
        try:
            return await original(block, kind, error, traceback)
        finally:
            leave(block, error)

    return async_wrapper if inspect.iscoroutinefunction(original) else wrapper


def _detach_if_still_here(token: Any) -> None:
    """A block in a generator may be left in another context than it was entered in, where `detach` would complain."""
    with suppress(ValueError):
        token.var.reset(token)


@contained
def _start(recorder: Recorder, tree: Any) -> OpenRun:
    run = Run(tree.id, tree.id, str(tree.name), str(tree.run_type), time.time_ns(), tree.parent_run_id)
    run.metadata, run.project = tree.metadata, None if tree.session_name == "default" else tree.session_name
    return recorder.start(run, tree.inputs, has_callbacks=False)


@contained
def _end(recorder: Recorder, tree: Any, error: BaseException | None, expected: Any) -> None:
    if tree is None or (opened := recorder.find(tree.id)) is None:
        return
    run = opened.run
    # The function may have added to any of these.
    run.metadata = run.metadata | {str(key): opened.snapshots.of(value) for key, value in tree.metadata.items()}
    run.tags = tuple(map(str, tree.tags or ()))
    if first_token := next((event for event in tree.events if event.get("name") == "new_token"), None):
        run.first_token_ns = int(datetime.fromisoformat(str(first_token["time"])).timestamp() * 1e9)
    if error is None and tree.error:  # reported with `run.end(error=...)`
        run.outcome, run.failure = "error", Failure("Error", str(tree.error))
    recorder.end(tree.id, tree.outputs or None, None if isinstance(error, expected or ()) else error)
