"""Which requests only ask a model, and which let its provider run tools."""

import json
import urllib.request

import httpx
import pytest
import requests

from flight_recorder._observer.model_requests import _hosted_tools, _model_request

CHAT = "http://127.0.0.1/v1/chat/completions?version=1"
BODY = {"model": "m", "messages": []}
TEXT = json.dumps(BODY).encode()


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((CHAT, TEXT, 5), {}),
        ((urllib.request.Request(CHAT, TEXT), None, 5), {}),
        ((requests.Request("POST", CHAT, json=BODY).prepare(),), {}),
        ((), {"request": httpx.Request("POST", CHAT, json=BODY), "stream": True}),
        (("POST", "http://127.0.0.1/v1beta/models/m:generateContent"), {"data": TEXT.decode()}),
        (("POST", "http://127.0.0.1/v1/messages"), {"json": BODY}),
    ],
)
def test_each_clients_request_to_a_model_is_recognised(args, kwargs):
    assert _model_request(args, kwargs) == BODY


@pytest.mark.parametrize(
    "sent",
    [
        httpx.Request("GET", CHAT),
        httpx.Request("PUT", CHAT, json=BODY),
        httpx.Request("POST", CHAT, content=b"model"),
        httpx.Request("POST", CHAT, content=iter([TEXT])),
        httpx.Request("POST", "http://127.0.0.1/channel/messages", json={"text": "hello"}),
        httpx.Request("POST", "http://127.0.0.1/cars/search", json=BODY),
        urllib.request.Request(CHAT, TEXT, method="DELETE"),
        CHAT,
    ],
)
def test_any_other_request_is_left_to_the_observer(sent):
    assert _model_request((sent,), {}) is None


@pytest.mark.parametrize(
    ("body", "hosted"),
    [
        ({"tools": [{"type": "function", "name": "web_search"}, {"name": "mcp", "input_schema": {}}]}, []),
        ({"tools": [{"type": "bash_20250124"}, {"functionDeclarations": []}], "mcp_servers": []}, []),
        (
            {"tools": [{"type": "web_search_20250305"}, {"type": "file_search"}]},
            ["web_search", "file_search"],
        ),
        ({"tools": [{"googleSearch": {}, "urlContext": None}]}, ["googleSearch"]),
        ({"web_search_options": {}}, ["web_search_options"]),
        ({"model": "sonar-pro"}, ["web_search"]),
    ],
)
def test_hosted_tools_are_told_from_the_agents_own(body, hosted):
    assert list(_hosted_tools(body)) == hosted
