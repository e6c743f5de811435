"""Turns a subject into an example: inputs that can be run again, and the outputs that they gave."""

from otelbridge import semconv
from otelbridge.evals import EvalError
from otelbridge.evals.chat_format import (
    chat_messages,
    chat_parameters,
    chat_state,
    chat_tool,
    chat_tool_call,
    is_conversation,
)
from otelbridge.evals.subjects import Subject
from otelbridge.query import Run, Thread, Turn
from otelbridge.query.dialogue import as_text
from otelbridge.query.traces import by_start
from otelbridge.run import Json

FORMAT = 1

type _Fields = dict[str, Json]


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
    else:
        inputs, outputs = _inputs(run), _outputs(run)
    return {"inputs": inputs, "outputs": outputs, "metadata": _metadata(subject)}


def require_every_span(subject: Subject) -> None:
    if isinstance(subject.scope, Thread) and subject.scope.gaps:
        raise NotWhole(" ".join(subject.scope.gaps))
    for turn in subject.turns:
        if turn.trace.gaps:
            raise NotWhole(" ".join(turn.trace.gaps))
        if subject.level in ("turn", "thread") and (len(turn.tops) > 1 or not turn.has_root):
            raise NotWhole(f"a run above {_named(turn.tops[-1])} is still running, or its span is late or was lost")
        if turn.root.outcome == "incomplete":
            raise NotWhole(f"{_named(turn.root)} never finished")


def _request(call: Run) -> _Fields:
    parameters = chat_parameters(call.parameters)
    if call.attributes.get(semconv.GEN_AI_OUTPUT_TYPE) == "json" and "response_format" not in parameters:
        raise NotWhole(f"the response format of {_named(call)} was not captured")
    prompt = {"messages": chat_messages(call.prompt)} if call.prompt else _fields(call.inputs, "input")
    return prompt | {"tools": list(map(chat_tool, call.tools)), "parameters": parameters}


def _turn(turn: Turn) -> tuple[_Fields, _Fields]:
    given, seen = _given(turn)
    inputs = given | {"messages": seen} if seen else given
    state = _outputs(turn.root)
    tools = sorted((run for run in turn.runs if run.run_type == "tool"), key=by_start)
    trajectory = list(map(_tool_use, tools))
    if not is_conversation(state.get("messages")):
        messages = _retold(turn, inputs, tools, trajectory)
    elif turn.root.run_type == "llm":
        messages = [*inputs.get("messages", ()), *state.pop("messages")]
    else:
        messages = state.pop("messages")
    outputs = {"answer": turn.answered, "trajectory": trajectory, "messages": messages}
    extras = {"state": state, "interrupts": chat_state(turn.interrupts)}
    return inputs, outputs | {key: value for key, value in extras.items() if value}


def _thread(thread: Thread) -> tuple[_Fields, _Fields]:
    """Holds each message once, though a graph with memory returns the whole conversation from every turn."""
    given, results, conversation, before = [], [], list[Json](), list[Json]()
    for turn in thread.turns:
        inputs, outputs = _turn(turn)
        messages = outputs.pop("messages")
        conversation += _added(messages, inputs, before) if before else messages
        before = messages
        given.append(_given(turn)[0])
        results.append(outputs)
    return {"turns": given}, {"turns": results, "messages": conversation}


def _added(messages: list[Json], inputs: _Fields, before: list[Json]) -> list[Json]:
    if len(messages) > len(before) and messages[: len(before)] == before:
        return messages[len(before) :]
    asked = inputs["messages"][-1:] if type(inputs.get("messages")) is list else []
    start = max((at for at, message in enumerate(messages) if message in asked), default=0)
    return messages[start:] if asked or messages != before else []


def _given(turn: Turn) -> tuple[_Fields, list[Json]]:
    """The input, and the conversation that a graph made of it: its first node sees it after what was in memory."""
    inputs = _inputs(turn.root)
    nodes = (run for run in turn.runs if run.role == "node" and run.parent is turn.root and run.name != "__start__")
    if turn.resumed or "messages" not in inputs or (first := next(nodes, None)) is None:
        return inputs, []
    if first.inputs_state != "whole":
        raise NotWhole(f"the input of {_named(first)} was {first.inputs_state}")
    if not is_conversation(seen := _fields(first.inputs, "input").get("messages", [])):
        return inputs, []
    return inputs | {"messages": chat_messages(inputs["messages"])}, seen


def _tool_use(tool: Run) -> _Fields:
    _require_content(tool)
    use = {"name": tool.name, "args": chat_state(tool.inputs) or {}, "outcome": tool.outcome}
    if tool.outputs is not None:
        return use | {"output": _fields(tool.outputs, "output").get("output")}
    return use | {"output": _error(tool)}


def _retold(turn: Turn, inputs: _Fields, tools: list[Run], trajectory: list[_Fields]) -> list[Json]:
    """The conversation of a turn that failed, or that returns something other than messages."""
    messages = chat_messages(inputs.get("messages") or turn.said or [])
    for tool, use in zip(tools, trajectory, strict=True):
        call_id = tool.attributes.get(semconv.GEN_AI_TOOL_CALL_ID) or tool.id
        messages += [
            {"role": "assistant", "content": "", "tool_calls": [chat_tool_call(call_id, tool.name, use["args"])]},
            {"role": "tool", "content": as_text(use["output"]) or "", "tool_call_id": call_id},
        ]
    return [*messages, {"role": "assistant", "content": turn.answered}] if turn.answered else messages


def _inputs(run: Run) -> _Fields:
    _require_content(run)
    if run.run_type == "llm":
        return _request(run)
    match inputs := _fields(run.inputs, "input"):
        case {"input": {"resume": _, "goto": _} as command} if run.role == "graph":
            return {key: value for key, value in command.items() if value not in (None, [])}
    return inputs


def _outputs(run: Run) -> _Fields:
    return {"messages": chat_messages(run.reply)} if run.reply else _fields(run.outputs, "output")


def _require_content(run: Run) -> None:
    for side, state in (("input", run.inputs_state), ("output", run.outputs_state)):
        if state != "whole":
            raise NotWhole(f"the {side} of {_named(run)} was {state}")
    # A LangSmith client that hides content sends it empty, with nothing to say that it did.
    if run.run_type != "tool" and not (run.inputs and (run.outputs or run.outcome != "success")):
        raise NotWhole(f"the {'output' if run.inputs else 'input'} of {_named(run)} is empty or was not captured")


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
