"""Reads Python's reprs. They are parsed, and never run."""

import ast
import warnings

from otelbridge.run import Json
from otelbridge.sources.langsmith.json_text import decode, encode

_LONGEST = 1_000_000  # the parser takes a hundred times that in memory


def expression(source: str) -> ast.expr | None:
    if len(source) > _LONGEST:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def literal(source: str | ast.expr) -> Json:
    """As plain JSON data, or None if it holds the repr of any other object."""
    node = expression(source) if isinstance(source, str) else source
    try:
        return decode(encode(ast.literal_eval(node))) if node else None
    except ValueError, TypeError, RecursionError, OverflowError:
        return None
