"""What a run is, judged from its place in the tree: facts flow down from ancestors and up from finished children."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from uuid import UUID

from msgspec import Struct

from otelbridge.run import Json, Outcome, Run, as_text, assistant_of, thread_of

_GRAPH_INTEGRATIONS = ("langgraph", "langchain_create_agent", "deepagents")


class Standing(Struct):
    thread: str | None
    assistant: str | None
    role: str | None
    node: str | None
    """The graph node that the run is, or is inside."""
    outcome: Outcome
    attempt: int
    usage_counted_below: bool
    interrupts: Sequence[Json]


class _Below(Struct):
    """What a run's finished descendants have reported."""

    threads: frozenset[str] = frozenset()
    assistants: frozenset[str] = frozenset()
    interrupts: tuple[Json, ...] = ()
    has_node: bool = False
    has_paused_node: bool = False
    has_usage: bool = False


_NOTHING = _Below()


class Lineage:
    """Expects children before their parents, as they end. A child that comes later tells its parent nothing."""

    def __init__(self) -> None:
        self._below: defaultdict[int | None, _Below] = defaultdict(_Below)
        self._failures: dict[tuple[UUID | None, str | None], int] = {}

    def place(self, run: Run) -> Standing:
        metadata, outcome = run.metadata, run.outcome
        below = self._below.pop(run.id.int, _NOTHING)
        siblings = self._below[run.parent_id.int if run.parent_id else None]
        thread, assistant = thread_of(run), assistant_of(run)
        # Two differing ids are enough to show that there is no agreement.
        if thread not in siblings.threads and len(siblings.threads) < 2:
            siblings.threads |= {thread} if thread else below.threads
        if (assistant or below.assistants) and len(siblings.assistants) < 2:
            siblings.assistants |= {assistant} if assistant else below.assistants
        if not thread and len(below.threads) == 1:
            (thread,) = below.threads
        if below.assistants and not assistant and len(below.assistants) == 1:
            (assistant,) = below.assistants
        if below.has_usage:
            siblings.has_usage = True

        has_step_tag, attempt = _read_tags(run.tags)
        role = None
        if type(node := metadata.get("langgraph_node")) is not str:
            node = None
        is_called_task = _is_called_task(metadata.get("langgraph_path"))
        if (has_step_tag and node) or (is_called_task and run.parent and _task_of(run) != _task_of(run.parent)):
            role = "node"
            attempt = self._count_attempt(run) if self._failures or outcome != "success" else 1
            siblings.has_node |= not is_called_task
            if outcome == "interrupted":
                siblings.has_paused_node = True
                siblings.interrupts += tuple(run.interrupts or ())
        elif run.run_type == "chain" and (run.is_graph or below.has_node or (not node and _opens_a_graph(run))):
            role = "graph"
            if below.has_paused_node and outcome == "success":
                outcome = "interrupted"  # a top graph swallows the interrupt and returns
        if run.parent_id is None and type(queued := metadata.get("run_attempt")) is int and 1 < queued < 2**31:
            attempt = queued
        interrupts = run.interrupts or below.interrupts
        return Standing(thread, assistant, role, node, outcome, attempt, below.has_usage, interrupts)

    def count_usage(self, run: Run) -> None:
        """Notes that this run's usage is on its span, so that no ancestor repeats it."""
        self._below[run.parent_id.int if run.parent_id else None].has_usage = True

    def _count_attempt(self, node: Run) -> int:
        """Attempts at one task are siblings with the same checkpoint namespace."""
        task = node.parent_id, _task_of(node)
        attempt = self._failures.get(task, 0) + 1
        if task[1] and node.outcome in ("error", "cancelled"):  # an attempt that timed out was cancelled
            self._failures[task] = attempt
        return attempt


@lru_cache(maxsize=1024)
def _read_tags(tags: tuple[str, ...]) -> tuple[bool, int]:
    """Whether LangGraph tagged the run as a node, and which attempt LangChain tagged it as."""
    attempts = [tag.removeprefix("retry:attempt:")[:9] for tag in tags if tag.startswith("retry:attempt:")]
    return any(tag.startswith("graph:step:") for tag in tags), int(next(filter(str.isdecimal, reversed(attempts)), 1))


def _task_of(run: Run) -> str | None:
    return as_text(run.metadata.get("langgraph_checkpoint_ns"))


def _is_called_task(path: Json) -> bool:
    """Whether the run is, or is inside, a task of the functional API. Those have no tag, and any run can call one."""
    match path:
        case ["__pregel_push", list() | tuple(), *_]:
            return True
    return False


def _opens_a_graph(run: Run) -> bool:
    """Recognises a top graph that ran no node, by the mark that LangGraph puts on it."""
    return run.parent_id is None and run.metadata.get("ls_integration") in _GRAPH_INTEGRATIONS
