"""One finished run in, one span out."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Protocol, TypeAlias

from otelbridge import semconv
from otelbridge.ids import hashed_id, span_id_of
from otelbridge.mapping import metadata, steps
from otelbridge.mapping.content import TraceContent, plain_field
from otelbridge.mapping.draft import Draft
from otelbridge.mapping.lineage import Lineage, Standing
from otelbridge.mapping.model_calls import describe_model_call
from otelbridge.mapping.shorten import shorten_text
from otelbridge.masking import Masker
from otelbridge.memo import Memo
from otelbridge.run import FRAMEWORK_KEYS, Failure, Feedback, Run, StoreCall
from otelbridge.settings import ATTRIBUTE_LIMIT, Settings
from otelbridge.span import Attributes, Span, SpanAddress

MODEL_RUN_TYPES = ("llm", "embedding")
_LONGEST_LABEL, _LONGEST_STATUS = 256, 1024
_MOST_RECENT = 10_000


Placement: TypeAlias = tuple[bytes, bytes, bytes | None, bool]
"""Where the application's own trace puts a run: the ids of its trace, its span and the span above, and whether that
one is the application's."""


class Pauses(Protocol):
    """Where each thread last paused, so that its resume can link there."""

    def put(self, thread: str, pause: SpanAddress) -> None: ...
    def take(self, thread: str, *, resuming: bool) -> SpanAddress | None: ...


class Mapper:
    """What all traces share."""

    def __init__(self, settings: Settings, pauses: Pauses, *, imported: bool = False) -> None:
        self.settings = settings
        self.pauses = pauses
        self.masker = Masker(settings.mask)
        self.recent: OrderedDict[int, tuple[tuple[bytes, bytes], str | None, str | None]] = OrderedDict()
        """The span, thread and assistant of the latest runs, for feedback to link to."""
        self.label = Memo(partial(self._safe_text, room=_LONGEST_LABEL)).__getitem__
        self.fields = Memo(partial(plain_field, self.masker))
        self._imported: Attributes = {semconv.IMPORTED: True} if imported else {}
        self._marks = self._imported.copy()
        if hidden := tuple(part for part in ("inputs", "outputs") if not getattr(settings.capture, part)):
            self._marks[semconv.CONTENT_HIDDEN] = hidden
        self.common_attributes = Memo[tuple[str | None, str | None], Attributes](
            lambda ids: self._marks | self.identity(*ids)
        )
        """By thread and assistant."""

    def trace(self) -> "TraceMapper":
        return TraceMapper(self)

    def identity(self, thread: str | None, assistant: str | None) -> Attributes:
        attributes: Attributes = {}
        if thread:
            attributes[semconv.THREAD_ID] = attributes[semconv.GEN_AI_CONVERSATION_ID] = self.safe_id(thread)
        if assistant:
            attributes[semconv.ASSISTANT_ID] = self.safe_id(assistant)
        return attributes

    def feedback(
        self, feedback: Feedback, judged: SpanAddress | None, thread: str | None, assistant: str | None
    ) -> Span:
        key = self.label(feedback.key)
        attributes: Attributes = {semconv.FEEDBACK_RUN_ID: str(feedback.run_id), semconv.GEN_AI_EVALUATION_NAME: key}
        attributes |= self.identity(thread, assistant) | self._imported
        if feedback.score is not None:
            attributes[semconv.GEN_AI_EVALUATION_SCORE_VALUE] = float(feedback.score)
        if feedback.label:
            attributes[semconv.GEN_AI_EVALUATION_SCORE_LABEL] = self.label(feedback.label)
        if feedback.comment and self.settings.capture.text:
            room = self.settings.attribute_limit or ATTRIBUTE_LIMIT
            attributes[semconv.GEN_AI_EVALUATION_EXPLANATION] = self._safe_text(feedback.comment, room)
        ids, time_ns = (feedback.id.bytes, span_id_of(feedback.id), None), feedback.time_ns
        return Span(*ids, f"feedback {key}", time_ns, time_ns, attributes, link=judged)

    def _safe_text(self, text: str, room: int) -> str:
        return shorten_text(self.masker.text(text), room)

    def safe_id(self, value: str) -> str:
        """Masking or cutting would merge different threads, so an id that needs either becomes its hash."""
        if len(value) <= 1024 and self.masker.label(value) == value:
            return value
        return hashed_id(value)


