"""Runs on langsmith 0.1 and langchain-core 0.2."""

import time

from langchain_core.language_models import FakeListChatModel
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith import Client, traceable
from langsmith.run_helpers import get_current_run_tree

client = Client()


@traceable(run_type="tool", client=client)
def look_up(city):
    time.sleep(1.5)  # so that its post and its patch travel apart
    raise KeyError(city)


@traceable(client=client, metadata={"thread_id": "live"})
def answer(question):
    try:
        look_up("Paris")
    except KeyError:
        list(FakeListChatModel(responses=["I do not know."]).stream(question))
    return get_current_run_tree().id


client.create_feedback(answer("Weather?"), "helpful", score=1)
wait_for_all_tracers()
client.tracing_queue.join()
