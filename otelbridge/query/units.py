"""Numbers and text as people read them."""

import re

from otelbridge.query.spans import Usage

# Control characters other than tab and newline, those that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def seconds(duration: float) -> str:
    if duration < 0.9995:
        return f"{duration * 1000:.{1 if duration < 0.00995 else 0}f} ms"
    if duration < 59.95:
        return f"{duration:.{2 if duration < 9.995 else 1}f} s"
    minutes, rest = divmod(round(duration), 60)
    return f"{minutes} m {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} m"


def dollars(usage: Usage) -> str:
    """A `+` marks a sum that leaves out calls with no known price."""
    if usage.cost is None:
        return ""
    places = 2 if usage.cost >= 1 or not usage.cost else 4 if usage.cost >= 0.001 else 6
    return f"${usage.cost:,.{places}f}{'+' if usage.unpriced_calls else ''}"


def tokens(usage: Usage) -> str:
    return f"{usage.input_tokens:,} → {usage.output_tokens:,}" if usage.tokens else ""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def excerpt(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = " ".join(text[: length * 8].split())
    return line if len(line) <= length and len(text) <= length * 8 else line[: length - 1] + "…"


def short_id(full_id: str) -> str:
    """The end of an id, as the start of a UUIDv7 is a time that many runs share."""
    return full_id[-8:]


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
