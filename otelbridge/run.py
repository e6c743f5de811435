"""What every source produces and the mapping consumes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple
from uuid import UUID

from msgspec import Struct, field

type Json = Any
"""Plain data that nobody changes any more: dicts, lists and scalars."""

SCALARS = frozenset({str, int, float, bool, type(None)})

type Outcome = Literal["success", "error", "interrupted", "cancelled", "incomplete"]

THREAD_KEYS = ("thread_id", "session_id", "conversation_id")

STRUCTURAL_TAGS = ("graph:step:", "seq:step:", "retry:attempt:")
FRAMEWORK_KEYS = frozenset(
    {
        *("thread_id", "assistant_id", "graph_id", "checkpoint_id", "checkpoint_ns", "usage_metadata", "lc_versions"),
        *("langgraph_node", "langgraph_step", "langgraph_path", "langgraph_triggers", "langgraph_checkpoint_ns"),
        *("ls_provider", "ls_model_name", "ls_model_type", "ls_temperature", "ls_max_tokens", "ls_stop"),
        *("ls_invocation_params", "ls_integration", "ls_method", "ls_run_depth", "lc_tool_call_id"),
    }
)
"""Metadata that describes the run's structure, as opposed to what the user put there."""


class Failure(NamedTuple):
    type: str
    message: str = ""
    stack: str = ""


class Run(Struct, eq=False):
    """One step. Inputs, outputs and metadata have the shapes that LangSmith's clients send."""

    id: UUID
    trace_id: UUID
    """The root run's id."""
    name: str
    run_type: str
    start_ns: int
    parent_id: UUID | None = None
    parent: Run | None = None
    """The parent, if the source has it. Only its metadata and its own parent are read."""
    metadata: dict[str, Json] = field(default_factory=dict)
    tags: tuple[str, ...] = ()
    project: str | None = None
    inputs: Json = None
    outputs: Json = None
    end_ns: int = 0
    outcome: Outcome = "incomplete"
    failure: Failure | None = None

    # Model and tool calls
    parameters: Mapping[str, Json] | None = None
    first_token_ns: int | None = None
    tool_call_id: str | None = None
    tool_description: str | None = None

    # LangGraph
    is_graph: bool = False
    """True if the source knows. The mapping also recognises a graph by its nodes."""
    checkpoint_id: str | None = None
    resumes: bool = False
    forked_from: str | None = None
    interrupts: list[Json] | None = None


class StoreCall(Run):
    """A LangGraph Store call. It sits in the tree like a run; `name` is the Store's class."""

    method: str = ""


@dataclass(frozen=True, slots=True)
class Feedback:
    id: UUID
    run_id: UUID
    key: str
    time_ns: int
    score: float | None = None
    label: str | None = None
    comment: str | None = None


def as_dict(value: Json) -> dict[str, Json]:
    return value if type(value) is dict else {}


def as_list(value: Json) -> list[Json]:
    return value if type(value) is list else []


def as_text(value: Json) -> str | None:
    return value if type(value) is str and value else None


def identifier(value: Json) -> str | None:
    """An id from metadata as a plain string. The number 0 is an id; an empty string is not."""
    return str(value) if type(value) in (str, int, float) and value != "" else None


def thread_key(metadata: Mapping[str, Json]) -> str | None:
    """The metadata key that names the thread, if one does."""
    for key in THREAD_KEYS:
        if key in metadata and identifier(metadata[key]):
            return key
    return None


def thread_of(run: Run | None) -> str | None:
    """The thread that a run names or inherits."""
    while run is not None:
        if type(thread := run.metadata.get("thread_id")) is str and thread:
            return thread
        if key := thread_key(run.metadata):
            return str(run.metadata[key])
        run = run.parent
    return None


def assistant_of(run: Run | None) -> str | None:
    """The assistant that a run names or inherits."""
    while run is not None:
        if "assistant_id" in run.metadata and (assistant := identifier(run.metadata["assistant_id"])):
            return assistant
        run = run.parent
    return None
