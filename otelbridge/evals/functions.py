"""The user's own evaluators: functions with the openevals signature."""

import asyncio
import inspect
import os
import pkgutil
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from otelbridge.bridge import active_bridge
from otelbridge.evals import EvalError
from otelbridge.evals.dataset import read_examples
from otelbridge.evals.examples import example_of
from otelbridge.evals.feedback import is_score
from otelbridge.evals.scoring import Evaluator, Score, failure_text
from otelbridge.evals.subjects import Subject
from otelbridge.query.units import excerpt

_canonical = msgspec.json.Encoder(order="sorted").encode


def references_in(path: Path) -> dict[bytes, msgspec.Raw]:
    """The outputs of a dataset's examples, by their inputs. Of two with the same inputs, the later counts."""
    return {_canonical(msgspec.json.decode(example.inputs)): example.outputs for example in read_examples(path)}


def load_evaluator(name: str, references: Mapping[bytes, msgspec.Raw]) -> Evaluator:
    function, key = _imported(name), name.rpartition(":")[2]
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    wanted = {*parameters, *(("inputs", "outputs", "reference_outputs") if takes_any else ())}
    reference = parameters.get("reference_outputs")
    needs_reference = reference is not None and reference.default is reference.empty
    loop = _event_loop()

    def score(subject: Subject) -> list[Score]:
        example = example_of(subject)
        if references and (expected := references.get(_canonical(example["inputs"]))):
            example["reference_outputs"] = expected
        elif needs_reference:  # None in its place would be a trajectory that anything matches
            raise EvalError("it needs reference_outputs, and no example in --reference has these inputs")
        # Each evaluator gets a copy, as some change what they are given.
        arguments = msgspec.json.decode(msgspec.json.encode({part: example[part] for part in wanted & example.keys()}))
        if inspect.isawaitable(result := function(**arguments)):
            result = asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()
        return [_score(name, key, each) for each in (result if type(result) is list and result else [result])]

    return Evaluator(name, key, score)


def _imported(name: str) -> Callable[..., Any]:
    """A judge's own calls are not traced: a check that follows new traces would go on to score them, without end."""
    module, _, attribute = name.rpartition(":")
    if not (module and attribute):
        raise EvalError(f"an evaluator is named as module:function or file.py:function, not as {name!r}")
    is_file = module.endswith(".py")
    if is_file and not Path(module).is_file():
        raise EvalError(f"cannot load {name}: there is no file {module}")
    sys.path[:0] = [str(Path(module).parent.absolute()), str(Path.cwd())] if is_file else [str(Path.cwd())]
    os.environ["LANGSMITH_TRACING_V2"] = "false"
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(f"{Path(module).stem if is_file else module}:{attribute}")
    except (Exception, SystemExit) as error:
        raise EvalError(f"cannot load {name}: {failure_text(error)}") from error
    if is_file and not Path(module).samefile(getattr(sys.modules[Path(module).stem], "__file__", None) or os.devnull):
        raise EvalError(f"cannot load {name}: another module is already named {Path(module).stem}; rename the file")
    if not callable(function):
        raise EvalError(f"{name} is not a function")
    if bridge := active_bridge():
        bridge.shutdown()
    return function


def _score(evaluator: str, key: str, result: object) -> Score:
    fields: Mapping[str, Any] = result if isinstance(result, Mapping) else {"score": result}
    if not is_score(fields.get("score")):
        raise EvalError(f"it returned {excerpt(repr(result), 80)}, not True, False, a number or a dict with a score")
    if (own_key := fields.get("key")) and own_key != "score":  # openevals calls every unnamed judge that
        key = str(own_key)
    return Score(evaluator, key, float(fields["score"]), str(comment) if (comment := fields.get("comment")) else None)


async def _awaited(result: Awaitable[object]) -> object:
    try:
        return await result
    except SystemExit as error:  # it would stop the loop, and leave the check waiting
        raise EvalError(failure_text(error)) from error


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the whole check, as an async client is tied to the loop in which it was first used."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="otelbridge-evaluators", daemon=True).start()
    return loop
