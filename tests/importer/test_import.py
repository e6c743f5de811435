import gzip
import json
import re
import subprocess
import sys
from compression import zstd
from pathlib import Path

import pytest
from click.testing import CliRunner

from otelbridge.cli import main
from otelbridge.importer import staging
from otelbridge.sources.exports import documents
from tests.importer.shapes import SHAPES, as_csv, document, failed_request, lines, rows
from tests.sidecar.harness import both, comparable, feedback, patch, post, run
from tests.support.ports import free_port

PUBLIC = Path(__file__).parents[3] / "shared" / "exports"
SHOP = ("--project", "shop")


def two_turns():
    thread, usage = {"thread_id": "t"}, {"input_tokens": 12, "output_tokens": 3, "total_cost": 0.25}
    prompt = {"messages": [{"role": "user", "content": 'Weather in "東京",\nplease?' + " Thanks." * 500}]}
    first = run("first", end=5, metadata=thread, tags=["prod"], inputs=prompt)
    node = run("node", first, start=1, end=4, metadata=thread | {"langgraph_node": "n"}, tags=["graph:step:1"])
    model = run("model", node, start=2, end=3.5, run_type="llm", metadata={"usage_metadata": usage}, inputs=prompt)
    node["error"] = "GraphInterrupt((Interrupt(value='ok?'),))"
    second = run("second", start=10, end=11, metadata=thread | {"ls_integration": "langgraph"}, inputs={"input": None})
    runs = [first, node, model, second, run("tool", second, start=10, end=11, run_type="tool", error="KeyError('k')")]
    return [{"tags": [], **each} for each in runs]


RUNS = two_turns()


@pytest.fixture
def expected(imported):
    return comparable(imported(lines(RUNS), options=SHOP).spans)


def test_what_an_import_gives(imported):
    result = imported(lines(RUNS))
    spans = result.spans
    assert (result.exit_code, result.complaints) == (0, [])
    assert result.stdout.startswith("Imported 5 runs in 2 traces and 1 thread into http")
    assert spans.paths() == ["first", "first > node", "first > node > model", "second", "second > tool"]
    assert {(span["otelbridge.imported"], span.resource["service.name"]) for span in spans} == {(True, "shop")}
    assert (spans.one("model")["otelbridge.cost.usd"], spans.one("model")["otelbridge.thread.id"]) == (0.25, "t")
    assert spans.one("second").proto.links[0].span_id == spans.one("first").proto.span_id
    assert [span.name for span in spans if span.failed] == ["tool"]


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_spans(imported, expected, shape, monkeypatch):
    monkeypatch.setattr(documents, "_CHUNK", 7)
    monkeypatch.setattr(documents, "_LOOKAHEAD", 80)
    monkeypatch.setattr(staging, "_BUFFER_BYTES", 2000)
    result = imported(SHAPES[shape](RUNS), options=SHOP)
    assert (result.complaints, comparable(result.spans)) == ([], expected)


SAVED = {
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "windows": lambda data: b"\r\n\r\n" + data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") + b"\r\n\r\n",
    "classic mac": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r"),
    "powershell": lambda data: data.decode().encode("utf-16"),
    "gzip": gzip.compress,
    "zstd": zstd.compress,
}


@pytest.mark.parametrize("shape", ["list_runs", "pretty array", "csv"])
@pytest.mark.parametrize("saved", SAVED)
def test_files_as_people_save_them(imported, expected, shape, saved):
    result = imported(SAVED[saved](SHAPES[shape](RUNS)), options=SHOP)
    assert (result.complaints, comparable(result.spans)) == ([], expected)


def test_a_trace_may_be_split_over_folders_and_repeated(imported, expected, tmp_path):
    (tmp_path / "export/day=2").mkdir(parents=True)
    (tmp_path / "export/_SUCCESS").touch()
    (tmp_path / "export/day=2/a.csv").write_bytes(lines(RUNS[2:]))
    (tmp_path / "export/b").write_bytes(lines(post(each)[1] for each in RUNS))  # exported while they still ran
    result = imported(lines(RUNS[:3]), tmp_path / "export", options=SHOP)
    assert (result.complaints, comparable(result.spans)) == ([], expected)


def test_standard_input_and_the_local_store_twice():
    def otelbridge(*arguments, **options):
        return subprocess.run(
            [sys.executable, "-m", "otelbridge", *arguments], capture_output=True, check=True, **options
        ).stdout

    stored = []
    for data in (gzip.compress(SHAPES["parquet"](RUNS)), lines(RUNS)):
        assert b"5 runs in 2 traces and 1 thread into the local store" in otelbridge("import", "-", input=data)
        stored.append(otelbridge("runs", "--json"))
    assert stored[0] == stored[1]
    assert all(each["id"].encode() in stored[0] for each in RUNS)


def test_a_dry_run_sends_nothing_and_warns_of_tempo(imported, data_dir):
    result = imported(lines([run(start=-(10**8), end=-(10**8))]), options=["--dry-run"])
    assert (result.exit_code, result.spans, data_dir.exists()) == (0, [], False)
    assert re.match(r"Would import 1 run .*Tempo.*ingestion_time_range_slack", result.stdout, re.DOTALL)


