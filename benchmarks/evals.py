"""CPU time and memory of `dataset` and `check` as whole commands on the local store: python -m benchmarks.evals"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver

import otelbridge
from tests.support.workloads import long_agent, prose, reading_agent

RULES = ["--no-errors", "--findings", "--max-cost=1", "--max-steps=500", "--must-call=read"]
COMMANDS = {
    "dataset, steps": ["dataset", "--level=step", "-o", "steps.jsonl"],
    "dataset, turns": ["dataset", "-o", "turns.jsonl"],
    "dataset, turns again": ["dataset", "-o", "turns.jsonl"],
    "dataset, threads": ["dataset", "--level=thread", "-o", "threads.jsonl"],
    "check, five rules": ["check", *RULES],
    "check, a function": ["check", "judges:answers"],
    "check, latest 20": ["check", *RULES, "-n20"],
    "check, publishing": ["check", *RULES, "--publish"],
}


def many_threads(count):
    turn = long_agent(2, 500)
    for number in range(count):
        turn(f"t{number}")


def long_thread(turns):
    agent = reading_agent([prose(500, 0)], "You read pages.").builder.compile(checkpointer=InMemorySaver())
    for number in range(turns):
        agent.invoke({"messages": [("user", prose(200, number))]}, {"configurable": {"thread_id": "t"}})


WORKLOADS = {
    "10 turns of 14 runs": lambda: many_threads(10),
    "200 turns of 14 runs": lambda: many_threads(200),
    "2,000 turns of 14 runs": lambda: many_threads(2000),
    "a thread of 100 turns": lambda: long_thread(100),
    "a turn of 200 tool calls, 5 KB each": lambda: long_agent(200, 5000)(),
}
# Started from a small process, as a child's peak memory is never less than its parent's size when it forked.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_utime + used.ru_stime:6.2f} s {used.ru_maxrss / 1024:5.0f} MB", end="")
"""


def measure(name, record, directory):
    os.environ["OTELBRIDGE_DATA_DIR"] = str(directory / "data")
    (directory / "judges.py").write_text("def answers(outputs): return bool(outputs['answer'])")
    with otelbridge.instrument(endpoint="local") as bridge:
        record()
        assert bridge.flush(120)
    print(name)
    for label, arguments in COMMANDS.items():
        command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "otelbridge", *arguments]
        used = subprocess.check_output(command, cwd=directory, text=True)
        file = f"   file of {(directory / arguments[-1]).stat().st_size / 1e6:.2f} MB" if "-o" in arguments else ""
        print(f"  {label:22}{used}{file}", flush=True)


def measure_feedback(directory, calls=200):
    os.environ["OTELBRIDGE_DATA_DIR"] = str(directory / "data")
    agent, run_id = reading_agent([], "You read pages."), uuid4()

    def timed(label):
        start = time.process_time()
        for _ in range(calls):
            otelbridge.feedback(run_id, "helpful", 1)
        print(f"feedback(), {label}: {(time.process_time() - start) / calls * 1000:.3f} ms")

    with otelbridge.instrument(endpoint="local"):
        agent.invoke({"messages": [("user", "Hello")]}, {"run_id": run_id})
        otelbridge.feedback(run_id, "helpful", 1)
        timed("with a bridge")
    timed("without one")


if __name__ == "__main__":
    for name, record in WORKLOADS.items():
        with tempfile.TemporaryDirectory() as directory:
            measure(name, record, Path(directory))
    with tempfile.TemporaryDirectory() as directory:
        measure_feedback(Path(directory))
