"""One attempt to hand over one payload, and what can come of it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto


class Verdict(Enum):
    ACCEPTED = auto()
    UNAVAILABLE = auto()
    UNAUTHORIZED = auto()
    TOO_LARGE = auto()
    REFUSED = auto()


@dataclass(frozen=True)
class Reply:
    verdict: Verdict
    detail: str = ""
    retry_after: float = 0
    rejected_spans: int = 0


type Transport = Callable[[bytes], Reply]
"""Never retries, and never raises for trouble at the destination."""


def storing_with(write: Callable[[bytes], object]) -> Transport:
    """A transport for the local store or the content store."""

    def send(payload: bytes) -> Reply:
        try:
            write(payload)
        except Exception as error:  # each fsspec driver has errors of its own
            return Reply(Verdict.UNAVAILABLE, f"{type(error).__name__}: {error}")
        return Reply(Verdict.ACCEPTED)

    return send
