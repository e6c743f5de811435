"""LangSmith's ingest API over HTTP."""

import asyncio
import hmac
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from uuid import uuid4

from aiohttp import web
from aiohttp.typedefs import Handler

from otelbridge.diagnostics import contain, warn
from otelbridge.run import as_dict
from otelbridge.sidecar import metrics
from otelbridge.sidecar.forwarding import API_PREFIX, Forwarder
from otelbridge.sidecar.pipeline import Pipeline, Unavailable
from otelbridge.sources.langsmith.bodies import (
    LARGEST_BODY,
    MB,
    BadBody,
    Item,
    batch_items,
    decompressed,
)
from otelbridge.sources.langsmith.multipart import multipart_items

_INFO = {"version": "0.13.0", "instance_flags": {"zstd_compression_enabled": True, "gzip_body_enabled": True}}
# Python's client needs every key. It holds a busy trace back until one of the two limits is reached.
_BATCHES = {
    "size_limit": 100,
    "size_limit_bytes": 4 * MB,
    "scale_up_nthreads_limit": 16,
    "scale_up_qsize_trigger": 1000,
    "scale_down_nempty_trigger": 4,
}
_OPEN_PATHS = ("/healthz", "/readyz", "/metrics")
_NAMES_A_RUN = re.compile(rb'"(?:run|trace)_id"\s*:\s*"')
_RETRY_AFTER = {"Retry-After": "5"}
_BODY_SECONDS = 120
_MOST_LISTED = 20


