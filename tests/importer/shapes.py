"""Writes wire runs in each of the shapes that LangSmith's tools give them."""

import base64
import csv
import io
import json
from compression import zstd
from datetime import datetime
from decimal import Decimal

import pyarrow
from pyarrow import parquet

from tests.sidecar.harness import MULTIPART, both, multipart, patch, post

AS_TEXT = ("inputs", "outputs", "extra", "events", "tags", "parent_run_ids")


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def listed(runs):
    """As `list_runs` gives them, with usage in fields of its own."""
    ancestors = {None: []}
    for run in runs:
        above = ancestors[run.get("parent_run_id")]
        ancestors[run["id"]], metadata = [*above, run["id"]], run["extra"]["metadata"]
        usage = metadata.get("usage_metadata", {})
        yield run | {
            "extra": run["extra"] | {"metadata": without(metadata, "usage_metadata")},
            "parent_run_ids": above,
            "error": run.get("error"),
            "status": "error" if run.get("error") else "success",
            "prompt_tokens": usage.get("input_tokens", 0),
            "completion_tokens": usage.get("output_tokens", 0),
            "total_cost": str(usage["total_cost"]) if "total_cost" in usage else None,
        }


def queried(runs):
    for run in listed(runs):
        metadata = run["extra"]["metadata"]
        moved = {"thread_id": metadata.get("thread_id"), "metadata": without(metadata, "thread_id")}
        loud = {name: run[name].upper() for name in ("status", "run_type")}
        yield without(run, "parent_run_id", "dotted_order", "extra") | moved | loud


def from_cli(runs):
    for run in listed(runs):
        kept = ("trace_id", "name", "run_type", "parent_run_id", "start_time", "end_time", "inputs", "outputs", "error")
        yield {name: run.get(name) for name in (*kept, "status", "tags")} | {
            "run_id": run["id"],
            "custom_metadata": run["extra"]["metadata"],
            "token_usage": {name: run[name] for name in ("prompt_tokens", "completion_tokens")},
            "costs": {"total_cost": run["total_cost"] and float(run["total_cost"])},
        }


def nested(runs):
    trees = {run["id"]: without(run, "trace_id", "parent_run_id", "dotted_order") | {"child_runs": []} for run in runs}
    for run in runs:
        if run.get("parent_run_id"):
            trees[run["parent_run_id"]]["child_runs"].append(trees[run["id"]])
    return [trees[run["id"]] for run in runs if not run.get("parent_run_id")]


def rows(runs, text=json.dumps):
    return [run | {name: text(run[name]) for name in AS_TEXT if name in run} for run in listed(runs)]


def as_csv(table, **options):
    writer = csv.DictWriter(text := io.StringIO(), {name: None for row in table for name in row}, **options)
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue().encode()


def as_parquet(runs):
    table = rows(runs)
    columns = {name: [row.get(name) for row in table] for name in {name: None for row in table for name in row}}
    for name in ("start_time", "end_time"):
        times = [datetime.fromisoformat(time).replace(tzinfo=None) for time in columns[name]]
        columns[name] = pyarrow.array(times, pyarrow.timestamp("ns"))
    columns["total_cost"] = [cost and Decimal(cost) for cost in columns["total_cost"]]
    parquet.write_table(pyarrow.table(without(columns, "session_name")), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def failed_request(operations):
    headers = {"Content-Type": MULTIPART, "Content-Encoding": "zstd"}
    body = base64.b64encode(zstd.compress(multipart(operations))).decode()
    return json.dumps({"version": 1, "endpoint": "runs/multipart", "headers": headers, "body_base64": body}).encode()


def document(value, **options):
    return json.dumps(value, **options).encode()


SHAPES = {
    "list_runs": lambda runs: lines(listed(runs)),
    "array": lambda runs: document(list(listed(runs))),
    "pretty array": lambda runs: document(list(listed(runs)), indent=2, ensure_ascii=False),
    "jq": lambda runs: b"\n".join(document(run, indent=2) for run in runs),
    "runs.query": lambda runs: document({"next_cursor": None, "items": list(queried(runs)), "more": {"a": []}}),
    "cli": lambda runs: lines(from_cli(runs)),
    "cli thread": lambda runs: document({"thread_id": "t", "run_count": len(runs), "runs": list(from_cli(runs))}),
    "nested": lambda runs: lines(nested(runs)),
    "parents only": lambda runs: lines(without(run, "trace_id", "dotted_order") for run in reversed(runs)),
    "log": lambda runs: lines({"operation": kind, **fields} for kind, fields in reversed(both(*runs))),
    "batch": lambda runs: document({"post": [post(run)[1] for run in runs], "patch": [patch(run)[1] for run in runs]}),
    "batch a line": lambda runs: lines({kind: [fields]} for kind, fields in both(*runs)),
    "failed requests": lambda runs: b"\n".join(
        failed_request(both(*runs[n : n + 50])) for n in range(0, len(runs), 50)
    ),
    "csv": lambda runs: as_csv(rows(runs)),
    "pandas csv": lambda runs: as_csv(rows(runs, repr), delimiter=";"),
    "parquet": as_parquet,
    "parquet as lines": lambda runs: lines(rows(runs)),
}
