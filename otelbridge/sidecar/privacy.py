"""What may reach the journal: no credentials, and no content that the settings leave out of spans."""

import re

from otelbridge.mapping import Mapper
from otelbridge.run import FRAMEWORK_KEYS, STRUCTURAL_TAGS, THREAD_KEYS, Json, identifier
from otelbridge.settings import Capture
from otelbridge.sources.langsmith.errors import read_error, without_text
from otelbridge.sources.langsmith.records import Fields, metadata_of, resumes, run_type_of

_NEEDLESS_ESCAPE = re.compile(rb"\\(?:/|u00[2-7])")  # would hide a credential from a scan of the bytes
_ID_KEYS = (*THREAD_KEYS, "assistant_id")
_KEPT_METADATA = FRAMEWORK_KEYS | {*THREAD_KEYS, "run_attempt"}
_KEPT_FIELDS = frozenset(
    {
        *("operation", "id", "trace_id", "parent_run_id", "dotted_order", "start_time", "end_time", "status"),
        *("name", "run_type", "session_name", "address", "inputs", "outputs", "error", "tags"),
        *("run_id", "key", "score", "value", "created_at"),  # feedback
    }
)

# The outline of a model call is its numbers, and the text under these keys, as far as the branches lead.
_LABELS = frozenset(
    {
        *("id", "type", "role", "status", "tool_call_id", "service_tier", "reasoning_effort", "effort"),
        *("model", "model_name", "model_id", "model_provider", "finish_reason", "stop_reason", "stopReason"),
    }
)
_BRANCHES = frozenset(
    {
        *("generations", "choices", "message", "kwargs", "output", "generation_info", "response_metadata"),
        *("llm_output", "usage_metadata", "usage", "token_usage", "tokenUsage", "reasoning", "response_format"),
    }
)
_PRESENT = frozenset({"content", "additional_kwargs", "prompts"})  # their presence says what kind of thing it is
_MODEL_OUTPUTS = frozenset({"generations", "choices", "usage_metadata", "usage"})


class Privacy:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._capture = mapper.settings.capture
        self.hides_content = self._capture != Capture()

    def masked(self, raw: bytes, value: Json) -> Json:
        """The value itself if its bytes are safe as they are."""
        if not (self._mapper.masker.suspects(raw) or (b"\\" in raw and _NEEDLESS_ESCAPE.search(raw))):
            return value
        safe = self._mapper.masker.value(value)
        if type(value) is dict:
            for key in metadata_of(value).keys() & _ID_KEYS:  # a masked id would merge different threads
                if (given := identifier(metadata_of(value)[key])) and (kept := self._mapper.safe_id(given)) != given:
                    metadata_of(safe)[key] = kept
        return safe

    def captured(self, fields: Fields) -> Fields:
        """Only what spans are made from under these settings."""
        capture, kind = self._capture, fields.get("run_type") and run_type_of(fields)
        kept = {key: value for key, value in fields.items() if key in _KEPT_FIELDS}
        kept["extra"], kept["events"] = self._extra(fields), _token_times(fields.get("events"))
        if capture.metadata:
            kept["attachment_list"] = fields.get("attachment_list")
        if not capture.inputs and (inputs := fields.get("inputs")):
            is_model = kind in ("llm", "embedding")
            kept["inputs"] = _outline(inputs) if is_model else {"input": None} if resumes(inputs) else {"hidden": True}
        if not capture.outputs:
            kept["outputs"] = _outline_of_outputs(kind, fields.get("outputs"))
        if error := fields.get("error"):
            ending = read_error(str(error))
            if not capture.text or not (capture.outputs or ending.failure):
                kept["error"] = without_text(ending)
        if capture.text:
            kept["comment"] = fields.get("comment")
        else:
            tags = fields["tags"] if type(fields.get("tags")) is list else []
            kept["tags"] = [tag for tag in tags if type(tag) is str and tag.startswith(STRUCTURAL_TAGS)]
        return kept

    def _extra(self, fields: Fields) -> Fields:
        extra = fields["extra"] if type(fields.get("extra")) is dict else {}
        metadata, parameters = dict(metadata_of(fields)), extra.get("invocation_params")
        if not self._capture.metadata:
            metadata = {key: value for key, value in metadata.items() if key in _KEPT_METADATA}
        if not self._capture.inputs:
            copied = (parameters.keys() if type(parameters) is dict else set()) | {"ls_stop"}
            metadata = {key: value for key, value in metadata.items() if key not in copied or key in _ID_KEYS}
            parameters = _outline(parameters)
            if "ls_invocation_params" in metadata:
                metadata["ls_invocation_params"] = _outline(metadata["ls_invocation_params"])
        given = {"metadata": metadata, "invocation_params": parameters, "tool_call_id": extra.get("tool_call_id")}
        return {key: value for key, value in given.items() if value}


def _token_times(events: Json) -> list[Json]:
    listed = [event for event in events if type(event) is dict] if type(events) is list else []
    return [{"name": "new_token", "time": each.get("time")} for each in listed if each.get("name") == "new_token"][:1]


def _outline_of_outputs(run_type: Json, outputs: Json) -> Json:
    """Old clients do not say in a patch what type of run it ends, so its shape has to."""
    match outputs:
        case dict() if run_type in ("llm", "embedding") or (run_type is None and _MODEL_OUTPUTS & outputs.keys()):
            return _outline(outputs)
        case {"output": {"type": "tool", "tool_call_id": _} | {"type": "constructor", "kwargs": {"tool_call_id": _}}}:
            return _outline({"output": outputs["output"]})
    return None


def _outline(value: Json) -> Json:
    if type(value) is list:
        return [_outline(item) for item in value if type(item) in (dict, list)]
    if type(value) is not dict:
        return None
    outline: Fields = {}
    for key, item in value.items():
        if key in _PRESENT:
            outline[key] = None
        elif type(item) in (int, float) or (key in _LABELS and type(item) in (str, list)):
            outline[key] = item
        elif key in _BRANCHES or key.endswith("_details"):
            outline[key] = _outline(item)
    return outline
