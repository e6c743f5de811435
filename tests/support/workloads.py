"""Long agents with a model that lives in the process, for tests and benchmarks that need many steps."""

import random

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

SENTENCES = """the order was shipped from our warehouse and a token of thanks is key to any refund within thirty days
customers may return items unless they are damaged so please check the policy before you answer"""


def prose(size, seed, source=SENTENCES):
    """Text of `size` characters that differs for each seed."""
    page = " ".join(random.Random(seed).choices(source.split(), k=min(size // 3 + 1, 2000)))
    return (page * (size // len(page) + 1))[:size]


class LoopingModel(BaseChatModel):
    """Calls `read` so many times after each question, then answers."""

    steps: int
    model_name: str = "gpt-4o-mini"

    @property
    def _llm_type(self):
        return "openai-chat"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model_name, "ls_model_type": "chat"}

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(each) for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        last = messages[-1]
        page = int(last.tool_call_id.removeprefix("call_")) + 1 if last.type == "tool" else 0
        calls = [{"name": "read", "args": {"page": page}, "id": f"call_{page}"}] if page < self.steps else []
        reply = AIMessage(
            "" if calls else "Your order was shipped on Monday.",
            tool_calls=calls,
            response_metadata={"model_name": self.model_name, "finish_reason": "tool_calls" if calls else "stop"},
            usage_metadata={
                "input_tokens": 90 + len(messages),
                "output_tokens": 20,
                "total_tokens": 110 + len(messages),
            },
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def reading_agent(results, system_prompt, *, prebuilt=False, state=MessagesState):
    """A tool loop that reads each of the results in turn. It makes 5 runs a step, and 4 more."""

    @tool
    def read(page: int) -> str:
        """Reads a page."""
        return results[page]

    model = LoopingModel(steps=len(results))
    if prebuilt:
        return create_agent(model, [read], system_prompt=system_prompt)
    bound, system = model.bind_tools([read]), SystemMessage(system_prompt)
    graph = StateGraph(state)
    graph.add_node("agent", lambda s: {"messages": [bound.invoke([system, *dict(s)["messages"]])]})
    graph.add_node("tools", ToolNode([read]))
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    return graph.compile(name="reader")


def long_agent(steps, result_bytes, **options):
    """Returns a function that runs one turn and returns the tool's results."""
    results = [prose(result_bytes, seed) for seed in range(steps)]
    agent = reading_agent(results, "You read pages.", **options)

    def turn(thread="t"):
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 10 * steps + 10}
        agent.invoke({"messages": [("user", "Read everything.")]}, config)
        return results

    return turn
