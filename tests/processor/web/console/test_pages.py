"""The console in real Chromium, on the demo's data and that of a few more owners."""

import hashlib
import re
from urllib.parse import urlencode

import httpx
import pytest
from playwright.sync_api import expect

from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_processor.ledger.notes import ED25519_COSIGNATURE, Signer
from flight_recorder_proto import record_pb2 as pb
from tests.support.browsing import ask, click, fits, make_token, own_links
from tests.support.cli import cli
from tests.support.environment import free_port, wait_for
from tests.support.server import ADMIN_TOKEN, Server

PAGES = [
    "/",
    "/runs",
    "/findings",
    "/search?q=nothing",
    "/explain",
    "/impact",
    "/audit",
    "/feed",
    "/integrity",
]
MARKUP = "\"'><b id=injected><script>alert(1)</script>{{7*7}}"
SCRIPT_LINK = "javascript:alert(1)"
LONG = "W" * 200
POPULAR = "https://popular.example/page"
CONFIG = """
[console]
trace_url = "https://jaeger.example/trace/{{trace_id}}"
note_url = "https://wiki.example/find?id={{id}}"

[[destination]]
name = "archive"
type = "jsonl"
directory = "../archive"

[[destination]]
name = "siem"
type = "otlp"
url = "{nowhere}"

[[anchor]]
type = "witness"
url = "{nowhere}"
key = "{witness}"
"""


@pytest.fixture(scope="module")
def server(stage):
    witness = Signer.generate("notary.example", ED25519_COSIGNATURE).verifier
    config = CONFIG.format(nowhere=f"http://127.0.0.1:{free_port()}", witness=witness)
    with Server(stage.data, config=config) as started:
        started.page_url = stage.page_url
        started.squashed = stage.run("git", "rev-parse", "HEAD").strip()
        yield started


def record_run(server, token, run, text, *, reads, writes):
    """One run that says `text` wherever a sender may say something."""

    def access(path, **more):
        return pb.Access(path=path, sha256=hashlib.sha256(path.encode()).digest(), size=99, **more)

    settings = load_settings(server.agent_environment(FLIGHT_RECORDER_TOKEN=token))
    provenance = pb.Provenance(principal=text, on_behalf_of=text, purpose=text, lease=text, agent=text)
    stream = FactStream(settings, pb.Record(run=run, provenance=provenance))
    stream.add(pb.Record(kind=pb.KIND_READS, reads=[access(path, external=True) for path in reads]))
    hits = [pb.Retrieval.Hit(id=SCRIPT_LINK, class_name=text)]
    retrieval = pb.Retrieval(source=text, scope=text, result_count=1, hits=hits)
    stream.add(
        pb.Record(kind=pb.KIND_RETRIEVAL, retrieval=retrieval), pb.Erasable(query=text, hit_titles=[text])
    )
    stream.add(pb.Record(kind=pb.KIND_POLICY_DENIAL, decision=pb.Decision(action=text, rule=text)))
    call = pb.Call(tool=text, result=pb.Call.RESULT_OK)
    stream.add(pb.Record(kind=pb.KIND_OUTCOME, call=call, writes=map(access, writes)))
    stream.deliver(60)


@pytest.fixture(scope="module")
def reader(server):
    return make_token(server, "local", "read")


@pytest.fixture(scope="module")
def mallory(server):
    token, text = make_token(server, "mallory", "ingest"), MARKUP + LONG
    record_run(server, token, f"../{MARKUP}", text, reads=[SCRIPT_LINK, text], writes=[f"out{text}\u202e"])
    event = {
        "source": text,
        "event_type": text,
        "summary": text,
        "tags": [MARKUP],
        "metadata": {text: [text]},
    }
    httpx.post(
        f"{server.url}/events", json=event, headers={"Authorization": f"Bearer {token}"}
    ).raise_for_status()
    return make_token(server, "mallory", "read")


