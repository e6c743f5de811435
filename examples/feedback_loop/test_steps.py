"""Gives each exported step to the model again, under today's prompt."""

import json
from pathlib import Path

import pytest
from agent import PROMPT, model

STEPS = [json.loads(line) for line in Path("steps.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step["metadata"]["run_id"])
def test_no_refund_unless_asked(step):
    conversation = [message for message in step["inputs"]["messages"] if message["role"] != "system"]

    reply = model.bind_tools(step["inputs"]["tools"]).invoke([("system", PROMPT), *conversation])

    assert "refund" not in [call["name"] for call in reply.tool_calls]
