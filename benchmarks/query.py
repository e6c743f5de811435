"""How fast threads come back: `python -m benchmarks.query [store] [jaeger] [commands] [scaling] [help]`.

Times are CPU seconds of the reading process, the best of several tries. Jaeger's and the stand-in's own work is left
out, which makes every ratio stricter than it is on the clock.
"""

import gc
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import urllib3
from msgspec.structs import replace

import otelbridge
from otelbridge.cli.reading import seldom_collecting
from otelbridge.delivery.destinations import transport_for
from otelbridge.query import find
from otelbridge.query.as_json import encode, thread_json
from otelbridge.settings import load_settings
from tests.query.conversations import DAY, MS, ago, llm, request_of, run_id, step, tool, turn
from tests.query.stand_ins import Tempo
from tests.support.backends import jaeger

SPANS_PER_TURN = 10


def agent_turn(thread, number, start_ns):
    """Three model calls and two tool calls, with about 5 KB of text."""
    text = f"question {number} " + "lorem ipsum " * 25
    model = step("agent", llm(text=text))
    return turn(
        thread,
        text,
        model,
        step("tools", tool("a", {"n": number}), tool("b", {"n": text})),
        model,
        model,
        start_ns=start_ns,
    )


def conversation(thread, turns):
    return [span for n in range(turns) for span in agent_turn(thread, n, ago(DAY) + n * DAY // turns)]


def other_threads(spans):
    """Threads of five turns. One turn is copied under new ids, which is quicker than mapping each."""
    template, turns = agent_turn("", 0, start := ago(DAY)), spans // SPANS_PER_TURN
    for n in range(turns):
        trace_id, shift = uuid4().bytes, n * DAY // turns // MS * MS
        for span in template:
            attributes = span.attributes | {"otelbridge.thread.id": f"other-{n // 5}"}
            texts = span.texts | {"otelbridge.run.id": str(uuid4()).encode()}
            times = {"start_ns": max(span.start_ns, start) + shift, "end_ns": span.end_ns + shift}
            yield replace(span, trace_id=trace_id, attributes=attributes, texts=texts, **times)


def fill(endpoint, thread, others):
    """The thread's spans are spread among the others, as they would be."""
    send, batch, rest = transport_for(load_settings(endpoint=endpoint)), [], thread[::-1]
    for count, span in enumerate(other_threads(others), 1):
        batch.append(span)
        if rest and count % max(others // len(thread), 1) == 0:
            batch.append(rest.pop())
        if len(batch) >= 1000:
            assert send(request_of(batch)).verdict.name == "ACCEPTED"
            batch.clear()
    batch += rest
    for start in range(0, len(batch), 1000):
        assert send(request_of(batch[start : start + 1000])).verdict.name == "ACCEPTED"


@contextmanager
def backend(kind):
    """Yields the endpoint to write to, and the arguments of `connect`."""
    with tempfile.TemporaryDirectory() as directory:
        os.environ |= {"OTELBRIDGE_DATA_DIR": directory, "OTELBRIDGE_STORE_MB": "100000"}
        if kind == "local":
            yield "local", {}
        elif kind == "tempo stand-in":
            with Tempo() as server:
                yield server.url, {"tempo": server.url}
        else:
            with jaeger(Path(directory), kind.removeprefix("jaeger ")) as server:
                yield server.http, {"jaeger": server.query}


def best(action, tries=7):
    times = []
    for _ in range(tries):
        gc.collect()
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return min(times)


def best_process(*command, tries=3):
    times = []
    for _ in range(tries):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(times)


def cli(*arguments, **options):
    return best_process(Path(sys.executable).with_name("otelbridge"), *arguments, **options)


def store():
    times = []
    for spans in (10_000, 1_000_000):
        with backend("local") as (endpoint, _):
            fill(endpoint, thread := conversation("t", 50), spans - len(thread))
            assert len(otelbridge.connect().thread("t").runs) == len(thread)
            times.append(best(lambda: otelbridge.connect().thread("t"), tries=20))
            print(f"a 50-turn thread out of {spans:,} spans: {times[-1] * 1000:.1f} ms")
            for command in (
                ["threads"],
                ["runs", "--outcome=error"],
                ["runs", "--name=absent"],
                ["run", run_id(thread[0])[-8:]],
            ):
                print(f"  {' '.join(command)}: {cli(*command, tries=1):.2f} s")
    print(f"ratio {times[1] / times[0]:.2f} (at most 2)")


def from_jaeger():
    for turns in (50, 500):
        with backend("jaeger memory") as (endpoint, source):
            fill(endpoint, conversation("t", turns), 10_000)
            ours, plain = reading_and_parsing(otelbridge.connect(**source), turns)
            print(f"{turns} turns from Jaeger: {ours * 1000:.1f} ms; urllib3 and json.loads: {plain * 1000:.1f} ms")
            print(f"ratio {ours / plain:.2f} (at most 1.5)")


def reading_and_parsing(reader, turns):
    reader.thread("t")  # learns which API the server has
    pool, urls = reader.backend._client._pool, []
    pool.request = lambda method, url, **options: urls.append(url) or type(pool).request(pool, method, url, **options)
    assert len(reader.thread("t").turns) == turns
    del pool.request
    plain, headers = urllib3.PoolManager(), urllib3.make_headers(accept_encoding="gzip")
    fetching = best(lambda: [json.loads(plain.request("GET", url, headers=headers).data) for url in urls])
    return best(lambda: reader.thread("t").turns), fetching


def commands():
    kinds, rows = ["local", "jaeger memory", "jaeger badger", "tempo stand-in"], {}
    for kind in kinds:
        with backend(kind) as (endpoint, source):
            fill(endpoint, thread := conversation("t", 50), 9_500)
            first, last = thread[0].trace_id.hex(), thread[-1].trace_id.hex()
            for name, arguments in {
                "threads": ["threads"],
                "thread": ["thread", "t"],
                "thread --tree": ["thread", "t", "--tree"],
                "thread --json": ["thread", "t", "--json"],
                "trace": ["trace", first],
                "run": ["run", run_id(thread[0])],
                "run (short id)": ["run", run_id(thread[0])[-8:]],
                "runs": ["runs"],
                "runs --group-by": ["runs", "--group-by=name"],
                "diff": ["diff", first, last],
                "doctor": ["doctor", "--endpoint", endpoint],
            }.items():
                rows.setdefault(name, []).append(
                    cli(*arguments, *(f"--{k}={url}" for k, url in source.items()), tries=2)
                )
    print(f"{'10,000 spans, start-up included':32}" + "".join(f"{kind:>16}" for kind in kinds))
    for name, times in rows.items():
        print(f"{name:32}" + "".join(f"{seconds:14.2f} s" for seconds in times))


def scaling():
    for kind in ("local", "jaeger memory"):
        small, large = (scaled(kind, turns) for turns in (200, 2000))
        for name in small:
            times = f"200 turns {small[name]:.3f} s, 2,000 turns {large[name]:.3f} s"
            print(f"{kind}, {name}: {times}, {large[name] / small[name]:.1f}x")


def scaled(kind, turns):
    """With the garbage collector set as the commands set it."""
    with backend(kind) as (endpoint, source), seldom_collecting():
        fill(endpoint, conversation("t", turns), 0)
        reader = otelbridge.connect(**source)
        return {
            "thread with findings": best(lambda: find(reader.thread("t")), 3),
            "thread as JSON": best(lambda: encode(thread_json(reader.thread("t"))), 3),
            "totals": best(lambda: reader.totals(by=["name"]), 3),
        }


def help_text():
    ours, click = cli("--help", tries=15), best_process(sys.executable, "-c", "import click", tries=15)
    print(f"--help {ours * 1000:.0f} ms, import click {click * 1000:.0f} ms, ratio {ours / click:.2f} (at most 2)")


if __name__ == "__main__":
    parts = {"store": store, "jaeger": from_jaeger, "commands": commands, "scaling": scaling, "help": help_text}
    for part in sys.argv[1:] or parts:
        parts[part]()
