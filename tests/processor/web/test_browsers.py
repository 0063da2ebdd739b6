"""Signing in, and what another web page can and cannot do, against the real server."""

import json
import ssl
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import sync_playwright

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.access.sessions import LINK_SECONDS
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support import otlp, plain_http
from tests.support.certificates import make_identities
from tests.support.cli import cli
from tests.support.environment import require_program
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    config = 'access.hosts = ["recorder.example.com"]'
    with Server(tmp_path_factory.mktemp("browsers") / "data", config=config) as server:
        yield server


@pytest.fixture
def browser(local):
    with plain_http.client(base_url=local.url) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:4318"}, 200),
        ({"Host": "[::1]:4318"}, 200),
        ({"Content-Type": "text/plain;charset=UTF-8"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": ""}, 415),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}, 403),
        ({"Host": "localhost.elsewhere.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        # Through a proxy, a sender is not on this machine.
        ({"Host": "recorder.example.com"}, 401),
        ({"X-Forwarded-For": "203.0.113.9"}, 401),
    ],
)
def test_only_a_local_program_writes_without_a_token(local, browser, headers, status):
    span = otlp.span()
    answer = browser.post("/v1/traces", json=otlp.as_json(otlp.request(span)), headers=otlp.JSON | headers)
    assert answer.status_code == status
    assert (span.span_id in {record.span_id for record in otlp.records_in(local.data)}) == (status == 200)


def test_another_page_reads_nothing_even_when_the_user_is_signed_in(browser):
    browser.post("/sign-in", data={"token": ADMIN_TOKEN})
    for path in ("/", "/health", "/checkpoint"):
        assert browser.get(path).status_code == 200
        assert browser.get(path, headers={"Host": "elsewhere.example"}).status_code == 403
        assert browser.get(path, headers={"Origin": "https://elsewhere.example"}).status_code == 403
        embedded = {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}
        assert browser.get(path, headers=embedded).status_code == 403
    assert browser.get("/", headers={"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}).is_success
    preflight = browser.options("/v1/traces", headers={"Origin": "https://elsewhere.example"})
    assert preflight.status_code == 403 and "access-control-allow-origin" not in preflight.headers
    assert browser.post("/sign-out", headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert browser.get("/events").status_code == 401


OTHER_PAGE = """async ([url, body]) => {
    const outcome = request => request.then(answer => answer.text(), () => "blocked");
    const signedIn = {credentials: "include"};
    const write = options => fetch(url + "/v1/traces", {method: "POST", body, ...options});
    await outcome(write({mode: "no-cors"}));
    await outcome(fetch(url + "/sign-out", {method: "POST", mode: "no-cors", ...signedIn}));
    return [
        await outcome(write({headers: {"Content-Type": "application/json"}})),
        await outcome(fetch(url + "/", signedIn)),
    ];
}"""


def test_in_chromium_a_page_on_another_port_can_neither_write_nor_read(local, tmp_path):
    span = otlp.span()
    link = cli("token", "link", "--data", local.data).stdout.strip()
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=require_program("chromium"), args=flags).new_page()
        page.set_default_timeout(120_000)
        page.goto(link)
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        outcomes = page.evaluate(OTHER_PAGE, [local.url, json.dumps(otlp.as_json(otlp.request(span)))])
        page.goto(local.url)
        assert page.url == f"{local.url}/" and page.evaluate("document.cookie") == ""
    assert outcomes == ["blocked", "blocked"]
    assert span.span_id not in {record.span_id for record in otlp.records_in(local.data)}


def test_a_valid_token_is_taken_under_any_name_and_nothing_else_is(local, browser):
    browser.post("/sign-in", data={"token": ADMIN_TOKEN})
    named = {"Host": "recorder:4318"} | otlp.PROTOBUF
    routes = [("POST", "/v1/traces"), ("POST", "/api/v1/facts")]
    for method, path in (*routes, *(("GET", path) for path in ("/", "/metrics", "/ready", "/checkpoint"))):
        for offered, status in (
            (bearer(ADMIN_TOKEN), 200),
            (bearer("wrong"), 401),
            ({"Authorization": "Bearer"}, 401),
            ({"Authorization": "Basic eDp5"}, 403),
            ({}, 403),
        ):
            assert browser.request(method, path, headers=named | offered).status_code == status, path


def test_a_proxys_name_works_once_it_is_configured(browser):
    proxied = {"Host": "recorder.example.com", "Origin": "https://recorder.example.com"}
    assert browser.get("/events", headers=proxied | bearer(ADMIN_TOKEN)).status_code == 200
    assert (
        "Secure"
        in browser.post("/sign-in", data={"token": ADMIN_TOKEN}, headers=proxied).headers["set-cookie"]
    )


@pytest.mark.parametrize("path", ["/", "/sign-in", "/events", "/no/such/route"])
def test_every_answer_has_the_security_headers(browser, path):
    headers = browser.get(path).headers
    policy = headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def test_signing_in_returns_to_the_page_and_signing_out_ends_the_session(local, browser):
    target = httpx.URL(browser.get("/audit?tool=a%26b").headers["location"]).params["next"]
    signed_in = browser.post("/sign-in", data={"token": f" {ADMIN_TOKEN}\n", "next": target})
    cookie = signed_in.headers["set-cookie"]
    assert signed_in.headers["location"] == "/audit?tool=a%26b"
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert browser.get("/").status_code == 200
    assert ADMIN_TOKEN not in cookie + local.output

    browser.post("/sign-out")
    assert not browser.cookies
    assert browser.get("/", headers={"Cookie": cookie.partition(";")[0]}).status_code == 303


@pytest.mark.parametrize(
    "target", ["https://elsewhere.example", "//elsewhere.example", "/\\x", "/\t/x", "/\r\nA: b"]
)
def test_signing_in_never_leads_to_another_site(browser, target):
    assert browser.post("/sign-in", data={"token": ADMIN_TOKEN, "next": target}).headers["location"] == "/"


def test_a_wrong_token_or_an_ingest_token_does_not_sign_in(local, browser):
    for token, error in (("wrong", "token"), (create_token(local.data, "sender", "ingest"), "role")):
        assert (
            browser.post("/sign-in", data={"token": token}).headers["location"] == f"/sign-in?error={error}"
        )
    assert not browser.cookies


def test_revoking_a_token_ends_its_sessions_and_links_for_good(local, browser):
    browser.post("/sign-in", data={"token": create_token(local.data, "viewer", "read")})
    link = cli("token", "link", "viewer", "--data", local.data).stdout.strip()
    assert browser.get("/").status_code == 200
    cli("token", "revoke", "viewer", "--data", local.data)
    create_token(local.data, "viewer", "admin")
    assert browser.get("/").status_code == 303
    assert browser.get(link).headers["location"] == "/sign-in?error=link"


def test_a_link_works_once(local, browser):
    link = cli("token", "link", "--data", local.data).stdout.strip()
    assert ADMIN_TOKEN not in link and "set-cookie" not in browser.head(link).headers
    assert browser.get(link, follow_redirects=True).url == f"{local.url}/"
    assert plain_http.get(link).headers["location"] == "/sign-in?error=link"


def test_serve_gives_a_terminal_a_working_link(recorder, monkeypatch):
    authenticator = Authenticator(recorder)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert authenticator.sign_in_by_link(
        authenticator.sign_in_help("http://127.0.0.1:4318")[-1].partition("code=")[2]
    )


def test_a_link_expires(data):
    now = [otlp.START]
    with open_recorder(load_config(data=data), clock=lambda: now[0]) as recorder:
        authenticator = Authenticator(recorder)
        first, second = (authenticator.sign_in_link().partition("=")[2] for _ in range(2))
        now[0] += LINK_SECONDS * SECOND - 1
        assert authenticator.sign_in_by_link(first)
        now[0] += 1
        assert authenticator.sign_in_by_link(second) is None


def test_the_cookie_is_secure_under_tls(data, tmp_path):
    authority, identity = make_identities(tmp_path, "server")
    with Server(data, config=f'[tls]\ncert = "{identity.cert}"\nkey = "{identity.key}"') as server:
        trust = ssl.create_default_context(cafile=authority)
        answer = plain_http.post(f"{server.url}/sign-in", data={"token": ADMIN_TOKEN}, verify=trust)
    assert "Secure" in answer.headers["set-cookie"]
