"""The attributes of chat, completion and embedding calls."""

import math
from dataclasses import dataclass, field

from otelbridge import semconv
from otelbridge.mapping.draft import Draft
from otelbridge.mapping.messages import content_parts, finish_reason, genai_message, langchain_fields, tool_definition
from otelbridge.mapping.prices import cost_of
from otelbridge.mapping.usage import Usage, read_usage
from otelbridge.run import Json, Run, as_dict, as_list, as_text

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
_NUMERIC_PARAMETERS: dict[str, tuple[str, type[int | float]]] = {
    "temperature": (semconv.GEN_AI_REQUEST_TEMPERATURE, float),
    "ls_temperature": (semconv.GEN_AI_REQUEST_TEMPERATURE, float),
    "top_p": (semconv.GEN_AI_REQUEST_TOP_P, float),
    "top_k": (semconv.GEN_AI_REQUEST_TOP_K, float),
    "frequency_penalty": (semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY, float),
    "presence_penalty": (semconv.GEN_AI_REQUEST_PRESENCE_PENALTY, float),
    "max_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_completion_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "max_output_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "ls_max_tokens": (semconv.GEN_AI_REQUEST_MAX_TOKENS, int),
    "seed": (semconv.GEN_AI_REQUEST_SEED, int),
    "n": (semconv.GEN_AI_REQUEST_CHOICE_COUNT, int),
}


@dataclass(slots=True)
class _Reply:
    messages: list[Json] = field(default_factory=list)
    details: dict[str, Json] = field(default_factory=dict)
    """The provider's account of the reply: model, id, service tier and raw usage."""
    usage: dict[str, Json] = field(default_factory=dict)
    from_cache: bool = False


def describe_model_call(draft: Draft, *, usage_counted_below: bool) -> tuple[str, bool]:
    """Returns the span's name, and whether the span carries usage."""
    run, attributes = draft.run, draft.attributes
    inputs = as_dict(run.inputs)
    # LangSmith's wrappers record the whole request as the inputs.
    request = {**inputs, **as_dict(run.metadata.get("ls_invocation_params")), **(run.parameters or {})}
    reply = _read_reply(run)
    requested = as_text(run.metadata.get("ls_model_name") or request.get("model") or request.get("model_name"))
    answering = as_text(reply.details.get("model_name") or reply.details.get("model") or reply.details.get("model_id"))
    provider = as_text(run.metadata.get("ls_provider") or reply.details.get("model_provider")) or "unknown"
    provider = _PROVIDERS.get(provider, provider)
    completes_text = run.metadata.get("ls_model_type") in ("llm", "text") or "prompts" in inputs
    operation = "embeddings" if run.run_type == "embedding" else "text_completion" if completes_text else "chat"

    attributes[semconv.GEN_AI_OPERATION_NAME] = operation
    draft.set_label(semconv.GEN_AI_PROVIDER_NAME, provider)
    draft.set_label(semconv.GEN_AI_REQUEST_MODEL, requested)
    draft.set_label(semconv.GEN_AI_RESPONSE_MODEL, answering)
    draft.set_label(semconv.GEN_AI_RESPONSE_ID, reply.details.get("id"))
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
        _describe_usage(draft, usage)
        models, tier = list(filter(None, (answering, requested))), as_text(reply.details.get("service_tier"))
        if usage.cost is None:
            usage.cost = cost_of(usage, provider, models, tier, run.start_ns, draft.settings.prices)
        if usage.cost is not None:
            attributes[semconv.COST_USD] = usage.cost

    _write_content(draft, request, reply, operation)
    return f"{operation} {draft.label(requested or answering or run.name)}", bool(usage) or reply.from_cache


def _describe_parameters(draft: Draft, request: dict[str, Json]) -> None:
    for source in (draft.run.metadata, request):
        for name in source.keys() & _NUMERIC_PARAMETERS.keys():
            value, (attribute, kind) = source[name], _NUMERIC_PARAMETERS[name]
            ours = source is request or name.startswith("ls_")
            if ours and type(value) in (int, float) and abs(value) < 2**63 and math.isfinite(value):
                draft.attributes[attribute] = kind(value)
    if draft.attributes.get(semconv.GEN_AI_REQUEST_CHOICE_COUNT) == 1:
        del draft.attributes[semconv.GEN_AI_REQUEST_CHOICE_COUNT]
    if (stop := request.get("stop") or request.get("stop_sequences")) and draft.settings.capture.inputs:
        sequences = [draft.label(each) for each in as_list(stop) or [stop] if type(each) is str]
        draft.attributes[semconv.GEN_AI_REQUEST_STOP_SEQUENCES] = tuple(sequences[:128])
    effort = request.get("reasoning_effort") or as_dict(request.get("reasoning")).get("effort")
    draft.set_label(semconv.GEN_AI_REQUEST_REASONING_LEVEL, effort)
    if (wanted := request.get("response_format")) and as_dict(wanted).get("type") != "text":
        draft.attributes[semconv.GEN_AI_OUTPUT_TYPE] = "json"


def _describe_usage(draft: Draft, usage: Usage) -> None:
    for attribute, count in (
        (semconv.GEN_AI_USAGE_INPUT_TOKENS, usage.input),
        (semconv.GEN_AI_USAGE_OUTPUT_TOKENS, usage.output),
        (semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS, usage.cache_read or None),
        (semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS, usage.cache_write or None),
        (semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS, usage.cache_write or None),
        (semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS, usage.reasoning or None),
    ):
        if count is not None:
            draft.attributes[attribute] = count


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
    match inputs:
        case {"messages": [[dict(), *_] as conversation]}:  # LangChain sends a batch of one
            return list(conversation)
        case {"messages": list(messages)} | {"prompts": list(messages)} | {"input": list(messages)}:
            return messages
        case {"prompt": str(text)} | {"input": str(text)}:
            return [text]
    return []


def _read_reply(run: Run) -> _Reply:
    outputs = as_dict(run.outputs)
    match outputs:
        case {"generations": [list(generations), *_]} | {"generations": list(generations)}:
            return _read_generations([as_dict(each) for each in generations], as_dict(outputs.get("llm_output")))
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


def _read_generations(generations: list[dict[str, Json]], llm_output: dict[str, Json]) -> _Reply:
    messages = [
        generation.get("message") or _read_choice(generation | as_dict(generation.get("generation_info")))
        for generation in generations
    ]
    # With several choices, each repeats the usage of the whole call.
    first = langchain_fields(messages[0]) or {} if messages else {}
    usage = as_dict(first.get("usage_metadata"))
    details = llm_output | as_dict(first.get("response_metadata"))
    return _Reply(messages, details, usage, from_cache=usage.get("total_cost") == 0)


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
