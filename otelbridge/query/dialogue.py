"""Finds what was said and answered in a run's inputs and outputs, whatever their shape."""

from typing import NamedTuple

import msgspec

from otelbridge.run import Json

_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "ai", "model"], "assistant"),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function"], "tool"),
}
_QUESTION_KEYS = ("input", "question", "query", "message", "user_input", "user_message", "prompt", "text")
_ANSWER_KEYS = ("output", "answer", "response", "reply", "result", "generation", "final_answer", "structured_response")
_DEEPEST = 4


class Message(NamedTuple):
    role: str
    text: str


class _State(msgspec.Struct):
    messages: list[msgspec.Raw]


def said(inputs: Json) -> str | None:
    for _ in range(_DEEPEST):
        if text := _latest(_conversation(inputs), "user"):
            return text
        if type(inputs) is not dict:
            break
        given = [key for key, value in inputs.items() if value not in (None, "", [], {})]
        if "resume" in given:
            return as_text(inputs["resume"])
        key = next((key for key in _QUESTION_KEYS if key in given), None)
        if key is None and not (len(given) == 1 and type(inputs[key := given[0]]) in (str, dict)):
            return as_text(inputs) if given else None
        inputs = inputs[key]
    return as_text(inputs)


def answered(outputs: Json, inputs: Json, *, paused: bool) -> str | None:
    for _ in range(_DEEPEST):
        messages = _conversation(outputs)
        asked = max((index for index, message in enumerate(messages) if message.role == "user"), default=-1)
        if text := _latest(messages[asked + 1 :], "assistant"):
            return text
        if paused:  # what else the state holds is left from an earlier turn
            return None
        if type(outputs) is not dict:
            break
        if key := next((key for key in _ANSWER_KEYS if outputs.get(key) is not None), None):
            outputs = outputs[key]
        elif messages:
            return messages[-1].text or None if messages[-1].role != "user" else None
        else:
            given = inputs if type(inputs) is dict else {}
            new = {key: value for key, value in outputs.items() if key not in given or given[key] != value} or outputs
            values = [value for value in new.values() if value is not None]
            return values[0] if len(values) == 1 and type(values[0]) is str else as_text(new if values else None)
    return as_text(outputs)


def last_written(attribute: str | None, role: str) -> str | None:
    """The last message of a state, if it is written out and from `role`. It saves restoring the history before it."""
    try:
        last = msgspec.json.decode(attribute or "", type=_State).messages[-1]
        message = None if b"otelbridge." in bytes(last) else message_of(msgspec.json.decode(last))
    except ValueError, TypeError, IndexError, RecursionError:
        return None
    return message.text if message and message.role == role else None


def message_of(value: Json) -> Message | None:
    """Reads a GenAI message, a dictionary with a role and content, or a pair of them."""
    match value:
        case {"role": str(role), "parts": content} | {"role": str(role), "content": content}:
            return Message(_ROLES.get(role, role), _text(content))
        case {"type": str(role), "content": content} | [str(role), content] if role in _ROLES:
            return Message(_ROLES[role], _text(content))
    return None


def as_text(value: Json) -> str | None:
    return (
        value
        if value is None or type(value) is str
        else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )


def _conversation(value: Json) -> list[Message]:
    """The end of the conversation in a value: from the last user message on."""
    is_named = type(value) is dict and "messages" in value
    value = value["messages"] if is_named else value
    if message := message_of(value):
        return [message]
    messages = []
    for item in reversed(value if type(value) is list else [value]):
        if message := Message("user", item) if is_named and type(item) is str else message_of(item):
            messages.append(message)
            if message.role == "user":
                break
    return messages[::-1]


def _latest(messages: list[Message], role: str) -> str | None:
    return next((message.text for message in reversed(messages) if message.role == role and message.text), None)


def _text(content: Json) -> str:
    if type(content) is not list:
        return as_text(content) or ""
    return "\n".join(filter(None, map(_part_text, content)))


def _part_text(part: Json) -> str | None:
    match part:
        case {"type": "text", "content": text} | {"text": text} | {"type": "tool_call_response", "response": text}:
            return as_text(text)
        case {"type": "tool_call" | "tool_use" | "reasoning" | "thinking"}:
            return None
        case {"modality": kind} | {"type": kind}:
            return f"[{str(kind).removesuffix('_url')}]"
    return as_text(part)
