"""Every patch that otelbridge makes to a framework, each with its reason and its undoing."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from otelbridge.diagnostics import log
from otelbridge.sources.inprocess import graphs, long_lists, nesting, store_calls
from otelbridge.sources.inprocess.nesting import CallFor, Function
from otelbridge.sources.inprocess.recorder import Recorder

type _Patch = tuple[str, Callable[[Function, Recorder], Function]]
"""A target as `module:name` or `module:Class.name`, and what wraps it."""


def install(recorder: Recorder, undo: ExitStack) -> None:
    """Patches whichever frameworks are installed. Closing `undo` restores them."""
    if find_spec("langchain_core"):
        _register_handler(recorder, undo)
    moved = []
    for package, patches in (("langchain_core", _langchain), ("langgraph", _langgraph), ("langsmith", _langsmith)):
        if find_spec(package):
            for target, wrap in patches():
                try:
                    replace(target, wrap, recorder, undo)
                except ImportError, AttributeError:
                    moved.append(target)
    if moved:
        log.warning(
            "otelbridge: this version of LangChain, LangGraph or LangSmith has no %s. "
            "Tracing goes on, but some nesting or detail will be missing.",
            ", ".join(moved),
        )


def replace[T](target: str, wrap: Callable[[Function, T], Function], argument: T, undo: ExitStack) -> None:
    module, _, path = target.partition(":")
    *classes, name = path.split(".")
    owner: Any = functools.reduce(getattr, classes, import_module(module))
    original, is_inherited = getattr(owner, name), name not in vars(owner)
    wrapper = functools.wraps(original)(wrap(original, argument))
    setattr(owner, name, wrapper)

    @undo.callback
    def restore() -> None:
        if vars(owner).get(name) is wrapper:  # else another tool has wrapped ours, which now records nothing
            delattr(owner, name) if is_inherited else setattr(owner, name, original)


def _register_handler(recorder: Recorder, undo: ExitStack) -> None:
    from langchain_core.tracers import context

    from otelbridge.sources.inprocess.callbacks import Handler

    # As a default, the handler is found from every thread and task.
    handler: ContextVar[Any] = ContextVar("otelbridge.handler", default=Handler(recorder))  # noqa: B039
    context.register_configure_hook(handler, inheritable=True)

    @undo.callback
    def unregister() -> None:
        context._configure_hooks[:] = [hook for hook in context._configure_hooks if hook[0] is not handler]


def _langchain() -> Iterator[_Patch]:
    from otelbridge.sources.inprocess.callbacks import around_async_llm_start

    # With an inline handler such as ours present, LangChain tells no other handler that a text model has started.
    yield "langchain_core.callbacks.manager:AsyncCallbackManager.on_llm_start", around_async_llm_start

    # Spares every run from comparing each field of each message in a long history.
    yield "langchain_core.messages.base:BaseMessage.__setattr__", long_lists.around_message_assignment

    # Makes a chain or a tool current, and reads its `configurable`.
    yield "langchain_core.runnables.config:_set_config_context", nesting.around_config_context

    # Models and retrievers never pass through the function above.
    chat_model = "langchain_core.language_models.chat_models:BaseChatModel"
    text_model = "langchain_core.language_models.llms:BaseLLM"
    for model in (chat_model, text_model):
        for method in ("invoke", "ainvoke", "stream", "astream"):
            yield f"{model}.{method}", _making_current(nesting.starting_its_run)
    for method in ("invoke", "ainvoke"):
        yield f"langchain_core.retrievers:BaseRetriever.{method}", _making_current(nesting.starting_its_run)

    # `generate()` starts several runs at once, and works through them here.
    for method in ("_generate", "_agenerate"):
        yield f"{chat_model}.{method}_with_cache", _making_current(nesting.given_its_run)
        yield f"{text_model}.{method}_helper", _making_current(nesting.given_its_runs)


def _langgraph() -> Iterator[_Patch]:
    # Makes a node current, and reads its checkpoint id.
    yield "langgraph._internal._runnable:_set_config_context", nesting.around_config_context

    # LangGraph's own pause and resume callbacks do not reach a globally registered handler.
    yield "langgraph.pregel._loop:PregelLoop._first", graphs.around_first_step
    yield "langgraph.pregel._loop:PregelLoop._suppress_interrupt", graphs.around_loop_exit

    # Stores have no callbacks.
    for store in ("langgraph.store.base:BaseStore", "langgraph.store.base.batch:AsyncBatchedBaseStore"):
        for method in store_calls.METHODS:
            wrap = functools.partial(store_calls.around_store_method, method=method)
            yield f"{store}.{method}", wrap
            yield f"{store}.a{method}", wrap


def _langsmith() -> Iterator[_Patch]:
    from otelbridge.sources.inprocess import traceable

    # Neither `@traceable` nor `trace` has a listener.
    yield "langsmith.run_helpers:_setup_run", traceable.around_setup
    yield "langsmith.run_helpers:_container_end", traceable.around_end
    for prefix in ("", "a"):
        yield f"langsmith.run_helpers:trace.__{prefix}enter__", traceable.around_enter
        yield f"langsmith.run_helpers:trace.__{prefix}exit__", traceable.around_exit

    # An async `@traceable` runs in its caller's context, into which this copies LangSmith's variables and no others.
    yield "langsmith.run_helpers:tracing_context", traceable.around_tracing_context


def _making_current(call_for: Callable[[Recorder], CallFor]) -> Callable[[Function, Recorder], Function]:
    def wrap(original: Function, recorder: Recorder) -> Function:
        for is_kind, around in (
            (inspect.isasyncgenfunction, nesting.around_async_generator),
            (inspect.isgeneratorfunction, nesting.around_generator),
            (inspect.iscoroutinefunction, nesting.around_coroutine),
        ):
            if is_kind(original):
                return around(original, call_for(recorder))
        return nesting.around_function(original, call_for(recorder))

    return wrap
