"""What an exception means for a run. LangGraph and asyncio raise for much that is not a failure."""

import asyncio
import concurrent.futures
import traceback
from typing import Any

from otelbridge.run import Failure, Outcome

_CANCELLATIONS = (asyncio.CancelledError, concurrent.futures.CancelledError, GeneratorExit, KeyboardInterrupt)


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, _CANCELLATIONS) or (isinstance(error, SystemExit) and not error.code):
        return "cancelled"
    # By name, as LangGraph need not be installed.
    kinds = {kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "langgraph.errors"}
    if "ParentCommand" in kinds:
        return "success"
    return "interrupted" if "GraphBubbleUp" in kinds else "error"


def interrupts_of(error: BaseException) -> list[Any]:
    """The values that were passed to `interrupt()`."""
    match error.args:
        case [[*interrupts]]:
            return [getattr(interrupt, "value", interrupt) for interrupt in interrupts]
    return []


def failure_of(error: BaseException) -> Failure:
    report = traceback.TracebackException.from_exception(error)  # survives a raising `__str__`
    return Failure(type(error).__qualname__, str(report), "".join(report.format()))
