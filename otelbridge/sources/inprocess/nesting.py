"""Wrappers that make a run current while its code executes, so that spans opened there nest under it.

Callbacks cannot do this alone: an async end callback runs in another task, and a stream would leak its context to
the consumer between chunks.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import Token
from types import TracebackType
from typing import Any

from opentelemetry.context import Context, detach

from otelbridge.diagnostics import contain, contained
from otelbridge.sources.inprocess.ambient import CALL_KEY, ambient
from otelbridge.sources.inprocess.recorder import OpenRun, Recorder

type Function = Callable[..., Any]
type CallFor = Callable[[tuple[Any, ...], dict[str, Any]], "Call"]

_END = object()


class Call:
    """One call of a wrapped method. Entered around the call, or around each step of a stream."""

    __slots__ = ("_context", "_token", "config", "opened", "recorder")

    def __init__(self, recorder: Recorder, opened: OpenRun | None = None, config: Any = None) -> None:
        """Without `opened`, the call starts its run itself, and the start callback claims the call."""
        self.recorder, self.opened, self.config = recorder, opened, config
        self._context: Context | None = None
        self._token: Token[Context]

    def __enter__(self) -> None:
        if self._context is None:
            self._context = self.opened.context() if self.opened else Context({**ambient.get(), CALL_KEY: self})
        self._token = ambient.set(self._context)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._context = ambient.get()
        if not isinstance(error, GeneratorExit):  # an abandoned coroutine is closed in some other context
            detach(self._token)
        if error is not None and not isinstance(error, Exception) and self.opened:
            contained(self.recorder.end)(self.opened.run.id, None, error)  # LangChain reports no cancellation here

    def finish(self) -> None:
        self._context = None  # it refers back to this call


def claim_call(opened: OpenRun) -> None:
    """Makes the run current for the rest of the wrapped call that started it, if one did."""
    call: Call | None = ambient.get().get(CALL_KEY)
    if call is not None and call.opened is None:
        call.opened = opened
        if isinstance(call.config, dict) and opened.needs_config:
            opened.adopt(call.config.get("configurable") or {})
        ambient.set(opened.context())  # undone when the call puts its caller's context back


def around_function(original: Function, call_for: CallFor) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = call_for(args, kwargs)
        try:
            with call:
                return original(*args, **kwargs)
        finally:
            call.finish()

    return wrapper


def around_coroutine(original: Function, call_for: CallFor) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = call_for(args, kwargs)
        try:
            with call:
                return await original(*args, **kwargs)
        finally:
            call.finish()

    return wrapper


def around_generator(original: Function, call_for: CallFor) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Iterator[Any]:
        call, steps = call_for(args, kwargs), original(*args, **kwargs)
        try:
            while True:
                with call:
                    step = next(steps, _END)
                if step is _END:
                    return
                yield step
        finally:
            with call:
                steps.close()
            call.finish()

    return wrapper


def around_async_generator(original: Function, call_for: CallFor) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        call, steps = call_for(args, kwargs), original(*args, **kwargs)
        try:
            while True:
                with call:
                    step = await anext(steps, _END)
                if step is _END:
                    return
                yield step
        finally:
            # A closing event loop closes both generators at once, and may have reached the inner one first.
            if not steps.ag_running:
                with call:
                    await steps.aclose()
            call.finish()

    return wrapper


def starting_its_run(recorder: Recorder) -> CallFor:
    """For `invoke(self, input, config)` and its like."""
    return lambda args, kwargs: Call(recorder, None, args[2] if len(args) > 2 else kwargs.get("config"))


def given_its_run(recorder: Recorder) -> CallFor:
    """For a chat model's inner methods, which take a run manager."""
    return lambda args, kwargs: Call(recorder, recorder.find(getattr(kwargs.get("run_manager"), "run_id", None)))


def given_its_runs(recorder: Recorder) -> CallFor:
    """For a text model's, which serve several runs with one request. The first run gets it."""

    def call_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        match args:
            case [_model, _prompts, _stop, [manager, *_]]:
                return Call(recorder, recorder.find(getattr(manager, "run_id", None)))
        return Call(recorder)

    return call_for


def around_config_context(original: Function, recorder: Recorder) -> Function:
    """Chains, tools and nodes run in a copy of the context that this function prepares, so nothing is to be undone."""

    def wrapper(config: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if opened := recorder.find(getattr(config.get("callbacks"), "parent_run_id", None)):
                ambient.set(opened.context())
                if opened.recorded:
                    _read_config(opened, config.get("configurable") or {})
        except Exception as error:
            contain(error)
        return original(config, *args, **kwargs)

    return wrapper


def _read_config(opened: OpenRun, configurable: dict[str, Any]) -> None:
    if opened.needs_config:
        opened.adopt(configurable)
    if configurable.get("__pregel_checkpointer") is not None and configurable.get("checkpoint_map"):
        *_outer_graphs, opened.run.checkpoint_id = configurable["checkpoint_map"].values()
