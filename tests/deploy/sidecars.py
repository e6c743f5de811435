"""An application that knows only LangSmith, and the pod of deploy/kubernetes that it runs in."""

import subprocess
import sys

from tests.deploy.cluster import pod

SERVICE = "agent"
_APP = """
import sys
from langchain_core.tracers.langchain import wait_for_all_tracers
from langgraph.graph import START, StateGraph

graph = StateGraph(dict).add_node("think", lambda state: state).add_edge(START, "think").compile()
for turn in range(int(sys.argv[2])):
    graph.invoke({"turn": turn}, {"configurable": {"thread_id": sys.argv[1]}})
wait_for_all_tracers()
"""
RUNS_PER_TURN = 2


def start_sidecars(cluster, host):
    """Returns their processes in the order in which Kubernetes starts them."""
    return [cluster.start(host, container) for name, container in pod("agent").items() if name != "app"]


def run_app(cluster, host, turns):
    """Holds a conversation on a thread named after the host."""
    run_langsmith_app(cluster.environment(host, pod("agent")["app"]), host, turns)


def run_langsmith_app(env, thread, turns):
    subprocess.run([sys.executable, "-c", _APP, thread, str(turns)], env=env, check=True, timeout=180)