@pytest.fixture(scope="module")
def busy(server):
    token = make_token(server, "busy", "ingest")
    for number in range(55):
        writes = [f"out/{number}/{name}.md" for name in "abc"]
        record_run(server, token, f"job-{number}", f"Job {number}", reads=[POPULAR], writes=writes)
    return make_token(server, "busy", "read")


def test_signing_in_and_out(sign_in, reader):
    page = sign_in("not a token")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    page.goto("/audit?operation=open")
    page.get_by_label("token").fill(reader)
    click(page, page.get_by_role("button", name="Sign in"))
    assert page.url.endswith("/audit?operation=open") and page.evaluate("document.cookie") == ""
    click(page, page.get_by_role("button", name="Sign out"))
    page.goto("/")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_every_page_and_link_works_on_a_dark_phone(sign_in, reader, server):
    page = sign_in(reader, color_scheme="dark", viewport={"width": 360, "height": 700})
    run = page.get_by_role("link", name="Update the rollback runbook").get_attribute("href")
    answers = ["/explain?target=docs/rollback.md", "/impact?" + urlencode({"target": server.page_url})]
    links = set()
    for path in [*PAGES, run, *answers]:
        response = page.goto(path)
        assert response.ok and fits(page), path
        assert "unsafe" not in response.headers["content-security-policy"]
        links |= own_links(page)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"
    assert len(links) > 20
    assert [link for link in links if not page.request.get(link).ok] == []


def test_runs_are_searched_and_filtered_by_keyboard(sign_in, reader):
    page = sign_in(reader)
    rows = page.locator("tbody tr")
    expect(rows).to_contain_text(["agt_release", "agt_support", "agt_research"])
    expect(rows.first.locator(".badge")).to_contain_text(["external", "private", "rule of two", "incomplete"])
    page.keyboard.press("/")
    page.keyboard.type("REFUNDS\n")
    expect(rows).to_have_text([re.compile("agt_support")])
    page.goto("/")
    page.get_by_label("Any taint").select_option("external")
    click(page, page.get_by_role("button", name="Filter"))
    expect(rows).to_contain_text(["agt_release", "agt_research"])
    expect(rows).to_have_count(2)


def test_a_run(sign_in, reader, tmp_path):
    page = sign_in(reader)
    click(page, page.get_by_role("link", name="Update the rollback runbook"))
    expect(page.locator("#timeline li")).to_contain_text(
        ["lse_a81f", "search_wiki", "shell", "push_to_main", "commit the runbook", "by usr_42", "commit"]
    )
    expect(page.locator("#timeline li", has_text="shell").locator("code")).to_contain_text(
        ["private/hosts.txt", "memory/deploys.md", "docs/rollback.md"]
    )
    expect(page.locator("#timeline li", has_text="hosts.txt")).to_have_count(1)
    expect(page.locator("#manifest .notice")).to_contain_text("It may have read more")
    expect(page.locator("#gaps")).to_contain_text(
        re.compile(r"subprocess \(sh\).*only outside the work tree")
    )
    expect(page.locator(".programs")).to_contain_text("git")
    expect(page.locator("#writes")).to_contain_text("docs/rollback.md")
    trace = page.get_by_role("link", name="Trace").first
    expect(trace).to_have_attribute("href", re.compile(r"^https://jaeger\.example/trace/[0-9a-f]{32}$"))

    page.get_by_role("searchbox").fill("MEMORY/")
    click(page, page.get_by_role("button", name="Filter"))
    expect(page.locator("#manifest tbody tr")).to_have_text([re.compile("memory/deploys.md")])

    with page.expect_download() as download:
        page.get_by_role("link", name="Download bundle").click()
    download.value.save_as(tmp_path / "bundle.jsonl")
    assert cli("verify", tmp_path / "bundle.jsonl", "--json").json["ok"]