def test_bad_lines_are_named_and_the_rest_is_imported(imported):
    good = lines([run("good")])
    bad = [b'{"id": "cut', b'{"id": "\xff"}', b"[]", *lines([run(id="7"), run(start_time="1/2/24 9:00")]).splitlines()]
    result = imported(good + b"\n" + b"\n".join(bad) + b"\n" + lines([run("also good")]))
    assert (result.exit_code, result.spans.paths()) == (1, ["also good", "good"])
    assert result.complaints == [
        "file1:3: it is cut short",
        "file1:4: it is not valid JSON (not UTF-8)",
        "file1:5: it is not a JSON object",
        "file1:6: its id is not a UUID",
        "file1:7: its start_time '1/2/24 9:00' is not an ISO 8601 time or a time since the epoch",
    ]
    assert "Skipped 5 bad records" in result.stdout


@pytest.mark.parametrize("chunk", [5, 10**6])
def test_a_pretty_file_goes_on_after_a_broken_record(imported, monkeypatch, chunk):
    monkeypatch.setattr(documents, "_CHUNK", chunk)
    monkeypatch.setattr(documents, "_LOOKAHEAD", 10)
    text = document([run("a"), run("broken"), run("b"), run("cut")], indent=2).decode().replace('"broken"', "broken")
    starts = [number for number, line in enumerate(text.splitlines(), 1) if line == "  {"]
    result = imported(text[:-100])
    assert result.spans.paths() == ["a", "b"]
    assert [complaint.split(":")[1] for complaint in result.complaints] == [str(starts[1]), str(starts[3])]


def test_bad_rows_are_named_by_their_first_line(imported):
    table = rows([run("two\nlines"), run("bad", run_type="llm"), run("good")])
    table[1]["total_cost"] = "0,5"
    result = imported(b"Runs of May\r\n" + as_csv(table))
    assert (result.complaints, len(result.spans)) == (["file1:5: its total_cost is not a number such as 1234.5"], 2)


def test_what_precedes_the_damage_in_an_archive_is_imported(imported):
    result = imported(gzip.compress(lines(run() for _ in range(200)))[:-1000])
    assert (result.exit_code, 100 < len(result.spans) < 200) == (1, True)
    assert "cannot be read to its end" in result.complaints[-1]


@pytest.mark.parametrize(
    ("content", "lack"),
    [
        (b"", "it is empty"),
        (b"[]", "list of runs is empty"),
        (lines([{"role": "user", "content": "hi"}] * 50), "it has no id. A run has at least an id and a start_time"),
        (lines([{"id": RUNS[0]["id"], "inputs": {}}]), "it has no start_time"),
        (b"input,output\na,b\n", "CSV with the columns id and start_time"),
        (b"PAR1 and no more", "not valid Parquet"),
    ],
    ids=["empty", "no runs", "messages", "examples", "dataset", "parquet"],
)
def test_a_file_without_runs_says_what_it_lacks(imported, content, lack):
    result = imported(content)
    (complaint,) = result.complaints
    assert (result.exit_code, "no runs in this file" in complaint, lack in complaint) == (1, True, True)


def test_a_failed_request_with_an_open_run_and_feedback(imported):
    done = run("done", metadata={"thread_id": "t"})
    result = imported(failed_request([post(done), post(run("open")), patch(done), feedback(done, score=1)]))
    judgement = result.spans.one("feedback helpful")
    assert (result.spans.one("open").outcome, judgement["otelbridge.thread.id"]) == ("incomplete", "t")
    assert "1 run without an end" in result.stdout


def test_columns_add_the_cost_without_losing_cached_tokens(imported):
    usage = {"input_tokens": 9, "input_token_details": {"cache_read": 4}}
    model = run("model", run_type="llm", outputs={"usage_metadata": usage}, prompt_tokens=9, total_cost="0.5")
    (span,) = imported(lines([model])).spans
    assert (span["otelbridge.cost.usd"], span["gen_ai.usage.cache_read.input_tokens"]) == (0.5, 4)


@pytest.mark.parametrize("trouble", ["down", "refuses", "rejects one"])
def test_success_is_reported_only_once_the_destination_has_it_all(receiver, tmp_path, trouble):
    (path := tmp_path / "runs").write_bytes(failed_request(both(*RUNS)))
    receiver.status, receiver.reject = 400 if trouble == "refuses" else 200, 1
    url = f"http://127.0.0.1:{free_port()}" if trouble == "down" else receiver.url
    result = CliRunner().invoke(main, ["import", str(path), "--endpoint", url, "--timeout", "1"])
    assert (result.exit_code, result.stdout, "did not finish" in result.stderr) == (1, "", True)


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public files are not here")
def test_public_files(imported):
    log = imported(PUBLIC / "post-patch-log.jsonl")
    assert log.stdout.startswith("Imported 15 runs in 1 trace")
    assert log.spans.roots[0].proto.start_time_unix_nano == 1771113536497512000
    assert {span.outcome for span in log.spans} == {"success"}
    for name in ("batch-python-openai.json", "batch-js-openai-stream.json"):
        (span,) = imported(PUBLIC / name).spans
        assert (span.outcome, span["gen_ai.request.model"]) == ("success", "gpt-4o-mini")
        assert span["gen_ai.usage.input_tokens"] == 9
        assert json.loads(span["gen_ai.output.messages"])[0]["parts"]
