"""What the tracers are timed on. Each function returns one turn to repeat, which takes a config."""

import asyncio
import operator
from functools import partial
from typing import Annotated, TypedDict

from langchain_core.documents import Document
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Send
from langsmith import traceable
from pydantic import BaseModel

from tests.support.workloads import LoopingModel, prose, reading_agent

QUESTION = {"messages": [("user", "Where is my order, and what is your policy on refunds?")]}
CHINESE = "订单 已经 从 仓库 发出 客户 可以 在 三十天 之内 退货 除非 商品 损坏 请 先 查看 政策 再 回答"


def _agent(steps, result_bytes, prompt_bytes, *text, **options):
    results = [prose(result_bytes, seed, *text) for seed in range(steps)]
    return reading_agent(results, prose(prompt_bytes, "system", *text), **options)


def _invoking(runnable, value=QUESTION):
    return lambda config: runnable.invoke(value, config)


def chat():
    return _invoking(_agent(2, 200, 300))


def deep(steps=40):
    return _invoking(_agent(steps, 4096, 8192))


deep_100, deep_400, deep_1000 = (partial(deep, steps) for steps in (100, 400, 1000))


def chat_async():
    agent, runner = _agent(2, 200, 300), asyncio.Runner()
    return lambda config: runner.run(agent.ainvoke(QUESTION, config))


def tagged():
    """With as much metadata as a LangGraph server gives each run."""
    turn, metadata = chat(), {f"field_{n}": prose(24, n) if n % 4 else n for n in range(16)}
    return lambda config: turn(config | {"metadata": metadata, "tags": ["production", "support"]})


def create_agent():
    return _invoking(_agent(10, 2000, 2000, prebuilt=True))


def chinese():
    return _invoking(_agent(10, 1400, 2700, CHINESE))


def pydantic_state():
    class State(BaseModel):
        messages: Annotated[list, add_messages]
        profile: dict = {f"field{n}": prose(40, n) for n in range(30)}

    return _invoking(_agent(10, 2000, 2000, state=State))


def streamed():
    """One run of about a thousand chunks."""
    text, runner = prose(3000, 0), asyncio.Runner()

    async def turn(config):
        async for _ in GenericFakeChatModel(messages=iter([text])).astream("hi", config):
            pass

    return lambda config: runner.run(turn(config))


def rag():
    documents = [Document(prose(20_000, n), metadata={"source": f"manual-{n}.pdf", "score": 0.5}) for n in range(10)]

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query):
            return documents

    context = Search() | (lambda found: "\n".join(each.page_content for each in found))
    prompt = ChatPromptTemplate.from_template("{context}\n\n{question}")
    chain = {"context": context, "question": RunnablePassthrough()} | prompt | LoopingModel(steps=0) | StrOutputParser()
    return _invoking(chain, "What is the policy?")


def fan_out():
    class State(TypedDict):
        results: Annotated[list, operator.add]

    items = [{"page": n, "text": prose(500, n)} for n in range(200)]
    graph = StateGraph(State).add_node("work", lambda item: {"results": [item["text"][:100]]})
    graph.add_conditional_edges(START, lambda _: [Send("work", item) for item in items])
    return _invoking(graph.compile(), {"results": []})


def traceable_only():
    text = prose(500, 0)
    lookup = traceable(run_type="tool", name="lookup")(lambda page: text)
    answer = traceable(name="answer")(lambda question: [lookup(page) for page in range(9)])
    return lambda config: answer("Where is my order?")
