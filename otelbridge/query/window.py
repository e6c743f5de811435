"""Times and durations as people type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from otelbridge.query.errors import QueryError
from otelbridge.storage.local_database import LATEST_NS

type When = str | datetime | timedelta | None
"""A timedelta is a time that long ago. A datetime without a zone is local."""

SECOND_NS = 10**9
DAY_NS = 86_400 * SECOND_NS

_UNITS = {
    name: seconds
    for names, seconds in {
        "ms msec millisecond": 0.001,
        "s sec second": 1,
        "m min minute": 60,
        "h hr hour": 3600,
        "d day": 86_400,
        "w wk week": 7 * 86_400,
        "mo month": 30 * 86_400,
        "y yr year": 365 * 86_400,
    }.items()
    for name in names.split()
}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?|an? |last |past )\s*([a-z]+)[\s,]*")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EPOCH = datetime.fromtimestamp(0, UTC)


class Window(NamedTuple):
    """From `since_ns`, up to but not including `until_ns`."""

    since_ns: int = 0
    until_ns: int = LATEST_NS

    def holds(self, ns: int) -> bool:
        return self.since_ns <= ns < self.until_ns

    def __str__(self) -> str:
        since = f"from {clock(self.since_ns)} " if self.since_ns else ""
        until = f"until {clock(self.until_ns)}" if self.until_ns < LATEST_NS else "until now"
        return "at any time" if self == Window() else since + until


def window_of(since: When, until: When) -> Window:
    window = Window(_ns(since, end_of_day=False) if since else 0, _ns(until, end_of_day=True) if until else LATEST_NS)
    if window.since_ns >= window.until_ns:
        raise QueryError(f"since ({clock(window.since_ns)}) must come before until ({clock(window.until_ns)})")
    return window


def seconds_in(text: str) -> float:
    """Reads `1.5`, `200ms`, `1h30m` or `2 days`."""
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    amounts = [(count, _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s"))) for count, unit in _AMOUNT.findall(text)]
    if not amounts or _AMOUNT.sub("", text).strip() or not all(unit for _, unit in amounts):
        raise QueryError(f"{text!r} is not a duration such as 200ms, 1.5s or 2m")
    return sum((float(count) if count[0].isdigit() else 1) * (unit or 0) for count, unit in amounts)


def moment(ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=ns // 1000)


def clock(ns: int) -> str:
    """In the local zone."""
    return f"{moment(ns).astimezone():%Y-%m-%d %H:%M:%S}"


def _ns(when: str | datetime | timedelta, *, end_of_day: bool) -> int:
    try:
        parsed = _parse(when.strip().lower()) if isinstance(when, str) else when
        if isinstance(parsed, timedelta):
            parsed = datetime.now(UTC) - parsed
        elif not isinstance(parsed, datetime):
            parsed = datetime.combine(parsed + timedelta(days=end_of_day), time())
        return min(max((parsed.astimezone() - _EPOCH) // timedelta(microseconds=1) * 1000, 0), LATEST_NS)
    except QueryError, ValueError, OverflowError, OSError:
        raise QueryError(
            f"{when!r} is not a time such as 15m, '2 days ago', yesterday, monday, 14:30, 2026-03-01 or "
            "2026-03-01T14:30:00Z"
        ) from None


def _parse(text: str) -> datetime | date | timedelta:
    if text == "now":
        return timedelta()
    if day := _named_day(text):
        return day
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text):  # Unix time, in seconds or any finer unit
        return datetime.fromtimestamp(float(text) / 1000 ** ((len(text.partition(".")[0]) - 9) // 3), UTC)
    if match := re.fullmatch(r"(?:([a-z ]+) )?(\d\d?)(:\d\d(?::\d\d)?)", text):
        day = _named_day(match[1] or "today") or date.fromisoformat(match[1])
        return datetime.combine(day, time.fromisoformat(match[2].zfill(2) + match[3]))
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(text.upper().replace("/", "-").replace(" UTC", "Z"))
    if not text[-1:].isalpha():
        raise ValueError("a bare number has no unit")
    return timedelta(seconds=seconds_in(re.sub(r"^(now)?-|^(last|past) (?=\d)| ago$", "", text)))


def _named_day(text: str) -> date | None:
    today = date.today()
    days_ago = {"today": 0, "yesterday": 1, "this week": today.weekday(), "this month": today.day - 1}
    for number, name in enumerate(_WEEKDAYS):
        days_ago[name] = (today.weekday() - number) % 7
        days_ago[f"last {name}"] = days_ago[name] or 7
    return today - timedelta(days=days_ago[text]) if text in days_ago else None
