"""HTTP to a query API, with errors in plain words."""

import os
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import msgspec
import urllib3

from otelbridge.delivery.destinations import reply_masker
from otelbridge.delivery.over_http import connection_pool
from otelbridge.query.errors import QueryError
from otelbridge.query.units import excerpt
from otelbridge.settings import Otlp, Settings, parse_headers

_AT_ONCE = 8
_HEADERS_VARIABLE = "OTELBRIDGE_QUERY_HEADERS"
_PORTS = {"Jaeger": 16686, "Tempo": 3200}
_TENANT_HEADERS = {"Jaeger": "x-tenant", "Tempo": "x-scope-orgid"}
_RETRIES = urllib3.Retry(
    2, connect=0, read=1, other=0, status_forcelist=[429, 502, 503, 504], backoff_factor=0.3, raise_on_status=False
).new(respect_retry_after_header=False)


class Refusal(QueryError):
    def __init__(self, message: str, status: int, body: str) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class Client:
    def __init__(
        self,
        product: str,
        url: str,
        headers: Mapping[str, str],
        tenant: str | None,
        tls_files: Iterable[str | Path | None],
        timeout: float,
    ) -> None:
        self._example = f"{product}'s query URL looks like http://localhost:{_PORTS[product]}"
        try:
            parts = urllib3.util.parse_url(url.strip() if "://" in url else f"http://{url.strip()}")
        except ValueError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise QueryError(f"that is not an http(s) URL. {self._example}")
        self.url = parts._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self.name = f"{product} at {self.url}"

        given = urllib3.make_headers(basic_auth=parts.auth and unquote(parts.auth)) | dict(headers)
        given |= {_TENANT_HEADERS[product]: tenant} if tenant else {}
        self._headers = urllib3.make_headers(accept_encoding="gzip") | {"accept": "application/json"}
        self._headers |= parse_headers(_HEADERS_VARIABLE, os.environ.get(_HEADERS_VARIABLE, ""))
        self._headers |= parse_headers("headers", ",".join(f"{name}={quote(value)}" for name, value in given.items()))
        authority, certificate, key = (Path(file) if file else None for file in tls_files)
        target = Otlp(self.url, "", self._headers, False, timeout, authority, certificate, key)
        self._pool = connection_pool(target)
        self._pool.connection_pool_kw["maxsize"] = _AT_ONCE
        self._masked = reply_masker(Settings(Path(), target))

    def get[T](self, path: str, shape: type[T], parameters: Mapping[str, object] | None = None) -> T:
        url = f"{self.url}{path}?{urlencode(parameters, quote_via=quote)}" if parameters else self.url + path
        try:
            # A redirect would carry the credentials to a host that nobody chose.
            response = self._pool.request("GET", url, headers=self._headers, retries=_RETRIES, redirect=False)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise QueryError(self._unreachable(getattr(error, "reason", None) or error)) from error
        if response.status != 200:
            raise self._refusal(response)
        try:
            return msgspec.json.decode(response.data, type=shape, strict=False)
        except (ValueError, RecursionError) as error:
            raise QueryError(f"{self.name} did not answer as its query API does ({error}). {self._example}") from error

    def _unreachable(self, reason: object) -> str:
        if isinstance(reason, urllib3.exceptions.SSLError | ssl.SSLError):
            return f"TLS with {self.name} failed: {reason}. See --ca-cert, --client-cert and --client-key"
        if isinstance(reason, urllib3.exceptions.ReadTimeoutError):
            return f"{self.name} took too long to answer. Narrow the search with --since or --service"
        return f"cannot reach {self.name}: {str(reason).rpartition('): ')[2]}. {self._example}"

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> Refusal:
        body = self._masked(response.data[:4096].decode(errors="replace"))
        message = f"{self.name} answered HTTP {response.status}: {excerpt(body, 300) or response.reason}"
        if response.status in (401, 403, 407):
            message += f". Give credentials with --header or {_HEADERS_VARIABLE}, and a tenant with --tenant"
        elif 300 <= response.status < 400:
            message += f". It redirects to {self._masked(response.headers.get('location', 'nowhere'))}"
        elif response.status in (404, 405, 415):
            message += f". {self._example}"
        return Refusal(message, response.status, body)


def in_parallel[T, U](function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`. It starts small and works ahead ever further, as the caller may want only the first few."""
    items, size = iter(items), _AT_ONCE
    while batch := list(islice(items, size)):
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            results = list((pool.map if len(batch) > 1 else map)(function, batch))
        yield from results
        size = min(size * 2, _AT_ONCE * 8)
