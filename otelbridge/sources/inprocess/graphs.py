"""What only LangGraph's loop knows: that a run is a graph, its checkpoints, and that it paused, resumed or forked."""

from typing import Any

from otelbridge.diagnostics import contained
from otelbridge.sources.inprocess.endings import outcome_of
from otelbridge.sources.inprocess.nesting import Function
from otelbridge.sources.inprocess.recorder import OpenRun, Recorder


def around_first_step(original: Function, recorder: Recorder) -> Function:
    @contained
    def before(loop: Any) -> OpenRun | None:
        if (opened := _run_of(loop, recorder)) is None:
            return None
        opened.run.is_graph = True
        opened.adopt(configurable := loop.config["configurable"])
        if configurable.get("checkpoint_id") and not loop.is_nested:
            superseded = getattr(loop, "_addressed_checkpoint_superseded", True)
            if superseded or loop.checkpoint_metadata.get("source") in ("update", "fork"):
                opened.run.forked_from = str(configurable["checkpoint_id"])
            if superseded:
                return None  # it continues the past, not the thread's pause
        return opened

    @contained
    def after(loop: Any, opened: OpenRun) -> None:
        opened.run.resumes = not loop.is_nested and bool(loop.config["configurable"].get("__pregel_resuming"))

    def wrapper(loop: Any, *args: Any, **kwargs: Any) -> Any:
        opened = before(loop)
        result = original(loop, *args, **kwargs)
        if opened:
            after(loop, opened)
        return result

    return wrapper


def around_loop_exit(original: Function, recorder: Recorder) -> Function:
    @contained
    def observe(loop: Any, error: BaseException | None) -> None:
        if opened := _run_of(loop, recorder):
            if loop.checkpointer is not None:
                opened.run.checkpoint_id = loop.checkpoint["id"]
            if error is not None and outcome_of(error) == "interrupted":  # a top graph is about to swallow it
                recorder.note_exception(opened, error)

    def wrapper(loop: Any, kind: Any, error: BaseException | None, *args: Any) -> Any:
        try:
            return original(loop, kind, error, *args)
        finally:
            observe(loop, error)

    return wrapper


def _run_of(loop: Any, recorder: Recorder) -> OpenRun | None:
    return recorder.find(getattr(loop.manager, "run_id", None))
