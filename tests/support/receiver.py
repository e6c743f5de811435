"""An OTLP receiver on loopback, for HTTP and gRPC, that can be made to misbehave."""

import contextlib
import gzip
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.convention import violations
from tests.support.ports import free_port
from tests.support.spans import Spans

GRPC_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.UNAVAILABLE,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}


def wait_until(condition, timeout=180):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class Receiver:
    """Leaving its `with` block fails the test if any span of ours broke the convention.

    Set `status` to an HTTP status or to "hang"; `down()` and `up()` close and reopen the port.
    """

    def __init__(self, protocol="http/protobuf", *, tls=None):
        self.protocol, self.port, self._tls = protocol, free_port(), tls
        self.status, self.retry_after, self.reject, self.max_bytes, self.key = 200, None, 0, 4 * 1024 * 1024, None
        self.payloads, self.headers, self.paths, self.attempts = [], [], [], 0
        self._stop = None

    def __enter__(self):
        self.up()
        return self

    def __exit__(self, kind, *rest):
        self.down()
        if kind is None:
            ours = [span for span in self.spans if span.scope == "otelbridge"]
            assert not [(span.name, problem) for span in ours for problem in violations(span.attributes)]

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def env(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_EXPORTER_OTLP_PROTOCOL": self.protocol}

    @property
    def spans(self):
        return Spans.of(ExportTraceServiceRequest.FromString(b"".join(self.payloads)))

    def wait_for(self, count):
        wait_until(lambda: len(self.spans) >= count)
        return self.spans

    def up(self):
        self._stop = self._serve_grpc() if self.protocol == "grpc" else self._serve_http()

    def down(self):
        stop, self._stop = self._stop, None
        if stop:
            stop()

    def fail(self, trouble):
        """`trouble` is "down", or a value for `status`."""
        self.down() if trouble == "down" else setattr(self, "status", trouble)

    def recover(self):
        self.status = 200
        if self._stop is None:
            self.up()

    def _take(self, payload, headers):
        """Returns the HTTP status and the reply."""
        self.attempts += 1
        if self.status == "hang":
            wait_until(lambda: self.status != "hang" or self._stop is None, timeout=3600)
            return 503, b""
        if self.key and headers.get("authorization") != self.key:
            return 401, f"bad key {headers.get('authorization')}".encode()
        if self.status != 200 or len(payload) > self.max_bytes:
            return (413 if self.status == 200 else self.status), b""
        self.payloads.append(payload)
        self.headers.append(headers)
        reply = ExportTraceServiceResponse()
        if self.reject:
            reply.partial_success.rejected_spans, reply.partial_success.error_message = self.reject, "too old"
        return 200, reply.SerializeToString()

    def _serve_grpc(self):
        def export(payload, context):
            status, reply = self._take(payload, dict(context.invocation_metadata()))
            return reply if status == 200 else context.abort(GRPC_CODES[status], reply.decode())

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server, address = grpc.server(ThreadPoolExecutor(8), [service]), f"127.0.0.1:{self.port}"
        if self._tls:
            issued = self._tls.issue_cert("127.0.0.1")
            pair = issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()
            credentials = grpc.ssl_server_credentials([pair], self._tls.cert_pem.bytes(), require_client_auth=True)
            server.add_secure_port(address, credentials)
        else:
            server.add_insecure_port(address)
        server.start()
        return lambda: server.stop(0).wait()

    def _serve_http(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                receiver.paths.append(self.path)
                zipped = headers.get("content-encoding") == "gzip"
                status, reply = receiver._take(gzip.decompress(body) if zipped else body, headers)
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    if receiver.retry_after:
                        self.send_header("retry-after", str(receiver.retry_after))
                    self.send_header("content-length", str(len(reply)))
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.verify_mode = ssl.CERT_REQUIRED
            self._tls.issue_cert("127.0.0.1").configure_cert(context)
            self._tls.configure_trust(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return lambda: (server.shutdown(), server.server_close())
