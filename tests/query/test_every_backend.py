"""What must hold wherever the spans are."""

from uuid import UUID, uuid4

import pytest
from langgraph.types import Command
from msgspec.structs import replace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otelbridge
from otelbridge.delivery.destinations import transport_for
from otelbridge.query import FeedbackFilter, NotFound, QueryError, RunFilter
from otelbridge.query.backends import jaeger, tempo
from otelbridge.settings import load_settings
from tests.query.conversations import (
    DAY,
    MINUTE,
    MS,
    ago,
    feedback_on,
    llm,
    run_id,
    spans_of,
    step,
    tool,
    turn,
    under_request,
)
from tests.support.agents import ask, book_trip, on_thread, pipeline, tool_loop, weather
from tests.support.model import COST, calls

AWKWARD_IDS = [
    'say "hi"',
    "back\\slash\\",
    "a.c",
    "abc",
    "a+b(c[",
    ".*",
    "会话-一",
    "007",
    "7",
    "a b&c=d%20",
    "a\nb",
    "{}",
]


@pytest.fixture
def small_replies(monkeypatch):
    monkeypatch.setattr(tempo, "_LIMIT", 20)
    for purpose in ("THREAD", "FEEDBACK", "NEWEST"):
        monkeypatch.setattr(jaeger, f"_LIMIT_FOR_{purpose}", 20)


def said(thread):
    return [each.said for each in thread.turns]


def test_a_real_conversation_comes_back(backend, model_server):
    graph, config = tool_loop(model_server.chat(), (weather, book_trip)), on_thread("t", assistant_id="travel")
    model_server.script = [calls(("weather", {"city": "Oslo"})), "Sunny.", calls(("book_trip", {"city": "Oslo"}))]
    model_server.script += ["Booked.", 500]
    with backend.instrument():
        graph.invoke(ask("Weather?"), config)
        graph.invoke({"messages": [{"role": "user", "content": "Book it"}]}, config)
        graph.invoke(Command(resume="yes"), config)
        with pytest.raises(Exception, match="overloaded"):
            graph.invoke({"messages": "More"}, config)
        model_server.chat(stop=["END"]).bind(parallel_tool_calls=False).invoke(
            "Hi", {"metadata": {"thread_id": "t", "n": 0}, "tags": ["bare"]}
        )
    backend.settle()

    thread = backend.connect().thread("t")
    assert [(each.kind, each.outcome, each.said, each.answered) for each in thread.turns] == [
        ("assistant run", "success", "Weather?", "Sunny."),
        ("assistant run", "interrupted", "Book it", None),
        ("assistant run", "success", "yes", "Booked."),
        ("assistant run", "error", "More", None),
        ("model call", "success", "Hi", "It is sunny in Paris."),
    ]
    assert (thread.errors, thread.pauses, thread.assistant_ids, thread.gaps) == (1, 1, ["travel"], [])
    assert thread.usage[:3] == (500, 100, pytest.approx(5 * COST))
    _, paused, resumed, failed, bare = thread.turns
    assert paused.interrupts == ["Book Oslo?"]
    assert resumed.root.record.link == (paused.trace.id, paused.root.span_id)
    assert "overloaded" in failed.root.error.message
    assert "Traceback" in failed.runs[-1].error.stack
    assert (bare.root.tags, bare.root.metadata["n"], bare.root.parameters["stop_sequences"]) == (["bare"], 0, ["END"])
    assert bare.root.parameters["parallel_tool_calls"] is False
    (call,) = (run for run in resumed.runs if run.run_type == "llm")
    assert [message["role"] for message in call.prompt] == [m["role"] for m in model_server.requests[3]["messages"]]
    assert [each["name"] for each in call.tools] == ["weather", "book_trip"]

    printed = backend.json("thread", "t")
    assert [trace["trace_id"] for trace in printed["traces"]] == [each.trace.id for each in thread.turns]
    runs = {run["id"]: run for run in printed["traces"][0]["runs"]}
    (found,) = (run for run in runs.values() if run["run_type"] == "tool")
    assert (found["inputs"], found["outputs"]) == ({"city": "Oslo"}, {"output": "sunny in Oslo"})
    assert runs[found["parent_id"]]["name"] == "tools"


