"""Trees, turns and content, which are the same on every backend."""

import io
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from rich.cells import cell_len
from rich.console import Console

from otelbridge.query import QueryError, Trace, connect, dialogue, find
from otelbridge.query.terminal import print_thread
from otelbridge.query.threads import turns_of
from otelbridge.query.window import window_of
from otelbridge.storage.local_record import Record
from tests.query.conversations import feedback_on, llm, run_id, spans_of, step, tool, turn, under_request

JSON = st.recursive(
    st.none() | st.integers(0, 3) | st.sampled_from(["", "user", "text", "ai"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["messages", "role", "parts", "content", "type", "input", "output"]), inner)
    ),
)


def genai(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def test_a_wrapper_and_its_other_steps_take_the_thread_below_them(local):
    local.send(spans_of(step("wrapper", step("before"), step("graph", llm(), metadata={"thread_id": "t"}))))
    (only,) = connect().thread("t").turns
    assert [run.name for run in only.runs] == ["wrapper", "before", "graph", "model"]


def test_a_batch_over_two_threads_belongs_to_neither(local):
    local.send(spans_of(step("batch", *(step(name, llm(), metadata={"thread_id": name}) for name in "ab"), step("c"))))
    thread = connect().thread("a")
    assert ([run.name for run in thread.runs], thread.turns[0].outcome, thread.gaps) == (["a", "model"], "success", [])


def test_a_thread_called_from_within_another_is_left_out_of_it(local):
    local.send(spans_of(step("outer", step("inner", llm(), metadata={"thread_id": "b"}), tool("after")), "a"))
    assert [[run.name for run in connect().thread(name).turns[0].runs] for name in "ab"] == [
        ["outer", "after"],
        ["inner", "model"],
    ]


def test_a_run_finds_its_parent_across_a_span_that_is_absent(local):
    child, root = turn("t")
    child.parent_span_id, child.attributes["otelbridge.run.parent.id"] = b"absent!!", run_id(root)
    local.send([child, root])
    thread = connect().thread("t")
    assert ([depth for depth, _ in thread.turns[0].walk()], thread.notices) == ([0, 1], [])


def test_a_run_that_was_traced_and_imported_is_one_turn(local):
    local.send((spans := turn("t")) + under_request(spans))
    assert len(connect().thread("t").turns) == 1


@given(
    st.lists(
        st.tuples(*[st.integers(0, 7)] * 2, st.sampled_from([None, "a", "b"]), *[st.booleans()] * 2),
        min_size=1,
        max_size=7,
    )
)
def test_any_tangle_of_parents_gives_each_run_one_turn(shapes):
    records = []
    for number, (parent, parent_run, thread, is_run, is_root) in enumerate(shapes):
        attributes = {"otelbridge.run.id": f"r{number}", "otelbridge.thread.id": thread, "otelbridge.run.root": is_root}
        attributes |= {"otelbridge.run.parent.id": f"r{parent_run}"} if parent_run % 2 and not is_root else {}
        records.append(Record("t", str(number), str(parent), "", number, 9, "", attributes if is_run else {}))
    whole, part = (Trace(records, lambda _: None, thread) for thread in (None, "a"))
    assert len(whole.spans) == len(records)
    assert {run.thread_id for run in part.runs} <= {"a"}
    for trace in (whole, part):
        assert sorted(run.id for each in turns_of([trace]) for run in each.runs) == sorted(r.id for r in trace.runs)
        find(trace)


def test_a_very_deep_trace(local):
    (span,) = spans_of(step("level"), "t")
    root = span.attributes.pop("otelbridge.run.root")
    spans = [replace(span, span_id=(n + 1).to_bytes(8), parent_span_id=n.to_bytes(8)) for n in range(2000)]
    for n, each in enumerate(spans):
        each.attributes = span.attributes | {"otelbridge.run.root": root and n == 0}
        each.texts = span.texts | {"otelbridge.run.id": b"%d" % n}
    local.send(spans)
    assert local.cli("thread", "t", "--tree").output.count("─ level") == 1999
    local.cli("diff", span.trace_id.hex(), span.trace_id.hex())


def test_cut_content_is_marked_unless_the_content_store_has_it(new_jaeger, monkeypatch, tmp_path):
    from langchain_core.runnables import RunnableLambda

    text = "many words " * 20_000
    monkeypatch.setenv("OTELBRIDGE_CONTENT_STORE", str(tmp_path / "content"))
    with new_jaeger.instrument():
        RunnableLambda(len).invoke(text)
    (run,) = new_jaeger.connect().runs()
    assert (run.inputs, run.inputs_state) == ({"input": text}, "whole")
    assert text in new_jaeger.cli("run", run.id).output
    monkeypatch.delenv("OTELBRIDGE_CONTENT_STORE")
    assert "Inputs  cut" in new_jaeger.cli("run", run.id).output


def test_trace_text_is_never_markup_or_an_escape(local):
    nasty = "[red]\x1b]0;x\x07\x9b2J\u202e:smile:\r"
    spans = turn(
        nasty, nasty, llm(text=nasty, model=nasty), tool(nasty, {nasty: nasty}, fails=nasty), assistant_id=nasty
    )
    local.send([*spans, feedback_on(spans[0], nasty, label=nasty, comment=nasty)])
    first, second = run_id(spans[0]), run_id(spans[1])
    commands = [["threads"], ["thread", nasty, "--tree"], ["runs"], ["runs", "--group-by=name"], ["trace", first]]
    for command in [*commands, ["run", first], ["run", second], ["diff", first, first]]:
        assert "[red]\\x1b]0;x\\x07\\x9b2J\\u202e:smile:" in local.cli(*command).output
        assert not set(local.cli(*command).output + local.cli(*command, "--json").output) & set("\x1b\x07\x9b\r")
    assert local.json("thread", nasty)["turns"][0]["said"] == nasty


def test_a_thread_fits_a_narrow_terminal(local):
    local.send(turn("t", "天气怎么样 " * 30 + "x" * 200, tool("a_tool_with_a_rather_long_name" * 3), llm()))
    console = Console(file=io.StringIO(), width=80)
    print_thread(connect().thread("t"), trees=True, console=console)
    assert max(map(cell_len, console.file.getvalue().splitlines())) == 80
    assert console.file.getvalue().count("天气怎么样") == 60


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"messages": [genai("user", "old"), genai("assistant", "reply"), genai("user", "hi")]}, "hi"),
        ({"messages": [["system", "be nice"], ["human", "hi"]]}, "hi"),
        ({"messages": ["user", "hi"]}, "hi"),
        ({"messages": ["hi"]}, "hi"),
        ({"messages": {"type": "human", "content": "hi"}}, "hi"),
        (
            {"input": [{"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "image_url"}]}]},
            "hi\n[image]",
        ),
        ({"question": "hi", "user": 7}, "hi"),
        ({"request": {"messages": [["user", "hi"]]}}, "hi"),
        ({"topic": "cats"}, "cats"),
        ({"input": {"resume": False, "goto": []}}, "false"),
        ({"a": 1, "b": 2}, '{"a": 1, "b": 2}'),
        ({}, None),
    ],
)
def test_what_was_said(inputs, expected):
    assert dialogue.said(inputs) == expected


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [
        ({"messages": [genai("user", "hi"), genai("assistant", "hello")]}, "hello"),
        ({"messages": [genai("assistant", "an earlier answer"), genai("user", "hi")]}, None),
        ({"messages": [genai("user", "hi")], "answer": "hello"}, "hello"),
        ({"messages": [genai("user", "hi"), {"role": "assistant", "parts": []}, genai("tool", "direct")]}, "direct"),
        ({"output": genai("assistant", "hello")}, "hello"),
        ({"topic": "cats", "joke": "meow"}, "meow"),
        ({"output": 0}, "0"),
        ({"output": None}, None),
    ],
)
def test_what_was_answered(outputs, expected):
    assert dialogue.answered(outputs, {"topic": "cats"}, paused=False) == expected


