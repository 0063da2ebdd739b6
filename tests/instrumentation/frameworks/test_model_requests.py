"""Which requests go to a model, whichever client is asked to send them."""

import json
import urllib.request

import httpx
import pytest
import requests

from flight_recorder._observer.model_requests import clients, exchange

CHAT = "http://127.0.0.1/v1/chat/completions?version=1"
BODY = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}
TEXT = json.dumps(BODY).encode()


@pytest.fixture
def seen(monkeypatch):
    """Gives the texts of a request to a model, "unread" for one that is not understood, or else None."""
    monkeypatch.setattr(
        exchange, "LoopExchange", lambda request, scope: request.messages[0].texts if request else "unread"
    )
    return lambda describe, *args, **kwargs: clients._exchange(describe, args, kwargs)


@pytest.mark.parametrize(
    ("describe", "args", "kwargs"),
    [
        (clients._urllib_request, (CHAT, TEXT, 5), {}),
        (clients._urllib_request, (urllib.request.Request(CHAT, TEXT), None, 5), {}),
        (clients._urllib3_request, (), {"method": "POST", "url": "/model/a%3A0/invoke", "body": TEXT}),
        (clients._prepared_request, (requests.Request("POST", CHAT, json=BODY).prepare(),), {}),
        (clients._prepared_request, (), {"request": httpx.Request("POST", CHAT, json=BODY), "stream": True}),
        (clients._aiohttp_request, ("POST", "http://127.0.0.1/m:generateContent"), {"data": TEXT.decode()}),
        (clients._aiohttp_request, ("post", "http://127.0.0.1/v1/messages"), {"json": BODY}),
    ],
)
def test_each_clients_request_to_a_model_is_recognised(seen, describe, args, kwargs):
    assert seen(describe, *args, **kwargs) == ("hello",)


@pytest.mark.parametrize(
    "sent",
    [
        httpx.Request("GET", CHAT),
        httpx.Request("PUT", CHAT, json=BODY),
        httpx.Request("POST", "http://127.0.0.1/channel/messages", json={"text": "hello"}),
        httpx.Request("POST", "http://127.0.0.1/cars/search", json=BODY),
    ],
)
def test_any_other_request_is_left_to_the_observer(seen, sent):
    assert seen(clients._prepared_request, sent) is None


@pytest.mark.parametrize(
    "sent",
    [
        httpx.Request("POST", CHAT, content=b"model"),
        httpx.Request("POST", CHAT, content=iter([TEXT])),
        httpx.Request("POST", CHAT, json={"model": "m", "dialogue": []}),
        httpx.Request("POST", "http://127.0.0.1/v1/threads/thread_1/runs", json={"assistant_id": "a"}),
    ],
)
def test_a_request_that_cannot_be_understood_is_still_one_to_a_model(seen, sent):
    assert seen(clients._prepared_request, sent) == "unread"
