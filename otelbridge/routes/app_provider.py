"""The route through the application's TracerProvider, whose sampler, processors and exporters then apply."""

import threading
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode, TracerProvider, set_span_in_context

from otelbridge import semconv
from otelbridge import span as mapped
from otelbridge.delivery.outlet import Outlet, Stats, content_outlet, stats_of, with_content_trouble
from otelbridge.delivery.span_exporter import flush_exporters
from otelbridge.diagnostics import Tally, contain
from otelbridge.mapping import MODEL_RUN_TYPES, Mapper, TraceMapper
from otelbridge.run import Run, assistant_of, thread_of
from otelbridge.storage.spool import Batch


class ProviderTrace:
    samples_whole_subtrees = False  # the application's sampler may do anything

    def __init__(self, route: ProviderRoute) -> None:
        self._route = route
        self._application_spans: dict[Run, bytes] = {}
        """For the runs that have one between them and their parent."""

    def start(self, run: Run, above: Span, parent: Span | None) -> Span:
        if parent is not None and above is not parent:
            self._application_spans[run] = above.get_span_context().span_id.to_bytes(8)
        return self._route.start(run, above)

    def end(self, run: Run, span: Span) -> None:
        above = self._application_spans.pop(run, None)
        if span.is_recording():
            self._route.finish(self, run, span, above)


class ProviderRoute:
    def __init__(self, mapper: Mapper, provider: TracerProvider) -> None:
        self._mapper = mapper
        self._provider: Any = provider
        self._tracer = provider.get_tracer("otelbridge", schema_url=semconv.SCHEMA_URL)
        self.after_fork()
        self._content: Outlet | None = content_outlet(mapper.settings)

    def after_fork(self) -> None:
        self._tally = Tally()
        self._lock = threading.RLock()
        self._finished: list[tuple[ProviderTrace, Run, Span, bytes | None]] = []
        self._traces: WeakKeyDictionary[ProviderTrace, TraceMapper] = WeakKeyDictionary()
        self._content = None

    def open_trace(self) -> ProviderTrace:
        return ProviderTrace(self)

    def start(self, run: Run, above: Span) -> Span:
        # For a sampler that goes by thread.
        known = None if run.parent_id else self._mapper.identity(thread_of(run), assistant_of(run))
        name = self._mapper.label(run.name)
        kind = SpanKind.CLIENT if run.run_type in MODEL_RUN_TYPES else SpanKind.INTERNAL
        return self._tracer.start_span(name, set_span_in_context(above), kind, known, start_time=run.start_ns)

    def finish(self, trace: ProviderTrace, run: Run, span: Span, above: bytes | None) -> None:
        with self._lock:
            self._finished.append((trace, run, span, above))
            # The garbage collector can close an abandoned stream in the middle of mapping, and so come back in here.
            if len(self._finished) > 1:
                return
            mapped_runs = []
            try:
                for finished in self._finished:
                    mapped_runs.append((finished[2], self._map(*finished)))
            finally:
                self._finished.clear()
        for each, result in mapped_runs:
            self._complete(each, result) if result else each.end()

    def export(self, span: mapped.Span) -> None:
        """For a span that is no run's, such as feedback."""
        self._complete(self._tracer.start_span(span.name, Context(), start_time=span.start_ns), span)

    def flush(self, timeout: float) -> bool:
        deadline, flushed = time.monotonic() + timeout, []

        def flush_provider() -> None:
            force_flush = getattr(self._provider, "force_flush", None)
            flushed.append(force_flush is None or force_flush(int(timeout * 1000)))

        # The SDK does not keep to its time-out. At exit no thread can start, but then the SDK flushes by itself.
        with suppress(RuntimeError):
            (thread := threading.Thread(target=flush_provider, name="otelbridge-flush", daemon=True)).start()
            thread.join(timeout)
        content = self._content is None or self._content.flush(deadline)
        return all([flushed == [True], content, flush_exporters(deadline), not self._tally.has_new_losses()])

    def shutdown(self, deadline: float) -> None:
        """Flushes the provider and leaves it running: it is the application's."""
        self.flush(max(deadline - time.monotonic(), 0))
        if self._content:
            self._content.sender.stop(deadline)

    def stats(self) -> Stats:
        """Here a span counts as exported once the provider has it."""
        return with_content_trouble(stats_of(self._tally), self._content)

    def _map(self, trace: ProviderTrace, run: Run, span: Span, above: bytes | None) -> mapped.Span | None:
        ids = span.get_span_context()
        try:
            if (mapper := self._traces.get(trace)) is None:
                mapper = self._traces[trace] = self._mapper.trace(ids.trace_id.to_bytes(16))
            result = mapper.map(run, above, ids.span_id.to_bytes(8))
            for value in result.whole_values:
                if content := self._content or content_outlet(self._mapper.settings):
                    self._content = content
                    content.sender.submit(Batch(value, 1))
        except Exception as error:
            contain(error)
            self._tally.drop("internal_error", 1, "a run could not be mapped")
            return None
        return result

    def _complete(self, span: Span, result: mapped.Span) -> None:
        span.update_name(result.name)
        span.set_attributes(result.attributes | {name: text.decode() for name, text in result.texts.items()})
        if result.error is not None:
            span.set_status(StatusCode.ERROR, result.error)
        if result.exception:
            span.add_event("exception", result.exception, result.end_ns)
        if result.link:
            trace_id, span_id = map(int.from_bytes, result.link)
            span.add_link(SpanContext(trace_id, span_id, is_remote=False))
        span.end(result.end_ns)
        self._tally.export(1)
