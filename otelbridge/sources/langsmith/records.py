"""One post or patch, checked, and what several of them say about one run."""

import re
from uuid import UUID

from msgspec import Struct

from otelbridge.run import Feedback, Json, Run, as_dict, as_list, as_text, identifier
from otelbridge.sources.langsmith.errors import Ending, read_error
from otelbridge.sources.langsmith.json_text import BadRecord
from otelbridge.sources.langsmith.times import nanoseconds

type Fields = dict[str, Json]
type Id = bytes
"""A UUID's 16 bytes, which are far cheaper to hash and to store."""

UUID_TEXT = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DOTTED_TIME = re.compile(r"(\d{8}T\d{6})(\d{0,6})Z")
_NIL = bytes(16)
_RUN_TYPES = {name: name for name in ("llm", "tool", "retriever", "embedding", "prompt", "parser")} | {
    "chat_model": "llm"
}
_ENDINGS = {
    "success": Ending("success"),
    "error": Ending("error"),
    "interrupted": Ending("interrupted"),
    "cancelled": Ending("cancelled"),
}


class Record(Struct):
    id: Id
    trace_id: Id | None
    parent_id: Id | None
    start_ns: int | None
    end_ns: int | None
    is_patch: bool
    fields: Fields

    @classmethod
    def of(cls, fields: Json) -> Record:
        if type(fields) is not dict:
            raise BadRecord("it is not a JSON object")
        record = cls(
            _id(fields, "id") or b"",
            _id(fields, "trace_id"),
            _id(fields, "parent_run_id"),
            _time(fields, "start_time"),
            _time(fields, "end_time"),
            fields.get("operation") == "patch",
            fields,
        )
        has_place = record.trace_id and (record.parent_id or record.trace_id == record.id)
        if not (record.id and record.start_ns and has_place) and type(order := fields.get("dotted_order")) is str:
            record._fill_in(order)
        if not record.id:
            raise BadRecord("it has no id")
        if not record.start_ns and not record.is_patch:
            raise BadRecord("it has no start_time")
        if record.parent_id == record.id:
            raise BadRecord("it is its own parent")
        return record

    @property
    def anchor(self) -> Id:
        """The trace, or failing that, the nearest run that belongs to it."""
        return self.trace_id or self.parent_id or self.id

    def _fill_in(self, dotted_order: str) -> None:
        """The ordering key names every ancestor, root first, and the run's own start."""
        lineage = [UUID(each).bytes for each in UUID_TEXT.findall(dotted_order)]
        if not lineage or self.id not in (b"", lineage[-1]):
            return
        self.id = lineage[-1]
        if len(lineage) > 1:
            self.trace_id, self.parent_id = self.trace_id or lineage[0], self.parent_id or lineage[-2]
        if not self.start_ns and (time := _DOTTED_TIME.match(dotted_order.rpartition(".")[2])):
            self.start_ns = _time({"dotted_order": f"{time[1]}.{time[2] or 0}"}, "dotted_order")


def merged(records: list[Record]) -> Record:
    """Later records win."""
    first, *others = records
    if not others:
        return first
    whole = Record(first.id, first.trace_id, first.parent_id, first.start_ns, first.end_ns, first.is_patch, {})
    whole.fields = fields = first.fields.copy()
    for record in others:
        whole.is_patch &= record.is_patch
        whole.trace_id = record.trace_id or whole.trace_id
        whole.parent_id = record.parent_id or whole.parent_id
        whole.start_ns = record.start_ns or whole.start_ns
        whole.end_ns = record.end_ns or whole.end_ns
        earlier = as_dict(fields.get("extra"))
        # What is null or empty in a later version means "not given".
        fields |= {key: value for key, value in record.fields.items() if value or fields.get(key) is None}
        if earlier and (later := as_dict(record.fields.get("extra"))):
            metadata = as_dict(later.get("metadata"))
            metadata = metadata | as_dict(earlier.get("metadata")) | metadata  # in the later one's order
            fields["extra"] = earlier | later | {"metadata": metadata}
    return whole


def metadata_of(fields: Fields) -> Fields:
    return as_dict(as_dict(fields.get("extra")).get("metadata"))


