"""The things in a trace: runs, Store calls, the application's own spans, and feedback on runs."""

from __future__ import annotations  # `Trace` cannot be imported here, yet `inspect.signature` must work

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from otelbridge import semconv
from otelbridge.query.window import SECOND_NS, moment
from otelbridge.run import Failure, Json
from otelbridge.storage.local_record import Record

if TYPE_CHECKING:
    from otelbridge.query.traces import Trace

type ContentState = Literal["whole", "cut", "not captured"]

_REQUEST_PREFIX = "gen_ai.request."
_HOMES = {
    "inputs": {
        "messages": semconv.GEN_AI_INPUT_MESSAGES,
        "system_instructions": semconv.GEN_AI_SYSTEM_INSTRUCTIONS,
    },
    "outputs": {
        "messages": semconv.GEN_AI_OUTPUT_MESSAGES,
        "output": semconv.GEN_AI_TOOL_CALL_RESULT,
        "documents": semconv.GEN_AI_RETRIEVAL_DOCUMENTS,
    },
}
"""The GenAI attributes that hold a run's content, by the key under which they appear in it."""


class Usage(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars. None if no call had a price."""
    unpriced_calls: int = 0
    """Calls that used tokens at an unknown price, which `cost` leaves out."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @staticmethod
    def sum(usages: Iterable[Usage]) -> Usage:
        if not (used := [usage for usage in usages if usage is not _NO_USAGE]):
            return _NO_USAGE
        inputs, outputs, costs, unpriced = zip(*used, strict=True)
        known = [cost for cost in costs if cost is not None]
        return Usage(sum(inputs), sum(outputs), sum(known) if known else None, sum(unpriced))


_NO_USAGE = Usage()


@dataclass(frozen=True)
class Feedback:
    id: str
    run_id: str
    key: str
    score: float | None
    label: str | None
    comment: str | None
    time: datetime

    @property
    def time_ns(self) -> int:
        return round(self.time.timestamp() * 10**6) * 1000

    @classmethod
    def of(cls, record: Record) -> Feedback:
        get = record.attributes.get
        return cls(
            record.trace_id,
            str(get(semconv.FEEDBACK_RUN_ID)),
            str(get(semconv.GEN_AI_EVALUATION_NAME)),
            _number(get(semconv.GEN_AI_EVALUATION_SCORE_VALUE)),
            get(semconv.GEN_AI_EVALUATION_SCORE_LABEL),
            get(semconv.GEN_AI_EVALUATION_EXPLANATION),
            moment(record.start_ns),
        )


class Span:
    """Any span. One that is neither a Run nor a StoreCall is the application's own."""

    def __init__(self, record: Record, trace: Trace) -> None:
        self.record = record
        self.trace = trace
        self.attributes = record.attributes
        self.span_id = record.span_id
        self.name = record.name
        self.start_ns = record.start_ns
        self.end_ns = record.end_ns
        self.thread_id: str | None = None
        self.parent: Run | None = None
        """The nearest run above."""
        self.children: list[Span] = []
        """Spans of every kind, oldest first."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} {self.span_id}>"

    @property
    def service(self) -> str:
        return self.record.service

    @property
    def start(self) -> datetime:
        return moment(self.start_ns)

    @property
    def duration(self) -> float:
        """In seconds."""
        return (self.end_ns - self.start_ns) / SECOND_NS

    @property
    def self_time(self) -> float:
        """The seconds during which no child was running."""
        idle, reached = 0, self.start_ns
        for child in self.children:
            idle += max(min(child.start_ns, self.end_ns) - reached, 0)
            reached = max(reached, child.end_ns)
        return (idle + max(self.end_ns - reached, 0)) / SECOND_NS

    @property
    def error(self) -> Failure | None:
        if self.record.error is None and semconv.ERROR_TYPE not in self.attributes:
            return None
        exception = self.record.exception or {}
        kind = str(self.attributes.get(semconv.ERROR_TYPE) or exception.get(semconv.EXCEPTION_TYPE) or "Error")
        message = str(exception.get(semconv.EXCEPTION_MESSAGE) or self.record.error or "")
        return Failure(kind, "" if message == kind else message, str(exception.get(semconv.EXCEPTION_STACKTRACE, "")))

    def walk(self) -> Iterator[tuple[int, Span]]:
        """This span and all below it, in the order of a printed tree, each with its depth."""
        stack = [(0, self)]
        while stack:
            yield (entry := stack.pop())
            if children := entry[1].children:
                stack += [(entry[0] + 1, child) for child in reversed(children)]

    def _restored(self, attribute: str) -> Json:
        return self.trace.restorer.restore(self.attributes, attribute).value if attribute in self.attributes else None

    def _state(self, side: str, attributes: Iterable[str]) -> ContentState:
        if side in _strings(self.attributes.get(semconv.CONTENT_HIDDEN)):
            return "not captured"
        present = self.attributes.keys() & attributes
        return "whole" if all(self.trace.restorer.restore(self.attributes, each).whole for each in present) else "cut"


class StoreCall(Span):
    """A call to a LangGraph Store."""

    @property
    def operation(self) -> Literal["read", "write", "delete"]:
        name = self.attributes[semconv.GEN_AI_OPERATION_NAME]
        return "write" if name == "upsert_memory" else "delete" if name == "delete_memory" else "read"

    @property
    def namespace(self) -> str | None:
        return self.attributes.get(semconv.STORE_NAMESPACE)

    @property
    def key(self) -> str | None:
        return self.attributes.get(semconv.GEN_AI_MEMORY_RECORD_ID)

    @property
    def query(self) -> str | None:
        return self.attributes.get(semconv.GEN_AI_MEMORY_QUERY_TEXT)

    @property
    def records(self) -> list[Json]:
        """What was written or found, each as `{"id", "namespace", "content"}`."""
        return _as_list(self._restored(semconv.GEN_AI_MEMORY_RECORDS))

    @property
    def records_state(self) -> ContentState:
        return self._state("outputs" if self.operation == "read" else "inputs", [semconv.GEN_AI_MEMORY_RECORDS])


class Run(Span):
    """One step. Content is restored when first read, and its parts are shared between runs: copy before changing."""

    def __init__(self, record: Record, trace: Trace) -> None:
        super().__init__(record, trace)
        get = record.attributes.get
        self.id: str = get(semconv.RUN_ID, "")
        self.name = get(semconv.RUN_NAME, record.name)
        self.run_type: str = get(semconv.RUN_TYPE, "chain")
        self.outcome: str = get(semconv.RUN_OUTCOME, "success")
        self.role: str | None = get(semconv.RUN_ROLE)
        self.thread_id = get(semconv.THREAD_ID)
        self.parent_id: str | None = get(semconv.RUN_PARENT_ID)
        self.feedback: list[Feedback] = []

    @property
    def is_root(self) -> bool:
        return _is_true(self.attributes.get(semconv.RUN_ROOT))

    @property
    def assistant_id(self) -> str | None:
        return self.attributes.get(semconv.ASSISTANT_ID)

    @property
    def attempt(self) -> int:
        return int(_number(self.attributes.get(semconv.RUN_ATTEMPT)) or 1)

    @property
    def node(self) -> str | None:
        """The graph node that the run is, or is inside."""
        return self.attributes.get(semconv.GRAPH_NODE)

    @property
    def resumed(self) -> bool:
        return _is_true(self.attributes.get(semconv.GRAPH_RESUMED))

    @property
    def interrupts(self) -> list[Json]:
        """What a paused graph is waiting on."""
        return _as_list(self._restored(semconv.GRAPH_INTERRUPTS))

    @property
    def tags(self) -> list[str]:
        return _strings(self.attributes.get(semconv.RUN_TAGS))

    @property
    def metadata(self) -> dict[str, Json]:
        surplus = self._restored(semconv.RUN_METADATA)
        return self._with_prefix(semconv.METADATA_PREFIX) | (surplus if type(surplus) is dict else {})

    @property
    def model(self) -> str | None:
        return self.attributes.get(semconv.GEN_AI_REQUEST_MODEL) or self.attributes.get(semconv.GEN_AI_RESPONSE_MODEL)

    @property
    def parameters(self) -> dict[str, Json]:
        """A model call's `model`, `temperature` and so on."""
        parameters = self._with_prefix(_REQUEST_PREFIX)
        if "stop_sequences" in parameters:
            parameters["stop_sequences"] = _strings(parameters["stop_sequences"])
        options = self._restored(semconv.REQUEST_OPTIONS)
        return parameters | options if type(options) is dict else parameters

    @property
    def prompt(self) -> list[Json]:
        """A model call's messages in the GenAI shape, after any instructions that were given apart from them."""
        parts = self._restored(semconv.GEN_AI_SYSTEM_INSTRUCTIONS)
        messages = _as_list(self._restored(semconv.GEN_AI_INPUT_MESSAGES))
        return [{"role": "system", "parts": parts}, *messages] if parts else messages

    @property
    def reply(self) -> list[Json]:
        """A model call's answer: one GenAI message for each choice."""
        return _as_list(self._restored(semconv.GEN_AI_OUTPUT_MESSAGES))

    @property
    def tools(self) -> list[Json]:
        """The tools offered to a model."""
        return _as_list(self._restored(semconv.GEN_AI_TOOL_DEFINITIONS))

    @cached_property
    def inputs(self) -> Json:
        """A model call has `{"messages"}`, a tool its arguments, a retriever `{"query"}`. None if there are none."""
        if semconv.GEN_AI_TOOL_CALL_ARGUMENTS in self.attributes:
            return self._restored(semconv.GEN_AI_TOOL_CALL_ARGUMENTS)
        inputs = self._content("inputs", semconv.RUN_INPUT)
        query = self.attributes.get(semconv.GEN_AI_RETRIEVAL_QUERY_TEXT)
        return {"query": query} if inputs is None and query else inputs

    @cached_property
    def outputs(self) -> Json:
        """A model call has `{"messages"}`, a tool `{"output"}`, a retriever `{"documents"}`. None if there are none."""
        return self._content("outputs", semconv.RUN_OUTPUT)

    @property
    def inputs_state(self) -> ContentState:
        """Covers a model call's tools and parameters too."""
        others = semconv.RUN_INPUT, semconv.GEN_AI_TOOL_CALL_ARGUMENTS, semconv.GEN_AI_TOOL_DEFINITIONS
        return self._state("inputs", [*others, semconv.REQUEST_OPTIONS, *_HOMES["inputs"].values()])

    @property
    def outputs_state(self) -> ContentState:
        return self._state("outputs", [semconv.RUN_OUTPUT, *_HOMES["outputs"].values()])

    @property
    def usage(self) -> Usage:
        """This run's own, which only a model call has."""
        if self.run_type not in ("llm", "embedding"):
            return _NO_USAGE
        get = self.attributes.get
        inputs = int(_number(get(semconv.GEN_AI_USAGE_INPUT_TOKENS)) or 0)
        outputs = int(_number(get(semconv.GEN_AI_USAGE_OUTPUT_TOKENS)) or 0)
        cost = _number(get(semconv.COST_USD))
        return Usage(inputs, outputs, cost, int(cost is None and inputs + outputs > 0))

    @property
    def total_usage(self) -> Usage:
        """Of this run and all below it."""
        return self.trace.usage_below[self]

    def _content(self, side: str, general: str) -> Json:
        parts = {key: self._restored(home) for key, home in _HOMES[side].items() if home in self.attributes}
        rest = self._restored(general)
        return (parts | rest if type(rest) is dict else parts) if parts else rest

    def _with_prefix(self, prefix: str) -> dict[str, Json]:
        return {key.removeprefix(prefix): value for key, value in self.attributes.items() if key.startswith(prefix)}


def _as_list(value: Json) -> list[Json]:
    return value if type(value) is list else []


def _strings(value: Any) -> list[str]:
    """Jaeger turns an array into JSON text."""
    if type(value) is str:
        with suppress(ValueError):
            value = msgspec.json.decode(value)
    return [str(item) for item in _as_list(value)]


# Jaeger on Elasticsearch can return any value as text.
def _is_true(value: Any) -> bool:
    return value is True or value == "true"


def _number(value: Any) -> float | None:
    try:
        return None if value is None else float(value)
    except TypeError, ValueError:
        return None
