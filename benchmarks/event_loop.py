"""How long an async agent holds the event loop at a time, untraced and traced: python -m benchmarks.event_loop"""

import asyncio
import statistics
import time

import otelbridge
from benchmarks.sidecar import discarding_receiver
from tests.support.workloads import prose, reading_agent


async def stalls(agent, turns):
    """Milliseconds of this thread's CPU between one pass of the loop and the next."""

    async def converse():
        for _ in range(turns):
            await agent.ainvoke({"messages": [("user", "hi")]}, {"recursion_limit": 1000})

    conversation, found = asyncio.create_task(converse()), []
    while not conversation.done():
        started = time.thread_time()
        await asyncio.sleep(0.0001)
        found.append((time.thread_time() - started) * 1000)
    await conversation
    return found


def report(name, agent, turns):
    asyncio.run(stalls(agent, 1))
    found = asyncio.run(stalls(agent, turns))
    print(f"{name:16} p99 {statistics.quantiles(found, n=100)[-1]:5.1f} ms, longest {max(found):5.1f} ms")


if __name__ == "__main__":
    for workload, steps, size, turns in (("chat", 2, 200, 200), ("deep", 40, 4096, 15)):
        agent = reading_agent([prose(size, step) for step in range(steps)], prose(2 * size, -1))
        report(f"{workload}, untraced", agent, turns)
        with discarding_receiver() as receiver, otelbridge.instrument(endpoint=receiver.url):
            report(f"{workload}, traced", agent, turns)
