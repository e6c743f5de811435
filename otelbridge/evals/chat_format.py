"""Recorded GenAI messages and tools in OpenAI's chat format, which LangChain, openevals and agentevals all read."""

from otelbridge.query.dialogue import as_text, message_of
from otelbridge.run import Json

_KEPT_FIELDS = ("name", "status", "additional_kwargs")
_NOT_CONTENT = ("tool_call", "tool_call_response", "reasoning")
_PARAMETER_NAMES = {"stop_sequences": "stop", "choice.count": "n", "reasoning.level": "reasoning_effort"}


def chat_state(value: Json) -> Json:
    """Any recorded value, with each message in it converted."""
    if _is_recorded_message(value):
        converted = _converted(value)
        return converted[0] if len(converted) == 1 else converted
    if type(value) is dict:
        return {key: chat_state(item) for key, item in value.items()}
    if type(value) is list:
        return [e for item in value for e in (_converted(item) if _is_recorded_message(item) else [chat_state(item)])]
    return value


def is_conversation(value: Json) -> bool:
    """A key named `messages` may as well hold strings, or a queue's records."""
    return type(value) is list and bool(value) and all(type(each) is dict and "role" in each for each in value)


def chat_messages(conversation: Json) -> list[Json]:
    """Also takes what LangGraph takes for messages: pairs, plain text, or one message outside a list."""
    is_several = type(conversation) is list and not message_of(conversation)
    return [each for message in (conversation if is_several else [conversation]) for each in _converted(message)]


def chat_tool(tool: Json) -> Json:
    match tool:
        case {"type": "function", **function}:
            return {"type": "function", "function": function}
        case {"type": kind, "name": name, **options} if name == kind:  # a provider's own tool, which we named
            return options if kind == "unknown" else {"type": kind, **options}
    return tool


def chat_parameters(parameters: dict[str, Json]) -> dict[str, Json]:
    return {_PARAMETER_NAMES.get(name, name): value for name, value in parameters.items() if name != "stream"}


def chat_tool_call(call_id: Json, name: Json, arguments: Json) -> Json:
    text = "{}" if arguments is None else as_text(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def _is_recorded_message(value: Json) -> bool:
    if type(value) is not dict or type(parts := value.get("parts")) is not list or "role" not in value:
        return False
    return all(type(part) is dict and "type" in part for part in parts)


def _converted(message: Json) -> list[Json]:
    """Tool results are messages of their own in this format, so one message may become several."""
    if type(message) is str:
        return [{"role": "user", "content": message}]
    if type(message) is list and (pair := message_of(message)):
        return [{"role": pair.role, "content": message[1]}]
    if not _is_recorded_message(message):
        return [message]
    parts = message["parts"]
    kept = {field: message[field] for field in _KEPT_FIELDS if field in message}
    results = [
        {"role": "tool", "content": _result(part.get("response")), "tool_call_id": part.get("id") or "", **kept}
        for part in parts
        if part["type"] == "tool_call_response"
    ]
    if results and len(results) == len(parts):
        return results
    converted = {"role": message["role"], "content": _content(parts), **kept}
    if calls := [part for part in parts if part["type"] == "tool_call"]:
        converted["tool_calls"] = [chat_tool_call(c.get("id"), c.get("name"), c.get("arguments")) for c in calls]
    if thoughts := [as_text(part.get("content")) or "" for part in parts if part["type"] == "reasoning"]:
        converted["reasoning_content"] = "\n".join(thoughts)
    return [*results, converted]


def _result(response: Json) -> Json:
    is_blocks = type(response) is list and all(type(block) is dict and "type" in block for block in response)
    return response if is_blocks else as_text(response) or ""


def _content(parts: list[Json]) -> Json:
    match blocks := [_block(part) for part in parts if part["type"] not in _NOT_CONTENT]:
        case []:
            return ""
        case [{"type": "text", "text": text}]:
            return text
    return blocks


def _block(part: dict[str, Json]) -> Json:
    """Media other than an image has no one form at OpenAI, so it becomes LangChain's standard block."""
    match part:
        case {"type": "text"}:
            return {"type": "text", "text": as_text(part.get("content")) or ""}
        case {"type": "uri", "modality": "image", "uri": url}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "blob", "modality": "image", "mime_type": mime_type, "content": data}:
            return {"type": "image_url", "image_url": {"url": f"data:{mime_type};base64,{data}"}}
        case {"type": "blob" | "uri" | "file", "modality": modality, **source}:
            fields = {{"content": "base64", "uri": "url"}.get(key, key): value for key, value in source.items()}
            return {"type": "file" if modality == "document" else modality, **fields}
    return part
