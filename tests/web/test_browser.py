"""The page in a real Chromium. Any script error or breach of the page's policy fails the test."""

import json
from base64 import b64encode
from contextlib import suppress

import pytest
from click.testing import CliRunner
from langchain_core.runnables import RunnableLambda
from playwright.sync_api import expect

import otelbridge
from otelbridge.cli import main
from otelbridge.demo.conversation import hold_conversation
from otelbridge.web.export import thread_page
from otelbridge.web.site import Site
from tests.support import backends
from tests.support.receiver import wait_until
from tests.web.browsing import chromium, serving
from tests.web.conversations import AWKWARD_IDS, Echo, chat, long_chat, tracing, trip

pytestmark = pytest.mark.backends
expect.set_options(timeout=30_000)

PIXEL = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, errors = context.new_page(), []
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: errors.append(line.text))
        yield page
    assert [error for error in errors if not error.startswith("Failed to load resource")] == []


@pytest.fixture(params=["served", "saved"])
def address_of(request, url, tmp_path):
    """A thread's page from the server, or from `thread --html`."""

    def saved(thread_id):
        result = CliRunner().invoke(main, ["thread", thread_id, "--html", str(tmp_path / "thread.html")])
        assert result.exit_code == 0, result.output
        return (tmp_path / "thread.html").as_uri()

    return saved if request.param == "saved" else lambda thread_id: f"{url}/threads/{thread_id}"


def turn(page, number):
    return page.locator(f".turn[data-turn='{number}']")


def unfold_all(page):
    expect(page.locator(".panel .section").first).to_be_visible()
    while (closed := page.locator(".panel details:not([open]) > summary:visible, .panel button.more:visible")).count():
        closed.first.click(position={"x": 5, "y": 8})


def test_from_a_failed_turn_to_the_write_that_caused_it(page, address_of):
    with tracing():
        trip("trip")
    page.goto(address_of("trip"))
    expect(page.locator(".finding", has_text="Turn 6 wrote travellers.7/home")).to_contain_text("turn 11 read it")
    page.get_by_label("Problems").check()
    expect(page.locator(".turn:visible")).to_have_count(1)
    expect(turn(page, 11)).to_contain_text("act failedLookupError: no flights to Atlantis")

    turn(page, 11).get_by_role("link", name="turn 6").click()
    expect(turn(page, 6).get_by_text("My sister lives in Atlantis.", exact=True)).to_be_in_viewport()
    expect(page.locator(".row[aria-current]")).to_contain_text("Store write")
    expect(page.locator(".panel .section", has_text="Written")).to_contain_text("airportAtlantis")

    page.go_back()
    expect(page.locator(".panel")).to_be_hidden()


def test_the_demo_shows_its_conversation_retry_pause_and_costs(page, address_of, reader):
    with tracing():
        hold_conversation("demo")
    page.goto(address_of("demo"))
    said = ["Where is my order A7?", "It arrived cracked. What can I do?", "Please refund it.", "approved"]
    expect(page.locator(".user p")).to_have_text(said)
    expect(turn(page, 3)).to_contain_text("Waiting forRefund $39 for order A7?")
    for each in reader.thread("demo").turns:
        figures = f"{each.usage.input_tokens} → {each.usage.output_tokens}${each.usage.cost:.6f}"
        expect(turn(page, each.number).locator(".figures")).to_contain_text(figures)

    page.get_by_role("link", name="turn 1, attempt 1").click()
    expect(page.locator(".failure")).to_contain_text("the order service did not answer")
    failed, retried = (
        row.locator(".bar").bounding_box() for row in page.locator(".row", has_text="lookup_order").all()
    )
    assert failed["x"] + failed["width"] < retried["x"]
    page.keyboard.press("j")
    expect(page.locator(".panel h2")).to_have_text("lookup_order")
    page.keyboard.press("Escape")
    expect(page.locator(".panel")).to_be_hidden()

    page.get_by_placeholder("Find in this thread").fill("CRACKED")
    expect(page.locator(".turn:visible .number")).to_have_text(["Turn 2"])


def test_a_link_opens_a_late_run_with_its_whole_prompt(page, address_of, reader):
    with tracing():
        long_chat("long", 60)
    call = reader.thread("long").turns[49].runs[-1]
    page.goto(f"{address_of('long')}#run-{call.id}")
    expect(page.locator(".row[aria-current]")).to_be_in_viewport()
    expect(page.locator(".panel .message")).to_have_count(6)
    unfold_all(page)
    shown = page.locator(".section", has_text="Prompt").first.locator(".message .part").all_text_contents()
    assert shown == [message["parts"][0]["content"] for message in call.prompt]
    assert len(shown) == 100


def test_feedback_shows_beside_its_run(page, address_of, reader):
    with tracing():
        chat("t", "one", "two")
    otelbridge.feedback(reader.thread("t").turns[1].runs[-1].id, "helpful", 0, comment="It only repeats me.")
    page.goto(address_of("t"))
    expect(turn(page, 1)).not_to_contain_text("helpful")
    turn(page, 2).get_by_role("link", name="helpful 0 on Echo").click()
    expect(page.locator(".row", has_text="helpful 0")).to_contain_text("gpt-4o-mini")
    expect(page.locator(".panel .note")).to_have_text("helpful 0It only repeats me.")


