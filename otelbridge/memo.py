"""A cache for the hottest paths, where even calling an `lru_cache` shows in the profile."""

from collections.abc import Callable

_MOST_ENTRIES = 4096
_LONGEST_KEY = 512


class Memo[Key, Value](dict[Key, Value]):
    """`memo[key]` is `compute(key)`. It starts afresh when it is full, and holds on to no long text."""

    def __init__(self, compute: Callable[[Key], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if len(key if isinstance(key, str) else repr(key)) <= _LONGEST_KEY:
            if len(self) >= _MOST_ENTRIES:
                self.clear()
            self[key] = value
        return value
