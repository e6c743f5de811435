"""How a run ended. Clients report failures, interrupts, hand-offs and cancellations alike, as error text."""

import ast
import re
from typing import NamedTuple

from otelbridge.run import Failure, Json, Outcome
from otelbridge.sources.langsmith.json_text import decode
from otelbridge.sources.langsmith.reprs import expression, literal

_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
_HAND_OFFS = ("ParentCommand",)
_CANCELLATIONS = ("CancelledError", "GeneratorExit", "KeyboardInterrupt", "AbortError", "UserCancelled")
_JS_CANCELLATIONS = ("Cancelled", "Abort", "Aborted")  # plain errors, told apart only by their message

_TRACEBACK = "Traceback (most recent call last):"
_NAME = r"[A-Za-z_][\w.]{0,200}"
_PYTHON_REPR = re.compile(rf"({_NAME})\(", re.ASCII)
_NAMED = re.compile(rf"({_NAME})(?:: |\n|\Z)", re.ASCII)
_PYTHON_LAST_LINE = re.compile(rf"^({_NAME})(?:: |$)", re.ASCII | re.MULTILINE)
_TYPE_LIKE = re.compile(r"Error|Exception|Interrupt|Exit|Command")


class Ending(NamedTuple):
    outcome: Outcome
    failure: Failure | None = None
    interrupts: list[Json] | None = None


def read_error(text: str) -> Ending:
    failure = _python_failure(text) or _javascript_failure(text)
    failure = failure._replace(type=failure.type.rpartition(".")[2] or "_OTHER")
    if failure.type in _INTERRUPTS:
        return Ending("interrupted", interrupts=_interrupts(failure.message))
    if failure.type in _HAND_OFFS:
        return Ending("success")
    if failure.type in _CANCELLATIONS or (failure.type in ("Error", "_OTHER") and failure.message in _JS_CANCELLATIONS):
        return Ending("cancelled")
    return Ending("error", failure)


def without_text(ending: Ending) -> str:
    """Error text that `read_error` gives the same outcome and type for, and that says nothing else."""
    stand_ins = {"interrupted": _INTERRUPTS[0], "success": _HAND_OFFS[0], "cancelled": _CANCELLATIONS[0]}
    return f"{ending.failure.type if ending.failure else stand_ins[ending.outcome]}(){_TRACEBACK}"


def _python_failure(text: str) -> Failure | None:
    """`repr(error)`, then the traceback."""
    head, found, frames = text.partition(_TRACEBACK)
    head, stack = head.strip(), (found + frames).replace("\n\n\n", "\n").strip()
    call = _PYTHON_REPR.match(head)
    if call and head.endswith(")") and (found or _TYPE_LIKE.search(call[1])):
        arguments = head[call.end() : -1]
        only = literal(arguments) if arguments.startswith(("'", '"')) else None
        return Failure(call[1], only if type(only) is str else arguments, stack)
    if not found or "\n    at " in frames:
        return None
    # A class with a repr of its own, such as Pydantic's errors, is named after the last frame.
    last = _PYTHON_LAST_LINE.search(stack, max(stack.rfind('\n  File "'), len(_TRACEBACK)))
    if last is None:
        return Failure("_OTHER", head, stack)
    return Failure(last[1], stack[last.end() :].strip() or head, stack)


def _javascript_failure(text: str) -> Failure:
    """`Name: message` with or without a stack. LangChain puts the message and a blank line in front."""
    head, found, frames = text.partition("\n    at ")
    middle = len(head) // 2
    # The message stands twice, so the blank line is just before the middle.
    blank = head.rfind("\n\n", 0, middle + 1)
    if blank >= 0 and (named := _NAMED.match(head, blank + 2)) and head[named.end() :] == head[:blank]:
        return Failure(named[1], head[:blank], text[blank + 2 :] if found else "")
    if (named := _NAMED.match(head.lstrip())) and (found or _TYPE_LIKE.search(named[1])):
        return Failure(named[1], head.lstrip()[named.end() :], text if frames else "")
    message, _, rest = head.rpartition("\n\n")
    if found and (named := _NAMED.match(rest)):  # the message was changed after the stack was taken
        return Failure(named[1], message, rest + found + frames)
    return Failure("_OTHER", head, text if found else "")


def _interrupts(message: str) -> list[Json] | None:
    """The values that the graph waits on: JSON from JavaScript, a repr from Python."""
    try:
        return [each.get("value") for each in decode(message.encode())]
    except ValueError, TypeError, AttributeError:
        listed = expression(message)
    if not isinstance(listed, ast.Tuple | ast.List):
        return [message] if message else None
    calls = [call for call in listed.elts if isinstance(call, ast.Call)]
    return [_value(given.value) for call in calls for given in call.keywords if given.arg == "value"]


def _value(node: ast.expr) -> Json:
    """An object that is not plain data stands as its repr."""
    value = literal(node)
    try:
        return value if value is not None or isinstance(node, ast.Constant) else ast.unparse(node)
    except RecursionError, ValueError:
        return None
