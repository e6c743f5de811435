"""Each tool names and nests a run's fields in its own way. This gives them all the wire's."""

import math
from collections.abc import Iterator

from otelbridge.run import Json, as_dict, thread_key
from otelbridge.sources.langsmith.json_text import BadRecord, decode
from otelbridge.sources.langsmith.records import UUID_TEXT, Fields, run_type_of
from otelbridge.sources.langsmith.reprs import literal

JSON_FIELDS = frozenset(
    {"inputs", "outputs", "extra", "events", "tags", "metadata", "custom_metadata", "token_usage", "costs"}
)
"""What a table holds as text."""

_USAGE = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "total_cost": "total_cost",
    "prompt_cost": "input_cost",
    "completion_cost": "output_cost",
}
_DETAILS = {"prompt_token_details": "input_token_details", "completion_token_details": "output_token_details"}
_NOTHING = ("", "null", "None", "nan", "NaN", "NULL", "N/A", "n/a", "NA")
_OPTIONAL = ("parent_run_id", "end_time", "error", "first_token_time")


def flattened(fields: Json) -> Iterator[Json]:
    """A run without its `child_runs`, and then each of those, which may leave their place unsaid."""
    waiting = [fields]
    while waiting:
        run = waiting.pop()
        if type(children := as_dict(run).get("child_runs")) is list:
            own = run.get("id") or run.get("run_id")
            place = {"parent_run_id": own, "trace_id": run.get("trace_id"), "session_name": run.get("session_name")}
            for child in reversed(children):
                waiting.append(child | {k: child.get(k) or place[k] for k in place} if type(child) is dict else child)
            run = run | {"child_runs": None}
        yield run


def to_wire(fields: Json) -> Json:
    """Changes the fields in place. Raises BadRecord."""
    if type(fields) is not dict:
        return fields
    for name in JSON_FIELDS.intersection(fields):
        if type(fields[name]) is str:
            fields[name] = _unpacked(name, fields[name])
    for name in _OPTIONAL:
        if fields.get(name) in _NOTHING:
            fields[name] = None
    if "id" not in fields:
        fields["id"] = fields.get("run_id")
    if "project_name" in fields:
        fields.setdefault("session_name", fields["project_name"])
    if (ancestors := fields.get("parent_run_ids")) and not (fields.get("parent_run_id") or fields.get("dotted_order")):
        fields["parent_run_id"] = next(reversed(UUID_TEXT.findall(str(ancestors))), None)
    if added := _metadata(fields):
        extra = as_dict(fields.get("extra"))
        fields["extra"] = extra | {"metadata": as_dict(extra.get("metadata")) | added}
    return fields


def _metadata(fields: Fields) -> Fields:
    """What the wire has in `extra.metadata`, and an export elsewhere."""
    added = as_dict(fields.get("metadata")) | as_dict(fields.get("custom_metadata"))
    whole = as_dict(as_dict(fields.get("extra")).get("metadata")) | added
    if fields.get("thread_id") is not None and not thread_key(whole):
        added["thread_id"] = fields["thread_id"]
    # Other runs' counts are sums of their descendants'.
    if run_type_of(fields) in ("llm", "embedding") and (usage := _usage(fields)):
        added["usage_metadata"] = usage | (as_dict(whole.get("usage_metadata")) or _usage_in(fields.get("outputs")))
    return added


def _usage(fields: Fields) -> Fields:
    given = fields | as_dict(fields.get("token_usage")) | as_dict(fields.get("costs"))
    usage: Fields = {ours: _number(name, given.get(name)) for name, ours in _USAGE.items()}
    if not any(usage.values()):  # LangSmith writes 0 for "not known"
        return {}
    usage |= {ours: as_dict(given.get(name)) for name, ours in _DETAILS.items()}
    return {name: value for name, value in usage.items() if value or (value == 0 and name.endswith("tokens"))}


def _usage_in(outputs: Json) -> Fields:
    """The columns have no cached or reasoning tokens, but the reply may."""
    match outputs:
        case {"usage_metadata": dict(usage)} | {
            "generations": [[{"message": {"kwargs": {"usage_metadata": dict(usage)}}}, *_], *_]
        }:
            return usage
    return {}


def _number(name: str, value: Json) -> float | None:
    if value is None or value in _NOTHING:
        return None
    try:
        number = float(value)
    except ValueError, TypeError, OverflowError:
        raise BadRecord(f"its {name} is not a number such as 1234.5") from None
    return number if math.isfinite(number) else None


def _unpacked(name: str, text: str) -> Json:
    """JSON, or what pandas makes of a dict."""
    if (text := text.strip()) in _NOTHING:
        return None
    if not text.startswith(("{", "[")):
        return [tag.strip() for tag in text.split(",")] if name == "tags" else text
    try:
        return decode(text.encode(errors="surrogateescape"))
    except BadRecord, UnicodeError:
        if (value := literal(text)) is None:
            raise BadRecord(f"its {name} is not valid JSON") from None
        return value
