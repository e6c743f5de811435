import json
import re
import socket
import subprocess
import sys
from urllib.parse import parse_qs, quote, urlsplit

import pytest
import urllib3
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider

import otelbridge
from otelbridge.cli import main
from otelbridge.web.export import thread_page
from otelbridge.web.site import Site
from tests.support.ports import free_port
from tests.web.browsing import serving
from tests.web.conversations import AWKWARD_IDS, Echo, chat, long_chat, tracing, trip


def get(url, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return urllib3.request("GET", url, headers=headers, redirect=False, retries=False)


def data_of(response):
    return json.loads(re.search(r'id="page">(.*?)</script>', response.data.decode())[1])


def listed(url):
    return [row["id"] for row in data_of(get(url))["rows"]]


def test_any_id_has_an_address_and_shows_only_its_own_thread(url):
    with tracing():
        for at, thread_id in enumerate(AWKWARD_IDS):
            chat(thread_id, f"message {at}")
    paths = {row["id"]: row["path"] for row in data_of(get(url))["rows"]}
    for at, thread_id in enumerate(AWKWARD_IDS):
        assert thread_id in (".", "..") or paths[thread_id] == f"/threads/{quote(thread_id, safe='')}"
        page = data_of(get(url + paths[thread_id]))
        assert (page["id"], [turn["said"]["text"] for turn in page["turns"]]) == (thread_id, [f"message {at}"])
        saved = get(f"{url}/threads?id={quote(thread_id, safe='')}&download")
        assert re.fullmatch(r"attachment; filename\*=UTF-8''thread-[\w%.]+\.html", saved.headers["content-disposition"])


def test_every_run_has_an_address_with_or_without_a_thread(url, reader):
    with tracing():
        chat("a/b", "hello")
        Echo().invoke("alone")
    alone, *threaded = reader.runs()
    for run in threaded:
        assert get(f"{url}/runs/{run.id}").headers["location"] == f"/threads/a%2Fb#run-{run.id}"
    assert len(threaded) == 3
    assert get(f"{url}/runs/{alone.id[-8:]}").headers["location"] == f"/traces/{alone.trace.id}#run-{alone.id}"
    assert data_of(get(f"{url}/traces/{alone.trace.id}"))["turns"][0]["answered"]["text"] == "Noted: alone"
    assert listed(f"{url}/?view=threadless") == [alone.trace.id]


def test_search_and_views(url, reader):
    with tracing():
        trip("trip")
        chat("other", "Größe 42")
        chat("newest", "hello")
    other = reader.thread("other").turns[0].root
    otelbridge.feedback(other.id, "helpful", 0, comment="wrong size")

    assert listed(url) == listed(f"{url}/?limit=many&view=odd") == ["newest", "other", "trip"]
    assert listed(f"{url}/?view=errors") == listed(f"{url}/?q=TRAVEL") == listed(f"{url}/?q=no+flights") == ["trip"]
    assert listed(f"{url}/?view=feedback") == listed(f"{url}/?q=wrong") == listed(f"{url}/?q=größe") == ["other"]
    assert listed(f"{url}/?view=pauses") == listed(f"{url}/?q=absent") == []
    (row,) = data_of(get(f"{url}/?q=sister"))["rows"]
    assert (row["path"], row["excerpt"]) == ("/threads/trip#turn-6", "Turn 6: My sister lives in Atlantis.")
    assert get(f"{url}/?q={other.id}").headers["location"] == f"/threads/other#run-{other.id}"


def test_a_search_says_when_it_stopped_early_and_an_id_reaches_further(url):
    with tracing():
        chat("old", "needle")
        chat("new", "hay")
    page = data_of(get(f"{url}/?q=needle&limit=1"))
    assert (page["rows"], page["more"]) == ([], True)
    assert listed(f"{url}/?q=old&limit=1") == ["old"]


def test_what_is_missing_or_unreachable_is_explained(url):
    missing = get(f"{url}/threads/nobody")
    assert missing.status == 404
    assert "No thread 'nobody' was found. Searched the local store" in data_of(missing)["message"]
    assert {get(url + path).status for path in ("/runs/x", "/details/x", "/traces/", "/x", "/threads/%ff%00")} == {404}
    with serving(Site(otelbridge.connect(jaeger=f"http://me:secret@127.0.0.1:{free_port()}"))) as other:
        response = get(other)
    assert response.status == 502
    assert "Jaeger at http://127.0.0.1" in data_of(response)["message"]
    assert b"secret" not in response.data


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:8484", "LOCALHOST", "127.0.0.1:1", "[::1]:8484")),
        *((host, 403) for host in ("rebound.test:8484", "localhost.rebound.test", "127.0.0.1.rebound.test", "[", "")),
    ],
)
def test_only_its_own_names_are_answered(url, host, status):
    assert get(url, Host=host).status == status


