"""Turns a subject into an example: inputs that can be run again, and the outputs that they gave."""

from typing import TypeAlias

from otelbridge import semconv
from otelbridge.evals import EvalError
from otelbridge.evals.chat_format import chat_messages, chat_parameters, chat_state, chat_tool, chat_tool_call
from otelbridge.evals.subjects import Subject
from otelbridge.query import Run, Thread, Turn
from otelbridge.query.dialogue import as_text
from otelbridge.query.traces import by_start
from otelbridge.run import Json

FORMAT = 1

_Fields: TypeAlias = dict[str, Json]


class NotWhole(EvalError):
    """Says what is missing from a subject."""


def example_of(subject: Subject) -> _Fields:
    """Raises NotWhole. Parts of the result are shared with the trace."""
    require_every_span(subject)
    scope, run = subject.scope, subject.run
    if isinstance(scope, Thread):
        inputs, outputs = _thread(scope)
    elif subject.level == "turn":
        inputs, outputs = _turn(scope)
    elif run.run_type == "llm":
        inputs, outputs = _step(run)
    else:
        inputs, outputs = _content(run)
    return {"inputs": inputs, "outputs": outputs, "metadata": _metadata(subject)}


def require_every_span(subject: Subject) -> None:
    if isinstance(subject.scope, Thread) and subject.scope.notices:
        raise NotWhole(" ".join(subject.scope.notices))
    for turn in subject.turns:
        if subject.level in ("turn", "thread") and (len(turn.tops) > 1 or not turn.has_root):
            raise NotWhole(f"a run above {_named(turn.tops[-1])} is still running, or its span is late or was lost")
        if turn.root.outcome == "incomplete":
            raise NotWhole(f"{_named(turn.root)} never finished")


def _step(call: Run) -> tuple[_Fields, _Fields]:
    _require_content(call)
    parameters = chat_parameters(call.parameters)
    if call.attributes.get(semconv.GEN_AI_OUTPUT_TYPE) == "json" and "response_format" not in parameters:
        raise NotWhole(f"the response format of {_named(call)} was not captured")
    inputs = {"messages": chat_messages(call.prompt)} if call.prompt else _fields(call.inputs, "input")
    outputs = {"messages": chat_messages(call.reply)} if call.reply else _fields(call.outputs, "output")
    return {"tools": list(map(chat_tool, call.tools)), "parameters": parameters} | inputs, outputs


def _turn(turn: Turn) -> tuple[_Fields, _Fields]:
    inputs, state = _content(turn.root)
    inputs |= _history(turn, inputs)
    tools = sorted((run for run in turn.runs if run.run_type == "tool"), key=by_start)
    trajectory = list(map(_tool_use, tools))
    messages = (
        state.pop("messages") if type(state.get("messages")) is list else _retold(turn, inputs, tools, trajectory)
    )
    outputs = {"answer": turn.answered, "trajectory": trajectory, "messages": messages}
    extras = {"state": state, "interrupts": chat_state(turn.interrupts)}
    return inputs, outputs | {key: value for key, value in extras.items() if value}


def _thread(thread: Thread) -> tuple[_Fields, _Fields]:
    """Holds each message once, though a graph with memory returns the whole conversation from every turn."""
    given, results, conversation, before = [], [], list[Json](), list[Json]()
    for turn in thread.turns:
        given.append(inputs := _content(turn.root, outputs=False)[0])
        results.append(outputs := _turn(turn)[1])
        messages = outputs.pop("messages")
        conversation += _added(messages, inputs, before) if before else messages
        before = messages
    return {"turns": given}, {"turns": results, "messages": conversation}


def _added(messages: list[Json], inputs: _Fields, before: list[Json]) -> list[Json]:
    if len(messages) > len(before) and messages[: len(before)] == before:
        return messages[len(before) :]
    asked = inputs["messages"][-1:] if type(inputs.get("messages")) is list else []
    start = max((at for at, message in enumerate(messages) if message in asked), default=0)
    return messages[start:] if asked or messages != before else []