@given(JSON)
def test_any_content_gives_text_or_nothing(value):
    assert {type(dialogue.said(value)), type(dialogue.answered(value, value, paused=False))} <= {str, type(None)}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("15m", 900),
        ("1h30m", 5400),
        ("2 Days ago", 172_800),
        ("an hour ago", 3600),
        ("last week", 604_800),
        ("now-6h", 21_600),
        ("last 3 days", 259_200),
    ],
)
def test_times_ago(text, seconds):
    earliest = window_of(timedelta(seconds=seconds), None)
    assert earliest <= window_of(text, None) <= window_of(timedelta(seconds=seconds), None)


@pytest.mark.parametrize(
    "text", ["2026-03-01T14:30:00Z", "2026-03-01 15:30+01:00", "1772375400", "1772375400000", "2026-03-01 14:30 UTC"]
)
def test_exact_times(text):
    assert window_of(text, None).since_ns == 1772375400 * 10**9


def test_days_are_local_and_count_to_their_end():
    assert window_of("2026-03-01", "2026/03/01") == window_of(datetime(2026, 3, 1), "2026-03-02 00:00")
    assert window_of("yesterday", "yesterday") == window_of("yesterday 0:00", "today 00:00")


@pytest.mark.parametrize("text", ["soon", "15", "3 parsecs", "2026-13-01", "25:00", "9" * 400 + "d"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(QueryError, match="is not a time such as"):
        window_of(text, None)


def test_an_empty_list_of_threads_points_to_runs_without_one(local):
    assert "runs --root" not in local.cli("threads").stderr
    local.send(turn(None))
    assert "runs --root" in local.cli("threads").stderr
