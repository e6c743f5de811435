"""A support agent. `python agent.py THREAD QUESTION` answers one question, and prints the id of that run."""

import os
import re
import sys
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

import otelbridge

PROMPT = Path("prompt.txt").read_text()


@tool
def look_up_order(order: int) -> str:
    """Tells where an order is."""
    return f"Order {order} is on its way and arrives tomorrow."


@tool
def refund(order: int) -> str:
    """Cancels an order and pays the money back."""
    return f"Order {order} is cancelled and refunded."


class OfflineModel(BaseChatModel):
    """Stands in for a model, so that the example needs no key. It refunds unless the prompt says to look first."""

    @property
    def _llm_type(self):
        return "offline"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        system, *_, last = messages
        if last.type == "tool":
            reply = AIMessage(last.text)
        else:
            name = "look_up_order" if "look up" in system.text.lower() else "refund"
            order = int(re.search(r"\d+", last.text)[0])
            reply = AIMessage("", tool_calls=[{"name": name, "args": {"order": order}, "id": f"call_{order}"}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


model = init_chat_model(os.environ["MODEL"]) if "MODEL" in os.environ else OfflineModel()
agent = create_agent(model, [look_up_order, refund], system_prompt=PROMPT, name="support")

if __name__ == "__main__":
    thread, question = sys.argv[1:]
    run_id = uuid4()  # an application hands this to its thumbs-up and thumbs-down buttons
    with otelbridge.instrument():
        config = {"run_id": run_id, "configurable": {"thread_id": thread}}
        answer = agent.invoke({"messages": [("user", question)]}, config)["messages"][-1].text
    print(answer, file=sys.stderr)
    print(run_id)
