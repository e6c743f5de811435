"""The attributes of chat, completion and embedding calls."""

import math
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from otelbridge import semconv
from otelbridge.mapping.draft import Draft
from otelbridge.mapping.messages import content_parts, finish_reason, genai_message, langchain_fields, tool_definition
from otelbridge.mapping.prices import cost_of
from otelbridge.mapping.usage import Usage, read_usage
from otelbridge.run import Json, Run, as_dict, as_list, as_text
from otelbridge.span import Attributes

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_openai": "azure.ai.openai",
    "amazon_bedrock": "aws.bedrock",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "google": "gcp.gemini",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}
_OPTIONS = ("tool_choice", "parallel_tool_calls", "response_format")
_NUMBERS: dict[str, tuple[str, type[int | float]]] = {
    "temperature": (semconv.GEN_AI_REQUEST_TEMPERATURE, float),
    "top_p": (semconv.GEN_AI_REQUEST_TOP_P, float),
    "top_k": (semconv.GEN_AI_REQUEST_TOP_K, float),
    "frequency_penalty": (semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY, float),
    "presence_penalty": (semconv.GEN_AI_REQUEST_PRESENCE_PENALTY, float),
    "max_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_completion_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_output_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "seed": (semconv.GEN_AI_REQUEST_SEED, int),
    "n": (semconv.GEN_AI_REQUEST_CHOICE_COUNT, int),
}
_NUMBERS_IN_METADATA = {f"ls_{name}": _NUMBERS[name] for name in ("temperature", "max_tokens")}


class _Model(Struct):
    provider: str
    names: list[str]
    """For its price, the most exact first."""
    attributes: Attributes
    span_name: str


class _Reply(Struct):
    messages: list[Json]
    details: dict[str, Json]
    """The provider's account of the reply: model, id, service tier and raw usage."""
    usage: dict[str, Json]
    from_cache: bool = False


def describe_model_call(draft: Draft, *, usage_counted_below: bool) -> tuple[str, bool]:
    """Returns the span's name, and whether the span carries usage."""
    run, metadata, attributes = draft.run, draft.run.metadata, draft.attributes
    inputs = as_dict(run.inputs)
    # LangSmith's wrappers record the whole request as the inputs.
    request = {**inputs, **as_dict(metadata.get("ls_invocation_params")), **(run.parameters or {})}
    details = (reply := _read_reply(run)).details
    completes_text = metadata.get("ls_model_type") in ("llm", "text") or "prompts" in inputs
    operation = "embeddings" if run.run_type == "embedding" else "text_completion" if completes_text else "chat"
    model = _identify(
        draft.label,
        operation,
        run.name,
        as_text(metadata.get("ls_provider") or details.get("model_provider")),
        as_text(metadata.get("ls_model_name") or request.get("model") or request.get("model_name")),
        as_text(details.get("model_name") or details.get("model") or details.get("model_id")),
    )
    attributes |= model.attributes
    if "id" in details:
        draft.set_label(semconv.GEN_AI_RESPONSE_ID, details["id"])
    _describe_parameters(draft, request)
    if reasons := [draft.label(reason) for message in reply.messages if (reason := _finish_reason(message))]:
        attributes[semconv.GEN_AI_RESPONSE_FINISH_REASONS] = tuple(reasons[:128])
    if run.first_token_ns is not None:
        attributes[semconv.GEN_AI_REQUEST_STREAM] = True
        attributes[semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK] = max(run.first_token_ns - run.start_ns, 0) / 1e9

    usage = None if usage_counted_below else _read_usage(run, reply)
    if reply.from_cache:
        attributes[semconv.CACHE_HIT] = True
        attributes[semconv.COST_USD] = 0.0
    elif usage:
        _describe_usage(attributes, usage)
        if usage.cost is None:
            tier = as_text(details.get("service_tier"))
            usage.cost = cost_of(usage, model.provider, model.names, tier, run.start_ns, draft.settings.prices)
        if usage.cost is not None:
            attributes[semconv.COST_USD] = usage.cost

    _write_content(draft, request, reply, operation)
    return model.span_name, usage is not None or reply.from_cache


@lru_cache(maxsize=256)
def _identify(
    label: Callable[[str], str], operation: str, name: str, client: str | None, asked: str | None, answering: str | None
) -> _Model:
    provider = _PROVIDERS.get(client or "", client or "unknown")
    given = {
        semconv.GEN_AI_PROVIDER_NAME: provider,
        semconv.GEN_AI_REQUEST_MODEL: asked,
        semconv.GEN_AI_RESPONSE_MODEL: answering,
    }
    attributes: Attributes = {attribute: label(text) for attribute, text in given.items() if text}
    attributes[semconv.GEN_AI_OPERATION_NAME] = operation
    span_name = f"{operation} {label(asked or answering or name)}"
    return _Model(provider, list(filter(None, (answering, asked))), attributes, span_name)


