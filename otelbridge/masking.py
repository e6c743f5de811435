"""Finds credentials by their shape or by the name they go under, and replaces only them.

RE2 runs every pattern that sees users' text, so masking takes linear time on any input.
"""

import re
from collections.abc import Callable

import msgspec
import re2

from otelbridge import markers
from otelbridge.diagnostics import warn
from otelbridge.memo import Memo
from otelbridge.run import Json

MASK = "[REDACTED]"

_TOKENS = "|".join(
    [
        r"sk-(?:[\w-]{20,}|[A-Za-z0-9]{16,})",  # OpenAI, Anthropic, OpenRouter and others
        r"[sr]k_(?:live|test)_\w{16,}",  # Stripe
        r"lsv2_(?:pt|sk)_\w{16,}|ls__[0-9a-f]{32}",  # LangSmith
        r"(?:AKIA|ASIA)[0-9A-Z]{16}",  # AWS
        r"AIza[\w-]{35}|ya29\.[\w-]{20,}",  # Google
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}",
        r"xox[abeprs]-[\w-]{10,}|hooks\.slack\.com/services/[\w/]{20,}",  # Slack
        r"(?:hf|gsk|r8|npm|whsec|pcsk|glsa)_[A-Za-z0-9]{30,}",
        r"(?:xai|pplx|nvapi|pypi|tvly|tvly-dev|tvly-prod)-[A-Za-z0-9]{24}[\w-]*",
        r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # JWT
    ]
)
_PEM_LABEL = r"[A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
_PEM = rf"-----BEGIN {_PEM_LABEL}(?:(?:[^-]|-[^-])*-----END {_PEM_LABEL}|(?:(?:\s|\\+[nr])*[A-Za-z0-9+/=]{{16,}})+)"
_URL_USER = r"""://[^\s/:@"']*:"""
_URL_PASSWORD = r"""[^\s/"']+"""
_NAMES = (
    r"(?i:(?:api|access|secret|private|account|subscription|signing|encryption)[_ -]?keys?"
    r"|secrets?|passw(?:or)?ds?|pwd|passphrase|authorization|cookie|credentials?|token)"
)
_HEADERS = r"(?i:(?:proxy-)?authorization|(?:x-(?:goog-)?)?api-key|(?:set-)?cookie)"
_ASSIGNED = rf"""{_NAMES}\\*["']?[ \t]*[:=][ \t]*"""

# Each alternative has one group: the secret.
_SECRET = re2.compile(
    "|".join(
        [
            rf"({_PEM})",
            rf"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{{2}})({_TOKENS})",
            rf"{_URL_USER}({_URL_PASSWORD})@",
            r"(?i:bearer) +([\w.~+/-]{16,}=*|[\w.~+/-]{4,}\d[\w.~+/-]{3,}=*)",
            r"(?i:authorization: *(?:basic|bearer|token|apikey)) +([\w.~+/=-]+)",
            r"""(?i:cookie): *([\w.-]+=[^\r\n"'\\]+)""",
            rf'{_ASSIGNED}"((?:[^"\\\n]|\\.)+)"',
            rf'{_ASSIGNED}\\+"([^"\\\n]+)',
            rf"{_ASSIGNED}b?'([^'\n]+)'",
            rf"""{_NAMES}=([^\s&;,"'\\<>(){{}}\[\]]+[(\[]?)""",
            rf"""{_NAMES}(?:: | = )([^\s"'\\,;]{{5,}}\d[^\s"'\\,;]*|[^\s"'\\,;]*\d[^\s"'\\,;]{{5,}}|\w{{16,}})""",
        ]
    ).encode()
)
_NOT_A_SECRET = re.compile(rb"[\w.]+[(\[]|None|null|true|false|True|False")  # code that fetches one, or its absence

# A superset of the above that also holds inside encoded JSON. Most values pass it and are never walked.
_latin1 = re2.Options()
_latin1.encoding = re2.Options.Encoding.LATIN1
_SUSPECT = re2.Set.SearchSet(_latin1)  # a set of one, as it builds no match object
_SUSPECT.Add(
    rf"""{_TOKENS}|PRIVATE KEY|{_URL_USER}{_URL_PASSWORD}@|(?i:bearer) |otelbridge\.(?:ref|cut)"|"""
    rf"""{_NAMES}\\*["']?(?:\s|\\+t)*[:=]|"{_HEADERS}",""".encode()
)
_SUSPECT.Compile()

_SECRET_NAME = re.compile(rf"{_NAMES}\Z")
_SECRET_HEADER = re.compile(_HEADERS)  # in a list of names and values
_ORDINARY_TOKEN = re.compile(
    r"(?i)(?:page|next|continuation|sync|first|last|new|per|max|num|start|stop|end|[be]os|pad|unk|sep|cls|mask)"
    r"[_-]?token\Z"
)
_SCHEMA_KEYS = frozenset({"type", "anyOf", "oneOf", "$ref"})

