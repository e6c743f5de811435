"""Messages from LangChain, OpenAI and Anthropic, in the one shape of the GenAI conventions."""

import msgspec

from otelbridge.run import Json, as_dict, as_list, as_text

_LANGCHAIN_ROLES = {
    kind: role
    for short, name, role in [
        ("human", "HumanMessage", "user"),
        ("ai", "AIMessage", "assistant"),
        ("system", "SystemMessage", "system"),
        ("tool", "ToolMessage", "tool"),
        ("function", "FunctionMessage", "tool"),
        ("chat", "ChatMessage", "user"),
    ]
    for kind in (short, name, f"{name}Chunk")
}
_ROLES = _LANGCHAIN_ROLES | {"developer": "system", "model": "assistant"}
_FINISH_REASONS = {
    **dict.fromkeys(["end_turn", "stop_sequence", "completed"], "stop"),
    **dict.fromkeys(["tool_calls", "tool_use", "function_call"], "tool_call"),
    **dict.fromkeys(["max_tokens", "max_output_tokens"], "length"),
    **dict.fromkeys(["safety", "refusal"], "content_filter"),
}
_MAPPED_EXTRAS = frozenset({"tool_calls", "reasoning_content", "reasoning"})
_MEDIA = {"image": "image", "audio": "audio", "video": "video", "file": "document", "document": "document"}


def langchain_fields(value: Json) -> dict[str, Json] | None:
    """The fields of a LangChain message, flat or in constructor form. None for any other value."""
    if type(value) is not dict:
        return None
    kind = value.get("type")
    if kind == "constructor":
        path = as_list(value.get("id"))
        if path and as_text(path[-1]) in _LANGCHAIN_ROLES:
            return {**as_dict(value.get("kwargs")), "type": path[-1]}
    elif "additional_kwargs" in value and type(kind) is str and kind in _LANGCHAIN_ROLES:
        return value
    return None


def finish_reason(fields: dict[str, Json]) -> str | None:
    """In the provider's own words."""
    reply = as_dict(fields.get("response_metadata")) or fields
    return as_text(reply.get("finish_reason") or reply.get("stop_reason") or reply.get("stopReason"))


def genai_message(message: Json) -> dict[str, Json]:
    if type(message) is list and len(message) == 2 and type(message[0]) is str:
        message = {"role": message[0], "content": message[1]}
    elif type(message) is not dict:
        message = {"content": message}
    fields = langchain_fields(message) or message if message.get("type") == "constructor" else message
    kind = as_text(fields.get("role") or fields.get("type")) or "user"
    if "content" not in fields and "tool_calls" not in fields and "role" not in fields:
        # An item of OpenAI's Responses API is a part that stands alone.
        role = "tool" if kind.endswith("_output") else "assistant" if "type" in fields else "user"
        return {"role": role, "parts": [_part(fields)]}

    role = _ROLES.get(kind, kind)
    extras = as_dict(fields.get("additional_kwargs"))
    if role == "tool":
        parts = [_tool_response(fields.get("tool_call_id"), fields.get("content"))]
    else:
        parts = _parts(fields, extras)
    result: dict[str, Json] = {"role": role, "parts": parts}
    if name := fields.get("name"):
        result["name"] = name
    if fields.get("status") == "error":
        result["status"] = "error"
    if reason := finish_reason(fields):
        result["finish_reason"] = _FINISH_REASONS.get(reason.lower(), reason.lower())
    if extras and (rest := {key: value for key, value in extras.items() if value and key not in _MAPPED_EXTRAS}):
        result["additional_kwargs"] = rest
    return result


def content_parts(content: Json) -> list[Json]:
    if content is None or content == "":
        return []
    return [_part(block) for block in content] if type(content) is list else [_part(content)]


