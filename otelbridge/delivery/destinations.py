"""Chooses the transport and the spool that the settings ask for."""

import re
from collections.abc import Callable
from functools import partial

from otelbridge.delivery.transport import Transport, storing_with
from otelbridge.masking import MASK, Masker
from otelbridge.settings import Settings

_CREDENTIAL_HEADER = re.compile(r"auth|key|token|secret|passw|cookie|signature|honeycomb-team")


def transport_for(settings: Settings) -> Transport:
    # Imported here, as gRPC alone takes longer to load than all the rest.
    if settings.otlp is None:
        from otelbridge.storage.local_store import write_spans

        return storing_with(partial(write_spans, settings))
    if settings.otlp.protocol == "grpc":
        from otelbridge.delivery.over_grpc import GrpcTransport

        return GrpcTransport(settings.otlp)
    from otelbridge.delivery.over_http import HttpTransport

    return HttpTransport(settings.otlp)


def name_of(settings: Settings) -> str:
    return Masker().text(settings.otlp.url) if settings.otlp else "the local store"


def identity_of(settings: Settings) -> tuple[str, str]:
    """What makes the destination the same one, tenant included, and apart from that, its credentials."""
    if (otlp := settings.otlp) is None:
        return "local", ""
    address = [otlp.protocol, otlp.url]
    credentials: list[str] = []
    for name, value in sorted(otlp.headers.items()):
        (credentials if _CREDENTIAL_HEADER.search(name) else address).append(f"{name}={value}")
    if otlp.client_certificate:
        credentials.append(str(otlp.client_certificate))
    return "\n".join(address), "\n".join(credentials)


def reply_masker(settings: Settings) -> Callable[[str], str]:
    """A backend may quote the key that it refuses, and its answer goes to the log."""
    masker, headers = Masker(), settings.otlp.headers if settings.otlp else {}
    keys = [value.split()[-1] for name, value in headers.items() if value.strip() and _CREDENTIAL_HEADER.search(name)]

    def mask(reply: str) -> str:
        for key in keys:
            reply = reply.replace(key, MASK)
        return masker.text(reply)

    return mask