def _describe_parameters(draft: Draft, request: dict[str, Json]) -> None:
    for source, numbers in (draft.run.metadata, _NUMBERS_IN_METADATA), (request, _NUMBERS):
        for name in filter(numbers.__contains__, source):
            value, (attribute, kind) = source[name], numbers[name]
            if type(value) in (int, float) and abs(value) < 2**63 and math.isfinite(value):
                draft.attributes[attribute] = kind(value)
    if draft.attributes.get(semconv.GEN_AI_REQUEST_CHOICE_COUNT) == 1:
        del draft.attributes[semconv.GEN_AI_REQUEST_CHOICE_COUNT]
    if (stop := request.get("stop") or request.get("stop_sequences")) and draft.settings.capture.inputs:
        sequences = [draft.label(each) for each in as_list(stop) or [stop] if type(each) is str]
        draft.attributes[semconv.GEN_AI_REQUEST_STOP_SEQUENCES] = tuple(sequences[:128])
    if effort := request.get("reasoning_effort") or as_dict(request.get("reasoning")).get("effort"):
        draft.set_label(semconv.GEN_AI_REQUEST_REASONING_LEVEL, effort)
    if (wanted := request.get("response_format")) and as_dict(wanted).get("type") != "text":
        draft.attributes[semconv.GEN_AI_OUTPUT_TYPE] = "json"


def _describe_usage(attributes: Attributes, usage: Usage) -> None:
    if usage.input is not None:
        attributes[semconv.GEN_AI_USAGE_INPUT_TOKENS] = usage.input
    if usage.output is not None:
        attributes[semconv.GEN_AI_USAGE_OUTPUT_TOKENS] = usage.output
    if usage.cache_read:
        attributes[semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS] = usage.cache_read
    if usage.cache_write:
        attributes[semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS] = usage.cache_write
        attributes[semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS] = usage.cache_write
    if usage.reasoning:
        attributes[semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS] = usage.reasoning


def _write_content(draft: Draft, request: dict[str, Json], reply: _Reply, operation: str) -> None:
    if draft.settings.capture.inputs:
        if operation != "embeddings" and (prompt := _read_prompt(as_dict(draft.run.inputs))):
            draft.content.write_list("prompt", prompt, genai_message)
            if instructions := request.get("instructions") or request.get("system"):
                draft.content.write_list("instructions", content_parts(instructions), _as_it_is)
        else:
            draft.write_inputs()
        if tools := as_list(request.get("tools") or request.get("functions")):
            draft.content.write_list("tools", tools, tool_definition)
        if options := {name: request[name] for name in _OPTIONS if request.get(name) is not None}:
            draft.content.write_whole(semconv.REQUEST_OPTIONS, options)
    if draft.run.outcome != "success" and not any(genai_message(message)["parts"] for message in reply.messages):
        return  # LangChain attaches an empty message to an error
    if not reply.messages:
        draft.write_outputs()
    elif draft.settings.capture.outputs:
        draft.content.write_list("reply", reply.messages, genai_message)


def _as_it_is(value: Json) -> Json:
    return value


def _read_prompt(inputs: dict[str, Json]) -> list[Json]:
    for key in ("messages", "prompts", "input"):
        if type(messages := inputs.get(key)) is list:
            is_batch = len(messages) == 1 and type(only := messages[0]) is list and only and type(only[0]) is dict
            return messages[0] if is_batch else messages  # LangChain sends a batch of one
    text = inputs.get("prompt", inputs.get("input"))
    return [text] if type(text) is str else []


def _read_reply(run: Run) -> _Reply:
    outputs = as_dict(run.outputs)
    if type(generations := outputs.get("generations")) is list:
        is_batch = generations and type(generations[0]) is list
        return _read_generations(generations[0] if is_batch else generations, outputs.get("llm_output"))
    match outputs:
        case {"choices": list(choices)}:
            messages = [_read_choice(as_dict(choice)) for choice in choices]
        case {"output": [{"type": str()}, *_] as items} if "model" in outputs:  # OpenAI's Responses API
            parts = [part for item in items for part in genai_message(item)["parts"]]
            messages = [{"role": "assistant", "content": parts, "finish_reason": outputs.get("status")}]
        case {"role": str()} | {"additional_kwargs": _, "content": _}:
            messages = [outputs]
        case {"message": dict(message)} | {"messages": [*_, dict(message)]} | {"output": {"content": _} as message}:
            messages = [message]
        case {"output": str(text)} if run.run_type == "llm":
            messages = [{"role": "assistant", "content": text}]
        case _:
            messages = []
    return _Reply(messages, outputs, as_dict(outputs.get("usage_metadata")))


def _read_choice(choice: dict[str, Json]) -> Json:
    message = as_dict(choice.get("message") or choice.get("delta")) or {"content": choice.get("text")}
    return {**message, "role": message.get("role") or "assistant", "finish_reason": choice.get("finish_reason")}


def _read_generations(generations: list[Json], llm_output: Json) -> _Reply:
    messages = list(map(_read_generation, generations))
    # With several choices, each repeats the usage of the whole call.
    first = langchain_fields(messages[0]) or {} if messages else {}
    usage = as_dict(first.get("usage_metadata"))
    details = as_dict(llm_output) | as_dict(first.get("response_metadata"))
    return _Reply(messages, details, usage, from_cache=usage.get("total_cost") == 0)


def _read_generation(generation: Json) -> Json:
    if "additional_kwargs" in (fields := as_dict(generation)):  # a bare message
        return fields
    return fields.get("message") or _read_choice(fields | as_dict(fields.get("generation_info")))


def _finish_reason(message: Json) -> str | None:
    return finish_reason(langchain_fields(message) or as_dict(message))


def _read_usage(run: Run, reply: _Reply) -> Usage | None:
    raw = as_dict(reply.details.get("token_usage") or reply.details.get("usage") or reply.details.get("tokenUsage"))
    for reported in (run.metadata.get("usage_metadata"), reply.usage, raw):
        if reported and (usage := read_usage(as_dict(reported))):
            if usage.cost is None and "cost" in raw and (charged := read_usage(raw)):  # a gateway's own figure
                usage.cost = charged.cost
            return usage
    return None