def tool_definition(tool: Json) -> Json:
    function = as_dict(as_dict(tool).get("function") or as_dict(tool).get("toolSpec") or tool)
    if "name" not in function:  # a provider's built-in tool
        return {"name": function.get("type", "unknown"), "type": "unknown", **function}
    schema = function.get("parameters") or function.get("input_schema") or function.get("inputSchema")
    return _without_gaps(
        type="function", name=function["name"], description=function.get("description"), parameters=schema
    )


def _parts(fields: dict[str, Json], extras: dict[str, Json]) -> list[Json]:
    parts = content_parts(fields.get("content") or fields.get("parts") or fields.get("refusal"))
    if reasoning := extras.get("reasoning_content") or extras.get("reasoning") or fields.get("reasoning_content"):
        parts.insert(0, _reasoning(reasoning if type(reasoning) is dict else {"text": reasoning}))
    calls = as_list(fields.get("tool_calls")) + as_list(fields.get("invalid_tool_calls"))
    if calls := calls or as_list(extras.get("tool_calls")):
        # Anthropic's calls are in the content as well.
        parts = [part for part in parts if part["type"] != "tool_call"]
        parts += [_tool_call(as_dict(call)) for call in calls]
    return parts


def _part(block: Json) -> dict[str, Json]:
    if type(block) is not dict:
        return {"type": "text", "content": block}
    match kind := as_text(block.get("type")) or ("text" if "text" in block else "unknown"):
        case "text" | "input_text" | "output_text":
            return {"type": "text", "content": block.get("text", block.get("content"))}
        case "reasoning" if type(block.get("content")) is str:
            return block
        case "reasoning" | "thinking" | "reasoning_content":
            return _reasoning(block)
        case "tool_call" | "tool_use" | "function_call":
            return _tool_call(block)
        case "tool_result" | "function_call_output":
            call_id = block.get("tool_use_id") or block.get("call_id")
            return _tool_response(call_id, block.get("content", block.get("output")))
    if modality := _MEDIA.get(kind.removeprefix("input_").removesuffix("_url")):
        return _media(modality, block, block.get(kind) or block.get("image_url") or block.get("source"))
    return {**block, "type": kind}


def _reasoning(block: dict[str, Json]) -> dict[str, Json]:
    text = (
        block.get("reasoning") or block.get("thinking") or as_dict(block.get("reasoning_content") or block).get("text")
    )
    summary = (as_text(as_dict(each).get("text")) or "" for each in as_list(block.get("summary")))
    return {"type": "reasoning", "content": text or "\n".join(summary)}


def _tool_call(call: dict[str, Json]) -> dict[str, Json]:
    function = as_dict(call.get("function")) or call
    arguments = function.get("args", function.get("arguments", function.get("input")))
    if type(arguments) is str:
        try:
            arguments = msgspec.json.decode(arguments)
        except ValueError, RecursionError:
            arguments = str(arguments)  # what the model wrote is worth keeping
    call_id = call.get("call_id") or call.get("id")
    return {"type": "tool_call", "id": call_id, "name": function.get("name"), "arguments": arguments}


def _tool_response(call_id: Json, response: Json) -> dict[str, Json]:
    return {"type": "tool_call_response", "id": call_id, "response": response}


def _media(modality: str, block: dict[str, Json], nested: Json) -> dict[str, Json]:
    source = block | ({"url": nested} if type(nested) is str else as_dict(nested))
    mime_type = source.get("mime_type") or source.get("media_type")
    data = source.get("base64") or source.get("data")
    url = as_text(source.get("url") or source.get("file_url") or source.get("file_data"))
    if url and url.startswith("data:") and ";base64," in url:
        mime_type, _, data = url.removeprefix("data:").partition(";base64,")
    if data:
        return _without_gaps(type="blob", modality=modality, mime_type=mime_type, content=data)
    if url:
        return _without_gaps(type="uri", modality=modality, mime_type=mime_type, uri=url)
    file_id = source.get("file_id") or source.get("id")
    return _without_gaps(type="file", modality=modality, mime_type=mime_type, file_id=file_id) if file_id else block


def _without_gaps(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value is not None}
