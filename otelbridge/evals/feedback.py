"""Records a judgement of a run as a span."""

import math
import time
from uuid import UUID, uuid4

from otelbridge.bridge import Bridge, active_bridge
from otelbridge.delivery import EXIT_SECONDS, Delivery, Stats
from otelbridge.diagnostics import contained, warn
from otelbridge.mapping import Mapper
from otelbridge.query import QueryError, Reader, Run, connect
from otelbridge.query.backends.local import LocalStore
from otelbridge.run import Feedback
from otelbridge.settings import SettingError, Settings, load_settings
from otelbridge.span import Span, SpanAddress
from otelbridge.storage.pauses import MemoryPauses


def feedback(
    run_id: UUID | str,
    key: str,
    score: float | None = None,
    *,
    label: str | None = None,
    comment: str | None = None,
    thread_id: str | int | UUID | None = None,
    reader: Reader | None = None,
    endpoint: str | None = None,
) -> None:
    """Records a score, a label or a comment on a run, from any process and at any time.

    After `instrument()`, it goes the way that runs go, and the call does not wait for it. Otherwise it goes to
    `endpoint`, the standard OTLP destination or the local store, and what is not taken in two seconds is spooled.
    `reader` finds the span and thread of a run that neither this process nor the local store knows; failing that,
    `thread_id` names the thread. Only a bad argument or setting raises.
    """
    given = new_feedback(run_id, key, score, label, comment)
    thread = None if thread_id is None else str(thread_id)
    if not endpoint and (bridge := active_bridge()):
        _through_bridge(bridge, given, thread, reader)
    elif not (settings := destination(endpoint, reader)).disabled:
        _by_itself(settings, given, thread, reader)


def new_feedback(run_id: UUID | str, key: str, score: float | None, label: str | None, comment: str | None) -> Feedback:
    try:
        judged = UUID(str(run_id).strip())
    except ValueError:
        raise ValueError(f"a run's id is a UUID, not {run_id!r}") from None
    if not (isinstance(key, str) and key.strip()):
        raise ValueError(f"feedback needs a key, such as 'helpful', not {key!r}")
    if score is not None and not is_score(score):
        raise ValueError(f"a score is a finite number, True or False, not {score!r}; words go in the label")
    if not (isinstance(label, str | None) and isinstance(comment, str | None)):
        raise ValueError("a label and a comment are strings")
    if score is None and not label and not comment:
        raise ValueError("feedback needs a score, a label or a comment")
    return Feedback(uuid4(), judged, key, time.time_ns(), None if score is None else float(score), label, comment)


def is_score(value: object) -> bool:
    """NumPy's numbers count, and text that spells a number does not."""
    try:
        return math.isfinite(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        return False


def destination(endpoint: str | None, source: Reader | None) -> Settings:
    """Where feedback goes. Unless told to, it never goes where the reader of its run could not see it."""
    settings = load_settings(endpoint=endpoint, local_by_default=True)
    if source and not endpoint and is_local(source) != (settings.otlp is None):
        goes, wanted = ("the OTLP endpoint", "`local`") if settings.otlp else ("the local store", "its OTLP URL")
        raise SettingError(
            f"runs are read from {source.backend.name}, but feedback would go to {goes}; give {wanted} as the endpoint"
        )
    return settings


def is_local(reader: Reader) -> bool:
    return isinstance(reader.backend, LocalStore)


class Publisher:
    """Delivers feedback from a process that has no bridge."""

    def __init__(self, settings: Settings) -> None:
        self._mapper = Mapper(settings, MemoryPauses())
        self._delivery = Delivery(settings, durable=True)

    def add(self, given: Feedback, run: Run | None, thread: str | None = None) -> None:
        # Jaeger is searched by service, so feedback takes its run's.
        self._delivery.add([_span(self._mapper, given, run, thread)], run.service if run else "otelbridge")

    def send(self) -> bool:
        """True once all that was added is safe on disk."""
        return self._delivery.send()

    def close(self, timeout: float) -> Stats:
        """Sends until the first failure or the time-out, and leaves the rest in the spool."""
        self._delivery.shutdown(timeout)
        return self._delivery.stats()


@contained
def _through_bridge(bridge: Bridge, given: Feedback, thread: str | None, reader: Reader | None) -> None:
    if found := bridge.locate(given.run_id):
        address, its_thread, assistant = found
        bridge.export(bridge.mapper.feedback(given, address, its_thread or thread, assistant))
    else:
        # An application's provider has a limit and no OTLP settings of ours; only the local store has no limit.
        writes_locally = bridge.mapper.settings.attribute_limit is None
        bridge.export(_span(bridge.mapper, given, _look_up(given, reader, writes_locally), thread))


@contained
def _by_itself(settings: Settings, given: Feedback, thread: str | None, reader: Reader | None) -> None:
    publisher = Publisher(settings)
    try:
        publisher.add(given, _look_up(given, reader, settings.otlp is None), thread)
    finally:
        stats = publisher.close(EXIT_SECONDS)
    if stats["pending"] > stats["spooled"]:
        warn("feedback lost", "feedback was lost: the spool in %s is full or cannot be written", settings.data_dir)


def _look_up(given: Feedback, reader: Reader | None, writes_locally: bool) -> Run | None:
    if reader is None and not writes_locally:
        return None
    try:
        return (reader or connect()).run(given.run_id)
    except QueryError as error:
        warn("feedback unlinked", "feedback is recorded under its run's id, with no link to the span: %s", error)
        return None


def _span(mapper: Mapper, given: Feedback, run: Run | None, thread: str | None) -> Span:
    if run is None:
        return mapper.feedback(given, None, thread, None)
    address = SpanAddress(bytes.fromhex(run.trace.id), bytes.fromhex(run.span_id))
    return mapper.feedback(given, address, run.thread_id or thread, run.assistant_id)
