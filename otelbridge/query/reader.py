"""One reader for every backend."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import heappush, heappushpop
from itertools import count, islice
from pathlib import Path
from uuid import UUID

from otelbridge import semconv
from otelbridge.ids import hashed_id
from otelbridge.query.backends import Backend, IdKind, Inquiry
from otelbridge.query.backends.local import LocalStore
from otelbridge.query.errors import NotFound, QueryError
from otelbridge.query.filters import FeedbackFilter, RunFilter, Total, totals_of
from otelbridge.query.spans import Feedback, Run
from otelbridge.query.threads import Thread
from otelbridge.query.traces import StoredContent, Trace, by_start, each_once
from otelbridge.query.window import DAY_NS, When, Window, window_of
from otelbridge.settings import data_dir
from otelbridge.storage.local_record import Record

_EVERY_RUN = RunFilter()
_ALL_TIME = Window()
_SHORT_ID = re.compile(r"[0-9a-f-]{4,35}")
_SHORTEST_THREAD_PART = 8  # an unknown thread `1234` must not find a UUID that happens to start so
_CLOCK_SKEW_NS = DAY_NS


class Results[T](list[T]):
    def __init__(self, items: Iterable[T], notices: list[str], *, more: bool = False) -> None:
        super().__init__(items)
        self.notices = notices
        """Why something may be missing."""
        self.more = more
        """True if the limit left something out."""


def connect(
    *,
    jaeger: str | None = None,
    tempo: str | None = None,
    headers: Mapping[str, str] | None = None,
    tenant: str | None = None,
    ca_cert: str | Path | None = None,
    client_cert: str | Path | None = None,
    client_key: str | Path | None = None,
    services: Sequence[str] = (),
    timeout: float = 60,
    since: When = None,
    until: When = None,
) -> Reader:
    """Reads from the query URL of Jaeger or Tempo, else from the local store. Nothing is asked until it is needed."""
    if jaeger is not None and tempo is not None:
        raise QueryError("give the URL of Jaeger or of Tempo, not both")
    backend: Backend
    if (url := tempo if jaeger is None else jaeger) is None:
        backend = LocalStore(data_dir())
    else:
        from otelbridge.query.backends.client import Client
        from otelbridge.query.backends.jaeger import Jaeger
        from otelbridge.query.backends.tempo import Tempo

        kind = Tempo if jaeger is None else Jaeger
        client = Client(kind.__name__, url, headers or {}, tenant, (ca_cert, client_cert, client_key), timeout)
        backend = kind(client, services)
    return Reader(backend, window_of(since, until), _stored_content())


@dataclass(frozen=True)
class Reader:
    """Holds no results, so each call sees the backend as it is. Threads may share one."""

    backend: Backend
    window: Window
    stored: StoredContent

    def between(self, since: When = None, until: When = None) -> Reader:
        """The same backend, through another window."""
        return replace(self, window=window_of(since, until))

    def thread(self, thread_id: str | int | UUID) -> Thread:
        """Every turn in the window. A UUID may be shortened to its start or its end."""
        inquiry = Inquiry()
        if (thread := self._thread_called(str(thread_id), self.window, inquiry)) is None:
            raise self._not_found("thread", str(thread_id), inquiry)
        if self.window != _ALL_TIME:
            inquiry.note(f"Only turns {self.window} were looked for.")
        self._add_feedback(thread.traces, inquiry)
        return _annotated(thread, inquiry)

    def trace(self, trace_id: str | UUID) -> Trace:
        """By its own id, whole or shortened, or by the id of a run in it."""
        inquiry, text = Inquiry(), str(trace_id).strip().lower()
        digits = text.replace("-", "")
        records = self.backend.trace(digits.zfill(32), inquiry) if re.fullmatch("[0-9a-f]{16,32}", digits) else []
        if not records and len(digits) < 32 and (full_id := self._complete("trace", digits, inquiry)):
            records = self.backend.trace(full_id, inquiry)
        if records:
            return self._finished(self._trace(records, inquiry), inquiry)
        if run := self._run(text, inquiry):
            return self._finished(run.trace, inquiry)
        raise self._not_found("trace", text, inquiry)

    def run(self, run_id: str | UUID) -> Run:
        """By its id, or by the start or the end of that."""
        inquiry = Inquiry()
        if (run := self._run(str(run_id).strip().lower(), inquiry)) is None:
            raise self._not_found("run", str(run_id), inquiry)
        self._finished(run.trace, inquiry)
        return run

    def runs(self, where: RunFilter = _EVERY_RUN, *, limit: int | None = None) -> Results[Run]:
        """The matching runs that started in the window, newest first."""
        inquiry, order = Inquiry(), count()
        comes_in_order = not where.feedback and where.thread is None
        newest: list[tuple[int, int, Run]] = []
        for runs in self._matching(where, inquiry):
            is_full = limit is not None and len(newest) > limit
            if is_full and comes_in_order and max(map(by_start, runs[0].trace.spans)) < newest[0][0]:
                break
            for run in runs:
                has_room = limit is None or len(newest) <= limit
                (heappush if has_room else heappushpop)(newest, (run.start_ns, next(order), run))
        runs = [run for _, _, run in sorted(newest, reverse=True)][:limit]
        if not where.feedback:
            self._add_feedback({run.trace for run in runs}, inquiry)
        return Results(runs, inquiry.notices, more=len(runs) < len(newest))

    def totals(self, where: RunFilter = _EVERY_RUN, *, by: Sequence[str] = ()) -> Results[Total]:
        """The matching runs added up, for each value of `by`: `model`, `day`, `metadata.user` and so on."""
        inquiry = Inquiry()
        return Results(totals_of(self._matching(where, inquiry), by), inquiry.notices)

    def threads(self, where: RunFilter = _EVERY_RUN, *, limit: int | None = None) -> Results[Thread]:
        """The threads with a matching run in the window, each whole, the most recently active first."""
        inquiry, seen = Inquiry(), set[str]()

        def each_thread() -> Iterator[Thread | None]:
            for run in (run for runs in self._matching(where, inquiry) for run in runs):
                if run.thread_id and run.thread_id not in seen:
                    seen.add(run.thread_id)
                    yield self._thread(run.thread_id, self._reach, inquiry)

        found = list(islice(filter(None, each_thread()), None if limit is None else limit + 1))
        threads = sorted(found[:limit], key=lambda thread: thread.end_ns, reverse=True)
        self._add_feedback([trace for thread in threads for trace in thread.traces], inquiry)
        return Results(threads, inquiry.notices, more=len(threads) < len(found))

    @property
    def _reach(self) -> Window:
        """As far back as the backend looks by itself, or as the window goes if that is further."""
        return Window(self.window.since_ns) if 0 < self.window.since_ns < self.backend.horizon_ns() else _ALL_TIME

    def _trace(self, records: list[Record], inquiry: Inquiry, thread_id: str | None = None) -> Trace:
        trace = Trace(records, self.stored, thread_id)
        trace.url = self.backend.url_of(trace.id)
        trace.gaps = inquiry.losses.get(trace.id, [])
        return trace

    def _thread(self, thread_id: str, window: Window, outer: Inquiry) -> Thread | None:
        inquiry = Inquiry(memory=outer.memory)
        found = self.backend.search({semconv.THREAD_ID: thread_id}, window, inquiry)
        traces, seen = [], set[str]()
        for trace in sorted(
            (self._trace(records, inquiry, thread_id) for records in found), key=lambda t: -len(t.spans)
        ):
            run_ids = {run.id for run in trace.runs}
            # A run that was traced live and also imported can be in two traces.
            if not run_ids <= seen and any(window.holds(run.start_ns) for run in trace.runs):
                seen |= run_ids
                traces.append(trace)
        traces.sort(key=by_start)
        inquiry.notes |= {notice: True for trace in traces for notice in trace.notices}
        outer.notes |= inquiry.notes
        return _annotated(Thread(thread_id, traces), inquiry) if traces else None

    def _thread_called(self, name: str, window: Window, inquiry: Inquiry) -> Thread | None:
        return next(
            filter(None, (self._thread(each, window, inquiry) for each in self._spellings(name, inquiry))), None
        )

    def _spellings(self, thread_id: str, inquiry: Inquiry) -> Iterator[str]:
        """The ids that a thread may be stored under. Only a UUID is completed: `t-1` is never taken for `t-10`."""
        if thread_id.encode(errors="replace").decode() == thread_id:
            yield thread_id
        yield hashed_id(thread_id)
        if len(thread_id) >= _SHORTEST_THREAD_PART and (full_id := self._complete("thread", thread_id, inquiry)):
            yield full_id

    def _run(self, text: str, inquiry: Inquiry, trace_id: str | None = None) -> Run | None:
        if not (run_id := _uuid(text) or self._complete("run", text, inquiry)):
            return None

        def traces() -> Iterator[list[Record]]:
            yield self.backend.trace(trace_id or UUID(run_id).hex, inquiry)  # a root's id is usually its trace's
            yield from self.backend.search({semconv.RUN_ID: run_id}, self.window, inquiry)

        runs = (run for records in traces() if records for run in self._trace(records, inquiry).runs)
        return next((run for run in runs if run.id == run_id), None)

    def _complete(self, kind: IdKind, part: str, inquiry: Inquiry) -> str | None:
        if not _SHORT_ID.fullmatch(part):
            return None
        candidates = self.backend.ids(kind, part, self.window, inquiry)
        found = sorted(each for each in candidates if _uuid(each) and (each.startswith(part) or each.endswith(part)))
        if len(found) > 1:
            raise QueryError(f"more than one {kind} id starts or ends with {part}, such as {', '.join(found[:3])}")
        return found[0] if found else None

    def _matching(self, where: RunFilter, inquiry: Inquiry) -> Iterator[list[Run]]:
        """The matching runs of each trace that has any, the newest trace first."""
        traces: Iterable[Trace]
        if where.thread is not None:
            thread = self._thread_called(where.thread, self._reach if where.feedback else self.window, inquiry)
            traces, where = thread.traces[::-1] if thread else [], replace(where, thread=None)
        elif where.feedback:
            traces = list(self._judged(where.feedback[0], inquiry))
        else:
            found = self.backend.search(where.attributes(), self.window, inquiry)
            traces = (self._trace(records, inquiry) for records in found)
        if where.feedback:
            self._add_feedback(traces, inquiry)
        for trace in traces:
            if runs := [run for run in trace.runs if where.matches(run) and self._is_timely(run, where)]:
                yield runs

    def _is_timely(self, run: Run, where: RunFilter) -> bool:
        """This week's thumbs-down may be on last week's run."""
        judged = (each.time_ns for wanted in where.feedback for each in run.feedback if wanted.matches(each))
        return self.window.holds(run.start_ns) or any(map(self.window.holds, judged))

    def _judged(self, wanted: FeedbackFilter, inquiry: Inquiry) -> Iterator[Trace]:
        """The traces of the runs that have such feedback, the latest judged first."""
        reader, seen = replace(self, window=self._reach), set[str]()
        for record in reversed(each_once(self.backend.feedback(None, self.window.since_ns, inquiry))):
            if (feedback := Feedback.of(record)).run_id in seen or not wanted.matches(feedback):
                continue
            if run := reader._run(feedback.run_id, inquiry, record.link and record.link[0]):
                seen.update(each.id for each in run.trace.runs)
                yield run.trace
            else:
                inquiry.note("Some feedback is on runs that are not in the backend.")

    def _add_feedback(self, traces: Iterable[Trace], inquiry: Inquiry) -> None:
        runs: dict[str, list[Run]] = {}
        for trace in (traces := list(traces)):
            for run in trace.runs:
                runs.setdefault(run.id, []).append(run)
        if runs:
            since_ns = max(min(map(by_start, traces)) - _CLOCK_SKEW_NS, 1)
            for feedback in map(Feedback.of, each_once(self.backend.feedback(runs, since_ns, inquiry))):
                for run in runs.get(feedback.run_id, ()):
                    run.feedback.append(feedback)

    def _finished(self, trace: Trace, inquiry: Inquiry) -> Trace:
        self._add_feedback([trace], inquiry)
        trace.notices = list(dict.fromkeys([*trace.notices, *inquiry.notices]))
        return trace

    def _not_found(self, kind: IdKind, wanted: str, inquiry: Inquiry) -> NotFound:
        scope = self.backend.scope(self.window, inquiry)
        return NotFound(" ".join([f"No {kind} {wanted!r} was found. Searched {scope}.", *inquiry.notices]))


def _annotated(thread: Thread, inquiry: Inquiry) -> Thread:
    thread.notices, thread.gaps = inquiry.notices, [notice for notice, is_gap in inquiry.notes.items() if is_gap]
    return thread


def _uuid(text: str) -> str | None:
    with suppress(ValueError):
        return str(UUID(text))
    return None


def _stored_content() -> StoredContent:
    if not (url := os.environ.get("OTELBRIDGE_CONTENT_STORE", "").strip()):
        return lambda content_id: None
    from otelbridge.storage.content_store import ContentStore

    store = ContentStore(url)

    def get(content_id: str) -> bytes | None:
        try:
            return store.get(content_id)
        except Exception as error:  # each fsspec driver has errors of its own
            raise QueryError(f"cannot read from OTELBRIDGE_CONTENT_STORE: {error}") from error

    return get