@pytest.mark.usefixtures("small_replies")
def test_500_turns_over_weeks_and_services_come_back_whole_and_once(backend):
    starts = (
        [ago(DAY) - n * DAY // 15 for n in range(440)] + [ago(DAY // 2)] * 30 + [ago(DAY // 3) + n for n in range(30)]
    )
    turns = [turn("long", str(n), start_ns=start) for n, start in enumerate(sorted(starts))]
    backend.send([span for spans in turns[::2] for span in spans] + turn("longer"))
    backend.send([span for spans in turns[1::2] + turns[1:40:2] for span in spans], other_service=True)
    thread = backend.connect().thread("long")
    assert sorted(run.id for run in thread.runs) == sorted(run_id(span) for spans in turns for span in spans)
    assert said(thread)[:440] == [str(n) for n in range(440)]
    assert thread.gaps == []


def test_any_id_finds_its_own_thread_only(backend):
    ids = [*AWKWARD_IDS, "x" * 2000]
    backend.send([span for n, thread_id in enumerate(ids) for span in turn(thread_id, str(n))])
    reader = backend.connect(since="1d")
    assert [said(reader.thread(thread_id)) for thread_id in ids] == [[str(n)] for n in range(len(ids))]
    assert said(reader.thread(7)) == said(reader.thread("7"))


def test_threads_that_share_a_trace_stay_apart(backend):
    backend.send(
        under_request(turn("a", "one"), turn("b", "secret"), turn("a", "two", start_ns=ago(MINUTE)), turn(None))
    )
    thread = backend.connect().thread("a")
    assert said(thread) == ["one", "two"]
    (trace,) = thread.traces
    assert [span.name for span in trace.spans] == ["POST /chat", "agent", "model", "agent", "model"]
    assert "secret" not in backend.cli("thread", "a", "--json").output
    assert len(backend.connect().trace(trace.id).runs) == 8


def test_an_unknown_thread_says_what_was_searched(backend):
    backend.send(turn("t-10") + turn("abcd-10") + turn("12345678-0000-4000-8000-000000000000"))
    for unknown in ("t-1", "abcd-1", "1234"):
        message = backend.cli("thread", unknown, "--since", "2026-01-05", exit_code=1).stderr
        assert "from 2026-01-05 00:00:00 until now" in message
        assert backend.service in message or "all services in the local store" in message


def test_a_window_limits_the_turns_and_says_so(backend):
    backend.send([span for days in (9, 5, 1) for span in turn("t", str(days), start_ns=ago(days * DAY))])
    thread = backend.connect(since="7d", until="2 days ago").thread("t")
    assert said(thread) == ["5"]
    assert "Only turns from" in thread.gaps[0]
    assert said(backend.connect(since="2d").threads()[0]) == ["9", "5", "1"]


def test_ids_can_be_shortened_where_that_is_unambiguous(backend):
    thread_id, prefix = str(uuid4()), f"000{uuid4().hex[:5]}"
    ids = [UUID(prefix + uuid4().hex[8:]) for _ in range(2)]
    backend.send([span for each in ids for span in spans_of(step("agent", llm(), id=each), thread_id)])
    reader = backend.connect(since="1d")
    assert reader.thread(thread_id[:8]).id == thread_id
    assert reader.run(ids[0].hex[-8:]).id == reader.run(str(ids[0])[:13]).id == str(ids[0])
    assert reader.trace(ids[1].hex[:14]).id == reader.trace(str(ids[1]).upper()).id == ids[1].hex
    child = reader.trace(ids[1]).runs[1]
    assert reader.trace(child.id).id == reader.trace(child.id[-8:]).id == ids[1].hex
    with pytest.raises(QueryError, match="more than one run id"):
        reader.run(prefix)
    with pytest.raises(NotFound):
        reader.run(uuid4())


def test_a_finished_run_replaces_its_incomplete_copy(backend):
    shared = {"id": uuid4(), "inputs": {"input": "hi"}}
    start_ns = ago(MINUTE)
    backend.send(spans_of(step("agent", outcome="incomplete", **shared), "t", start_ns=start_ns))
    backend.send(spans_of(step("agent", outputs={"output": "done"}, **shared), "t", start_ns=start_ns))
    assert [(run.outcome, run.outputs) for run in backend.connect().thread("t").runs] == [
        ("success", {"output": "done"})
    ]
    assert not backend.connect().runs(RunFilter(outcome="incomplete"))


def test_a_turn_that_is_still_running_is_shown_as_partial(backend):
    backend.send(turn("t", "hello", llm(), tool("search"))[:-1])
    (thread,) = backend.connect().threads()
    assert [(each.outcome, len(each.runs)) for each in thread.turns] == [("incomplete", 2)]
    assert "still running" in thread.gaps[0]


@pytest.mark.usefixtures("small_replies")
def test_lists_are_newest_first_and_say_when_there_is_more(backend):
    for service in (0, 1):
        turns = (turn(f"t{n}", start_ns=ago((70 - n) * MINUTE)) for n in range(service, 60, 2))
        backend.send([span for spans in turns for span in spans], other_service=service)
    reader = backend.connect()
    threads, runs = reader.threads(limit=25), reader.runs(RunFilter(run_type="llm"), limit=45)
    assert [thread.id for thread in threads] == [f"t{n}" for n in range(59, 34, -1)]
    assert [run.thread_id for run in runs] == [f"t{n}" for n in range(59, 14, -1)]
    assert (threads.more, runs.more, reader.threads(limit=60).more) == (True, True, False)


def test_runs_are_filtered_and_added_up(backend):
    backend.send(turn("a", "x", llm(100), tool("search", fails="no", tags=("web",)), assistant_id="help", user=7))
    backend.send(turn("b", "y", llm(200, "gpt-4o", ms=3000), step("inner", llm(400, "own-model")), user="ann"))

    def names(*options):
        return sorted(f"{run['thread_id']}/{run['model'] or run['name']}" for run in backend.json("runs", *options))

    assert names("--thread=a") == names("--assistant=help") == ["a/agent", "a/gpt-4o-mini", "a/search"]
    assert names("--outcome=error") == names("--tag=web") == names("--name=search") == ["a/search"]
    assert names("--type=llm", "--metadata=user=7") == ["a/gpt-4o-mini"]
    assert names("--model=gpt-4o") == names("--min-duration=2s", "--type=llm") == ["b/gpt-4o"]
    assert names("--root", "--max-duration=500ms") == ["a/agent"]
    assert names("--since=1m") == names("--since=2200-01-01") == names("--thread=c") == []
    assert [thread["thread_id"] for thread in backend.json("threads", "--outcome=error")] == ["a"]
    totals = backend.json("runs", "--group-by=metadata.user")
    assert [(t["metadata.user"], t["runs"], t["errors"], t["input_tokens"], t["unpriced_calls"]) for t in totals] == [
        ("ann", 4, 0, 600, 1),
        ("7", 3, 1, 100, 0),
    ]


def test_feedback_is_shown_beside_its_run_and_is_no_turn(backend):
    old, new = turn("a", start_ns=ago(20 * DAY)), under_request(turn("b"))
    backend.send(old + new)
    changed = feedback_on(new[1], thread="b", score=0, time_ns=ago(6 * MINUTE), feedback_id=(same := uuid4()))
    backend.send([changed, feedback_on(new[0], "tone", label="rude", linked=False)], other_service=True)
    backend.send([feedback_on(old[1], score=0, comment="wrong city", linked=False)], other_service=True)
    backend.send([feedback_on(new[1], thread="b", score=1, feedback_id=same)], other_service=True)

    thread = backend.connect().thread("b")
    assert [[(each.key, each.score, each.label) for each in run.feedback] for run in thread.runs] == [
        [("helpful", 1, None)],
        [("tone", None, "rude")],
    ]
    assert len(thread.turns) == len(thread.traces) == 1
    assert "helpful=0 “wrong city”" in backend.cli("thread", "a").output
    for condition, expected in [("helpful=0", old[1]), ("helpful>0.5", new[1]), ("tone=rude", new[0])]:
        assert [run["id"] for run in backend.json("runs", "--feedback", condition, "--since=7d")] == [run_id(expected)]
    assert [thread["thread_id"] for thread in backend.json("threads", "--feedback=helpful<1", "--since=7d")] == ["a"]
    assert not backend.connect(since="1m").runs(RunFilter(feedback=[FeedbackFilter("helpful")]))
    assert len(backend.connect().runs(RunFilter(thread="b", feedback=[FeedbackFilter()]))) == 2


@pytest.mark.usefixtures("small_replies")
def test_feedback_is_found_among_much_feedback_on_other_runs(backend):
    mine, other = turn("mine"), turn("other")
    noise = [feedback_on(other[0], score=1, time_ns=ago(2 * MINUTE) + n * 1000 * MS) for n in range(60)]
    backend.send([*mine, *other, feedback_on(mine[0], score=0), *noise])
    assert [each.score for each in backend.connect().thread("mine").feedback] == [0]


def test_the_applications_spans_are_in_place(backend):
    inner, middle, root, http = under_request(turn("t", "x", step("outer", tool("inner"), ms=20)))
    database = replace(inner, name="SELECT", span_id=b"database", attributes={}, texts={}, end_ns=inner.end_ns + 4 * MS)
    inner = replace(inner, parent_span_id=database.span_id)
    inner.attributes["otelbridge.run.parent.id"] = run_id(middle)
    backend.send([inner, database, middle, root, http])
    trace = backend.connect().trace(run_id(inner))
    assert [(depth, span.name) for depth, span in trace.walk()] == list(
        enumerate(["POST /chat", "agent", "outer", "SELECT", "inner"])
    )
    assert [run.parent_id for run in trace.runs] == [None, run_id(root), run_id(middle)]
    assert [round(span.self_time * 1000) for span in trace.spans] == [2, 1, 16, 4, 1]


def test_spans_from_an_applications_provider(backend):
    provider = TracerProvider(resource=Resource({"service.name": backend.service}))
    provider.add_span_processor(SimpleSpanProcessor(finished := InMemorySpanExporter()))
    tracer = provider.get_tracer("app")

    def look_up(state):
        with tracer.start_as_current_span("SELECT"):
            return {"answer": weather.invoke({"city": state["question"]})}

    with otelbridge.instrument(tracer_provider=provider), tracer.start_as_current_span("POST /chat"):
        for thread, city in [("a", "Oslo"), ("b", "Rome")]:
            pipeline(look_up).invoke({"question": city}, on_thread(thread))
    transport_for(load_settings(endpoint=backend.endpoint))(
        encode_spans(finished.get_finished_spans()).SerializeToString()
    )
    backend.settle()
    (only,) = backend.connect().thread("b").turns
    assert (only.kind, only.said, only.answered) == ("graph run", "Rome", "sunny in Rome")
    assert [span.name for span in only.trace.spans] == ["POST /chat", "graph", "look_up", "SELECT", "weather"]
    assert backend.connect().run(only.runs[-1].id).parent.name == "look_up"


def test_doctor_finds_nothing_wrong(backend):
    backend.service = "otelbridge-doctor"
    report = backend.json("doctor", "--endpoint", backend.endpoint)
    assert [(check["name"], check["status"]) for check in report["checks"]] == [
        ("send", "ok"),
        ("read", "ok"),
        ("content", "ok"),
    ]
