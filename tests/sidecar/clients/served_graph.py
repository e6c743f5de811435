"""The graph that `langgraph dev` serves."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def approve(state):
    return {"messages": [("ai", f"You said {interrupt('Go ahead?')}.")]}


graph = StateGraph(MessagesState).add_node(approve).add_edge(START, "approve").compile()
