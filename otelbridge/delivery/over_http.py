"""OTLP over HTTP."""

import gzip
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otelbridge.delivery.transport import Reply, Verdict
from otelbridge.settings import Otlp

_PROTOBUF = "application/x-protobuf"
_LONGEST_REPLY = 64 * 1024
_VERDICTS = {
    **dict.fromkeys([429, 502, 503, 504], Verdict.UNAVAILABLE),
    **dict.fromkeys([401, 403, 407], Verdict.UNAUTHORIZED),
    413: Verdict.TOO_LARGE,
}


class HttpTransport:
    def __init__(self, otlp: Otlp) -> None:
        self._otlp = otlp
        self._headers = {"user-agent": "otelbridge", **otlp.headers, "content-type": _PROTOBUF}
        if otlp.gzip:
            self._headers["content-encoding"] = "gzip"
        self._pool = connection_pool(otlp)

    def __call__(self, payload: bytes) -> Reply:
        body = gzip.compress(payload, compresslevel=1) if self._otlp.gzip else payload
        try:
            # A redirect would carry the headers and the spans to a host that nobody chose.
            response = self._pool.request(
                "POST", self._otlp.url, body=body, headers=self._headers, redirect=False, preload_content=False
            )
            answer = response.read(_LONGEST_REPLY)
            if len(answer) == _LONGEST_REPLY:
                response.close()
            response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            return Reply(Verdict.UNAVAILABLE, str(error))
        return _accepted(response, answer) if 200 <= response.status < 300 else _failed(response, answer)


def connection_pool(otlp: Otlp) -> urllib3.PoolManager:
    """A pool with the destination's TLS files and time-out, through the proxy that the environment names."""
    options: dict[str, Any] = {
        "retries": False,
        "timeout": otlp.timeout,
        "ca_certs": otlp.certificate,
        "cert_file": otlp.client_certificate,
        "key_file": otlp.client_key,
    }
    target = urlsplit(otlp.url)
    proxy = getproxies().get(target.scheme)
    if not proxy or target.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(target.netloc):
        return urllib3.PoolManager(**options)
    login = urllib3.util.parse_url(proxy).auth
    headers = urllib3.make_headers(proxy_basic_auth=login and unquote(login))
    return urllib3.ProxyManager(proxy if "://" in proxy else f"http://{proxy}", proxy_headers=headers, **options)


def _accepted(response: urllib3.BaseHTTPResponse, answer: bytes) -> Reply:
    if "text/html" in response.headers.get("content-type", ""):
        return Reply(Verdict.UNAVAILABLE, "a web page answered, not an OTLP receiver; check the port and the path")
    with suppress(DecodeError):
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
        return Reply(Verdict.ACCEPTED, partial.error_message, rejected_spans=partial.rejected_spans)
    return Reply(Verdict.ACCEPTED)


def _failed(response: urllib3.BaseHTTPResponse, answer: bytes) -> Reply:
    message, retry_after = answer.decode(errors="replace"), 0.0
    with suppress(DecodeError):
        message = Status.FromString(answer).message or message
    with suppress(urllib3.exceptions.InvalidHeader):
        retry_after = urllib3.Retry().get_retry_after(response) or 0
    verdict = _VERDICTS.get(response.status, Verdict.REFUSED)
    if response.status == 400 and "too large" in message:  # the Collector's way to say 413
        verdict = Verdict.TOO_LARGE
    return Reply(verdict, f"HTTP {response.status} {message}", retry_after)
