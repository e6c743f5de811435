import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from otelbridge.evals import EvalError
from otelbridge.evals.follow import following
from otelbridge.evals.subjects import Selection
from otelbridge.query import RunFilter
from tests.query.conversations import MINUTE, ago, llm, turn
from tests.support.receiver import wait_until

STATE = Path("state.sqlite")


@contextmanager
def follower_process(backend, *arguments):
    source = [*(f"--{name}={url}" for name, url in backend.source.items()), f"--service={backend.service}"]
    command = [sys.executable, "-m", "otelbridge", "check", "--follow", "--json", "--interval=50ms", *source]
    with Path("out").open("a") as out, Path("err").open("w") as err:
        process = subprocess.Popen([*command, *arguments], stdout=out, stderr=err)
    try:
        wait_until(lambda: "Following" in Path("err").read_text() or process.poll() is not None)
        assert process.poll() is None, Path("err").read_text()
        yield process
    finally:
        process.kill()
        process.wait()


def scored():
    return [json.loads(line)["thread_id"] for line in Path("out").read_text().split("\n")[:-1]]


def now(thread):
    return turn(thread, start_ns=time.time_ns())


def follower(backend, level="turn", since="1h", lookback=3600):
    return following(STATE, backend.connect(since=since), Selection(level, RunFilter()), lookback)


def take(follower):
    subjects = follower.poll(print)
    for subject in subjects:
        follower.mark_scored(subject)
    return [subject.run.thread_id for subject in subjects]


def test_each_new_trace_is_scored_once_across_restarts(backend):
    arguments = "--max-steps=1", "--publish", f"--endpoint={backend.endpoint}"
    backend.send(turn("old"))
    with follower_process(backend, *arguments) as process:
        backend.send(now("first"))
        wait_until(scored)
        process.terminate()
        assert process.wait(60) == 0
    backend.send(now("while stopped"))
    with follower_process(backend, *arguments):
        wait_until(lambda: len(scored()) > 1)
    with follower_process(backend, *arguments, "--limit=1") as process:
        backend.send(now("after a kill"))
        assert process.wait(60) == 0

    assert scored() == ["first", "while stopped", "after a kill"]
    judged = backend.connect().threads()
    assert {each.id: len(each.feedback) for each in judged} == {"old": 0} | dict.fromkeys(scored(), 1)


def test_following_outlasts_an_outage_of_the_backend(tempo):
    with follower_process(tempo, "--limit=1", "--max-steps=0", "--fail-under=1") as process:
        tempo.server.required_headers = {"x-key": "other"}
        wait_until(lambda: "Still trying" in Path("err").read_text())
        tempo.send(now("t"))
        tempo.server.required_headers = {}
        assert process.wait(60) == 1

    assert scored() == ["t"]


def test_a_judges_own_runs_are_not_traced(local):
    Path("judges.py").write_text(
        "import langsmith, otelbridge\n"
        "otelbridge.instrument(endpoint='local')\n"
        "@langsmith.traceable\n"
        "def judge(outputs): return not langsmith.utils.tracing_is_enabled()\n"
    )
    local.send(turn("t"))
    command = [sys.executable, "-m", "otelbridge", "check", "judges:judge", "--fail-under=1"]
    environment = {k: v for k, v in os.environ.items() if k != "LANGSMITH_TRACING_V2"} | {"LANGSMITH_TRACING": "true"}

    subprocess.run(command, env=environment, check=True)

    assert len(local.connect().runs(RunFilter(root=True))) == 1


def test_a_turn_waits_for_its_root_and_for_late_spans(local):
    first, late, root = turn("t", "hi", llm(), llm())
    with follower(local) as following:
        local.send([first])
        assert take(following) == take(following) == []
        local.send([root])
        assert take(following) == []  # it began before the stretch that every poll covers

    with follower(local) as following:
        assert take(following) == []
        local.send([late])
        assert [take(following) for _ in range(3)] == [[], ["t"], []]


def test_a_sweep_finds_a_trace_that_was_delayed(local, monkeypatch):
    with follower(local) as following:
        take(following)
        local.send(turn("delayed", start_ns=ago(30 * MINUTE)))
        later = time.time_ns() + 6 * MINUTE
        monkeypatch.setattr(time, "time_ns", lambda: later)
        assert [take(following) for _ in range(3)] == [[], ["delayed"], []]


def test_a_thread_is_scored_again_when_it_gains_a_turn(local):
    with follower(local, "thread") as following:
        for _ in range(2):
            local.send(now("t"))
            assert [take(following) for _ in range(3)] == [[], ["t"], []]


def test_the_state_forgets_only_what_is_no_longer_looked_for(local, monkeypatch):
    local.send(turn("t"))
    with follower(local) as following:
        assert take(following) + take(following) == ["t"]
    later = time.time_ns() + 120 * MINUTE
    monkeypatch.setattr(time, "time_ns", lambda: later)

    for _ in range(2):
        with follower(local, since="1w") as following:
            assert take(following) + take(following) == []
    with closing(sqlite3.connect(STATE)) as state:
        assert state.execute("SELECT * FROM scored").fetchall() == []


def test_two_followers_cannot_share_a_state(local):
    with follower_process(local, f"--state={STATE}"):
        assert "already following" in local.cli("check", "--follow", f"--state={STATE}", exit_code=1).stderr


def test_a_newer_state_is_left_untouched(local):
    with closing(sqlite3.connect(STATE)) as state:
        state.execute("PRAGMA user_version = 2")
    before = STATE.read_bytes()

    with pytest.raises(EvalError, match="upgrade"), follower(local):
        pass
    assert STATE.read_bytes() == before
