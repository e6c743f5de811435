"""An agent's history is an earlier one with a few more items. Finding that part is left to C."""

from typing import Any


def shared_length(old: list[Any], new: list[Any], old_start: int = 0, new_start: int = 0) -> int:
    """How many items are equal, from those starts on. Identical objects cost next to nothing."""
    left, step, length = min(len(old) - old_start, len(new) - new_start), 256, 0
    while step := step if step < left else left:
        if old[old_start : old_start + step] == new[new_start : new_start + step]:
            old_start, new_start, length, left = old_start + step, new_start + step, length + step, left - step
        else:
            left, step = step - 1, step // 2
    return length
