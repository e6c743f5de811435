"""LangChain's callbacks, as runs."""

import copy
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from uuid import UUID

from langchain_core.tracers.base import BaseTracer
from langsmith.run_helpers import get_tracing_context

from otelbridge.diagnostics import contain, contained
from otelbridge.run import Run
from otelbridge.sources.inprocess.nesting import Function, claim_call
from otelbridge.sources.inprocess.recorder import OpenRun, Recorder


class _Callbacks:
    """Kept apart from its LangChain base class, whose signatures spell out arguments that we pass on unread."""

    run_inline = True  # a callback on another thread would not see the caller's context
    ignore_llm = ignore_chat_model = ignore_chain = ignore_agent = ignore_retriever = False
    ignore_retry = ignore_custom_event = True

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __deepcopy__(self, memo: object) -> _Callbacks:
        return self

    def on_chain_start(self, serialized: Any, inputs: Any, **event: Any) -> None:
        try:  # most runs are chains, and `contained` would pack their arguments a second time
            self._start(event.get("run_type") or "chain", serialized, inputs, event)
        except Exception as error:
            contain(error)

    @contained
    def on_chat_model_start(self, serialized: Any, messages: Any, **event: Any) -> None:
        self._start_model(serialized, {"messages": messages[0]}, event)

    @contained
    def on_llm_start(self, serialized: Any, prompts: Any, **event: Any) -> None:
        self._start_model(serialized, {"prompts": prompts}, event)

    @contained
    def on_retriever_start(self, serialized: Any, query: Any, **event: Any) -> None:
        if opened := self._start("retriever", serialized, {"query": query}, event):
            claim_call(opened)

    @contained
    def on_tool_start(self, serialized: Any, input_str: str, **event: Any) -> None:
        arguments = event.get("inputs")
        if opened := self._start("tool", serialized, {"input": input_str} if arguments is None else arguments, event):
            opened.run.tool_call_id = event.get("tool_call_id")
            opened.run.tool_description = (serialized or {}).get("description")

    def on_llm_new_token(self, *chunk: Any, run_id: UUID, **event: Any) -> None:
        if (opened := self._recorder.find(run_id)) and opened.run.first_token_ns is None:
            opened.run.first_token_ns = time.time_ns()

    on_stream_event = on_llm_new_token

    def on_chain_end(self, outputs: Any, *, run_id: UUID, inputs: Any = None, **event: Any) -> None:
        try:
            if inputs is not None:  # a streamed chain learns its input last
                self._recorder.set_inputs(run_id, _wrapped("input", inputs))
            self._recorder.end(run_id, _wrapped("output", outputs))
        except Exception as error:
            contain(error)

    @contained
    def on_llm_end(self, response: Any, *, run_id: UUID, **event: Any) -> None:
        self._recorder.end(run_id, _generations(response))

    @contained
    def on_retriever_end(self, documents: Any, *, run_id: UUID, **event: Any) -> None:
        self._recorder.end(run_id, {"documents": documents})

    @contained
    def on_tool_end(self, output: Any, *, run_id: UUID, **event: Any) -> None:
        self._recorder.end(run_id, {"output": output})

    @contained
    def on_chain_error(self, error: BaseException, *, run_id: UUID, inputs: Any = None, **event: Any) -> None:
        if inputs is not None:
            self._recorder.set_inputs(run_id, _wrapped("input", inputs))
        # A broken or closed stream comes with what had arrived.
        self._recorder.end(run_id, _generations(event.get("response")), error)

    on_llm_error = on_retriever_error = on_tool_error = on_chain_error

    def _persist_run(self, run: object) -> None:
        """Required of a tracer, but only the callbacks that we replace call it."""

    def _start(self, run_type: str, serialized: Any, inputs: Any, event: dict[str, Any]) -> OpenRun | None:
        run_id, parent_id = event["run_id"], event.get("parent_run_id")
        if parent_id and self._recorder.skips(run_id, parent_id):
            return None
        metadata, tags = event.get("metadata") or {}, tuple(map(str, event.get("tags") or ()))
        name = str(event.get("name") or _name_in(serialized or {}))
        run = Run(run_id, run_id, name, run_type, time.time_ns(), parent_id, None, metadata, tags)
        inputs = _wrapped("input", inputs)
        if parent_id is not None:
            return self._recorder.start(run, inputs)
        ambient = get_tracing_context()  # what `langsmith.tracing_context()` set, which reaches no callback
        run.project, run.metadata = ambient["project_name"], {**(ambient["metadata"] or {}), **metadata}
        opened = self._recorder.start(run, inputs)
        opened.defaults = {**opened.defaults, **opened.snapshots.of(ambient["metadata"] or {})}
        return opened

    def _start_model(self, serialized: Any, inputs: Any, event: dict[str, Any]) -> None:
        if (opened := self._start("llm", serialized, inputs, event)) is None:
            return
        if opened.recorded:
            parameters = event.get("invocation_params") or {}
            if isinstance(wanted := parameters.get("response_format"), type):
                parameters = {**parameters, "response_format": _response_format(wanted)}
            opened.run.parameters = opened.snapshots.of(parameters)
        claim_call(opened)


class Handler(_Callbacks, BaseTracer):  # type: ignore[misc]
    """A tracer by type, since LangGraph applies a node's `trace_policy` only to what tracers see."""


def around_async_llm_start(original: Function, recorder: Recorder) -> Function:
    """Announces the run to the other handlers as if ours were not there, and then to ours."""

    async def wrapper(manager: Any, serialized: Any, prompts: Any, run_id: Any = None, **event: Any) -> Any:
        others = copy.copy(manager)
        others.handlers = [handler for handler in manager.handlers if not isinstance(handler, Handler)]
        runs = await original(others, serialized, prompts, run_id, **event)
        event |= {"parent_run_id": manager.parent_run_id, "tags": manager.tags, "metadata": manager.metadata}
        for run, prompt in zip(runs, prompts, strict=False):
            run.handlers = manager.handlers
            for handler in manager.handlers:
                if isinstance(handler, Handler):
                    handler.on_llm_start(serialized, [prompt], run_id=run.run_id, **event)
        return runs

    return wrapper


@lru_cache(maxsize=256)
def _response_format(model: Any) -> Any:
    """A Pydantic class, in the form in which OpenAI is sent it."""
    try:
        return {"type": "json_schema", "json_schema": {"name": model.__name__, "schema": model.model_json_schema()}}
    except Exception:
        return model


def _wrapped(key: str, value: Any) -> Any:
    return value if isinstance(value, dict) else {key: value}


def _name_in(serialized: Mapping[str, Any]) -> Any:
    return serialized.get("name") or serialized.get("id", ["Unnamed"])[-1]


def _generations(response: Any) -> Any:
    if response is None or not response.generations:
        return None
    generations = [getattr(each, "message", each) for each in response.generations[0]]
    return {"generations": generations, "llm_output": response.llm_output}
