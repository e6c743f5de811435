"""CPU and memory of starting up, in an application that has LangGraph loaded: python -m benchmarks.startup"""

import subprocess
import sys

STEPS = {
    "import otelbridge": "import otelbridge",
    "instrument()": "bridge = otelbridge.instrument(endpoint='http://127.0.0.1:9')",
}
PROGRAM = f"""
import time, psutil, langgraph.graph, langchain_core.language_models.chat_models
for statement in {list(STEPS.values())}:
    started, resident = time.process_time(), psutil.Process().memory_info().rss
    exec(statement)
    print((time.process_time() - started) * 1000, (psutil.Process().memory_info().rss - resident) / 1e6)
"""

if __name__ == "__main__":
    outputs = [subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).splitlines() for _ in range(5)]
    for name, *lines in zip(STEPS, *outputs, strict=True):
        milliseconds, megabytes = min(tuple(map(float, line.split())) for line in lines)
        print(f"{name:20}{milliseconds:7.1f} ms{megabytes:7.1f} MB")
