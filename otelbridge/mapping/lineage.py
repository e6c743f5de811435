"""What a run is, judged from its place in the tree: facts flow down from ancestors and up from finished children."""

from dataclasses import dataclass, field
from uuid import UUID

from otelbridge.mapping.messages import as_text
from otelbridge.run import Json, Outcome, Run, assistant_of, thread_of

_GRAPH_INTEGRATIONS = ("langgraph", "langchain_create_agent", "deepagents")


@dataclass(slots=True)
class Standing:
    thread: str | None
    assistant: str | None
    role: str | None
    outcome: Outcome
    attempt: int
    usage_counted_below: bool
    interrupts: list[Json]


@dataclass(slots=True)
class _Below:
    """What a run's finished descendants have reported."""

    threads: set[str] = field(default_factory=set)
    assistants: set[str] = field(default_factory=set)
    failures: dict[str | None, int] = field(default_factory=dict)
    interrupts: list[Json] = field(default_factory=list)
    has_node: bool = False
    has_paused_node: bool = False
    has_usage: bool = False


_NOTHING = _Below()


class Lineage:
    """Expects children before their parents, as they end. A child that comes later tells its parent nothing."""

    def __init__(self) -> None:
        self._below: dict[UUID | None, _Below] = {}

    def place(self, run: Run) -> Standing:
        below = self._below.pop(run.id, _NOTHING)
        if (siblings := self._below.get(run.parent_id)) is None:
            siblings = self._below[run.parent_id] = _Below()
        thread = _agreed(thread_of(run), below.threads, siblings.threads)
        assistant = _agreed(assistant_of(run), below.assistants, siblings.assistants)
        siblings.has_usage |= below.has_usage

        role, attempt, outcome = None, 1, run.outcome
        for tag in run.tags:
            if tag.startswith("graph:step:") and "langgraph_node" in run.metadata:
                role = "node"
            elif tag.startswith("retry:attempt:") and (number := tag.rpartition(":")[2][:9]).isdecimal():
                attempt = int(number)
        is_called_task = _is_called_task(run)
        if role == "node" or (is_called_task and run.parent and _task_of(run) != _task_of(run.parent)):
            role = "node"
            attempt = _count_attempt(run, siblings)
            siblings.has_node |= not is_called_task
            if outcome == "interrupted":
                siblings.has_paused_node = True
                siblings.interrupts += run.interrupts or ()
        elif run.run_type == "chain" and (run.is_graph or below.has_node or _opens_a_graph(run)):
            role = "graph"
            if below.has_paused_node and outcome == "success":
                outcome = "interrupted"  # a top graph swallows the interrupt and returns
        if run.parent_id is None and type(queued := run.metadata.get("run_attempt")) is int and 1 < queued < 2**31:
            attempt = queued
        return Standing(thread, assistant, role, outcome, attempt, below.has_usage, run.interrupts or below.interrupts)

    def count_usage(self, run: Run) -> None:
        """Notes that this run's usage is on its span, so that no ancestor repeats it."""
        self._below[run.parent_id].has_usage = True


def _agreed(own: str | None, below: set[str], report_to: set[str]) -> str | None:
    """The run's own id, else the one that its descendants agree on. Two differing ids are enough to report."""
    if len(report_to) < 2:
        report_to.update((own,) if own else below)
    return own or (next(iter(below)) if len(below) == 1 else None)


def _count_attempt(node: Run, siblings: _Below) -> int:
    """Attempts at one task are siblings with the same checkpoint namespace."""
    task = _task_of(node)
    attempt = siblings.failures.get(task, 0) + 1
    if task and node.outcome in ("error", "cancelled"):  # an attempt that timed out was cancelled
        siblings.failures[task] = attempt
    return attempt


def _task_of(run: Run) -> str | None:
    return as_text(run.metadata.get("langgraph_checkpoint_ns"))


def _is_called_task(run: Run) -> bool:
    """Whether the run is, or is inside, a task of the functional API. Those have no tag, and any run can call one."""
    match run.metadata.get("langgraph_path"):
        case ["__pregel_push", list() | tuple(), *_]:
            return True
    return False


def _opens_a_graph(run: Run) -> bool:
    """Recognises a top graph that ran no node, by the mark that LangGraph puts on it."""
    marked = run.metadata.get("ls_integration") in _GRAPH_INTEGRATIONS
    return marked and "langgraph_node" not in run.metadata and run.parent_id is None
