"""The ways in which an action could get past its receipt, and what `fr.instrument` promises."""

import asyncio
import http.client
import importlib
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder_client.calls.observation import Observation
from flight_recorder_client.runs.intents import Intent
from flight_recorder_proto.record_pb2 import KIND_INTENT
from tests.support.environment import free_port


def intents(recording):
    return [fact.record for fact in recording.facts if fact.record.kind == KIND_INTENT]


def test_a_second_thread_of_a_guessed_read_waits_for_the_same_receipt(recording, monkeypatch):
    waiting, second_arrived = threading.Event(), threading.Event()
    about_to_change = Observation.about_to_change

    def arrive(self, path, *change):
        if path.endswith("second.md"):
            assert self.call.lacks_intent
            second_arrived.set()
        return about_to_change(self, path, *change)

    def refuse(self):
        waiting.set()
        second_arrived.wait(30)
        raise fr.IntentNotRecorded("down")

    monkeypatch.setattr(Observation, "about_to_change", arrive)
    monkeypatch.setattr(Intent, "confirm", refuse)

    @fr.tool
    def get_pages():
        with ThreadPoolExecutor(2) as pool:
            pool.submit(Path("first.md").write_text, "x")
            waiting.wait()
            pool.submit(Path("second.md").write_text, "x")

    with pytest.raises(fr.IntentNotRecorded):
        get_pages()
    assert not Path("first.md").exists() and not Path("second.md").exists()


@pytest.mark.parametrize("interruption", [ValueError, KeyboardInterrupt])
def test_an_interrupted_wait_is_no_receipt(recording, monkeypatch, interruption):
    """As when a signal handler raises."""

    def interrupt(self):
        raise interruption

    monkeypatch.setattr(Intent, "confirm", interrupt)

    @fr.tool
    def get_page():
        for _ in range(2):
            with suppress(BaseException):
                Path("cache.md").write_text("x")

    with pytest.raises(fr.IntentNotRecorded):
        get_page()
    assert not Path("cache.md").exists()


def test_each_intent_block_has_its_own_receipt_and_subject(recording):
    @fr.tool
    def deploy():
        for place in ("staging", "prod"):
            with fr.intent("deploy", subject=place):
                pass

    deploy()
    assert [intent.subject.path for intent in intents(recording)] == ["", "staging", "prod"]


def with_urllib(method, url):
    with suppress(urllib.error.HTTPError):
        urllib.request.urlopen(urllib.request.Request(url, method=method)).close()


def with_http_client(method, url):
    with closing(http.client.HTTPConnection(url.split("/")[2])) as connection:
        connection.request(method, "/page")
        connection.getresponse().read()


async def with_aiohttp(method, url):
    async with importlib.import_module("aiohttp").ClientSession() as session, session.request(method, url):
        pass


async def with_async_httpx(method, url):
    async with importlib.import_module("httpx").AsyncClient(verify=False) as client:
        await client.request(method, url)


CLIENTS = {
    "urllib": with_urllib,
    "http.client": with_http_client,
    "requests": lambda *request: importlib.import_module("requests").request(*request),
    "httpx": lambda *request: importlib.import_module("httpx").request(*request, verify=False),
    "async httpx": lambda *request: asyncio.run(with_async_httpx(*request)),
    "aiohttp": lambda *request: asyncio.run(with_aiohttp(*request)),
}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_guessed_read_needs_a_receipt_to_change_a_url(recording, site, client):
    get_page, url = fr.tool(CLIENTS[client], name="get_page"), f"{site}/page"
    get_page("GET", url)
    get_page("POST", url)
    assert intents(recording) == []
    assert recording.gaps == ({"unobserved"} if client == "http.client" else set())
    get_page("PUT", url)
    assert [intent.subject.path for intent in intents(recording)] == ["" if client == "http.client" else url]
    recording.available = False
    with pytest.raises(fr.IntentNotRecorded):
        get_page("DELETE", url)
    fr.tool(CLIENTS[client], name="get_page", effect="read")("DELETE", url)


@pytest.mark.parametrize(
    ("mode", "recorder", "spool", "cause"),
    [
        ("required", "down", "spool", "refused.*flight-recorder serve"),
        ("required", "other", "spool", "HTTP 501"),
        ("spool", "other", "spool", "HTTP 501"),
        ("spool", "down", "later.md/spool", "spooling to"),
        ("spool", "down", "spool", None),
        ("off", "down", "spool", None),
    ],
)
def test_instrument_raises_where_an_intent_would_be_refused(
    recording, site, monkeypatch, mode, recorder, spool, cause
):
    url = site if recorder == "other" else f"http://127.0.0.1:{free_port()}"
    seconds = "30" if recorder == "other" else "0.3"
    with monkeypatch.context() as patched:
        for name, value in {"URL": url, "INTENT": mode, "SPOOL": spool, "INTENT_TIMEOUT": seconds}.items():
            patched.setenv(f"FLIGHT_RECORDER_{name}", value)
        if cause:
            with pytest.raises(fr.ConfigurationError, match=f"{url}.*{cause}"):
                fr.instrument()
        else:
            fr.instrument()
    fr.instrument()
    assert list(Path("spool").glob("*")) == []
