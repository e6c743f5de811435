"""The traps of Jaeger and Tempo, and getting through to them."""

import re
import shlex
from pathlib import Path
from uuid import uuid4

import pytest
import trustme

from otelbridge.query import NotFound, QueryError, RunFilter, connect
from otelbridge.query.backends import jaeger as jaeger_reader
from otelbridge.query.backends import tempo as tempo_reader
from tests.query.conftest import Backend
from tests.query.conversations import DAY, MINUTE, ago, feedback_on, request_of, turn
from tests.query.stand_ins import Tempo
from tests.query.test_every_backend import AWKWARD_IDS
from tests.support.backends import jaeger
from tests.support.ports import free_port
from tests.support.traceql import check_traceql


def test_a_jaeger_that_ignores_the_filter_shows_no_other_thread(new_jaeger):
    new_jaeger.server.ignores_attributes = True
    new_jaeger.send(turn("mine", "a") + turn("theirs", "b"))
    assert [each.said for each in new_jaeger.connect().thread("mine").turns] == ["a"]
    with pytest.raises(NotFound):
        new_jaeger.connect().thread("nobody's")


def test_elasticsearch_reads_values_as_patterns_and_refuses_all_time(new_jaeger):
    new_jaeger.server.is_on_elasticsearch = True
    new_jaeger.send([span for thread_id in AWKWARD_IDS for span in turn(thread_id, thread_id)])
    for thread_id in AWKWARD_IDS:
        thread = new_jaeger.connect().thread(thread_id)
        assert [each.said for each in thread.turns] == [thread_id]
        assert "refused a search over all time" in thread.notices[0]


def test_services_without_runs_are_not_downloaded(new_jaeger):
    (foreign, _) = turn(None)
    foreign.attributes, foreign.texts = {}, {}
    new_jaeger.send([foreign], other_service=True)
    new_jaeger.send(turn("t"))
    assert len(connect(**new_jaeger.source).runs()) == 2
    searches = [query for path, query in new_jaeger.server.requests if path == "/api/v3/traces"]
    assert {query["query.serviceName"] for query in searches if "query.attributes" not in query} == {new_jaeger.service}


@pytest.mark.backends
def test_a_memory_store_that_holds_fewer_traces_than_are_asked_for(memory, monkeypatch):
    monkeypatch.setattr(jaeger_reader, "_LIMIT_FOR_THREAD", 1_000_000)
    backend = Backend(memory.http, {"jaeger": memory.query})
    backend.send(turn("t"))
    assert len(backend.connect().thread("t").turns) == 1


@pytest.mark.backends
def test_a_wrong_port_is_not_taken_for_an_unknown_trace(tmp_path):
    with jaeger(tmp_path) as server:
        with pytest.raises(QueryError, match="localhost:16686"):
            connect(jaeger=server.http).trace(uuid4())
        with pytest.raises(QueryError, match="localhost:3200"):
            connect(tempo=server.query).thread("t")
        with pytest.raises(NotFound, match="no service"):
            connect(jaeger=server.query).thread("t")


def test_tempo_is_searched_back_for_as_long_as_turns_keep_coming(tempo):
    tempo.server.max_limit = 100
    tempo.send([span for days in (200, 140, 70, 1) for span in turn("t", start_ns=ago(days * DAY))])
    thread = tempo.connect().thread("t")
    assert (len(thread.turns), thread.notices, thread.gaps) == (
        4,
        ["Tempo's search leaves out the last 30 seconds."],
        [],
    )


def test_what_tempo_leaves_out_is_said(tempo):
    def cut(span):
        for attribute in span.proto.attributes:
            if attribute.value.string_value:
                attribute.value.string_value = attribute.value.string_value[:2048]
        return span

    tempo.server.on_arrival, tempo.server.is_partial, tempo.server.unfinished_jobs = cut, True, 1
    tempo.send(turn("t", "word " * 1000))
    thread = tempo.connect().thread("t")
    assert [run.inputs_state for run in thread.runs] == ["cut", "cut"]
    for expected in ("did not finish a search", "only part of trace", "max_attribute_bytes"):
        assert expected in " ".join(thread.gaps)
        assert expected in tempo.cli("thread", "t").output
    assert len(tempo.connect().runs()[0].trace.gaps) == 2


