import json
from itertools import chain

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from otelbridge.web.pool import Pool

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300).filter(bool) | st.text()
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=40) | st.dictionaries(st.text(), inner))


def unpack(entries, number):
    if type(entry := entries[number]) is not list:
        return entry
    is_slice = lambda at: type(entries[at]) is list and entries[at][0] == "slice"  # noqa: E731
    kind, *numbers = entry
    parts = list(chain.from_iterable(unpack(entries, at) if is_slice(at) else [unpack(entries, at)] for at in numbers))
    if kind == "object":
        return dict(zip(parts[::2], parts[1::2], strict=True))
    return "\n".join(parts) if kind == "text" else int(parts[0]) if kind == "integer" else parts


def packed(values):
    pool = Pool()
    numbers = [pool.add(value) for value in values]
    return numbers, msgspec.json.encode(pool.entries)


@given(st.lists(VALUES, max_size=5))
@example([[1, 1.0, True, "1"], [True, 1], ["list", 0], list(range(100)), "a line\n" * 300, 2**70])
def test_every_value_comes_back_as_it_was(values):
    numbers, text = packed(values)
    assert json.dumps([unpack(json.loads(text), number) for number in numbers]) == json.dumps(values)


def test_a_value_nested_too_deeply_to_draw_ends_in_its_json():
    value = "core"
    for _ in range(400):
        value = [value]
    (number,), text = packed([value])
    assert json.dumps(unpack(json.loads(text), number)).count("[") == 400


def test_ten_times_the_history_takes_far_from_a_hundred_times_the_room():
    def room(turns, shape):
        lines = [f"This is message {turn if turn % 3 else 'yes'}. " * 8 for turn in range(turns)]
        return len(packed(shape(lines[:turn]) for turn in range(turns))[1])

    shapes = [
        lambda lines: [{"content": line} for line in lines],
        lambda lines: [f"Instructions for call {len(lines)}", *lines],
        lambda lines: {"scratchpad": "\n".join(lines)},
        lambda lines: {f"file {at}": line for at, line in enumerate(lines)},
    ]
    assert [room(400, shape) < 20 * room(40, shape) for shape in shapes] == [True] * 4
