"""One finished run in, one span out."""

import struct
from binascii import hexlify
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol
from uuid import UUID

from otelbridge import semconv
from otelbridge.ids import hashed_id, span_id_of
from otelbridge.mapping import metadata, steps
from otelbridge.mapping.content import TraceContent, plain_field
from otelbridge.mapping.draft import Draft
from otelbridge.mapping.likeness import describe_likeness, likeness_of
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
_uuid_groups = struct.Struct("8s4s4s4s12s").unpack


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
        self.recent: deque[tuple[int, bytes, bytes, str | None, str | None]] = deque(maxlen=_MOST_RECENT)
        """The latest runs, for feedback to link to."""
        self.label = Memo(partial(self._safe_text, room=_LONGEST_LABEL)).__getitem__
        self.fields = Memo(partial(plain_field, self.masker))
        self._imported: Attributes = {semconv.IMPORTED: True} if imported else {}
        self._marks = self._imported.copy()
        if hidden := tuple(part for part in ("inputs", "outputs") if not getattr(settings.capture, part)):
            self._marks[semconv.CONTENT_HIDDEN] = hidden
        self.by_identity = Memo[tuple[str | None, str | None], Attributes](
            lambda ids: self._marks | self.identity(*ids)
        )
        self.by_likeness = Memo(partial(describe_likeness, self.label, settings.capture))

    def trace(self, trace_id: bytes) -> TraceMapper:
        return TraceMapper(self, trace_id)

    def locate(self, run_id: UUID) -> tuple[SpanAddress, str | None, str | None] | None:
        """The span, thread and assistant of a run that was mapped lately."""
        for known, trace_id, span_id, thread, assistant in reversed(list(self.recent)):
            if known == run_id.int:
                return SpanAddress(trace_id, span_id), thread, assistant
        return None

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

    def __init__(self, mapper: Mapper, trace_id: bytes) -> None:
        self._mapper = mapper
        self._trace_id = trace_id
        self._lineage = Lineage()
        self._metadata = metadata.UserMetadata()
        self._content = TraceContent(mapper.settings, mapper.masker, mapper.fields)

    def map(self, run: Run, above: bytes | None = None, span_id: bytes | None = None) -> Span:
        """`above` is the application's span that the run is under. An application's provider also picks `span_id`."""
        mapper, content = self._mapper, self._content
        texts: dict[str, bytes] = {}
        own_id, standing = span_id_of(run.id), self._lineage.place(run)
        above_id = above or (span_id_of(run.parent_id) if run.parent_id else None)
        attributes = mapper.by_identity[standing.thread, standing.assistant].copy()
        end_ns = run.end_ns if run.end_ns > run.start_ns else run.start_ns
        span = Span(self._trace_id, span_id or own_id, above_id, "", run.start_ns, end_ns, attributes, texts)
        draft = Draft(run, attributes, content, mapper.masker, mapper.settings, mapper.label)
        content.layout.begin(hexlify(own_id), texts)

        failure = run.failure
        try:
            if type(run) is StoreCall:
                span.name = steps.describe_store_call(draft, run)
            else:
                if run.run_type == "tool" and run.outcome == "success" and (failure := steps.handled_failure(run)):
                    standing.outcome = "error"
                texts[semconv.RUN_ID] = b"-".join(_uuid_groups(hexlify(run.id.int.to_bytes(16))))
                if above and run.parent_id:
                    attributes[semconv.RUN_PARENT_ID] = str(run.parent_id)
                span.name = self._describe_run(draft, standing, span)
        except Exception:
            content.discard()
            raise
        if standing.outcome == "error":
            _describe_failure(draft, span, failure or Failure("_OTHER"))
        span.whole_values = content.layout.whole_values
        mapper.recent.append((run.id.int, span.trace_id, span.span_id, standing.thread, standing.assistant))
        return span

    def _describe_run(self, draft: Draft, standing: Standing, span: Span) -> str:
        """Returns the span's name."""
        run, attributes = draft.run, draft.attributes
        attributes |= self._mapper.by_likeness[likeness_of(run, standing)]
        if run.parent_id is None:
            attributes[semconv.RUN_ROOT] = True
        if standing.node:
            metadata.describe_task(draft)
        if run.checkpoint_id:
            attributes[semconv.CHECKPOINT_ID] = draft.label(run.checkpoint_id)
        if not FRAMEWORK_KEYS.issuperset(run.metadata) and draft.settings.capture.metadata:
            self._metadata.describe(draft)

        if run.run_type in MODEL_RUN_TYPES:
            span.is_client = True
            name, has_usage = describe_model_call(draft, usage_counted_below=standing.usage_counted_below)
            if has_usage:
                self._lineage.count_usage(run)
            return name
        name = draft.label(run.name)
        if standing.role == "graph":
            return self._describe_graph(draft, standing, span, name)
        if run.run_type in _DESCRIBERS:
            return _DESCRIBERS[run.run_type](draft, name)
        draft.write_inputs()
        draft.write_outputs()
        return name

    def _describe_graph(self, draft: Draft, standing: Standing, span: Span, name: str) -> str:
        if standing.interrupts and draft.settings.capture.outputs:
            draft.content.write_whole(semconv.GRAPH_INTERRUPTS, standing.interrupts)
        if standing.thread and steps.is_top_graph(draft.run):
            self._link_pause(draft.run, span, standing.thread, paused=standing.outcome == "interrupted")
        return steps.describe_graph(draft, name, standing.assistant and str(draft.attributes[semconv.ASSISTANT_ID]))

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
