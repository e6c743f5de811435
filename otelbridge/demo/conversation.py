"""Four turns: a tool that needs a retry, a retrieval, a pause for approval, and its resume. Then a thumbs-up."""

from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from langsmith import tracing_context

from otelbridge.demo.agent import support_agent
from otelbridge.demo.model import ScriptedModel
from otelbridge.evals.feedback import feedback


def hold_conversation(thread_id: str) -> None:
    replies = [
        _call("lookup_order", order="A7"),
        AIMessage("Your kettle, order A7, was delivered on Monday."),
        _call("search_policies", query="damaged item refund"),
        AIMessage("I'm sorry about that. Damaged items are refunded in full, and you can keep the kettle."),
        _call("refund_latest_order"),
        AIMessage("Done: $39 is on its way back to your card."),
    ]
    agent = support_agent(ScriptedModel(replies=iter(replies)))
    config = RunnableConfig(configurable={"thread_id": thread_id, "assistant_id": "support"})
    with tracing_context(enabled=False):  # a demo has no business in the user's LangSmith project
        for text in ("Where is my order A7?", "It arrived cracked. What can I do?", "Please refund it."):
            agent.invoke({"messages": [("user", text)]}, config)
        agent.invoke(Command(resume="approved"), config | RunnableConfig(run_id=(last_turn := uuid4())))
    feedback(last_turn, "helpful", score=1, comment="Quick and kind.")


def _call(tool: str, **arguments: str) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": f"call_{uuid4().hex[:8]}"}])
