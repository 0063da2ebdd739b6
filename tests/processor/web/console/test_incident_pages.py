"""An incident in real Chromium: from a search, along the tainted path, to its last review."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support import plain_http
from tests.support.browsing import click, fits, make_token
from tests.support.cli import cli
from tests.support.console_history import APPENDED, BLIND_SPOTS, CHAIN, COMMIT, DEEP, JAPANESE, tell
from tests.support.histories import PAGE, History, sha
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data = tmp_path_factory.mktemp("incident") / "data"
    with open_recorder(load_config(data=data)) as recorder:
        tell(history := History(recorder))
        history.summarise()
    with Server(data) as started:
        yield started


@pytest.fixture
def page(sign_in):
    return sign_in(ADMIN_TOKEN, viewport={"width": 1280, "height": 800})


def go(page, path, **query):
    assert page.goto(f"{path}?{urlencode(query)}").ok


def red_boxes(page):
    return page.locator(".node.tainted")


def test_text_that_an_append_kept_is_traced(page):
    go(page, "/explain", target=COMMIT)
    expect(page.locator("#sources")).to_contain_text(APPENDED)
    expect(red_boxes(page)).to_contain_text([APPENDED, "first_appender", "log.md", "commit: c0ffee"])
    expect(page.locator("main")).not_to_contain_text("No earlier run")
    go(page, "/impact", target=APPENDED)
    expect(page.locator(".affected .commits")).to_contain_text("c0ffee")


def test_the_tainted_path_is_drawn_however_many_runs_crowd_it(page):
    go(page, "/explain", target="report.md")
    expect(red_boxes(page)).to_contain_text([PAGE, "feeder_39", "parts/39.md", "gatherer", "report.md"])
    expect(page.locator(".upstream").first.locator("details[open]")).to_contain_text(PAGE)
    click(page, page.locator(".node.tainted", has_text="parts/39.md"))
    expect(page.locator(".origin h2")).to_have_text(["feeder_39"])

    go(page, "/explain", target=f"chain/{CHAIN - 1}.md")
    expect(red_boxes(page)).to_contain_text([DEEP, "link_0", "runs", f"link_{CHAIN - 1}"])
    lefts = page.eval_on_selector_all(".node.tainted", "all => all.map(a => a.getBoundingClientRect().left)")
    assert len(set(lefts)) == len(lefts) < 12, "one short line from the page to the file"
    expect(page.locator(".node:not(.tainted)")).to_have_count(0)
    [folded] = re.findall(r"(\d+) runs, in between", page.locator(".node.more").text_content())
    assert int(folded) + page.locator(".node.run").count() == CHAIN


def test_two_owners_runs_with_one_id_stay_two(page):
    go(page, "/impact", target="shared.example")
    expect(page.locator(".node.run.tainted")).to_contain_text(["owner ann", "owner ben"])
    expect(page.locator("td[data-label=Runs]")).to_have_text("2")
    expect(page.locator(".notice.amber")).to_contain_text("differ only in that part are shown as one")
    go(page, "/search", q="nightly")
    click(page, page.get_by_role("link", name="The run of ben"))
    expect(page.locator("#writes")).to_contain_text("ben.md")
    expect(page.locator("#manifest")).to_contain_text("masked: may be several")


def test_a_run_says_what_it_did_and_was_sent(page):
    go(page, "/run", id="tidier")
    expect(page.locator("#timeline small")).to_contain_text(["removed old.md", "renamed draft.md → new.md"])
    expect(page.locator("#timeline")).not_to_contain_text("wrote")
    expect(page.locator("#context li")).to_contain_text(["from rules.md", "unknown origin"])
    go(page, "/explain", target="new.md")
    assert len(set(page.locator(".origin li", has_text="deploy").locator("time").all_inner_texts())) == 2


def test_a_large_run_keeps_your_place(page):
    go(page, "/run", id="large")
    page.get_by_role("navigation", name="On this page").get_by_role("link", name="Writes").click()
    expect(page.locator("#writes")).to_be_in_viewport()
    click(page, page.locator("#manifest").get_by_role("link", name="Show more"))
    expect(page.locator("#manifest tbody tr").nth(200)).to_be_in_viewport()


def test_the_search_box_goes_to_the_right_page(page):
    pages = {
        "gatherer": "/run?id=gatherer",
        COMMIT[:8]: "/explain?",
        "abcdef1234": "/explain?",
        f"https://github.com/acme/site/commit/{COMMIT}": "/explain?",
        "report.md": "/explain?",
        f"sha256:{sha('the whole report').hex()}": "/explain?",
        "rules.md": "/impact?",
        sha("the poison").hex()[:10]: "/impact?",
        PAGE: "/impact?",
        "evil.example": "/impact?",
        "usr_7": "/runs?user=usr_7",
        "agt_tidy": "/runs?principal=agt_tidy",
        "gather the": "/runs?search=",
        "sha256:zz": "/search?",
    }
    for text, path in pages.items():
        assert path in page.request.get("/search", params={"q": text}).url, text
    page.get_by_label("Go to a run").fill(" nothing like it ")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator(".empty")).to_contain_text("That does not clear it")


def test_an_incident_is_carried_to_its_end(sign_in, server):
    page = sign_in(make_token(server, "sam", "respond"), viewport={"width": 390, "height": 800})
    findings = page.locator(".finding")
    expect(page.get_by_role("heading", level=1)).to_have_text("Runs")
    go(page, "/impact", target=PAGE)
    page.get_by_label("Why you no longer trust it").fill("毒 <b>& more")
    click(page, page.get_by_role("button", name="Mark as suspect"))
    expect(page.locator("#suspects")).to_contain_text("毒 <b>& more")
    page.goto("/")
    listed = cli("findings", "--data", server.data, "--json").json["findings"]
    expect(findings).to_contain_text([finding["run"] for finding in listed])
    assert {finding["run"] for finding in listed} == {"feeder_39", "gatherer"} and fits(page)

    click(page, page.get_by_role("link", name="gatherer"))
    page.get_by_label("What you checked").fill("read the report")
    click(page, page.get_by_role("button", name="Mark as reviewed"))
    expect(page.locator("#review")).to_contain_text("sam-respond vouched for this run: read the report")
    expect(findings).to_have_count(0)
    click(page, page.get_by_role("button", name="Withdraw"))
    expect(findings).to_have_count(1)

    go(page, "/explain", target=f"sha256:{sha('part 39 of the report').hex()}")
    click(page, page.get_by_role("button", name="Mark as reviewed"))
    go(page, "/impact", target=PAGE)
    expect(page.locator(".affected", has_text="Gather the report")).to_contain_text("at or beyond a review")
    click(page, page.get_by_role("button", name="Remove"))
    page.goto("/")
    expect(page.get_by_role("heading", level=1)).to_have_text("Runs")
    go(page, "/findings", all=1)
    expect(findings).to_contain_text(["suspect removed"] * 2)


def test_only_a_responder_on_the_consoles_own_page_may_respond(sign_in, page, server):
    def post(signed_in, **headers):
        cookies = {cookie["name"]: cookie["value"] for cookie in signed_in.context.cookies()}
        form = {"act": "suspect", "target": DEEP}
        return plain_http.post(
            f"{server.url}/impact", data=form, cookies=cookies, headers=headers
        ).status_code

    reader = sign_in(make_token(server, "local", "read"))
    go(reader, "/impact", target=DEEP)
    expect(reader.get_by_role("heading", level=1)).to_contain_text("in the records of local only")
    expect(reader.locator("main form[method=post]")).to_have_count(0)
    assert post(reader, origin=server.url) == 403
    assert post(sign_in(make_token(server, "local", "audit")), origin=server.url) == 403
    assert [post(page), post(page, origin="null"), post(page, origin="https://other.example")] == [403] * 3
    assert DEEP not in cli("suspect", "list", "--data", server.data).stdout


def test_filters_are_exact_visible_and_kept(page):
    go(page, "/runs/", owner="local", utm_source="chat")
    page.get_by_label("Exact user").fill("usr_7")
    click(page, page.get_by_role("button", name="Filter"))
    expect(page.locator("tbody tr")).to_have_text([re.compile("first_appender")])
    expect(page.locator(".chips a")).to_have_text(["user: usr_7 ×", "owner: local ×"])
    click(page, page.get_by_role("link", name="user: usr_7"))
    page.get_by_role("searchbox").fill(JAPANESE)
    for _ in range(2):
        click(page, page.get_by_role("button", name="Filter"))
        assert page.locator("tbody a").text_content() == JAPANESE


def test_a_person_is_found_by_the_start_of_their_address(page):
    for path, name in (("/runs", "user"), ("/runs", "search"), ("/search", "q")):
        go(page, path, **{name: "alice"})
        expect(page.locator("tbody tr")).to_have_text([re.compile("for alice@example.com")])


def test_an_impact_that_is_narrowed_says_so(page):
    go(page, "/impact", target=DEEP, since="1h")
    expect(page.locator(".empty")).to_contain_text("No recorded run read this in that period")
    click(page, page.get_by_role("button", name="Impact"))
    click(page, page.get_by_role("link", name="since: 1h"))
    expect(page.locator(".affected")).to_have_count(CHAIN)


def test_a_suspect_is_known_under_another_spelling_and_is_the_home_page(page):
    go(page, "/impact", target=APPENDED)
    click(page, page.get_by_role("button", name="Mark as suspect"))
    go(page, "/", utm_source="chat")
    expect(page.get_by_role("heading", level=1)).to_have_text("Findings")
    go(page, "/impact", target=f"{APPENDED}#top")
    click(page, page.get_by_role("button", name="Remove"))
    expect(page.get_by_role("button", name="Mark as suspect")).to_be_visible()


def test_the_audit_counts_what_it_does_not_list_and_keeps_your_place(page):
    page.set_viewport_size({"width": 768, "height": 600})
    go(page, "/audit")
    expect(page.locator("#blind-spots h2")).to_have_text(f"Blind spots {BLIND_SPOTS}")
    # Its only hit was in another project.
    expect(page.locator("#blind-spots li").first).to_contain_text(f"question {BLIND_SPOTS - 1}")
    expect(page.locator("#blind-spots")).not_to_contain_text("resolved")
    click(page, page.get_by_role("link", name="Show more"))
    expect(page.locator("#blind-spots li").nth(8)).to_be_in_viewport()
    click(page, page.get_by_role("link", name="Older"))
    expect(page.locator("#history summary").first).to_be_in_viewport()
    expect(page.locator("#history summary").first).to_contain_text("question 30")


def test_a_browser_gets_errors_as_pages_and_another_sites_form_does_nothing(browser, server):
    with browser.new_context(base_url=server.url) as context:
        page = context.new_page()
        page.goto("/sign-in/")
        page.get_by_label("token").fill(ADMIN_TOKEN)
        click(page, page.get_by_role("button", name="Sign in"))
        assert page.goto("/nowhere").status == 404
        expect(page.get_by_role("heading", level=1)).to_have_text("Not found")
        page.goto("/run?id=nowhere")
        expect(page.locator("main code")).to_have_text(f"flight-recorder runs --data {server.data}")

        fields = f'<input name="target" value="{DEEP}"><button name="act" value="suspect">Go</button>'
        page.goto("about:blank")
        page.set_content(f'<form method="post" action="{server.url}/impact">{fields}</form>')
        with page.expect_navigation() as navigation:
            page.get_by_role("button").click()
        assert navigation.value.status == 403
        expect(page.locator("main")).to_contain_text("another site's")
    assert DEEP not in cli("suspect", "list", "--data", server.data).stdout


def test_long_names_leave_a_query_its_room(page):
    page.set_viewport_size({"width": 768, "height": 800})
    go(page, "/audit", tool="search")
    assert page.locator("#history summary .text").bounding_box()["width"] > 200 and fits(page)
    expect(page.locator("#history")).to_contain_text("Only these 1 of its 30 results")


def test_an_event_shows_its_id_payload_and_time_of_sending(page, server):
    event = {"source": "ci", "event_type": "done", "task_id": "t1", "sent_unix_nano": 1767323045 * 10**9}
    sent = plain_http.post(f"{server.url}/events", json=event, headers=bearer(ADMIN_TOKEN)).json()
    go(page, "/feed", fbclid="x")
    page.get_by_label("Task").fill("t1")
    click(page, page.get_by_role("button", name="Filter"))
    expect(page.locator("summary")).to_contain_text(re.compile("arrived .*2026-01-02 03:04:05", re.S))
    expect(page.locator("#events")).to_contain_text(sent["id"])
    payload = page.locator("a[href^='/feed/payload']").get_attribute("href")
    assert page.request.get(payload).json()["task_id"] == "t1"


def test_links_from_another_site_arrive_signed_in(browser, server):
    make_token(server, "visitor", "read")
    link = cli("token", "link", "visitor-read", "--data", server.data).stdout.strip()
    with browser.new_context() as context:
        page = context.new_page()
        # To a browser, localhost and 127.0.0.1 are different sites.
        elsewhere = server.url.replace("127.0.0.1", "localhost") + "/sign-in"

        def follow(address):
            page.goto(elsewhere)
            page.evaluate("to => document.querySelector('.brand').href = to", address)
            click(page, page.locator(".brand"))
            return page.locator("main")

        expect(follow(link)).to_contain_text("Runs in the records of visitor only")
        expect(follow(f"{server.url}/findings")).to_contain_text("No finding is open")
        cli("token", "revoke", "visitor-read", "--data", server.data)
        expect(follow(f"{server.url}/findings")).to_contain_text("its token was revoked")