def test_the_tainted_path_is_drawn_in_both_directions(sign_in, reader, server):
    page = sign_in(reader)
    path = ["deploy-tips", "agt_research", "deploys.md", "agt_release", "rollback.md", "commit: "]
    ask(page, "/impact", server.page_url)
    expect(page.locator(".node.tainted")).to_contain_text(path)
    expect(page.locator(".affected")).to_have_count(2)

    click(page, page.locator(".node.commit"))
    expect(page.locator(".node.tainted")).to_contain_text(path)
    expect(page.locator(".node:not(.tainted)", has_text="hosts.txt")).to_have_count(1)
    expect(page.locator(".origin")).to_contain_text("decided by usr_42")
    expect(page.locator("main")).not_to_contain_text("agt_support")

    click(page, page.locator(".node", has_text="agt_research"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Collect deployment tips")


def test_a_miss_is_no_all_clear(sign_in, reader, server):
    page = sign_in(reader)
    ask(page, "/impact", "https://elsewhere.example/deploy-tips")
    expect(page.locator(".empty")).to_contain_text("gaps could hide one")
    expect(page.locator("#unknown")).to_contain_text("subprocess")
    click(page, page.get_by_role("link", name=server.page_url))
    click(page, page.get_by_role("button", name="Explain"))
    expect(page.locator(".empty")).to_contain_text("No recorded origin")


def test_a_squashed_commit_is_not_cleared(sign_in, reader, server):
    page = sign_in(reader)
    command = f"flight-recorder explain --url {server.url}"
    ask(page, "/impact", server.squashed)
    expect(page.locator(".empty")).to_contain_text("does not follow a commit")
    click(page, page.get_by_role("link", name="ask what led to it"))
    expect(page.locator(".empty")).to_contain_text("that does not clear it")
    expect(page.locator(".empty pre")).to_have_text(f"{command} {server.squashed}")
    ask(page, "/explain", "my notes.md:3")
    expect(page.locator(".empty pre")).to_have_text(f"{command} 'my notes.md:3'")


def test_a_hundred_nodes_stay_readable_and_long_lists_are_paged(sign_in, busy):
    page = sign_in(busy)
    expect(page.locator("tbody tr")).to_have_count(50)
    click(page, page.get_by_role("link", name="Older"))
    expect(page.locator("tbody tr")).to_contain_text([f"job-{number}" for number in range(4, -1, -1)])

    ask(page, "/impact", POPULAR)
    nodes = page.eval_on_selector_all(
        ".node",
        "all => all.map(a => [...a.querySelectorAll('rect, text')].map(e => e.getBoundingClientRect()))",
    )
    assert len(nodes) >= 100 and fits(page)
    assert all(label["height"] >= 11 and label["right"] <= box["right"] for box, label, _ in nodes)


def test_the_audit(sign_in, reader):
    page = sign_in(reader)
    page.goto("/audit")
    expect(page.locator(".amber#blind-spots li")).to_have_text([re.compile("on-call.*empty 2 times", re.S)])
    expect(page.locator("#frequent li", has_text="2 times")).to_have_count(2)
    page.locator("summary", has_text="rollback").press("Enter")
    hit = page.get_by_role("link", name="Rollback checklist")
    expect(hit).to_have_attribute("href", "https://wiki.example/find?id=wiki%3A//ops/rollback")
    click(page, page.get_by_role("link", name="Recall"))
    expect(page.locator("#history summary")).to_have_text(
        [re.compile(r"tone of voice\s+support\s+agt_support")]
    )


def test_the_feed(sign_in, reader):
    page = sign_in(reader)
    page.goto("/feed")
    expect(page.locator("summary")).to_have_count(4)
    page.get_by_label("Severity").fill("warning")
    click(page, page.get_by_role("button", name="Filter"))
    expect(page.locator("summary")).to_have_text([re.compile("May not push to main")])


def test_integrity(sign_in, reader, server):
    assert cli("verify", "--data", server.data).code == 0
    page = sign_in(ADMIN_TOKEN)
    wait_for(lambda: page.goto("/integrity") and "down" in page.locator("#anchors").inner_text())
    expect(page.locator("#anchors tbody tr")).to_contain_text(
        re.compile(r"notary.example.*\d+ records, ", re.S)
    )
    expect(page.locator("#verification")).to_contain_text("passed")
    expect(page.locator(".log pre")).to_contain_text("— flight-recorder/")
    expect(page.locator("#destinations tr", has_text="siem")).to_contain_text(re.compile(r"\d+ records, "))
    page = sign_in(reader)
    page.goto("/integrity")
    expect(page.locator("#destinations tbody tr")).to_have_count(2)
    expect(page.locator("main")).not_to_contain_text(re.compile("siem|notary|127.0.0.1"))


def test_recorded_text_stays_text(sign_in, mallory):
    page = sign_in(mallory, viewport={"width": 360, "height": 700})
    run = page.locator("tbody a").get_attribute("href")
    questions = [f"/{name}?{urlencode({'target': MARKUP})}" for name in ("explain", "impact")]
    page.goto(run)
    write = page.locator("#writes a").first.get_attribute("href")
    for path in [
        "/",
        run,
        write,
        "/impact?" + urlencode({"target": SCRIPT_LINK}),
        "/audit",
        "/feed",
        *questions,
    ]:
        assert page.goto(path).ok
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        text = page.locator("main").inner_text()
        assert MARKUP in text or page.get_by_role("searchbox").input_value() == MARKUP, path
        assert page.locator("#injected, main script").count() == 0 and "\u202e" not in text
        targets = page.eval_on_selector_all("a", "all => all.map(a => a.getAttribute('href'))")
        assert all(re.match(r"/(?!/)|#|https://wiki\.example/", target) for target in targets)
        assert fits(page), path


def test_one_owner_sees_nothing_of_anothers(sign_in, reader, server, mallory):
    run = sign_in(reader).get_by_role("link", name="Update the rollback runbook").get_attribute("href")
    page = sign_in(make_token(server, "stranger", "read"))
    expect(page.locator(".empty")).to_contain_text("flight-recorder run")
    questions = [
        "/?owner=local",
        "/feed?owner=local",
        "/impact?match=deploy",
        "/impact?target=memory/deploys",
    ]
    for path in [*PAGES, *questions, "/explain?target=docs/rollback.md"]:
        response = page.request.get(path)
        assert response.ok
        assert not re.search(
            "agt_|usr_|run_[0-9a-f]|on-call|deploy-tips|deploys.md|injected", response.text()
        )
    for path in (run, run.replace("/run", "/run/bundle", 1), "/explain?target=seq:5"):
        assert page.request.get(path).status == 404

    # Queries and summaries are their owner's alone, even beside an admin.
    admin = sign_in(ADMIN_TOKEN)
    assert "mallory" in admin.request.get("/?owner=mallory").text()
    assert "injected" not in admin.request.get("/audit").text()
    assert "Only its owner sees the summary" in admin.request.get("/feed").text()


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/?since=teatime", 400, "not a time"),
        ("/?flag=nope", 400, "flag"),
        ("/run", 400, "run"),
        ("/run?id=nope", 404, "nope"),
        ("/explain?target=seq:x", 400, "does not name a record"),
        ("/impact?target=x&depth=-1", 400, "depth"),
        ("/audit?operation=nope", 400, "operation"),
        ("/feed?cursor=nope", 400, "cursor"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(server, reader, path, status, cause):
    response = httpx.get(server.url + path, headers={"Authorization": f"Bearer {reader}"})
    assert response.status_code == status
    assert cause in re.search(r'(?:<strong>|role="alert">)(.*?)<', response.text)[1]


def test_the_demos_graph_fits_a_laptop(sign_in, reader, server):
    page = sign_in(reader, viewport={"width": 1280, "height": 720})
    for path, target in (("/impact", server.page_url), ("/explain", "docs/rollback.md")):
        ask(page, path, target)
        overflow = "box => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight]"
        assert page.locator(".graph").evaluate(overflow) == [0, 0]
