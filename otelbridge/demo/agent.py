"""The agent. Nothing in it knows about tracing."""

import time
from typing import Any

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.store.memory import InMemoryStore
from langgraph.types import RetryPolicy, interrupt

_INSTRUCTIONS = SystemMessage("You are the support agent of a kitchen shop. Check facts with your tools. Be brief.")
_CUSTOMER = ("customers", "42")
_POLICIES = {
    "damaged": "Items that arrive damaged are refunded in full within 30 days, with no need to send them back.",
    "delivery": "Delivery takes two to four working days.",
    "refund": "A refund of more than $25 needs the approval of a supervisor.",
}


class Policies(BaseRetriever):
    def _get_relevant_documents(self, query: str, *, run_manager: CallbackManagerForRetrieverRun) -> list[Document]:
        time.sleep(0.02)
        words = query.lower().split()
        return [
            Document(text, id=topic, metadata={"score": round(1 / (1 + words.index(topic)), 2)})
            for topic, text in _POLICIES.items()
            if topic in words
        ]


def support_agent(model: BaseChatModel) -> Runnable[Any, Any]:
    outages = [ConnectionError("the order service did not answer")]

    @tool
    def lookup_order(order: str) -> dict[str, Any]:
        """Finds an order, and remembers it as the customer's latest."""
        time.sleep(0.03)
        if outages:
            raise outages.pop()
        found = {"order": order, "item": "kettle", "price": 39, "status": "delivered on Monday"}
        get_store().put(_CUSTOMER, "latest_order", found)
        return found

    @tool
    def search_policies(query: str) -> str:
        """Searches the shop's policies."""
        return "\n".join(document.page_content for document in Policies().invoke(query))

    @tool
    def refund_latest_order() -> str:
        """Refunds the customer's latest order, once a supervisor has approved."""
        if (latest := get_store().get(_CUSTOMER, "latest_order")) is None:
            return "The customer has no order."
        refund = f"${latest.value['price']} for order {latest.value['order']}"
        return f"Refunded {refund}." if interrupt(f"Refund {refund}?") == "approved" else "The refund was declined."

    tools = [lookup_order, search_policies, refund_latest_order]
    with_tools = model.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def agent(state: MessagesState) -> dict[str, Any]:
        return {"messages": [with_tools.invoke([_INSTRUCTIONS, *state["messages"]])]}

    graph = StateGraph(MessagesState)
    graph.add_node(agent)
    graph.add_node("tools", ToolNode(tools), retry_policy=RetryPolicy(initial_interval=0.1, jitter=False))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition)
    graph.add_edge("tools", "agent")
    return graph.compile(name="support", checkpointer=InMemorySaver(), store=InMemoryStore())
