"""Real LangGraph agents for the tests to run."""

import langgraph.types
import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

needs_recent_frameworks = pytest.mark.skipif(
    not hasattr(langgraph.types, "TracePolicy"), reason="the oldest frameworks that we test lack this feature"
)


@tool
def weather(city: str) -> str:
    """Tells the weather."""
    return f"sunny in {city}"


@tool
def book_trip(city: str) -> str:
    """Books a trip, once a person has approved it."""
    return f"booked {city}" if interrupt(f"Book {city}?") else "declined"


def tool_loop(model, tools=(weather,), *, name="assistant", **options):
    """The classic agent: a model node and a tool node in a loop, with memory."""
    bound = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition)
    graph.add_edge("tools", "agent")
    return graph.compile(name=name, **{"checkpointer": InMemorySaver()} | options)


def pipeline(*nodes, state=dict, name="graph", **options):
    """A graph of nodes in a row. Each is a function, or a name and a runnable, perhaps with `add_node` options."""
    graph, previous = StateGraph(state), START
    for node in nodes:
        node_name, action, *node_options = node if isinstance(node, tuple) else (node.__name__, node)
        graph.add_node(node_name, action, **(node_options[0] if node_options else {}))
        graph.add_edge(previous, previous := node_name)
    return graph.compile(name=name, **options)


def ask(text):
    return {"messages": [("user", text)]}


def on_thread(thread_id, **configurable):
    return {"configurable": {"thread_id": thread_id, **configurable}}
