"""What each address shows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import parse_qsl, quote, unquote

import msgspec

from otelbridge.query import NotFound, QueryError, Reader
from otelbridge.web.details import details_of
from otelbridge.web.document import document
from otelbridge.web.export import thread_page
from otelbridge.web.links import Grafana, run_path
from otelbridge.web.listing import listing
from otelbridge.web.outline import Data, thread_outline, trace_outline


@dataclass(frozen=True)
class Response:
    body: bytes = b""
    status: HTTPStatus = HTTPStatus.OK
    content_type: str = "text/html; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Site:
    reader: Reader
    grafana: Grafana | None = None

    def respond(self, target: str) -> Response:
        path, _, query_text = target.partition("?")
        query = dict(parse_qsl(query_text, keep_blank_values=True))
        section, _, name = path.removeprefix("/").partition("/")
        name = query.get("id") or unquote(name)
        try:
            match section, bool(name):
                case "" | "threads", False:
                    return self._listing(query)
                case "threads", True:
                    return self._thread(name, download="download" in query)
                case "traces", True:
                    return self._page(f"Trace {name}", trace_outline(self.reader.trace(name), self.grafana))
                case "runs", True:
                    return _redirect(run_path(self.reader.run(name)))
                case "details", True:
                    details = msgspec.json.encode(details_of([self.reader.trace(name)]))
                    return Response(details, content_type="application/json")
            raise NotFound("There is no page at this address.")
        except QueryError as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, NotFound) else HTTPStatus.BAD_GATEWAY
            return plain(status, str(error)) if section == "details" else self._problem(status, str(error))

    def _listing(self, query: Mapping[str, str]) -> Response:
        search, limit = query.get("q", "").strip(), query.get("limit", "")
        is_number = limit.isdecimal() and len(limit) < 10
        page = listing(self.reader, search, query.get("view", ""), int(limit) if is_number else None)
        if search and not page["rows"]:
            with suppress(QueryError):
                return _redirect(run_path(self.reader.run(search)))
            with suppress(QueryError):
                return _redirect(f"/traces/{self.reader.trace(search).id}")
        return self._page("Threads", page)

    def _thread(self, thread_id: str, *, download: bool) -> Response:
        thread = self.reader.thread(thread_id)
        if not download:
            return self._page(thread.id, thread_outline(thread, self.grafana))
        disposition = f"attachment; filename*=UTF-8''thread-{quote(thread.id[:100], safe='')}.html"
        return Response(thread_page(thread, self.grafana).encode(), headers={"Content-Disposition": disposition})

    def _problem(self, status: HTTPStatus, message: str) -> Response:
        title = "Not found" if status is HTTPStatus.NOT_FOUND else "The traces could not be read"
        return self._page(title, {"page": "problem", "title": title, "message": message}, status)

    def _page(self, title: str, page: Data, status: HTTPStatus = HTTPStatus.OK) -> Response:
        return Response(document(title, page | {"source": self.reader.backend.name}).encode(), status)


def plain(status: HTTPStatus, message: str) -> Response:
    return Response(message.encode(), status, "text/plain; charset=utf-8")


def _redirect(location: str) -> Response:
    return Response(status=HTTPStatus.FOUND, headers={"Location": location})
