"""Error text, times, JSON and the reader."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelbridge.sources.langsmith.errors import read_error, without_text
from otelbridge.sources.langsmith.json_text import BadRecord, CutShort, end_of_value
from otelbridge.sources.langsmith.multipart import multipart_items
from otelbridge.sources.langsmith.reader import Reader
from otelbridge.sources.langsmith.records import Record, merged, metadata_of
from otelbridge.sources.langsmith.times import nanoseconds
from tests.sidecar.harness import MULTIPART, multipart, patch, post, run

FRAMES = 'Traceback (most recent call last):\n\n\n  File "app.py", line 1, in step\n    go()\n\n\n'
JS_FRAMES = "\n    at step (file:///app.js:1:1)\n    at main (file:///app.js:9:1)"
JS_PAUSE = json.dumps([{"id": "1", "value": {"ok": None}}], indent=2)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        (f"ValueError('bad (very)'){FRAMES}ValueError: bad (very)", "ValueError", "bad (very)"),
        (f"OSError(2, 'gone')\n\n{FRAMES}", "OSError", "2, 'gone'"),
        ("TimeoutError()", "TimeoutError", ""),
        (
            f"1 error for M\nx\n{FRAMES}pydantic.ValidationError: 1 error for M\nx",
            "ValidationError",
            "1 error for M\nx",
        ),
        (f"ValueError('GraphInterrupt(())'){FRAMES}", "ValueError", "GraphInterrupt(())"),
        (f"KeyError('k'){FRAMES}GraphInterrupt: earlier\n\n{FRAMES}KeyError: 'k'", "KeyError", "k"),
        ("httpx.ReadError: reset", "ReadError", "reset"),
        ("TypeError: x is not a function", "TypeError", "x is not a function"),
        (f"one\n\ntwo\n\nRangeError: one\n\ntwo{JS_FRAMES}", "RangeError", "one\n\ntwo"),
        (f"GraphInterrupt: no\n\nError: GraphInterrupt: no{JS_FRAMES}", "Error", "GraphInterrupt: no"),
        ("Note: the order was not found", "_OTHER", "Note: the order was not found"),
    ],
)
def test_failures(text, kind, message):
    ending = read_error(text)
    assert (ending.outcome, ending.failure[:2]) == ("error", (kind, message))
    assert read_error(without_text(ending)).failure[:2] == (kind, "")


@pytest.mark.parametrize(
    ("text", "outcome", "interrupts"),
    [
        (f"GraphInterrupt((Interrupt(value={{'a': (1,)}}, id='1'),)){FRAMES}", "interrupted", [{"a": [1]}]),
        ("GraphInterrupt([Interrupt(value=Ask(x=1)), Interrupt(value=None)])", "interrupted", ["Ask(x=1)", None]),
        (f"{JS_PAUSE}\n\nGraphInterrupt: {JS_PAUSE}{JS_FRAMES}", "interrupted", [{"ok": None}]),
        (f"GraphInterrupt: {JS_PAUSE}", "interrupted", [{"ok": None}]),
        (f"ParentCommand(Command(graph='__parent__', goto='b')){FRAMES}", "success", None),
        (f"\n\nParentCommand{JS_FRAMES}", "success", None),
        (f"langgraph.errors.GraphInterrupt: {JS_PAUSE}", "interrupted", [{"ok": None}]),
        ("CancelledError()", "cancelled", None),
        (f"GeneratorExit()\n\n{FRAMES}", "cancelled", None),
        ("AbortError: This operation was aborted", "cancelled", None),
        ("Cancelled", "cancelled", None),
    ],
)
def test_control_flow(text, outcome, interrupts):
    assert read_error(text) == (outcome, None, interrupts)
    assert read_error(without_text(read_error(text))) == (outcome, None, None)


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-04-29T00:49:12.09Z", "2024-04-29 00:49:12.090000+00:00", "2024-04-29T00:49:12.090000"),
        *("2024-04-29T02:49:12.090000000+02:00", "2024-04-29 00:49:12.090 UTC", " 1714351752090 "),
        *(1714351752.09, 1714351752090, 1714351752090.0, 1714351752090000, 1714351752090000000),
    ],
)
def test_times(spelling):
    assert nanoseconds(spelling) == 1714351752090000000


@pytest.mark.parametrize("spelling", ["01/02/2024 10:00", 45411.03, float("nan"), True, "9999-01-01T00:00:00Z"])
def test_what_is_not_surely_a_time_is_refused(spelling):
    with pytest.raises(ValueError):  # noqa: PT011
        nanoseconds(spelling)


_TRICKY = st.sampled_from(["a" * 900, "天" * 400, '"messages":[{', "},{", "\\"])
_ITEMS = st.one_of(st.fixed_dictionaries({"content": _TRICKY}), _TRICKY, st.just({"messages": [{}]}))
_HISTORIES = st.fixed_dictionaries({"messages": st.lists(_ITEMS, max_size=12) | st.lists(st.lists(_ITEMS), max_size=2)})


@given(st.lists(st.lists(_HISTORIES, max_size=3), max_size=5), st.sampled_from([(",", ":"), (", ", ": ")]))
def test_remembering_messages_never_changes_what_is_read(documents, separators):
    reader = Reader()
    for document in documents:
        raw = json.dumps(document, separators=separators, ensure_ascii=False).encode()
        assert reader.read(raw).value == json.loads(raw)


def test_a_repeated_history_is_decoded_once():
    reader, history = Reader(), [{"content": f"{number} " * 2000} for number in range(50)]
    first = reader.read(json.dumps({"messages": history[:-1]}).encode())
    second = reader.read(json.dumps({"state": {"messages": history}}).encode())
    assert second.value["state"]["messages"][20] is first.value["messages"][20]
    assert second.new_bytes < first.new_bytes / 20


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.integers(0, 40)), max_size=12))
def test_a_history_that_grows_shrinks_or_is_edited_is_read_as_it_is(versions):
    reader = Reader()
    for start, stop, edited in versions:
        document = {"messages": [{"content": "edited" if n == edited else f"{n:100}"} for n in range(start, stop)]}
        assert reader.read(json.dumps(document).encode()).value == document


def test_a_history_of_many_megabytes_is_decoded_once():
    reader, history = Reader(), [{"content": f"{number:10000}"} for number in range(1000)]
    first = reader.read(json.dumps({"messages": history[:-1]}).encode())
    reader.read(b"{}")
    second = reader.read(json.dumps({"messages": history}).encode())
    assert second.value["messages"][20] is first.value["messages"][20]


@pytest.mark.parametrize("value", [b'{"a": ["}", {}]}', b'"\xe5\xa4\xa9"', b'{"a": NaN}', b'["\\ud800"]', b'["\xff"]'])
@pytest.mark.parametrize("after", [b"", b",{}]", b"{}"])
def test_where_a_value_ends(value, after):
    assert end_of_value(b"[1, " + value + after, 4) == 4 + len(value)
    for length in range(1, len(value)):
        with pytest.raises(CutShort):
            end_of_value(value[:length], 0)


def test_a_broken_value_is_not_taken_for_one_that_is_cut_short():
    with pytest.raises(BadRecord, match="not valid JSON"):
        end_of_value(b'{"a" 1}' + b" " * 100, 0)


_METADATA = st.dictionaries(st.sampled_from("abc"), st.none() | st.integers(0, 2))
_EXTRAS = st.fixed_dictionaries({"metadata": _METADATA}, optional={"tool_call_id": st.sampled_from("xy")})


@given(_EXTRAS, _EXTRAS)
def test_a_post_and_its_patch_say_the_same_in_one_body_as_in_two(earlier, later):
    def read(*bodies):
        items = [item for body in bodies for item in multipart_items(multipart(body), MULTIPART)]
        fields = merged([Record.of(item.read(Reader(), []).value) for item in items]).fields
        return fields["extra"], list(metadata_of(fields))

    step = run()
    start, end = post(step | {"extra": earlier}), patch(step | {"extra": later})
    assert read([start, end]) == read([start], [end])
