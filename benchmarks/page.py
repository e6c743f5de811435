"""The page of a long thread, in the server and in Chromium: python -m benchmarks.page [TURNS...]

Each turn is a real LangGraph run that hands the whole history to its model. Needs scripts/setup-browser.
Server figures are CPU time and browser figures are wall time, each the best of three.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import otelbridge
from otelbridge.web.export import thread_page
from otelbridge.web.links import anchor
from otelbridge.web.site import Site
from tests.web.browsing import chromium, serving
from tests.web.conversations import long_chat, tracing

REPEATS = 3
PAINTED = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
AFTER_ARRIVAL = f"{PAINTED}.then(() => performance.now() - performance.getEntriesByType('navigation')[0].responseStart)"
OPEN_RUN = f"""async (name) => {{
  const start = performance.now();
  location.hash = name;
  while (!document.querySelector(".panel .message")) await {PAINTED};
  return performance.now() - start;
}}"""


def cpu_ms(work):
    def once():
        start = time.process_time()
        work()
        return (time.process_time() - start) * 1000

    return min(once() for _ in range(REPEATS))


def browser_ms(browser, url, run):
    """From the first byte to the first paint, and from a click on a run to its prompt."""

    def once():
        with browser.new_context() as context:
            (page := context.new_page()).goto(url, timeout=0)
            return page.evaluate(AFTER_ARRIVAL), page.evaluate(OPEN_RUN, anchor(run))

    return map(min, zip(*(once() for _ in range(REPEATS)), strict=True))


def measure(turns, browser, folder):
    os.environ["OTELBRIDGE_DATA_DIR"] = str(folder)
    with tracing():
        long_chat("long", turns)
    site = Site(reader := otelbridge.connect())
    last_call = (thread := reader.thread("long")).turns[-1].runs[-1]
    (saved := folder / "long.html").write_text(thread_page(thread), encoding="utf-8")
    stored = sum(len(str(value)) for run in thread.runs for value in run.attributes.values())
    del thread
    with serving(site) as url:
        paint, run = browser_ms(browser, f"{url}/threads/long", last_call)
    saved_paint, saved_run = browser_ms(browser, saved.as_uri(), last_call)
    return {
        "stored attributes, kB": stored / 1000,
        "reading the thread and its answers, ms": cpu_ms(lambda: [t.answered for t in reader.thread("long").turns]),
        "page, kB": len(site.respond("/threads/long").body) / 1000,
        "page: server, reading included, ms": cpu_ms(lambda: site.respond("/threads/long")),
        "page: first paint, ms": paint,
        "page: opening the last run, ms": run,
        "list: server, ms": cpu_ms(lambda: site.respond("/")),
        "file, kB": saved.stat().st_size / 1000,
        "file: writing, reading included, ms": cpu_ms(lambda: thread_page(reader.thread("long"))),
        "file: first paint, ms": saved_paint,
        "file: opening the last run, ms": saved_run,
    }


if __name__ == "__main__":
    sizes = [int(argument) for argument in sys.argv[1:]] or [50, 500]
    with chromium() as browser, tempfile.TemporaryDirectory() as directory:
        results = [measure(turns, browser, Path(directory, str(turns))) for turns in sizes]
    print(f"{'turns':40}", *(f"{turns:10,}" for turns in sizes))
    for name in results[0]:
        print(f"{name:40}", *(f"{result[name]:10,.0f}" for result in results))
