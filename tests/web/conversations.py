"""Real agents, traced into the local store, for the page to show."""

import itertools
from contextlib import contextmanager

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore

import otelbridge
from tests.support.agents import ask, on_thread, pipeline
from tests.support.workloads import prose

TRAVELLER = ("travellers", "7")


@contextmanager
def tracing(endpoint="local", **options):
    with otelbridge.instrument(endpoint=endpoint, **options) as bridge:
        yield
        assert bridge.flush(120)


class Echo(BaseChatModel):
    @property
    def _llm_type(self):
        return "openai-chat"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": "gpt-4o-mini", "ls_model_type": "chat"}

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        tokens = 20 * len(messages)
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        reply = AIMessage(f"Noted: {messages[-1].text}", usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def chat(thread_id, *texts):
    """Sends the whole history to the model in each turn, after instructions that differ every time."""
    calls = itertools.count(1)

    def agent(state):
        return {"messages": [Echo().invoke([SystemMessage(f"This is call {next(calls)}."), *state["messages"]])]}

    graph = pipeline(agent, state=MessagesState, checkpointer=InMemorySaver())
    for text in texts:
        graph.invoke(ask(text), on_thread(thread_id))


def long_chat(thread_id, turns):
    """Every third message is the same, as "yes" is in real threads."""
    chat(thread_id, *(prose(200, turn) if turn % 3 else "yes" for turn in range(turns)))


def trip(thread_id):
    """Turn 6 remembers the wrong home airport, and turn 11 fails on it."""

    def act(state):
        text = state["messages"][-1].text
        if text.startswith("My sister"):
            get_store().put(TRAVELLER, "home", {"airport": "Atlantis"})
        if text.startswith("Book"):
            raise LookupError(f"no flights to {get_store().get(TRAVELLER, 'home').value['airport']}")
        return {"messages": [Echo().invoke(state["messages"])]}

    graph = pipeline(act, state=MessagesState, name="travel", checkpointer=InMemorySaver(), store=InMemoryStore())
    for turn in range(1, 13):
        text = {6: "My sister lives in Atlantis.", 11: "Book my flight home."}.get(turn, f"Question {turn}")
        try:
            graph.invoke(ask(text), on_thread(thread_id, assistant_id="travel"))
        except LookupError:
            assert turn == 11


AWKWARD_IDS = [
    'say "hi" & \'bye\'', "a/b\\c", "/lead//and/trail/", ".", "..", "../up", "v1.2.html", "会话 一", "12345", "007",
    "50%2F?x=1#top", "a+b c", "line\r\nbreak", "</title><script>",
]  # fmt: skip
