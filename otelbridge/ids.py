"""Ids that every source and reader derives in the same way. They are part of the span format."""

from functools import lru_cache
from hashlib import blake2b, sha256
from uuid import UUID


def span_id_of(run_id: UUID) -> bytes:
    return _hash_of(run_id.int)


@lru_cache(maxsize=1024)  # a run's id is asked for again by each of its children
def _hash_of(run_id: int) -> bytes:
    # All 16 bytes count: the leading ones of UUIDv7 collide between parallel runs.
    return blake2b(run_id.to_bytes(16), digest_size=8).digest()


def hashed_id(value: str) -> str:
    """What stands for a thread or assistant id that holds a credential, or is too long."""
    return f"sha256:{sha256(value.encode(errors='backslashreplace')).hexdigest()[:32]}"


def content_id_of(value: bytes) -> str:
    return sha256(value).hexdigest()