def _history(turn: Turn, inputs: _Fields) -> _Fields:
    """A graph with memory was given only the new messages. Its first node saw them after the earlier ones."""
    nodes = (run for run in turn.runs if run.role == "node" and run.parent is turn.root and run.name != "__start__")
    if turn.resumed or type(inputs.get("messages")) is not list or (first := next(nodes, None)) is None:
        return {}
    if first.inputs_state != "whole":
        raise NotWhole(f"the input of {_named(first)} was {first.inputs_state}")
    seen = first.inputs.get("messages") if type(first.inputs) is dict else None
    return {"messages": chat_messages(seen)} if type(seen) is list and len(seen) > len(inputs["messages"]) else {}


def _tool_use(tool: Run) -> _Fields:
    _require_content(tool, may_be_empty=True)
    use = {"name": tool.name, "args": chat_state(tool.inputs) or {}, "outcome": tool.outcome}
    if tool.outputs is not None:
        return use | {"output": _fields(tool.outputs, "output").get("output")}
    return use | {"output": _error(tool)}


def _retold(turn: Turn, inputs: _Fields, tools: list[Run], trajectory: list[_Fields]) -> list[Json]:
    """The conversation of a turn that failed, or that returns something other than messages."""
    messages = list(inputs["messages"]) if type(inputs.get("messages")) is list else chat_messages(turn.said or [])
    for tool, use in zip(tools, trajectory, strict=True):
        call_id = tool.attributes.get(semconv.GEN_AI_TOOL_CALL_ID) or tool.id
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [chat_tool_call(call_id, tool.name, use["args"])]},
            {"role": "tool", "content": as_text(use["output"]) or "", "tool_call_id": call_id},
        ]
    return [*messages, {"role": "assistant", "content": turn.answered}] if turn.answered else messages


def _content(run: Run, *, outputs: bool = True) -> tuple[_Fields, _Fields]:
    _require_content(run, may_be_empty=run.run_type == "tool")
    if run.run_type == "llm":
        return _step(run)
    match inputs := _fields(run.inputs, "input"):
        case {"input": {"resume": _, "goto": _} as command} if run.role == "graph":
            inputs = {key: value for key, value in command.items() if value not in (None, [])}
    return inputs, _fields(run.outputs, "output") if outputs else {}


def _require_content(run: Run, *, may_be_empty: bool = False) -> None:
    """A LangSmith client that hides content sends it empty, with nothing to say that it did."""
    for side, state, is_absent in (
        ("input", run.inputs_state, not run.inputs),
        ("output", run.outputs_state, not run.outputs and run.outcome == "success"),
    ):
        if state != "whole" or (is_absent and not may_be_empty):
            raise NotWhole(f"the {side} of {_named(run)} was {'cut' if state == 'cut' else 'not captured'}")


def _fields(value: Json, name: str) -> _Fields:
    fields = chat_state(value)
    return fields if type(fields) is dict else {} if value is None else {name: fields}


def _metadata(subject: Subject) -> _Fields:
    run = subject.run
    # A step is usually exported because of what was said about its turn.
    judged = [*_above(run), *subject.scope.runs]
    metadata = {
        "otelbridge_format": FORMAT,
        "level": subject.level,
        "run_id": run.id,
        "run_ids": [turn.root.id for turn in subject.turns] if subject.level == "thread" else None,
        "trace_id": run.trace.id,
        "thread_id": run.thread_id,
        "assistant_id": run.assistant_id,
        "name": run.name,
        "node": run.node,
        "start": run.start.isoformat(),
        "outcome": subject.turns[-1].outcome if subject.level == "turn" else run.outcome,
        "error": _error(run),
        "feedback": [
            {"run_id": each.run_id, "key": each.key, "score": each.score, "label": each.label, "comment": each.comment}
            for run in judged
            for each in run.feedback
        ],
    }
    return {key: value for key, value in metadata.items() if value}


def _above(run: Run) -> list[Run]:
    return [*_above(run.parent), run.parent] if run.parent else []


def _error(run: Run) -> str | None:
    return ": ".join(filter(None, run.error[:2])) if run.error else None


def _named(run: Run) -> str:
    return f"{run.name} ({run.id})"
