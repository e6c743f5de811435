import dataclasses
import multiprocessing
import sqlite3
import threading
from contextlib import closing
from random import Random

import pytest
from msgspec.structs import replace

from otelbridge.query import NotFound, QueryError, connect
from otelbridge.settings import load_settings
from otelbridge.storage.local_database import StoreError
from otelbridge.storage.local_store import write_spans
from tests.query.conversations import DAY, MINUTE, ago, request_of, spans_of, step, turn, under_request

CAP = 2**20


def write(spans, **settings):
    write_spans(dataclasses.replace(load_settings(endpoint="local"), **settings), request_of(spans))


def bulky(thread, minute):
    return turn(thread, Random(minute).randbytes(5000).hex(), start_ns=ago(DAY) + minute * MINUTE)


def size_of(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


def test_reading_creates_nothing(data_dir):
    with pytest.raises(NotFound, match="which is empty"):
        connect().thread("t")
    assert not data_dir.exists()


def test_writing_twice_adds_nothing_and_an_incomplete_copy_does_not_win(data_dir):
    spans = turn("t")
    write(spans)
    write(spans)
    write([replace(spans[1], attributes=spans[1].attributes | {"otelbridge.run.outcome": "incomplete"})])
    with closing(sqlite3.connect(data_dir / "store.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM spans").fetchone() == (2,)
    assert connect().thread("t").turns[0].outcome == "success"
    assert {path.stat().st_mode & 0o077 for path in [data_dir, *data_dir.iterdir()]} == {0}


def test_values_of_any_size_are_whole():
    text = "长" * 3_000_000
    write(spans_of(step("big", inputs={"input": text}), "t", settings=load_settings(endpoint="local")))
    (run,) = connect().thread("t").runs
    assert (run.inputs, run.inputs_state) == ({"input": text}, "whole")


def test_the_cap_removes_the_oldest_threads_whole_and_says_so(data_dir, caplog):
    for minute in range(90):
        write(bulky("active" if minute % 15 == 0 else f"t{minute // 3}", minute), store_bytes=CAP)
        assert size_of(data_dir) <= CAP
    turns = {thread.id: len(thread.turns) for thread in connect().threads() if not thread.gaps}
    kept = sorted(int(name[1:]) for name in turns.keys() - {"active"})
    assert 0 < kept[0] < 28
    assert turns == {"active": 6} | {f"t{n}": 2 if n % 5 == 0 else 3 for n in range(kept[0], 30)}
    assert "removed the oldest threads" in caplog.text
    with pytest.raises(NotFound, match=r"removed .* OTELBRIDGE_STORE_MB"):
        connect().thread("t1")


def test_one_endless_thread_loses_its_oldest_turns(data_dir):
    turns = [bulky("t", minute) for minute in range(80)]
    for spans in turns:
        write(spans, store_bytes=CAP)
    thread = connect().thread("t")
    assert size_of(data_dir) <= CAP
    assert [trace.id for trace in thread.traces] == [spans[0].trace_id.hex() for spans in turns[-len(thread.turns) :]]
    assert "were removed" in thread.gaps[0]


def test_traces_without_a_thread_are_removed_but_not_from_under_a_thread(data_dir):
    write(under_request(bulky("kept", 0), bulky("removed", 1)), store_bytes=CAP)
    write(bulky("kept", 500), store_bytes=CAP)
    for minute in range(2, 80):
        write(bulky(None, minute), store_bytes=CAP)
    assert size_of(data_dir) <= CAP
    (thread,) = connect().threads()
    assert (thread.id, [len(trace.spans) for trace in thread.traces]) == ("kept", [3, 2])


def test_a_newer_format_is_left_alone(data_dir):
    write(turn("t"))
    with closing(sqlite3.connect(path := data_dir / "store.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="newer otelbridge"):
        write(turn("t"))
    with pytest.raises(QueryError, match="newer otelbridge"):
        connect().thread("t")
    assert path.read_bytes() == before


def test_a_damaged_file_is_named(local, data_dir):
    data_dir.mkdir()
    (data_dir / "store.sqlite").write_text("not a database, " * 100)
    assert "store.sqlite): file is not a database" in local.cli("threads", exit_code=1).stderr


def write_turns(count):
    for _ in range(count):
        write(turn("shared"))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_forked_during_writes_can_write_while_others_read():
    writer = threading.Thread(target=write_turns, args=(60,))
    writer.start()
    children = [multiprocessing.get_context("fork").Process(target=write_turns, args=(20,)) for _ in range(4)]
    for child in children:
        child.start()
    while any(each.is_alive() for each in [writer, *children]):
        assert all(len(each.runs) == 2 for thread in connect().threads() for each in thread.turns)
    assert [child.exitcode for child in children] == [0] * 4
    assert len(connect().thread("shared").turns) == 140
