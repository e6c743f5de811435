"""The sidecar's own settings."""

import ipaddress
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from otelbridge.settings import SettingError, number
from otelbridge.sidecar.open_trace import Waits
from otelbridge.sidecar.pipeline import REMEMBERED_RUNS


@dataclass(frozen=True)
class Config:
    host: str
    port: int
    waits: Waits
    remembered_runs: int
    forward: str | None
    api_key: str | None = field(repr=False)
    forward_api_key: str | None = field(repr=False)


def load_config(host: str, port: int, forward: str | None) -> Config:
    api_key, forward_api_key = _key("OTELBRIDGE_API_KEY"), _key("OTELBRIDGE_FORWARD_API_KEY")
    if not api_key and not is_loopback(host):
        raise SettingError(
            f"listening on {host or 'every address'} needs OTELBRIDGE_API_KEY. Give clients the same value as"
            " LANGSMITH_API_KEY"
        )
    if forward and forward_api_key and not api_key:
        raise SettingError("OTELBRIDGE_FORWARD_API_KEY needs OTELBRIDGE_API_KEY, or any caller could use that key")
    return Config(
        host=host,
        port=port,
        waits=Waits(end=number("OTELBRIDGE_RUN_TIMEOUT", Waits.end, least=1)),
        remembered_runs=int(number("OTELBRIDGE_REMEMBERED_RUNS", REMEMBERED_RUNS, least=1000)),
        forward=_checked_forward(forward) if forward else None,
        api_key=api_key,
        forward_api_key=forward_api_key,
    )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _key(name: str) -> str | None:
    key = os.environ.get(name, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SettingError(f"{name} has a character that headers cannot hold")
    return key or None


def _checked_forward(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username is not None or parts.query or parts.fragment:
        raise SettingError("--forward must be a URL such as https://api.smith.langchain.com, with no credentials in it")
    return url.rstrip("/")
