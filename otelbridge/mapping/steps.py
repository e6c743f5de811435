"""The attributes of tool calls, retrievals, graphs and Store calls. Each function returns the span's name."""

from otelbridge import semconv
from otelbridge.mapping.draft import Draft
from otelbridge.mapping.messages import langchain_fields
from otelbridge.run import Failure, Json, Run, StoreCall, as_dict, as_list, as_text

_AGENT_INTEGRATIONS = ("langchain_create_agent", "deepagents")
_SCORE_KEYS = ("score", "relevance_score", "similarity")
_MEMORY_OPERATIONS = {"put": "upsert_memory", "delete": "delete_memory"}


def describe_tool_call(draft: Draft, name: str) -> str:
    run, attributes, capture = draft.run, draft.attributes, draft.settings.capture
    result = _unwrapped(run.outputs)
    message = langchain_fields(result) or {}
    attributes[semconv.GEN_AI_OPERATION_NAME] = "execute_tool"
    attributes[semconv.GEN_AI_TOOL_NAME] = name
    attributes[semconv.GEN_AI_TOOL_TYPE] = "function"
    draft.set_label(semconv.GEN_AI_TOOL_CALL_ID, run.tool_call_id or message.get("tool_call_id"))
    if capture.text:
        draft.set_label(semconv.GEN_AI_TOOL_DESCRIPTION, run.tool_description)
    if capture.inputs and run.inputs is not None:
        draft.content.write_whole(semconv.GEN_AI_TOOL_CALL_ARGUMENTS, run.inputs)
    if capture.outputs and run.outputs is not None:
        _write_result(draft, message.get("content") if message else result)
        if message.get("artifact") is not None:
            draft.content.write_state("output", {"artifact": message["artifact"]})
    return f"execute_tool {name}"


def handled_failure(run: Run) -> Failure | None:
    """The failure of a tool that caught its own error and reported it to the model."""
    message = langchain_fields(_unwrapped(run.outputs))
    if message and message.get("status") == "error":
        return Failure("ToolException", as_text(message.get("content")) or "")
    return None


def describe_retrieval(draft: Draft, name: str) -> str:
    run, attributes = draft.run, draft.attributes
    attributes[semconv.GEN_AI_OPERATION_NAME] = "retrieval"
    attributes[semconv.GEN_AI_DATA_SOURCE_ID] = name
    inputs = as_dict(run.inputs)
    query = next(filter(as_text, (inputs.get("query"), *inputs.values())), None)
    if query and draft.settings.capture.inputs:
        attributes[semconv.GEN_AI_RETRIEVAL_QUERY_TEXT] = draft.text(query)
    if not query or len(inputs) > 1 or not draft.content.layout.fits(query):
        draft.write_inputs()
    documents = as_dict(run.outputs).get("documents", _unwrapped(run.outputs))
    if type(documents) is not list:
        draft.write_outputs()
    elif draft.settings.capture.outputs:
        draft.content.write_list("documents", documents, _document)
    return f"retrieval {name}"


def describe_graph(draft: Draft, name: str, assistant: str | None) -> str:
    run, attributes = draft.run, draft.attributes
    is_assistant_run = assistant is not None and is_top_graph(run)
    is_agent = is_assistant_run or run.metadata.get("ls_integration") in _AGENT_INTEGRATIONS
    operation = attributes[semconv.GEN_AI_OPERATION_NAME] = "invoke_agent" if is_agent else "invoke_workflow"
    attributes[semconv.GEN_AI_AGENT_NAME if is_agent else semconv.GEN_AI_WORKFLOW_NAME] = name
    if assistant and is_assistant_run:
        attributes[semconv.GEN_AI_AGENT_ID] = assistant
    if run.resumes:
        attributes[semconv.GRAPH_RESUMED] = True
    draft.set_label(semconv.CHECKPOINT_FORKED_FROM, run.forked_from)
    draft.write_inputs()
    draft.write_outputs()
    return f"{operation} {name}"


def is_top_graph(graph: Run) -> bool:
    return "langgraph_node" not in graph.metadata


def describe_store_call(draft: Draft, call: StoreCall) -> str:
    attributes, capture, arguments = draft.attributes, draft.settings.capture, as_dict(call.inputs)
    operation = attributes[semconv.GEN_AI_OPERATION_NAME] = _MEMORY_OPERATIONS.get(call.method, "search_memory")
    draft.set_label(semconv.GEN_AI_MEMORY_STORE_ID, call.name)
    if capture.inputs:
        attributes[semconv.STORE_NAMESPACE] = draft.text(_namespace(arguments))
        if "key" in arguments:
            attributes[semconv.GEN_AI_MEMORY_RECORD_ID] = draft.text(str(arguments["key"]))
        if query := as_text(arguments.get("query")):
            attributes[semconv.GEN_AI_MEMORY_QUERY_TEXT] = draft.text(query)
    if call.method != "delete" and call.outcome == "success":
        writes = call.method == "put"
        records = [arguments] if writes else as_list(call.outputs)
        attributes[semconv.GEN_AI_MEMORY_RECORD_COUNT] = len(records)
        if records and (capture.inputs if writes else capture.outputs):
            draft.content.write_list("records", records, _record)
    return operation


def _unwrapped(outputs: Json) -> Json:
    """LangSmith wraps a result that is not an object."""
    match outputs:
        case {"output": result} | {"outputs": result} if len(outputs) == 1:
            return result
    return outputs


def _write_result(draft: Draft, result: Json) -> None:
    put = draft.content.layout.put
    if not (type(result) is str and put(semconv.GEN_AI_TOOL_CALL_RESULT, draft.masker.utf8(result))):
        draft.attributes[semconv.TOOL_RESULT_JSON] = True
        draft.content.write_whole(semconv.GEN_AI_TOOL_CALL_RESULT, result)


def _document(document: Json) -> Json:
    score: Json = None
    match document:
        case [dict(), int() | float()]:  # from `similarity_search_with_score`
            document, score = document
    fields = as_dict(as_dict(document).get("kwargs") or document)
    content = fields.get("page_content", fields.get("pageContent"))
    if content is None:
        return {"content": document}
    metadata = as_dict(fields.get("metadata"))
    if score is None:
        score = next((metadata[key] for key in _SCORE_KEYS if key in metadata), fields.get("score"))
    known = {"id": fields.get("id") or metadata.get("id"), "score": score, "content": content}
    return {key: value for key, value in (known | {"metadata": metadata or None}).items() if value is not None}


def _namespace(fields: dict[str, Json]) -> str:
    return ".".join(map(str, as_list(fields.get("namespace"))))


def _record(item: dict[str, Json]) -> Json:
    record = {"id": item.get("key"), "namespace": _namespace(item), "content": item.get("value")}
    return record if item.get("score") is None else record | {"score": item["score"]}
