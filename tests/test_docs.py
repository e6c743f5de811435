"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

import otelbridge
from otelbridge.cli import main
from otelbridge.demo.conversation import hold_conversation
from tests.support import processes
from tests.support.agents import ask, on_thread, tool_loop
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# What the examples take for granted.
READERS_PROGRAM = """
import json, uuid, langsmith, pytest
from pathlib import Path
from agentevals.trajectory.match import create_trajectory_match_evaluator
from tests.support.agents import ask, tool_loop
from tests.support.model import chat_model

os.chdir(Path(__file__).parent)
model = chat_model(os.environ["OPENAI_BASE_URL"])
agent = graph = tool_loop(model, checkpointer=None)
inputs = ask("What is the weather?")
turns = [json.loads(line) for line in Path("turns.jsonl").read_text().splitlines()]
turn = turns[0]
"""


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    text = "".join(blocks(page, "sh", "console")).replace("\\\n", "")
    found = re.findall(r"(?:^|\$ |/|\| |=\S+ )otelbridge ([a-z][^|\n]*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


def invoke(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, (arguments, result.output)


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page, tmp_path, receiver, model_server):
    with otelbridge.instrument(endpoint="local") as bridge:
        tool_loop(model_server.chat()).invoke(ask("What is the weather?"), on_thread("t-1"))
        assert bridge.flush()
    for level in ("step", "turn"):
        invoke("dataset", "--level", level, "-o", str(tmp_path / f"{level}s.jsonl"))
    env = {**receiver.env, "OPENAI_BASE_URL": model_server.url, "OPENAI_API_KEY": "unused"}
    processes.run(tmp_path, READERS_PROGRAM + "\n".join(blocks(page, "python")), env)


@pages_with(commands)
def test_commands_parse_and_those_that_only_read_the_local_store_run(page, tmp_path, monkeypatch):
    with otelbridge.instrument(endpoint="local") as bridge:
        hold_conversation("t-1")
        assert bridge.flush()
    run_id = otelbridge.connect().thread("t-1").runs[2].id
    monkeypatch.chdir(tmp_path)
    for name, *arguments in commands(page):
        command = main.commands[name]
        command.make_parser(click.Context(command)).parse_args(list(arguments))
        if name in ("threads", "thread", "runs", "feedback", "dataset") and "http" not in str(arguments):
            known = [re.sub(r"^[0-9a-f]{8}$", run_id, argument).replace("ID", "t-1") for argument in arguments]
            invoke(name, *known)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_variable_of_ours_is_documented():
    source, manual = ("".join(path.read_text() for path in paths) for paths in (ROOT.glob("otelbridge/**/*.py"), PAGES))
    assert {name for name in re.findall(r"OTELBRIDGE_[A-Z_]+", source) if name not in manual} == set()
