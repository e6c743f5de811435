"""A copy shows a value as it was when it was taken, however the application has edited it before or since."""

import copy
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, BaseMessage

from otelbridge.prefixes import shared_length
from otelbridge.sources.inprocess import long_lists, patches
from otelbridge.sources.inprocess.snapshot import Snapshots

ASSIGNMENT = "langchain_core.messages.base:BaseMessage.__setattr__"


def message(number):
    calls = [{"name": "read", "args": {"page": [number]}, "id": f"call-{number}"}]
    return AIMessage([{"type": "text", "text": f"step {number}"}], tool_calls=calls)


def outgrow_the_log(history, index):
    history[index].name = "renamed"
    for _ in range(long_lists._LONGEST_LOG + 2):
        history[-1].name = "other"


EDITS = {
    "content assigned": lambda history, index: setattr(history[index], "content", "edited"),
    "name assigned": lambda history, index: setattr(history[index], "name", "edited"),
    "content block": lambda history, index: history[index].content[0].update(text="edited"),
    "tool argument": lambda history, index: history[index].tool_calls[0]["args"]["page"].append(0),
    "empty container": lambda history, index: history[index].additional_kwargs.update(note="edited"),
    "replaced": lambda history, index: history.__setitem__(index, message(-1)),
    "removed": lambda history, index: history.pop(index),
    "inserted": lambda history, index: history.insert(index, message(-1)),
    "another kind inserted": lambda history, index: history.insert(index, ("user", "edited")),
    "before many assignments": outgrow_the_log,
}


@pytest.fixture
def logged_assignments():
    with ExitStack() as undo:
        patches.replace(ASSIGNMENT, long_lists.around_message_assignment, None, undo)
        yield


@pytest.mark.usefixtures("logged_assignments")
@pytest.mark.parametrize("index", [0, 3, 57])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_anywhere_in_a_long_history_shows_from_then_on_only(edit, index):
    snapshots, history = Snapshots(), []
    for number in range(60):
        history.append(message(number))
        before = snapshots.of(history)
    as_it_was = copy.deepcopy(before)

    EDITS[edit](history, index)

    assert snapshots.of(history) == Snapshots().of(history) != as_it_was
    assert before == as_it_was


def test_an_inherited_method_is_inherited_again_once_its_patch_is_undone():
    with ExitStack() as undo:
        patches.replace(ASSIGNMENT, long_lists.around_message_assignment, None, undo)
        assert "__setattr__" in vars(BaseMessage)
    assert "__setattr__" not in vars(BaseMessage)


@given(st.integers(0, 700), st.lists(st.booleans()), st.lists(st.booleans()), st.integers(0, 3), st.integers(0, 3))
def test_the_shared_length_is_that_of_an_item_by_item_comparison(common, old, new, old_start, new_start):
    old, new = [None] * (old_start + common) + old, [None] * (new_start + common) + new
    pairs = list(zip(old[old_start:], new[new_start:], strict=False))
    expected = next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))

    assert shared_length(old, new, old_start, new_start) == expected
