"""Times, in every spelling that LangSmith's clients and exports use."""

from datetime import UTC, datetime

from otelbridge.run import Json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST_NS = 2**63 - 1
_GO_ZERO_TIME = "0001-01-01"


def nanoseconds(value: Json) -> int | None:
    """Since the epoch, or None for no time. A time without a zone is UTC. Raises ValueError."""
    if type(value) is str:
        if not (text := value.strip()) or text.startswith(_GO_ZERO_TIME):
            return None
        is_number = ":" not in text and text.replace(".", "", 1).isdecimal()
        since = _from_number(float(text)) if is_number else _from_text(text)
    elif type(value) in (int, float):
        since = _from_number(value)
    elif value is None:
        return None
    else:
        raise ValueError("not a time")
    if not 0 < since <= LATEST_NS:
        raise ValueError("out of range")
    return since


def _from_text(text: str) -> int:
    moment = datetime.fromisoformat(text.removesuffix(" UTC").upper())
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return (since.days * 86_400 + since.seconds) * 10**9 + since.microseconds * 1000


def _from_number(number: float) -> int:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date since 2001."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**9 * per_second <= number < 10**10 * per_second:
            return number * 10**9 // per_second if type(number) is int else round(number * (1e6 / per_second)) * 1000
    raise ValueError("not a time since the epoch")
