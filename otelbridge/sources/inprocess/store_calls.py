"""LangGraph Store calls made inside a run."""

import inspect
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

from otelbridge.diagnostics import contained
from otelbridge.run import StoreCall
from otelbridge.sources.inprocess.nesting import Call, Function
from otelbridge.sources.inprocess.recorder import OpenRun, Recorder, current_run

METHODS = ("get", "search", "put", "delete")


def around_store_method(original: Function, recorder: Recorder, method: str) -> Function:
    @contained
    def start(store: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> OpenRun | None:
        within = current_run()
        if within is None or type(within.run) is StoreCall:  # one Store method may call another
            return None
        arguments = dict(zip(("namespace", "key", "value"), args, strict=False)) | kwargs
        call_id = uuid4()
        call = StoreCall(call_id, call_id, type(store).__name__, "store", time.time_ns())
        call.method = "delete" if method == "put" and arguments.get("value") is None else method
        return recorder.start(call, arguments, has_callbacks=False)

    @contextmanager
    def recording(store: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[list[Any]]:
        """Yields a list for the caller to put the result in."""
        result: list[Any] = []
        if (opened := start(store, args, kwargs)) is None:
            yield result
            return
        try:
            with Call(recorder, opened):
                yield result
        except Exception as error:
            contained(recorder.end)(opened.run.id, None, error)
            raise
        contained(recorder.end)(opened.run.id, result[0] if method == "search" else list(filter(None, result)))

    def wrapper(store: Any, /, *args: Any, **kwargs: Any) -> Any:
        with recording(store, args, kwargs) as result:
            result.append(original(store, *args, **kwargs))
        return result[0]

    async def async_wrapper(store: Any, /, *args: Any, **kwargs: Any) -> Any:
        with recording(store, args, kwargs) as result:
            result.append(await original(store, *args, **kwargs))
        return result[0]

    return async_wrapper if inspect.iscoroutinefunction(original) else wrapper