class TraceMapper:
    """Maps the runs of one trace, children before parents, from one thread at a time.

    Later spans refer to the content of earlier ones, so every span that it returns must be exported.
    """

    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._lineage = Lineage()
        self._content = TraceContent(mapper.settings, mapper.masker, mapper.fields)

    def map(self, run: Run, placement: Placement | None = None) -> Span:
        mapper, span_id = self._mapper, span_id_of(run.id)
        if placement is None:
            placement = run.trace_id.bytes, span_id, span_id_of(run.parent_id) if run.parent_id else None, False
        trace_id, own_id, above_id, under_application_span = placement
        standing = self._lineage.place(run)
        attributes = mapper.common_attributes[standing.thread, standing.assistant].copy()
        span = Span(trace_id, own_id, above_id, "", run.start_ns, max(run.end_ns, run.start_ns), attributes)
        draft = Draft(run, attributes, self._content, mapper.masker, mapper.settings, mapper.label)
        self._content.begin(span_id.hex(), attributes)

        failure = run.failure if run.outcome == "error" else None
        if type(run) is StoreCall:
            span.name = steps.describe_store_call(draft, run)
        else:
            if run.run_type == "tool" and run.outcome == "success" and (failure := steps.handled_failure(run)):
                standing.outcome = "error"
            self._describe_run(draft, standing, under_application_span)
            span.name = self._describe_kind(draft, standing)
            span.is_client = run.run_type in MODEL_RUN_TYPES
        if standing.outcome == "error":
            _describe_failure(draft, span, failure or Failure("_OTHER"))
        if standing.role == "graph" and standing.thread and steps.is_top_graph(run):
            self._link_pause(run, span, standing.thread, paused=standing.outcome == "interrupted")
        span.whole_values = self._content.layout.whole_values
        mapper.recent[run.id.int] = (span.trace_id, span.span_id), standing.thread, standing.assistant
        if len(mapper.recent) > _MOST_RECENT:
            mapper.recent.popitem(last=False)
        return span

    def _describe_run(self, draft: Draft, standing: Standing, under_application_span: bool) -> None:
        run, attributes, capture = draft.run, draft.attributes, draft.settings.capture
        attributes[semconv.RUN_ID] = str(run.id)
        attributes[semconv.RUN_NAME] = draft.label(run.name)
        attributes[semconv.RUN_TYPE] = draft.label(run.run_type)
        attributes[semconv.RUN_OUTCOME] = standing.outcome
        if run.parent_id is None:
            attributes[semconv.RUN_ROOT] = True
        elif under_application_span:
            attributes[semconv.RUN_PARENT_ID] = str(run.parent_id)
        if standing.role:
            attributes[semconv.RUN_ROLE] = standing.role
        if standing.attempt > 1:
            attributes[semconv.RUN_ATTEMPT] = standing.attempt
        if run.project:
            attributes[semconv.PROJECT_NAME] = draft.label(run.project)
        metadata.describe_position(draft)
        if capture.text and run.tags:
            metadata.describe_tags(draft)
        if capture.metadata and not FRAMEWORK_KEYS.issuperset(run.metadata):
            metadata.describe_metadata(draft)
        if standing.role == "graph" and standing.interrupts and capture.outputs:
            draft.content.write_whole(semconv.GRAPH_INTERRUPTS, standing.interrupts)

    def _describe_kind(self, draft: Draft, standing: Standing) -> str:
        run, name = draft.run, draft.label(draft.run.name)
        if run.run_type in MODEL_RUN_TYPES:
            name, has_usage = describe_model_call(draft, usage_counted_below=standing.usage_counted_below)
            if has_usage:
                self._lineage.count_usage(run)
            return name
        if standing.role == "graph":
            return steps.describe_graph(draft, name, standing.assistant and str(draft.attributes[semconv.ASSISTANT_ID]))
        if describe := _DESCRIBERS.get(run.run_type):
            return describe(draft, name)
        draft.write_inputs()
        draft.write_outputs()
        return name

    def _link_pause(self, graph: Run, span: Span, thread: str, *, paused: bool) -> None:
        if not graph.forked_from or graph.resumes:
            pause = self._mapper.pauses.take(thread, resuming=graph.resumes)
            span.link = pause if graph.resumes else None
        if paused:
            self._mapper.pauses.put(thread, SpanAddress(span.trace_id, span.span_id))


_DESCRIBERS: dict[str, Callable[[Draft, str], str]] = {
    "tool": steps.describe_tool_call,
    "retriever": steps.describe_retrieval,
}


def _describe_failure(draft: Draft, span: Span, failure: Failure) -> None:
    kind = draft.attributes[semconv.ERROR_TYPE] = draft.label(failure.type)
    span.error, span.exception = kind, {semconv.EXCEPTION_TYPE: kind}
    if draft.settings.capture.text:
        if failure.message:
            message = span.exception[semconv.EXCEPTION_MESSAGE] = draft.text(failure.message)
            span.error = shorten_text(message, _LONGEST_STATUS)
        if failure.stack:
            span.exception[semconv.EXCEPTION_STACKTRACE] = draft.text(failure.stack)
