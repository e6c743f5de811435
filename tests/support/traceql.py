"""Checks TraceQL against Grafana's own grammar, which scripts/setup-traceql installs."""

import json
import subprocess

from tests.support.backends import CACHE

_ERROR_OFFSETS = """
import { readFileSync } from "node:fs";
import { parser } from "@grafana/lezer-traceql";
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map((query) => {
  const offsets = [];
  parser.parse(query).iterate({ enter: (node) => { if (node.type.isError) offsets.push(node.from); } });
  return offsets;
})));
"""


def check_traceql(queries):
    """Fails unless there are queries and all of them parse."""
    queries, directory = list(queries), CACHE / "traceql"
    assert queries, "there is no query to check"
    assert (directory / "installed").exists(), "the TraceQL grammar is missing; run scripts/setup-traceql"
    command = ["node", "--input-type=module", "--eval", _ERROR_OFFSETS]
    printed = subprocess.check_output(command, cwd=directory, input=json.dumps(queries), text=True)
    errors = [f"at {at[0]} in {query}" for query, at in zip(queries, json.loads(printed), strict=True) if at]
    assert not errors, "not TraceQL:\n" + "\n".join(errors)