def test_trace_text_is_never_markup_and_nothing_is_fetched(page, address_of, reader, url):
    markup = f"<!--<script></script><img src='{url}/pixel' onerror='document.title=1'> ![]({url}/pixel) &amp;"
    images = [f"{url}/pixel", f"data:image/gif;base64,{b64encode(PIXEL).decode()}"]
    parts = [{"type": "text", "text": markup}, *({"type": "image_url", "image_url": {"url": each}} for each in images)]

    def fail(state):
        Echo().invoke([("user", parts)])
        raise ValueError(markup)

    with tracing(), otelbridge.use_thread("t", assistant_id=markup), suppress(ValueError):
        RunnableLambda(fail, name=markup).invoke({"input": markup, markup: 1}, {"metadata": {"note": markup}})
    root, call = reader.thread("t").runs
    otelbridge.feedback(root.id, markup, label=markup, comment=markup)

    page.goto(f"{address_of('t')}#run-{root.id}")
    unfold_all(page)
    for place in (".user p", ".panel h2", ".failure > p", ".note .text", ".overview .chip span"):
        expect(page.locator(place).first).to_have_text(markup)
    expect(page.locator("img")).to_have_count(0)
    page.locator(f".row[href$='{call.id}']").click()
    expect(page.locator(".panel .entry", has_text="/pixel").first).to_have_text(f"uri{url}/pixel")
    expect(page.locator("img")).to_have_js_property("naturalWidth", 1)
    assert page.title() == "t · otelbridge"
    assert not [each for each in page.requested if "pixel" in each]
    if page.url.startswith("file:"):
        assert len(page.requested) == 1


def test_the_policy_refuses_markup_and_scripts(browser, address_of):
    with tracing():
        chat("t", "hello")
    with browser.new_context() as context:
        (page := context.new_page()).goto(address_of("t"))
        attempt = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
        assert "TrustedHTML" in page.evaluate(attempt)


def test_another_site_cannot_read_the_server(browser, url, model_server):
    with browser.new_context() as context:
        (page := context.new_page()).goto(model_server.url)
        load = "(url) => fetch(url, {mode: 'no-cors'}).then(() => 'loaded', () => 'refused')"
        assert [page.evaluate(load, each) for each in (model_server.url, url)] == ["loaded", "refused"]
        page.evaluate("(url) => { location = url }", url)
        expect(page.get_by_text("No threads yet")).to_be_visible()


def test_values_are_copied_exactly(page, url, reader):
    value = {"__proto__": {"id": 2**63 - 1}, "items": [*range(30), None, False, "", [], {}], "text": "行\n" * 900}
    with tracing():
        RunnableLambda(lambda _: None).invoke(value)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{url}/runs/{reader.runs()[0].id}")
    page.get_by_label("Copy as JSON: Input").click()
    expect(page.locator(".done-icon")).to_have_count(1)
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == value


def test_awkward_ids_open_from_the_list(page, url):
    with tracing():
        for thread_id in AWKWARD_IDS:
            chat(thread_id, "hello")
    for at, thread_id in enumerate(reversed(AWKWARD_IDS)):
        page.goto(url)
        page.locator("tbody a").nth(at).click()
        expect(page.locator(".turn")).to_have_count(1)
        assert page.locator("h1").text_content() == thread_id


def test_search_then_save(page, url, reader):
    with tracing():
        trip("trip")
        chat("other", "hello")
    page.goto(url)
    page.keyboard.press("/")
    page.keyboard.type("sister\n")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="trip").click()
    expect(page.locator(".turn[aria-current] .number")).to_have_text("Turn 6")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save").click()
    assert download.value.suggested_filename == "thread-trip.html"
    assert download.value.path().read_text(encoding="utf-8") == thread_page(reader.thread("trip"))


def test_what_is_absent_is_said_to_be(page, url):
    with tracing(capture_content=False):
        trip("trip")
    page.goto(f"{url}/threads/trip#run-unknown")
    expect(page.locator(".notice")).to_contain_text("not on this page")
    expect(turn(page, 1).locator(".speech p")).to_have_text(["Not captured", "Not captured"])
    turn(page, 6).get_by_role("link", name="Wrote the Store").click()
    expect(page.locator(".panel .section").first).to_have_text("Writtennot captured")
    page.goto(f"{url}/threads/nobody")
    expect(page.locator("main")).to_contain_text("No thread 'nobody' was found")


def test_themes_follow_the_system_and_the_switch(page, url):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto(url)
    assert is_dark()
    page.get_by_label("Light or dark").click()
    page.reload()
    assert not is_dark()


@pytest.mark.parametrize("width", [340, 920, 1300])
def test_nothing_sticks_out_of_a_window(page, url, reader, width):
    with tracing():
        chat(name := "x" * 200, "y" * 3000, "short")
    page.set_viewport_size({"width": width, "height": 700})
    for path in ("/", f"/threads/{name}", f"/runs/{reader.runs()[0].id}"):
        page.goto(url + path)
        expect(page.locator("[aria-busy]")).to_have_count(0)
        overflow = "(all) => all.map((each) => each.scrollWidth - each.clientWidth)"
        assert not any(page.locator("html, .turn, .content, .overview").evaluate_all(overflow))


def test_a_thread_from_jaeger_links_back_to_it(page, tmp_path):
    with backends.jaeger(tmp_path) as jaeger:
        with tracing(jaeger.http):
            chat("t", "hello", "z " * 50_000)
        reader = otelbridge.connect(jaeger=jaeger.query)
        wait_until(lambda: len(reader.runs()) == 6)
        call = reader.thread("t").turns[1].runs[-1]
        with serving(Site(reader)) as url:
            page.goto(f"{url}/runs/{call.id}")
            expect(page.locator(".panel .section").first).to_contain_text("Promptcut")
            link = page.locator(".panel").get_by_role("link", name="Jaeger")
            expect(link).to_have_attribute("href", f"{jaeger.query}/trace/{call.trace.id}")