class Api:
    def __init__(self, pipeline: Pipeline, forwarder: Forwarder | None, api_key: str | None) -> None:
        self._pipeline = pipeline
        self._forwarder = forwarder
        self._api_key = api_key
        self._worker = ThreadPoolExecutor(1, "otelbridge-pipeline")
        self._statuses: Counter[int] = Counter()
        self._held_bytes = 0

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        add = application.router.add_route
        for prefix in ("", API_PREFIX):
            add("GET", f"{prefix}/info", self._info)
            add("POST", f"{prefix}/runs/multipart", partial(self._ingest, _multipart))
            add("POST", f"{prefix}/runs/batch", partial(self._ingest, lambda body, _: batch_items(body)))
            add("POST", f"{prefix}/runs", partial(self._ingest, lambda body, _: [Item(b"post", head=body)]))
            add("PATCH", f"{prefix}/runs/{{id}}", partial(self._ingest, _patch))
            add("POST", f"{prefix}/feedback", partial(self._ingest, self._feedback))
            add("POST", f"{prefix}/v1/metadata/submit", self._usage_report)
        for path, handler in zip(_OPEN_PATHS, (self._health, self._readiness, self._metrics), strict=True):
            application.router.add_get(path, handler)
        add("*", "/{path:.*}", self._elsewhere)
        return application

    def in_turn[T](self, work: Callable[[], T]) -> Awaitable[T]:
        """The pipeline has one thread, so only one body at a time is in memory decoded."""
        return asyncio.get_running_loop().run_in_executor(self._worker, work)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _OPEN_PATHS and request.method in ("GET", "HEAD"):
            return await handler(request)
        try:
            response = self._refusal(request) or await handler(request)
        except BadBody as error:
            self._pipeline.tally.drop("bad_request", 1, str(error))
            response = _problem(error.status, str(error))
        except Unavailable as error:
            response = _problem(503, str(error))
        except ConnectionError, TimeoutError, web.RequestPayloadError:
            response = _problem(408, "the request's body did not arrive")
        except Exception as error:
            contain(error)
            response = _problem(500, "an internal error, which is in the sidecar's log")
        self._statuses[response.status] += 1
        return response

    def _refusal(self, request: web.Request) -> web.Response | None:
        if self._api_key is None:
            # Any web page can make a browser post to a loopback port.
            return _problem(403, "web pages need OTELBRIDGE_API_KEY set") if "Origin" in request.headers else None
        given = request.headers.get("x-api-key", "").encode(errors="replace")
        if hmac.compare_digest(given, self._api_key.encode()):
            return None
        problem = "LANGSMITH_API_KEY must be the same as the sidecar's OTELBRIDGE_API_KEY"
        warn("key", "a request from %s was refused: %s", request.remote, problem)
        return _problem(401, problem)

    async def _ingest(self, split: Callable[[bytes, web.Request], list[Item]], request: web.Request) -> web.Response:
        body = await self._body(request)
        self._held_bytes += len(body)
        try:
            if self._forwarder:
                self._forwarder.copy(request, body)
            encoding = request.headers.get("Content-Encoding", "")
            taken, problems = await self.in_turn(
                lambda: self._pipeline.accept(split(decompressed(body, encoding), request))
            )
        finally:
            self._held_bytes -= len(body)
        if problems and not taken:
            return _problem(422, "; ".join(problems[:_MOST_LISTED]))
        return web.json_response({"problems": problems[:_MOST_LISTED]} if problems else {}, status=202)

    async def _body(self, request: web.Request) -> bytes:
        """All the bodies in memory together stay within the limit for one."""
        chunks: list[bytes] = []
        size = 0
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while max(size, request.content_length or 0) <= LARGEST_BODY:
                    if self._held_bytes > max(LARGEST_BODY, size):
                        raise Unavailable("too many large requests at once")
                    if not (chunk := await request.content.readany()):
                        return b"".join(chunks)
                    chunks.append(chunk)
                    size, self._held_bytes = size + len(chunk), self._held_bytes + len(chunk)
            raise BadBody(f"the body is over {LARGEST_BODY // MB} MB", 413)
        finally:
            self._held_bytes -= size

    def _feedback(self, body: bytes, request: web.Request) -> list[Item]:
        if self._forwarder and not _NAMES_A_RUN.search(body):
            return []  # `evaluate()` also scores whole experiments, which only LangSmith knows
        # The API lets a caller leave the id out. Of two keys that are the same, the later counts.
        return [Item(b"feedback", head=body.replace(b"{", b'{"id":"%s",' % str(uuid4()).encode(), 1))]

    async def _info(self, request: web.Request) -> web.Response:
        """With --forward, clients must use only what LangSmith supports too."""
        theirs = as_dict(await self._forwarder.info(request) if self._forwarder else None)
        multipart = as_dict(theirs.get("batch_ingest_config")).get("use_multipart_endpoint", True)
        batches = _BATCHES | {"use_multipart_endpoint": multipart}
        return web.json_response(_INFO | theirs | {"batch_ingest_config": batches})

    async def _usage_report(self, request: web.Request) -> web.Response:
        """From a LangGraph server. The body holds its API key, so it is never stored or logged."""
        body = await self._body(request)
        if self._forwarder:
            self._forwarder.copy(request, body)
        return web.json_response({}, status=202)

    async def _elsewhere(self, request: web.Request) -> web.StreamResponse:
        if self._forwarder:
            return await self._forwarder.proxy(request)
        problem = "only traces and feedback are taken here"
        if "/otel/" in request.path:
            problem += "; send OTLP straight to your backend with OTEL_EXPORTER_OTLP_ENDPOINT"
        else:
            problem += "; for prompts, datasets and evaluate(), run `otelbridge serve --forward LANGSMITH_URL`"
        warn("elsewhere", "a call to LangSmith's API was refused: %s", problem)
        return _problem(400, problem)  # clients retry a 404 or a 501, or replace its text with their own

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readiness(self, request: web.Request) -> web.Response:
        try:
            await self.in_turn(self._pipeline.check)
        except Unavailable as error:
            return web.Response(status=503, text=f"{error}\n", headers=_RETRY_AFTER)
        return web.Response(text="ready\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        text = await asyncio.to_thread(metrics.render, self._pipeline, self._forwarder, self._statuses.copy())
        return web.Response(body=text.encode(), headers={"Content-Type": metrics.CONTENT_TYPE})


def _multipart(body: bytes, request: web.Request) -> list[Item]:
    return multipart_items(body, request.headers.get("Content-Type", ""))


def _patch(body: bytes, request: web.Request) -> list[Item]:
    return [Item(b"patch", request.match_info["id"].encode(errors="replace"), body)]


def _problem(status: int, detail: str) -> web.Response:
    headers = _RETRY_AFTER if status == 503 else None
    return web.json_response({"detail": f"otelbridge: {detail}"}, status=status, headers=headers)