def test_other_sites_may_link_but_not_load(url):
    assert get(url, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
    for site, destination in [("cross-site", "script"), ("cross-site", "iframe"), ("same-site", "empty")]:
        assert get(url, Sec_Fetch_Site=site, Sec_Fetch_Dest=destination).status == 403
    assert not [name for name in get(url, Origin="http://other.test").headers if "access-control" in name.lower()]


def test_it_only_reads(url):
    assert {urllib3.request(method, url).status for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {501}


def test_neither_page_nor_file_grows_with_the_square_of_the_turns(url, reader):
    with tracing():
        long_chat("empty", 1)
        long_chat("short", 21)
        long_chat("long", 101)
    for size_of in (lambda name: len(get(f"{url}/threads/{name}").data), lambda n: len(thread_page(reader.thread(n)))):
        empty, short, long = map(size_of, ["empty", "short", "long"])
        assert long - empty < 5.6 * (short - empty)


def test_a_saved_page_holds_no_other_thread_and_no_local_path(reader, data_dir):
    with tracing(), TracerProvider().get_tracer("app").start_as_current_span("batch"):
        chat("mine", "for sharing")
        chat("theirs", "private words")
    thread = reader.thread("mine")
    assert thread.traces[0].id == reader.thread("theirs").traces[0].id
    saved = thread_page(thread)
    assert "for sharing" in saved
    assert [text for text in ("private words", "theirs", str(data_dir)) if text in saved] == []


def test_the_command_serves_on_loopback_with_the_core_alone(reader):
    with tracing():
        chat("t", "hello")
    without_extras = "import sys; sys.modules.update(dict.fromkeys(['aiohttp', 'langchain_core', 'langsmith']))"
    command = [sys.executable, "-c", f"{without_extras}; from otelbridge.cli import main; main()", "ui", "--port", "0"]
    with subprocess.Popen([*command, "--grafana", "http://grafana.test/g/"], stdout=subprocess.PIPE, text=True) as ui:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", ui.stdout.readline())[0]
            link = urlsplit(data_of(get(f"{url}/threads/t"))["turns"][0]["links"]["Grafana"])
        finally:
            ui.terminate()
    (pane,) = json.loads(parse_qs(link.query)["panes"][0]).values()
    (trace,) = reader.thread("t").traces
    assert (link.netloc, link.path) == ("grafana.test", "/g/explore")
    assert (pane["datasource"], pane["queries"][0]["query"]) == ("tempo", trace.id)
    assert int(pane["range"]["from"]) < trace.start_ns / 1e6 < int(pane["range"]["to"])


def test_the_command_explains_a_busy_port_and_a_bad_grafana():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = CliRunner().invoke(main, ["ui", "--port", str(taken.getsockname()[1])])
        bad = CliRunner().invoke(main, ["ui", "--port", str(taken.getsockname()[1]), "--grafana", "localhost:3000"])
    assert (busy.exit_code, bad.exit_code) == (1, 2)
    assert "already in use. Choose another with --host or --port" in busy.output
    assert "must look like http://localhost:3000" in bad.output
