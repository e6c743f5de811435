"""Ids that every source and reader derives in the same way. They are part of the span format."""

from hashlib import sha256
from uuid import UUID

from xxhash import xxh3_64_digest


def span_id_of(run_id: UUID) -> bytes:
    # All 16 bytes count: the leading ones of UUIDv7 collide between parallel runs.
    return xxh3_64_digest(run_id.int.to_bytes(16))


def hashed_id(value: str) -> str:
    """What stands for a thread or assistant id that holds a credential, or is too long."""
    return f"sha256:{sha256(value.encode(errors='backslashreplace')).hexdigest()[:32]}"


def content_id_of(value: bytes) -> str:
    return sha256(value).hexdigest()
