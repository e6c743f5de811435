"""Reads from Jaeger. No one search call works on every version: up to 2.18 only the old API filters by attribute,
and from 2.21 only the new one exists."""

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from heapq import merge
from itertools import chain, islice
from typing import get_args

import msgspec

from otelbridge import semconv
from otelbridge.query.backends import IdKind, Inquiry, has_all
from otelbridge.query.backends.client import Client, Refusal, in_parallel
from otelbridge.query.backends.paging import Hit, Page, distinct, paged
from otelbridge.query.backends.replies import JaegerTrace, OtlpTraces, Reply
from otelbridge.query.window import DAY_NS, Window, clock, moment
from otelbridge.run import Outcome
from otelbridge.storage.local_record import Record

_LIMIT_FOR_THREAD, _LIMIT_FOR_FEEDBACK, _LIMIT_FOR_NEWEST = 5000, 1000, 200
"""Traces in one reply. A full reply is fetched twice, and a thread is always read to its end."""
_MICROSECOND_NS = 1000
_MOST_SCANNED = 2000
_FALLBACK_DAYS = 90
_FEEDBACK_PER_REQUEST = 20
"""About how many feedback spans can be read in the time of one more request."""
_REGEX_SYNTAX = re.compile(r'[?+*|{}\[\]()"\\#@&<>~]')


class _Traces(Reply):
    result: OtlpTraces


class _OldTraces(Reply):
    data: list[JaegerTrace] | None
    errors: list[object] | None = None


class _Operation(Reply):
    name: str


class _Names(Reply):
    services: list[str] | None = None
    operations: list[_Operation] | None = None