@pytest.mark.backends
def test_every_query_is_traceql(tempo, monkeypatch):
    monkeypatch.setattr(tempo_reader, "_LIMIT", 2)
    spans = turn("t")
    tempo.send(spans + [feedback_on(spans[0], score=1, time_ns=ago(n * MINUTE)) for n in range(1, 4)])
    reader = tempo.connect(since="1d")
    assert len(reader.thread("t").feedback) == 3
    assert reader.trace(reader.run(reader.runs()[0].id[-8:]).trace.id[-8:])
    for text in [*AWKWARD_IDS, "abcdef12", "\x00\t\r\x7f"]:
        assert not reader.runs(RunFilter(thread=text))
        assert not reader.runs(RunFilter(name=text, assistant=text, run_type="llm", outcome="error"))
    check_traceql(tempo.server.queries)


@pytest.mark.backends
def test_the_manuals_recipes_are_traceql():
    manual = (Path(__file__).parents[2] / "docs" / "querying.md").read_text()
    blocks = re.findall(r"```traceql\n(.*?)```", manual, re.DOTALL)
    check_traceql(line for block in blocks for line in block.splitlines() if line.startswith("{"))


def test_the_manuals_examples_run(local, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "querying.md").read_text()
    local.send(turn("t-1", "Where is my order?"))
    commands = re.findall(r"^otelbridge ((?:threads|runs|thread t-1)\b.*?)(?:  +#.*)?$", manual, re.MULTILINE)
    assert len(commands) > 5
    for command in commands:
        local.cli(*shlex.split(command))
    (example,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    exec(example, {})
    assert "Where is my order?" in capsys.readouterr().out


def test_credentials_and_tenants_are_sent_and_never_shown(tempo, monkeypatch):
    tempo.send(turn("t"))
    tempo.server.required_headers = {"authorization": "Bearer opensesame==", "x-scope-orgid": "a|b"}
    assert tempo.json("thread", "t", "--header", "Authorization: Bearer opensesame==", "--tenant", "a|b")["traces"]
    monkeypatch.setenv("OTELBRIDGE_QUERY_HEADERS", "authorization=Bearer%20opensesame==")
    assert tempo.connect(tenant="a|b").thread("t")
    refusal = tempo.cli("thread", "t", exit_code=1).stderr
    assert "HTTP 401" in refusal
    assert "--tenant" in refusal
    assert "opensesame" not in refusal


def test_a_password_in_the_url_is_basic_auth(new_jaeger):
    new_jaeger.send(turn("t"))
    new_jaeger.server.required_headers = {"authorization": "Basic YW5uOnBAc3M="}
    reader = connect(jaeger=new_jaeger.server.url.replace("//", "//ann:p%40ss@") + "/")
    (trace,) = reader.thread("t").traces
    assert (reader.backend.name, trace.url) == (
        f"Jaeger at {new_jaeger.endpoint}",
        f"{new_jaeger.endpoint}/trace/{trace.id}",
    )


def test_mutual_tls(tmp_path):
    authority = trustme.CA()
    client = authority.issue_cert("client")
    files = {
        "ca-cert": authority.cert_pem,
        "client-cert": client.cert_chain_pems[0],
        "client-key": client.private_key_pem,
    }
    for name, pem in files.items():
        pem.write_to_path(tmp_path / name)
    with Tempo(tls=authority) as server:
        backend = Backend(source={"tempo": server.url})
        server.take(request_of(turn("t"), backend.service))
        assert backend.json("thread", "t", *(f"--{name}={tmp_path / name}" for name in files))["traces"]
        assert "TLS" in backend.cli("thread", "t", exit_code=1).stderr


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"jaeger": "127.0.0.1:{port}"}, "cannot reach Jaeger at http://127.0.0.1"),
        ({"jaeger": "ftp://127.0.0.1"}, "not an http(s) URL"),
        ({"tempo": ""}, "not an http(s) URL"),
        ({"jaeger": "127.0.0.1:{port}", "tempo": "127.0.0.1:{port}"}, "not both"),
    ],
)
def test_a_bad_source_is_explained(source, expected):
    backend = Backend(source={name: url.format(port=free_port()) for name, url in source.items()})
    assert expected in backend.cli("threads", exit_code=1).stderr