# The words that give a GenAI message its shape. A user's function is not offered them.
_STRUCTURE = frozenset({"role", "parts", "type", "content", "text", "system", "user", "assistant", "tool", "id"})

_encode = msgspec.json.Encoder().encode
_LONGEST_INT_BITS = 14_000  # Python refuses to print much more


def is_secret_name(key: str) -> bool:
    ending = "" if key in ("PWD", "OLDPWD") else key[-40:]
    return bool(_SECRET_NAME.search(ending)) and not _ORDINARY_TOKEN.search(ending)


def may_hold_secret(data: bytes) -> bool:
    """False if masking would leave these bytes, as text or as JSON, as they are."""
    return bool(_SUSPECT.Match(data))


class Masker:
    """Turns plain data into text and JSON that are safe to store: masked, and valid UTF-8."""

    def __init__(self, custom: Callable[[str], str] | None = None) -> None:
        self._custom = custom
        self.label = Memo(self.text).__getitem__
        """`text`, remembered: for short strings that recur, such as names and keys."""

    def text(self, text: str) -> str:
        return self.utf8(text).decode()

    def utf8(self, text: str) -> bytes:
        encoded = text.encode(errors="backslashreplace")
        if _SUSPECT.Match(encoded):
            encoded = _mask_secrets(encoded)
        if self._custom is None or text in _STRUCTURE:
            return encoded
        try:
            return self._custom(encoded.decode()).encode(errors="backslashreplace")
        except Exception as error:
            warn("mask", "the mask function raised %s, so the value was left out", type(error).__name__)
            return MASK.encode()

    def json(self, value: Json, encoded: bytes = b"") -> bytes:
        """The value as an attribute holds it: masked, with keys that look like markers escaped.

        A caller that has `encoded` it already saves doing so again.
        """
        try:
            encoded = encoded or _encode(value)
        except TypeError, ValueError:  # odd keys, lone surrogates, enormous integers
            return _encode(self.value(value, escape=True))
        return _encode(self.value(value, escape=True)) if self.suspects(encoded) else encoded

    def suspects(self, encoded: bytes) -> bool:
        """False if masking would leave this JSON as it is."""
        return self._custom is not None or bool(_SUSPECT.Match(encoded))

    def value(self, value: Json, *, escape: bool = False, secret: bool = False) -> Json:
        """A masked copy. Under a `secret` name, every string and number goes."""
        if isinstance(value, str):
            return MASK if secret and value else self.text(value)
        if isinstance(value, list | tuple):
            if len(value) == 2 and isinstance(value[0], str) and _SECRET_HEADER.fullmatch(value[0]):
                return [value[0], self.value(value[1], escape=escape, secret=True)]
            return [self.value(item, escape=escape, secret=secret) for item in value]
        if isinstance(value, dict):
            return self._object(value, escape, secret and not _is_schema(value))
        if secret and type(value) in (int, float):
            return MASK
        if isinstance(value, int) and value.bit_length() > _LONGEST_INT_BITS:
            return f"<integer of {value.bit_length()} bits>"
        return value

    def _object(self, value: dict[Json, Json], escape: bool, secret: bool) -> dict[str, Json]:
        masked: dict[str, Json] = {}
        for key, item in value.items():
            name = key if isinstance(key, str) else _encode(self.value(key)).decode()
            shown = self.text(name)
            if escape and markers.MARKER_LIKE_KEY.fullmatch(shown):
                shown = markers.ESCAPE + shown
            if shown in masked:
                shown = f"{shown} ({len(masked)})"
            masked[shown] = self.value(item, escape=escape, secret=secret or is_secret_name(name))
        return masked


def _is_schema(value: dict[Json, Json]) -> bool:
    """Whether this describes a tool's `password` parameter, rather than holding a password."""
    kind = value.get("type", "string")
    return not _SCHEMA_KEYS.isdisjoint(value) and kind in ("string", "integer", "object", "array", ["string", "null"])


def _mask_secrets(text: bytes) -> bytes:
    pieces, position = [], 0
    for match in _SECRET.finditer(text):
        start, end = match.span(match.lastindex)
        name = text[max(match.start() - 20, 0) : match.start() + len("token")].decode(errors="ignore")
        is_directory = text.startswith(b"PWD=/", match.start())
        if not (_NOT_A_SECRET.fullmatch(text, start, end) or _ORDINARY_TOKEN.search(name) or is_directory):
            pieces += [text[position:start], MASK.encode()]
            position = end
    return b"".join([*pieces, text[position:]])
