"""The HTML around a page's data. Served or saved, it is one file that loads nothing."""

import html
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

import msgspec

from otelbridge.query.units import printable
from otelbridge.run import Json

_SCRIPTS = ("elements.js", "values.js", "panel.js", "turn.js", "conversation.js", "listing.js", "main.js")
"""Joined into one module, so each sees the names of the others."""
_STYLES = ("base.css", "conversation.css", "panel.css", "listing.css")
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16' stroke='%235b5bd6' "
    "stroke-width='3' stroke-linecap='round'%3E%3Cpath d='M2 3h12M4 8h5M9 13h4'/%3E%3C/svg%3E"
)


def document(title: str, page: Json, details: Json = None) -> str:
    """A page that holds its `details` needs no server, and is allowed none."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_policy(may_fetch=details is None)}">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(printable(title))} · otelbridge</title>
<link rel="icon" href="{_ICON}">
<style>{_joined(_STYLES)}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="page">{_embedded(page)}</script>
<script type="application/json" id="details">{_embedded(details)}</script>
<script type="module">{_joined(_SCRIPTS)}</script>
</html>
"""


@cache
def _policy(*, may_fetch: bool) -> str:
    sources = "'self'" if may_fetch else "'none'"
    return (
        f"default-src 'none'; script-src {_hash(_SCRIPTS)}; style-src {_hash(_STYLES)}; img-src data:; "
        f"connect-src {sources}; form-action {sources}; base-uri 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )


@cache
def _joined(names: tuple[str, ...]) -> str:
    return "\n".join(files(__package__).joinpath("assets", name).read_text(encoding="utf-8") for name in names)


def _hash(names: tuple[str, ...]) -> str:
    return f"'sha256-{b64encode(sha256(_joined(names).encode()).digest()).decode()}'"


def _embedded(data: Json) -> str:
    """Without `<`, nothing in the data can end its element."""
    return msgspec.json.encode(data).replace(b"<", rb"\u003c").decode()
