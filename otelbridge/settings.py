"""Every setting, read once from arguments and the environment. A bad one raises, naming itself."""

import math
import os
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec
from platformdirs import user_state_path

LOCAL = "local"
ATTRIBUTE_LIMIT = 60_000  # Jaeger's badger store drops a span with a value of 65,000 bytes
_MB = 1024 * 1024

type Prices = Mapping[str, Mapping[str, float]]
"""US dollars per million tokens, by model: `{"my-model": {"input": 1.0, "output": 4.0, "cache_read": 0.1}}`."""


class SettingError(ValueError):
    """A setting that cannot work."""


@dataclass(frozen=True)
class Otlp:
    """An OTLP destination. For gRPC, only the scheme, host and port of `url` count."""

    url: str
    protocol: str = "http/protobuf"
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    gzip: bool = False
    timeout: float = 10.0
    certificate: Path | None = None
    client_certificate: Path | None = None
    client_key: Path | None = None


@dataclass(frozen=True)
class Capture:
    inputs: bool = True
    outputs: bool = True
    metadata: bool = True
    text: bool = True
    """Free text besides inputs and outputs: exception messages, tags, descriptions and comments."""


@dataclass(frozen=True)
class Sampling:
    ratio: float = 1.0
    follows_parent: bool = True

    def keeps(self, key: str) -> bool:
        """The same answer for the same thread or trace, in every process."""
        draw = blake2b(key.encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(draw) < self.ratio * 2**64


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    otlp: Otlp | None = None
    """None stands for the local store."""
    service_name: str | None = None
    project: str | None = None
    disabled: bool = False
    capture: Capture = Capture()
    sampling: Sampling = Sampling()
    mask: Callable[[str], str] | None = None
    prices: Prices = field(default_factory=dict)
    references: bool = True
    prompt_budget: int = 16 * 1024
    attribute_limit: int | None = ATTRIBUTE_LIMIT
    content_store: str | None = None
    batch_delay: float = 1.0
    spool_bytes: int = 1024 * _MB
    store_bytes: int = 2048 * _MB


def load_settings(
    *,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    service_name: str | None = None,
    capture_content: bool | None = None,
    mask: Callable[[str], str] | None = None,
    prices: Prices | None = None,
    references: bool | None = None,
    local_by_default: bool = False,
    through_provider: bool = False,
) -> Settings:
    """Arguments win over the environment.

    Commands pass `local_by_default`. `through_provider` leaves exporter and sampler settings to an application's SDK.
    """
    if mask is not None and not callable(mask):
        raise SettingError("mask must be a function from a string to a string")
    otlp = None if through_provider else _otlp(endpoint, protocol, headers, local_by_default)
    exports_nothing = not (endpoint or through_provider) and not _exports_otlp()
    _pairs("OTEL_RESOURCE_ATTRIBUTES", _env("OTEL_RESOURCE_ATTRIBUTES") or "")  # the SDK would skip a bad one
    length_limit = _first_set("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
    attribute_limit = min(int(number(length_limit, ATTRIBUTE_LIMIT, least=256)), ATTRIBUTE_LIMIT)
    return Settings(
        data_dir=data_dir(),
        otlp=otlp,
        service_name=service_name,
        project=_env("LANGSMITH_PROJECT") or _env("LANGCHAIN_PROJECT"),
        disabled=_is_true("OTEL_SDK_DISABLED") or exports_nothing,
        capture=_capture(capture_content),
        sampling=Sampling() if through_provider else _sampling(),
        mask=mask,
        prices=_prices(prices),
        references=flag("OTELBRIDGE_REFERENCES", True) if references is None else references,
        prompt_budget=int(number("OTELBRIDGE_PROMPT_BUDGET", Settings.prompt_budget)),
        attribute_limit=attribute_limit if otlp or through_provider else None,
        content_store=_env("OTELBRIDGE_CONTENT_STORE"),
        batch_delay=number("OTEL_BSP_SCHEDULE_DELAY", Settings.batch_delay * 1000, least=1) / 1000,
        spool_bytes=int(number("OTELBRIDGE_SPOOL_MB", Settings.spool_bytes / _MB) * _MB),
        store_bytes=int(number("OTELBRIDGE_STORE_MB", Settings.store_bytes / _MB, least=1) * _MB),
    )


def data_dir() -> Path:
    return Path(_env("OTELBRIDGE_DATA_DIR") or user_state_path("otelbridge")).expanduser().absolute()


def flag(name: str, default: bool) -> bool:
    return _choice(name, str(default).lower(), "true", "false", "1", "0") in ("true", "1")


def number(name: str, default: float, *, least: float = 0, most: float = math.inf) -> float:
    if (text := _env(name)) is None:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not (least <= value <= most and math.isfinite(value)):
        wanted = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise SettingError(f"{name} must be a number {wanted}, not {text!r}")
    return value


def parse_headers(name: str, text: str) -> dict[str, str]:
    return _checked_headers(name, _pairs(name, text))


def _pairs(name: str, text: str) -> dict[str, str]:
    """Reads `key=value,key=value` with percent-encoded values. Errors never quote a value."""
    pairs = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise SettingError(f"{name} must look like key=value,key=value")
    return {key.strip(): unquote(value.strip()) for key, _, value in pairs}


def _checked_headers(name: str, headers: Mapping[str, str]) -> dict[str, str]:
    for key, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", key, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise SettingError(f"{name} has a header with a character that headers cannot hold")
    return {key.lower(): value for key, value in headers.items()}


def _env(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _first_set(*names: str) -> str:
    return next(filter(_env, names), names[-1])


def _is_true(*names: str) -> bool:
    """The reading of other projects' switches, for which anything but `true` is false."""
    return any((_env(name) or "").lower() == "true" for name in names)


def _choice(name: str, default: str, *others: str) -> str:
    value = (_env(name) or default).lower()
    if value not in (choices := dict.fromkeys([default, *others])):
        raise SettingError(f"{name} must be one of {', '.join(choices)}, not {_env(name)!r}")
    return value


def _exports_otlp() -> bool:
    named = set(re.split(r"\s*,\s*", (_env("OTEL_TRACES_EXPORTER") or "otlp").lower()))
    if "otlp" not in named and named != {"none"}:
        raise SettingError("OTEL_TRACES_EXPORTER must name otlp or none. For another exporter, pass a tracer_provider")
    return "otlp" in named


def _exporter(option: str) -> str:
    return _first_set(f"OTEL_EXPORTER_OTLP_TRACES_{option}", f"OTEL_EXPORTER_OTLP_{option}")


def _otlp(
    endpoint: str | None, protocol: str | None, headers: Mapping[str, str] | None, local_by_default: bool
) -> Otlp | None:
    source = "endpoint" if endpoint else _exporter("ENDPOINT")
    url = endpoint or _env(source)
    if url == LOCAL or (url is None and local_by_default):
        return None
    protocol = protocol or _choice(_exporter("PROTOCOL"), "http/protobuf", "grpc")
    if protocol not in ("http/protobuf", "grpc"):
        raise SettingError(f"protocol must be http/protobuf or grpc, not {protocol!r}")
    if protocol == "grpc":
        url = url or "http://localhost:4317"
        if "://" not in url:
            url = ("http://" if _is_true(_exporter("INSECURE")) else "https://") + url
    elif "_TRACES_" not in source:
        url = (url or "http://localhost:4318").rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    return Otlp(
        url=_checked_url(source, url or ""),
        protocol=protocol,
        headers=parse_headers(_exporter("HEADERS"), _env(_exporter("HEADERS")) or "")
        if headers is None
        else _checked_headers("headers", headers),
        gzip=_choice(_exporter("COMPRESSION"), "none", "gzip") == "gzip",
        timeout=number(_exporter("TIMEOUT"), Otlp.timeout * 1000, least=1) / 1000,
        **_tls_files(),
    )


def _checked_url(source: str, url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        usable = False
    if not usable:
        raise SettingError(f"{source} must be `local` or an http(s) URL such as http://localhost:4318")
    if parts.username is not None:
        raise SettingError(f"{source} must not hold credentials; put them in OTEL_EXPORTER_OTLP_HEADERS")
    return url


def _tls_files() -> dict[str, Path | None]:
    names = [_exporter(option) for option in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")]
    authority, certificate, key = (Path(path).absolute() if (path := _env(name)) else None for name in names)
    if bool(certificate) != bool(key):
        raise SettingError(f"{names[1]} and {names[2]} must be set together")
    context, checking = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), names[0]
    try:
        if authority:
            context.load_verify_locations(authority)
        checking = f"{names[1]} and {names[2]}"
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise SettingError(f"{checking} must name readable PEM files: {error}") from error
    return {"certificate": authority, "client_certificate": certificate, "client_key": key}


def _capture(argument: bool | None) -> Capture:
    if argument is None:
        # Older instrumentations read this variable as a boolean, so `false` is an opt-out too.
        modes = ("span_only", "span_and_event", "true", "no_content", "event_only", "false")
        on_spans = _choice("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", *modes) in modes[:3]
        argument = flag("OTELBRIDGE_CAPTURE_CONTENT", on_spans)
    elif not isinstance(argument, bool):
        raise SettingError(f"capture_content must be True or False, not {argument!r}")
    inputs, outputs, metadata = (
        argument and not _is_true(f"LANGSMITH_HIDE_{part}", f"LANGCHAIN_HIDE_{part}")
        for part in ("INPUTS", "OUTPUTS", "METADATA")
    )
    return Capture(inputs, outputs, metadata, text=argument)


def _sampling() -> Sampling:
    kinds = ("always_on", "always_off", "traceidratio")
    sampler = _choice("OTEL_TRACES_SAMPLER", *(f"parentbased_{kind}" for kind in kinds), *kinds)
    if sampler.endswith("ratio"):
        ratio = number("OTEL_TRACES_SAMPLER_ARG", 1.0, most=1)
    else:
        ratio = float(sampler.endswith("on"))
    return Sampling(ratio, follows_parent=sampler.startswith("parentbased"))


class _Price(msgspec.Struct, forbid_unknown_fields=True):
    input: float
    output: float = 0
    cache_read: float | None = None
    cache_write: float | None = None


def _prices(argument: Prices | None) -> Prices:
    source = "OTELBRIDGE_PRICES" if argument is None else "prices"
    try:
        if argument is None:
            path = _env(source)
            argument = msgspec.json.decode(Path(path).read_text("utf-8-sig")) if path else {}
        msgspec.convert(argument, dict[str, _Price])
    except (OSError, ValueError) as error:
        example = '{"my-model": {"input": 1.0, "output": 4.0}}'
        raise SettingError(f"{source} must give dollars per million tokens, like {example}: {error}") from error
    return argument