def run_of(record: Record, trace_id: UUID, parent_id: UUID | None) -> Run:
    fields = record.fields
    extra, tags = as_dict(fields.get("extra")), as_list(fields.get("tags"))
    run = Run(
        UUID(int=int.from_bytes(record.id)),
        trace_id,
        identifier(fields.get("name")) or "unnamed",
        run_type_of(fields),
        record.start_ns or record.end_ns or 0,
        parent_id,
        metadata=as_dict(extra.get("metadata")),
        tags=tuple([tag for tag in tags if type(tag) is str]),
        project=project_of(fields),
        inputs=fields.get("inputs"),
        outputs=fields.get("outputs"),
        end_ns=record.end_ns or 0,
    )
    if "invocation_params" in extra or "tool_call_id" in extra:
        run.parameters, run.tool_call_id = as_dict(extra.get("invocation_params")), as_text(extra.get("tool_call_id"))
    run.outcome, run.failure, run.interrupts = ending = _ending(record)
    if run.outputs == {} and (ending.outcome != "success" or fields.get("error")):
        run.outputs = None  # the placeholder in a post
    if attachments := fields.get("attachment_list"):
        run.metadata = run.metadata | {"attachments": attachments}
    if run.run_type == "llm":
        run.first_token_ns = _first_token(fields)
    elif run.run_type == "chain" and "langgraph_node" not in run.metadata:
        run.resumes = resumes(run.inputs)
        run.forked_from = identifier(run.metadata.get("checkpoint_id"))
    return run


def run_type_of(fields: Fields) -> str:
    return _RUN_TYPES.get((as_text(fields.get("run_type")) or "").lower(), "chain")


def project_of(fields: Fields) -> str | None:
    """A run that is addressed to an agent, as `lrn:agents/<id>/environments/<name>`, has no project."""
    if project := as_text(fields.get("session_name")):
        return project
    return (as_text(fields.get("address")) or "").removeprefix("lrn:agents/").partition("/")[0] or None


def resumes(inputs: Json) -> bool:
    """Whether a graph with these inputs continues from a checkpoint."""
    match inputs:
        case {"input": None} if len(inputs) == 1:
            return True
        case {"input": {"resume": _, "goto": _, "update": _}} | {"lg_name": "Command"}:
            return True
    return False


def feedback_of(fields: Json, now_ns: int) -> tuple[Feedback, Id | None]:
    """The feedback, and the trace that it names."""
    if type(fields) is not dict:
        raise BadRecord("it is not a JSON object")
    own, trace_id = _id(fields, "id"), _id(fields, "trace_id")
    run_id, key = _id(fields, "run_id") or trace_id, as_text(fields.get("key"))
    if not (own and run_id and key):
        raise BadRecord("feedback needs an id, a run_id and a key")
    score, value = fields.get("score"), fields.get("value")
    if score is None and type(value) in (bool, int, float):
        score, value = value, None
    if score is not None and not (type(score) in (bool, int, float) and abs(score) < 1e308):
        raise BadRecord("its score is not a number")
    time_ns, label = _time(fields, "created_at") or now_ns, None if value is None else str(value)
    return Feedback(
        UUID(bytes=own), UUID(bytes=run_id), key, time_ns, score, label, as_text(fields.get("comment"))
    ), trace_id


def _ending(record: Record) -> Ending:
    error, status = record.fields.get("error"), record.fields.get("status")
    stated = _ENDINGS.get(status.lower()) if type(status) is str else None
    if error:
        ending = read_error(str(error))
        overruled = stated and ending.outcome == "error" and stated.outcome in ("interrupted", "cancelled")
        return stated if stated and overruled else ending
    return stated or (_ENDINGS["success"] if record.end_ns else Ending("incomplete"))


def _first_token(fields: Fields) -> int | None:
    events = fields.get("events")
    tokens = (event for event in events if as_dict(event).get("name") == "new_token") if type(events) is list else ()
    try:
        return nanoseconds(fields.get("first_token_time") or next((event.get("time") for event in tokens), None))
    except ValueError:
        return None


def _id(fields: Fields, name: str) -> Id | None:
    if (value := fields.get(name)) is None or value == "":
        return None
    try:
        if len(parsed := bytes.fromhex(value.replace("-", ""))) == 16:
            return parsed if parsed != _NIL else None
    except ValueError, AttributeError:
        pass
    raise BadRecord(f"its {name} is not a UUID")


def _time(fields: Fields, name: str) -> int | None:
    try:
        return nanoseconds(value := fields.get(name))
    except ValueError:
        shown = f" {value!r}" if re.fullmatch(r"[\d\s/:.,+TZAPME-]{1,40}", str(value), re.ASCII) else ""
        raise BadRecord(f"its {name}{shown} is not an ISO 8601 time or a time since the epoch") from None
