"""Reads from Tempo: TraceQL finds the traces, and each is then fetched by its id."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import batched, islice

import msgspec

from otelbridge import semconv
from otelbridge.query.backends import IdKind, Inquiry
from otelbridge.query.backends.client import Client, Refusal, in_parallel
from otelbridge.query.backends.paging import Hit, Page, distinct, paged
from otelbridge.query.backends.replies import Attribute, OtlpTraces, Reply, plain
from otelbridge.query.window import DAY_NS, SECOND_NS, Window
from otelbridge.storage.local_record import Record

_LIMIT = 1000
_MOST_SCANNED = 20_000
_MOST_SPANS_PER_HIT = 100
_IDS_PER_QUERY = 150  # keeps a URL under the 8 KB that proxies take
_LONGEST_WINDOW_NS = 7 * DAY_NS - 2 * SECOND_NS  # rounding to seconds widens it
_QUIET_DAYS = 90
"""A search with no start goes back until it has found nothing for this long."""
_UNSEARCHED_NS = 30 * SECOND_NS
_DEFAULT_ATTRIBUTE_BYTES = 2048


class _Trace(Reply):
    trace: OtlpTraces = msgspec.field(default_factory=OtlpTraces)
    status: str | int = ""
    message: str = ""


class _MatchedSpan(Reply):
    attributes: list[Attribute] = msgspec.field(default_factory=list)


class _SpanSet(Reply):
    spans: list[_MatchedSpan] = msgspec.field(default_factory=list)


class _Match(Reply):
    trace_id: str = msgspec.field(name="traceID")
    start_time_unix_nano: int = 0
    duration_ms: int = 0
    span_sets: list[_SpanSet] = msgspec.field(default_factory=list)


class _Progress(Reply):
    completed_jobs: int = 0
    total_jobs: int = 0


class _Matches(Reply):
    traces: list[_Match] = msgspec.field(default_factory=list)
    metrics: _Progress = msgspec.field(default_factory=_Progress)


class Tempo:
    def __init__(self, client: Client, services: Sequence[str]) -> None:
        self.name = client.name
        self._client = client
        self._services = services

    def trace(self, trace_id: str, inquiry: Inquiry) -> list[Record]:
        try:
            reply = self._client.get(f"/api/v2/traces/{trace_id}", _Trace)
        except Refusal as refusal:
            if refusal.status == 404 and "page not found" not in refusal.body:
                return []
            raise
        records = list(reply.trace.records())
        if reply.status in ("PARTIAL", 1):
            inquiry.note(f"Tempo returned only part of trace {trace_id}: {reply.message}", trace_id=trace_id)
        if any(_looks_cut(value) for record in records for value in record.attributes.values()):
            notice = "Tempo has cut values at 2,048 bytes. Raise its distributor.max_attribute_bytes to 65536."
            inquiry.note(notice, trace_id=trace_id)
        return records

    def search(self, attributes: Mapping[str, str], window: Window, inquiry: Inquiry) -> Iterator[list[Record]]:
        conditions = [_equals(f"span.{key}", value) for key, value in attributes.items()]
        hits = self._hits(conditions or [f"span.{semconv.RUN_ID} != nil"], window, inquiry)
        return self._fetched(hits, inquiry)

    def feedback(self, run_ids: Collection[str] | None, since_ns: int, inquiry: Inquiry) -> list[Record]:
        judged, window = semconv.FEEDBACK_RUN_ID, Window(since_ns)
        everything = self._hits([f"span.{judged} != nil"], window, inquiry, select=judged)
        hits = list(islice(everything, _LIMIT if run_ids else None))
        if run_ids and len(hits) == _LIMIT:  # there is too much to sift through here
            ids = list(run_ids)
            batches = batched(ids, _IDS_PER_QUERY, strict=False)
            conditions = (_matches(f"span.{judged}", "|".join(map(_literal, batch))) for batch in batches)
            hits = [hit for condition in conditions for hit in self._hits([condition], window, inquiry)]
        elif run_ids:
            hits = [hit for hit in hits if any(record.attributes.get(judged) in run_ids for record in hit.records)]
        return [record for records in self._fetched(hits, inquiry) for record in records if judged in record.attributes]

    def ids(self, kind: IdKind, part: str, window: Window, inquiry: Inquiry) -> set[str]:
        attribute = semconv.THREAD_ID if kind == "thread" else semconv.RUN_ID
        condition = _matches(f"span.{attribute}", ".+" if kind == "trace" else f"{part}.*|.*{part}")
        found, hits = set[str](), self._hits([condition], window, inquiry, select=attribute)
        for hit in islice(hits, _MOST_SCANNED):
            found.update([hit.trace_id] if kind == "trace" else (str(r.attributes.get(attribute)) for r in hit.records))
        if next(hits, None):
            inquiry.note(
                f"Only the newest {_MOST_SCANNED:,} traces were looked at for an id with {part}.", is_gap=False
            )
        return found

    def horizon_ns(self) -> int:
        return time.time_ns() - _QUIET_DAYS * DAY_NS

    def scope(self, window: Window, inquiry: Inquiry) -> str:
        services = f"the services {', '.join(self._services)}" if self._services else "all services"
        start = window.since_ns or min(window.until_ns, time.time_ns()) - _QUIET_DAYS * DAY_NS
        return f"{services} in {self.name}, {window._replace(since_ns=max(start, 0))}"

    def url_of(self, trace_id: str) -> str | None:
        return None

    def _fetched(self, hits: Iterable[Hit], inquiry: Inquiry) -> Iterator[list[Record]]:
        def fetch(hit: Hit) -> list[Record]:
            if not (records := self.trace(hit.trace_id, inquiry)):
                inquiry.note(f"Tempo's search found trace {hit.trace_id}, but Tempo did not return it.")
            return records

        return filter(None, in_parallel(fetch, hits))

    def _hits(self, conditions: list[str], window: Window, inquiry: Inquiry, select: str = "") -> Iterator[Hit]:
        if self._services:
            services = " || ".join(_equals("resource.service.name", service) for service in self._services)
            conditions = [*conditions, f"({services})"]
        query = f"{{ {' && '.join(conditions)} }}{select and f' | select(span.{select})'}"
        return distinct(self._by_week(query, window, inquiry))

    def _by_week(self, query: str, window: Window, inquiry: Inquiry) -> Iterator[Hit]:
        now_ns = time.time_ns()
        if window.until_ns > now_ns - _UNSEARCHED_NS:
            inquiry.note("Tempo's search leaves out the last 30 seconds.", is_gap=False)
        end = last_hit = min(window.until_ns, now_ns)
        while end > (floor := window.since_ns or max(last_hit - _QUIET_DAYS * DAY_NS, SECOND_NS)):
            start = max(floor, end - _LONGEST_WINDOW_NS)
            for hit in paged(partial(self._page, query, inquiry), Window(start, end), _LIMIT, SECOND_NS, inquiry):
                last_hit = start
                yield hit
            end = start

    def _page(self, query: str, inquiry: Inquiry, window: Window, limit: int) -> Page:
        start, end = (ns // SECOND_NS for ns in window)
        spans = _MOST_SPANS_PER_HIT if "| select(" in query else 1
        parameters = {"q": query, "start": start, "end": end, "limit": limit, "spss": spans}
        try:
            reply = self._client.get("/api/search", _Matches, parameters)
        except Refusal as refusal:
            if refusal.status == 400 and "max limit" in refusal.body and limit > 1:
                return self._page(query, inquiry, window, limit // 2)
            raise
        if len(reply.traces) < limit and reply.metrics.completed_jobs < reply.metrics.total_jobs:
            inquiry.note("Tempo did not finish a search, so some traces may be missing.")
        return Page(list(map(_hit, reply.traces)), limit)


def _hit(match: _Match) -> Hit:
    trace_id = match.trace_id.zfill(32)  # search drops leading zeros
    spans = (span for span_set in match.span_sets for span in span_set.spans)
    records = [Record(trace_id, "", None, "", 0, 0, "", plain(span.attributes)) for span in spans]
    return Hit(match.start_time_unix_nano + match.duration_ms * 10**6, trace_id, records)


def _equals(field: str, value: str) -> str:
    """TraceQL has no documented way to write a control character in a string, but its regular expressions do."""
    return f"{field} = {_quoted(value)}" if value.isprintable() else _matches(field, _literal(value))


def _matches(field: str, pattern: str) -> str:
    return f"{field} =~ {_quoted(pattern)}"


def _literal(text: str) -> str:
    return re.sub(r"[^\w-]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _looks_cut(value: object) -> bool:
    if type(value) is not str or not _DEFAULT_ATTRIBUTE_BYTES // 4 <= len(value) <= _DEFAULT_ATTRIBUTE_BYTES:
        return False
    return value[0] in "[{" and value[-1] not in "]}" and abs(len(value.encode()) - _DEFAULT_ATTRIBUTE_BYTES) < 4