class Jaeger:
    def __init__(self, client: Client, services: Sequence[str]) -> None:
        self.name = client.name
        self._client = client
        self._chosen_services = list(services)
        self._is_old = False

    def trace(self, trace_id: str, inquiry: Inquiry) -> list[Record]:
        self._services(inquiry)  # tells a wrong URL from an unknown trace, as both answer 404
        return self._new_api(f"/api/v3/traces/{trace_id}", {"raw_traces": "true"})

    def search(self, attributes: Mapping[str, str], window: Window, inquiry: Inquiry) -> Iterator[list[Record]]:
        services = self._services(inquiry) if attributes else self._services_with_runs(window, inquiry)
        limit = _LIMIT_FOR_THREAD if semconv.THREAD_ID in attributes else _LIMIT_FOR_NEWEST
        searches = [self._hits(service, "", attributes, window, limit, inquiry) for service in services]
        return (hit.records for hit in _newest_first(searches))

    def feedback(self, run_ids: Collection[str] | None, since_ns: int, inquiry: Inquiry) -> list[Record]:
        """Jaeger cannot ask whether an attribute exists, so feedback is found by its spans' names."""
        services, window = self._services(inquiry), Window(since_ns)
        sources = [source for each in in_parallel(self._feedback_sources, services) for source in each]
        everything = _newest_first(
            [self._hits(*source, {}, window, _LIMIT_FOR_FEEDBACK, inquiry) for source in sources]
        )
        most = run_ids and max(len(run_ids) * _FEEDBACK_PER_REQUEST, _LIMIT_FOR_FEEDBACK)
        hits = list(islice(everything, most or None))
        if run_ids and len(hits) == most:  # it is quicker to ask about each run
            hits = list(
                _newest_first(
                    self._hits(service, "", {semconv.FEEDBACK_RUN_ID: run_id}, window, _LIMIT_FOR_FEEDBACK, inquiry)
                    for service in dict(sources)
                    for run_id in run_ids
                )
            )
        return [record for hit in hits for record in hit.records if semconv.FEEDBACK_RUN_ID in record.attributes]

    def ids(self, kind: IdKind, part: str, window: Window, inquiry: Inquiry) -> set[str]:
        attribute = semconv.THREAD_ID if kind == "thread" else semconv.RUN_ID
        found, traces = set[str](), self.search({}, window, inquiry)
        for records in islice(traces, _MOST_SCANNED):
            found.update(r.trace_id if kind == "trace" else str(r.attributes.get(attribute)) for r in records)
        if next(traces, None):
            notice = f"Jaeger cannot search for part of an id, so only its newest {_MOST_SCANNED:,} traces were read."
            inquiry.note(notice, is_gap=False)
        return found

    def horizon_ns(self) -> int:
        return time.time_ns() - _FALLBACK_DAYS * DAY_NS

    def scope(self, window: Window, inquiry: Inquiry) -> str:
        services = self._services(inquiry)
        return f"{self.name}, {window}, in " + (f"the services {', '.join(services)}" if services else "no service")

    def url_of(self, trace_id: str) -> str | None:
        return f"{self._client.url}/trace/{trace_id}"

    def _services(self, inquiry: Inquiry) -> list[str]:
        if "services" not in inquiry.memory:
            inquiry.memory["services"] = sorted(self._client.get("/api/v3/services", _Names).services or ())
        return self._chosen_services or inquiry.memory["services"]

    def _services_with_runs(self, window: Window, inquiry: Inquiry) -> list[str]:
        """A search with no attribute would bring every trace of every other service."""

        def has_runs(service: str) -> bool:
            probes = ({semconv.RUN_OUTCOME: outcome} for outcome in get_args(Outcome.__value__))
            return any(self._page(service, "", probe, inquiry, window, 1).hits for probe in probes)

        services, window = self._services(inquiry), _until_now(window)
        return [service for service, keep in zip(services, in_parallel(has_runs, services), strict=True) if keep]

    def _feedback_sources(self, service: str) -> list[tuple[str, str]]:
        operations = self._client.get("/api/v3/operations", _Names, {"service": service}).operations or ()
        return [(service, name) for name in sorted({each.name for each in operations}) if name.startswith("feedback ")]

    def _hits(
        self, service: str, operation: str, attributes: Mapping[str, str], window: Window, limit: int, inquiry: Inquiry
    ) -> Iterator[Hit]:
        ask = partial(self._page, service, operation, attributes, inquiry)
        return paged(ask, _until_now(window), limit, _MICROSECOND_NS, inquiry)

    def _page(
        self, service: str, operation: str, attributes: Mapping[str, str], inquiry: Inquiry, window: Window, limit: int
    ) -> Page:
        try:
            traces = self._find_literally(service, operation, attributes, window, limit, inquiry)
        except Refusal as refusal:
            if "search depth" in refusal.body and limit > 1:  # above the memory store's `max_traces`
                return self._page(service, operation, attributes, inquiry, window, max(limit // 2, 1))
            if refusal.status != 500 or window.since_ns:
                raise
            # Elasticsearch has an index for each day, and cannot be asked for all of them since 1970.
            recent = window._replace(since_ns=window.until_ns - (_FALLBACK_DAYS + 1) * DAY_NS)
            page = self._page(service, operation, attributes, inquiry, recent, limit)
            inquiry.note(
                f"Jaeger refused a search over all time, so it began on {clock(recent.since_ns)[:10]}.", is_gap=False
            )
            return page
        hits = []
        for records in traces:
            times = (r.start_ns for r in records if window.holds(r.start_ns) and has_all(r, attributes))
            hits.append(Hit(max(times, default=records[0].start_ns), records[0].trace_id, records))
        return Page(hits, limit)

    def _find_literally(
        self, service: str, operation: str, attributes: Mapping[str, str], window: Window, limit: int, inquiry: Inquiry
    ) -> list[list[Record]]:
        """Elasticsearch reads a value as a regular expression and other stores do not, so it may take two tries."""
        find = partial(self._find, service, operation, window, limit, inquiry)
        escaped = {key: _REGEX_SYNTAX.sub(r"\\\g<0>", value) for key, value in attributes.items()}
        if escaped == attributes:
            return find(attributes)
        try:
            traces = find(attributes)
        except Refusal as refusal:
            if "regexp" not in refusal.body.lower() and "shards failed" not in refusal.body:
                raise
            return find(escaped)
        return traces if any(has_all(r, attributes) for records in traces for r in records) else find(escaped) or traces

    def _find(
        self, service: str, operation: str, window: Window, limit: int, inquiry: Inquiry, attributes: Mapping[str, str]
    ) -> list[list[Record]]:
        wanted = msgspec.json.encode(attributes).decode() if attributes else ""
        start, end = max(window.since_ns, 1000), window.until_ns - 1  # Jaeger reads 0 as unset, and includes the end
        if not self._is_old:
            query = {"serviceName": service, "operationName": operation, "attributes": wanted, "searchDepth": limit}
            query |= {"startTimeMin": _rfc3339(start), "startTimeMax": _rfc3339(end), "rawTraces": "true"}
            try:
                traces: dict[str, list[Record]] = {}
                for record in self._new_api("/api/v3/traces", {f"query.{k}": v for k, v in query.items() if v}):
                    traces.setdefault(record.trace_id, []).append(record)
                return list(traces.values())
            except Refusal as refusal:
                if refusal.status != 400 or "start_time_min" not in refusal.body:
                    raise
                self._is_old = True
        query = {"service": service, "operation": operation, "tags": wanted, "limit": limit, "raw": "true"}
        query |= {"start": start // 1000, "end": -(-end // 1000)}
        reply = self._client.get("/api/traces", _OldTraces, {key: value for key, value in query.items() if value})
        if reply.errors:
            inquiry.note(f"Jaeger could not read everything in {service}: {str(reply.errors[0])[:200]}")
        return [list(trace.records()) for trace in reply.data or () if trace.spans]

    def _new_api(self, path: str, parameters: Mapping[str, object]) -> list[Record]:
        try:
            return list(self._client.get(path, _Traces, parameters).result.records())
        except Refusal as refusal:
            if refusal.status == 404:
                return []
            raise


def _newest_first(searches: Iterable[Iterator[Hit]]) -> Iterator[Hit]:
    """Merges searches, which send their first requests side by side."""
    started = in_parallel(lambda hits: chain(list(islice(hits, 1)), hits), searches)
    return distinct(merge(*started, key=lambda hit: -hit.time_ns))


def _until_now(window: Window) -> Window:
    """With a day to spare for clocks that run ahead."""
    return window._replace(until_ns=min(window.until_ns, max(window.since_ns, time.time_ns()) + DAY_NS))


def _rfc3339(ns: int) -> str:
    return f"{moment(ns):%Y-%m-%dT%H:%M:%S}.{ns % 10**9:09}Z"
