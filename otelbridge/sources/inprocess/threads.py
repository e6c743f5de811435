"""Names the thread from outside, for code that passes no config."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from uuid import UUID

chosen_identity: ContextVar[dict[str, str] | None] = ContextVar("otelbridge.identity", default=None)


@contextmanager
def use_thread(thread_id: str | int | UUID, *, assistant_id: str | UUID | None = None) -> Iterator[None]:
    """Runs started in this block belong to the thread, unless their own config or metadata names another."""
    if thread_id is None or thread_id == "":
        raise ValueError("use_thread() needs a thread id")
    identity = {**(chosen_identity.get() or {}), "thread_id": str(thread_id)}
    if assistant_id is not None:
        identity["assistant_id"] = str(assistant_id)
    token = chosen_identity.set(identity)
    try:
        yield
    finally:
        chosen_identity.reset(token)
