"""Passes requests on to LangSmith: traces from a queue in memory, and every other call while its client waits."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import aiohttp
from aiohttp import web
from xxhash import xxh3_128_digest
from yarl import URL

from otelbridge.diagnostics import Tally, warn
from otelbridge.run import Json

API_PREFIX = "/api/v1"
QUEUE_BYTES = 64 * 1024 * 1024
_REQUEST_OVERHEAD = 2048
_SENDERS = 4
_FIRST_WAIT, _LONGEST_WAIT, _LONGEST_RETRY_AFTER = 0.5, 15.0, 120.0
_RETRYABLE = frozenset({408, 425, 429, 500, 502, 503, 504})
_MOST_SERVER_ERRORS = 10  # a request that LangSmith always fails on must not hold up the rest
_ALREADY_THERE = 409
_INFO_SECONDS, _INFO_KEPT_SECONDS = 1.0, 60.0
_OWN_HEADERS = frozenset(
    {"host", "connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect"}
    | {"proxy-authorization", "proxy-authenticate"}
)


class _Copy(NamedTuple):
    method: str
    url: URL
    headers: list[tuple[str, str]]
    body: bytes

    @property
    def size(self) -> int:
        return len(self.body) + _REQUEST_OVERHEAD


class Forwarder:
    def __init__(self, url: str, api_key: str | None) -> None:
        self._url = url
        self._api_key = api_key
        self._session = aiohttp.ClientSession(
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),  # one client's cookies are not another's
            skip_auto_headers=("Accept-Encoding", "Content-Type"),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=120),
            trust_env=True,
        )
        self._queue: asyncio.Queue[_Copy] = asyncio.Queue()
        self._recent: deque[bytes] = deque(maxlen=1024)
        self._info: Json = None
        self._info_asked = -_INFO_KEPT_SECONDS
        self._senders = [asyncio.create_task(self._send_copies()) for _ in range(_SENDERS)]
        self.waiting = self.waiting_bytes = 0
        self.tally = Tally()

    def copy(self, request: web.Request, body: bytes) -> None:
        """A client that is told to try again does not get its request forwarded twice."""
        digest = xxh3_128_digest(request.path.removeprefix(API_PREFIX).encode(errors="replace")) + xxh3_128_digest(body)
        if digest in self._recent:
            return
        copy = _Copy(request.method, self._target(request), self._headers(request), body)
        if self.waiting and self.waiting_bytes + copy.size > QUEUE_BYTES:
            self.tally.drop("forward_full", 1, f"the requests that wait for {self._url} fill their memory")
            return
        self._recent.append(digest)
        self.waiting, self.waiting_bytes = self.waiting + 1, self.waiting_bytes + copy.size
        self._queue.put_nowait(copy)

    async def proxy(self, request: web.Request) -> web.StreamResponse:
        response = None
        try:
            async with self._session.request(
                request.method,
                self._target(request),
                headers=self._headers(request),
                data=request.content if request.body_exists else None,
                allow_redirects=False,
            ) as reply:
                response = web.StreamResponse(status=reply.status, headers=_passed_on(reply.headers))
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
                return response
        except (aiohttp.ClientError, TimeoutError) as error:
            if response is None:
                detail = f"otelbridge could not reach {self._url}: {type(error).__name__}"
                return web.json_response({"detail": detail}, status=502)
            if request.transport:  # the client must not take a broken reply for a whole one
                request.transport.abort()
            return response

    async def info(self, request: web.Request) -> Json:
        """What LangSmith says that it supports, or None. Its outage must not hold a client up."""
        if time.monotonic() - self._info_asked >= _INFO_KEPT_SECONDS:
            self._info_asked = time.monotonic()
            headers = [pair for pair in self._headers(request) if pair[0].lower() != "accept-encoding"]
            with suppress(aiohttp.ClientError, TimeoutError, ValueError):
                async with (
                    asyncio.timeout(_INFO_SECONDS),
                    self._session.get(self._target(request), headers=headers, allow_redirects=False) as reply,
                ):
                    if reply.status == 200 and type(info := await reply.json()) is dict:
                        self._info = info
        return self._info

    async def close(self, timeout: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), timeout)
        for sender in self._senders:
            sender.cancel()
        if self.waiting:
            self.tally.drop("forward_shutdown", self.waiting, f"{self._url} did not take these requests in time")
        await self._session.close()

    async def _send_copies(self) -> None:
        while True:
            await self._deliver(copy := await self._queue.get())
            self.waiting, self.waiting_bytes = self.waiting - 1, self.waiting_bytes - copy.size
            self._queue.task_done()

    async def _deliver(self, copy: _Copy) -> None:
        wait, server_errors = _FIRST_WAIT, 0
        while True:
            try:
                async with self._session.request(
                    copy.method, copy.url, headers=copy.headers, data=copy.body, allow_redirects=False
                ) as reply:
                    status, asked = reply.status, reply.headers.get("Retry-After", "")
                problem = f"answered {status}"
            except (aiohttp.ClientError, TimeoutError) as error:
                status, asked, problem = 503, "", f"is unavailable ({type(error).__name__})"
            except ValueError:
                status, asked, problem = 400, "", "cannot be sent one of the client's headers"
            if status < 300 or status == _ALREADY_THERE:
                self.tally.export(1)
                return
            if status not in _RETRYABLE or (server_errors := server_errors + (status == 500)) > _MOST_SERVER_ERRORS:
                self.tally.drop("forward_refused", 1, f"{self._url} {problem}")
                return
            warn("forward", "%s %s. Its copies are kept in memory and will be sent later.", self._url, problem)
            retry_after = min(float(asked), _LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
            await asyncio.sleep(max(wait * random.uniform(0.5, 1), retry_after))
            wait = min(wait * 2, _LONGEST_WAIT)

    def _target(self, request: web.Request) -> URL:
        path = request.rel_url.raw_path_qs
        base = self._url.removesuffix(API_PREFIX) if path.startswith("/api/") else self._url
        return URL(f"{base}/{path.lstrip('/')}", encoded=True)

    def _headers(self, request: web.Request) -> list[tuple[str, str]]:
        headers = _passed_on(request.headers)
        if self._api_key:
            return [*(pair for pair in headers if pair[0].lower() != "x-api-key"), ("x-api-key", self._api_key)]
        return headers


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OWN_HEADERS]
