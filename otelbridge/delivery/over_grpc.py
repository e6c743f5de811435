"""OTLP over gRPC."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit
from weakref import WeakSet

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otelbridge.delivery.transport import Reply, Verdict
from otelbridge.settings import Otlp

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_OPTIONS = [("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1)]
_FORK_PATIENCE = 1.0
_VERDICTS = {
    **dict.fromkeys(
        ["CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"], Verdict.UNAVAILABLE
    ),
    **dict.fromkeys(["UNAUTHENTICATED", "PERMISSION_DENIED"], Verdict.UNAUTHORIZED),
    "RESOURCE_EXHAUSTED": Verdict.TOO_LARGE,
}


class GrpcTransport:
    def __init__(self, otlp: Otlp) -> None:
        self._otlp = otlp
        self._channel: grpc.Channel | None = None
        self._in_call = threading.Lock()
        with _forking:
            _transports.add(self)

    def __call__(self, payload: bytes) -> Reply:
        with self._in_call:
            return self._export(payload)

    @contextmanager
    def idle(self) -> Iterator[None]:
        """No call is under way inside this block. One that keeps it waiting is cancelled, to be retried."""
        while not self._in_call.acquire(timeout=_FORK_PATIENCE):
            self._disconnect()
        try:
            yield
        finally:
            self._in_call.release()

    def _export(self, payload: bytes) -> Reply:
        channel = self._channel = self._channel or self._connect()
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHOD)
        try:
            answer = export(payload, timeout=self._otlp.timeout, metadata=tuple(self._otlp.headers.items()))
        except grpc.RpcError as error:
            reply = _failed(error)
            if reply.verdict is Verdict.UNAVAILABLE:
                # A failed channel has a back-off of its own, of up to two minutes. Retries have one owner.
                self._disconnect()
            return reply
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
        return Reply(Verdict.ACCEPTED, partial.error_message, rejected_spans=partial.rejected_spans)

    def _disconnect(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def _connect(self) -> grpc.Channel:
        otlp, target = self._otlp, urlsplit(self._otlp.url)
        compression = grpc.Compression.Gzip if otlp.gzip else grpc.Compression.NoCompression
        if target.scheme == "http":
            return grpc.insecure_channel(target.netloc, _OPTIONS, compression)
        files = (otlp.certificate, otlp.client_key, otlp.client_certificate)
        credentials = grpc.ssl_channel_credentials(*(path.read_bytes() if path else None for path in files))
        return grpc.secure_channel(target.netloc, credentials, _OPTIONS, compression)


def _failed(error: grpc.RpcError) -> Reply:
    verdict, detail = _VERDICTS.get(error.code().name, Verdict.REFUSED), f"{error.code().name} {error.details()}"
    trailers = dict(error.trailing_metadata() or ())  # type: ignore[arg-type, var-annotated]
    for packed in Status.FromString(trailers.get("grpc-status-details-bin", b"")).details:
        if packed.Unpack(retry := RetryInfo()) and verdict in (Verdict.UNAVAILABLE, Verdict.TOO_LARGE):
            return Reply(Verdict.UNAVAILABLE, detail, retry.retry_delay.ToTimedelta().total_seconds())
    return Reply(verdict, detail)


_transports = WeakSet[GrpcTransport]()
_forking, _held_for_fork = threading.Lock(), ExitStack()


def _before_fork() -> None:
    """A child that is forked during a call carries that call on, and so sends its spans a second time."""
    _held_for_fork.enter_context(_forking)
    for transport in _transports:
        _held_for_fork.enter_context(transport.idle())


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
