"""Splunk, as a stub written from its documentation; the webhook; and syslog peers that misbehave."""

import base64
import hmac
import json
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from flight_recorder_processor.export.forwarding.interface import Hold
from tests.support.destinations import QUERY, HttpStub, forward, forwarder_for


class Splunk:
    """As the HTTP Event Collector: it takes the events before an invalid one, and reads none after it."""

    def __init__(self, invalid=b"nothing"):
        self.events, self.invalid = [], invalid

    def __call__(self, request):
        if request.path != "/services/collector/event":
            return self.reply(404, 404, "The requested URL was not found on this server.")
        if request.headers["Authorization"] != "Splunk right":
            return self.reply(403, 4, "Invalid token")
        for number, line in enumerate(request.body.splitlines()):
            if json.loads(line).get("index", "main") != "main":
                return self.reply(400, 7, "Incorrect index", number)
            if self.invalid in line:
                return self.reply(400, 6, "Invalid data format", number)
            self.events.append(json.loads(line))
        return self.reply(200, 0, "Success")

    @staticmethod
    def reply(status, code, text, number=None):
        body = {"text": text, "code": code} | ({} if number is None else {"invalid-event-number": number})
        return status, json.dumps(body).encode(), {"Content-Type": "application/json; charset=UTF-8"}


def to_splunk(stub, extra=""):
    return f'type = "splunk"\nurl = "{stub.url}"\ntoken = {{ env = "HEC" }}\n{extra}'


@pytest.mark.parametrize(
    ("invalid", "seq"),
    [(b'"event_code":"log_start"', 0), (b"no-deletes", 6), (b'"event_code":"manifest"', 10)],
)
def test_splunk_gets_each_event_once_around_an_invalid_one(run, monkeypatch, invalid, seq):
    monkeypatch.setenv("HEC", "right")
    with HttpStub(splunk := Splunk(invalid)) as stub:
        [entry] = forward(run, to_splunk(stub)).set_aside()
    assert entry[:3] == (seq, seq, 1)
    assert [e["event"]["metadata"]["sequence"] for e in splunk.events] == [n for n in range(11) if n != seq]
    assert all(round(event["time"] * 1000) == event["event"]["time"] for event in splunk.events)
    assert QUERY not in json.dumps(splunk.events)


@pytest.mark.parametrize(
    ("token", "extra", "reason"),
    [("wrong", "", "Invalid token"), ("right", 'index = "x"', "Incorrect index")],
)
def test_a_wrong_splunk_token_or_index_holds_the_cursor(run, monkeypatch, token, extra, reason):
    monkeypatch.setenv("HEC", token)
    with HttpStub(Splunk()) as stub, pytest.raises(Hold, match=reason):
        forward(run, to_splunk(stub, extra))


# Every code in Splunk's table, under its HTTP status.
HEC_CODES = {
    200: [0, 17, 24, 25],
    400: [5, 6, 7, 10, 11, 12, 13, 14, 15, 16, 21, 22],
    401: [2, 3],
    403: [1, 4],
    429: [26, 27],
    500: [8],
    503: [9, 18, 19, 20, 23],
}


def test_each_splunk_code_given_to_every_request_is_a_delivery_or_a_hold(run, monkeypatch):
    monkeypatch.setenv("HEC", "right")
    delivered = {}
    with HttpStub() as stub:
        for status, code in ((status, code) for status, codes in HEC_CODES.items() for code in codes):
            reply = Splunk.reply(status, code, "words", 0 if status == 400 else None)
            stub.answer, stub.attempts = lambda request, reply=reply: reply, 0
            with forwarder_for(run, to_splunk(stub, f'name = "code{code}"')) as forwarder:
                with suppress(Hold):
                    forwarder.deliver()
                    delivered[code] = forwarder.cursor.position(), stub.attempts
                assert not forwarder.cursor.set_aside()
    assert delivered == {0: (11, 1), 24: (11, 1), 25: (11, 1)}


@pytest.mark.parametrize(
    "table",
    [
        'type = "splunk"\ntoken = { env = "KEY" }',
        'type = "webhook"\nsecret = { env = "KEY" }',
        'type = "opensearch"',
        'type = "zipkin"',
    ],
)
def test_a_page_is_not_a_delivery(run, monkeypatch, table):
    monkeypatch.setenv("KEY", "anything")
    stub = HttpStub(lambda request: (200, b"\n<html>Sign in</html>", {"Content-Type": "text/html"}))
    with stub, pytest.raises(Hold, match="HTML page"):
        forward(run, f'{table}\nurl = "{stub.url}"')


@pytest.mark.parametrize("secret", ["plain key", "whsec_" + base64.b64encode(b"plain key").decode()])
def test_a_webhook_is_signed_over_its_id_time_and_body(run, monkeypatch, secret):
    monkeypatch.setenv("KEY", secret)
    with HttpStub() as stub:
        forward(run, f'type = "webhook"\nurl = "{stub.url}/hook"\nsecret = {{ env = "KEY" }}')
    [request] = stub.taken
    signed = (
        f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
    )
    expected = base64.b64encode(hmac.digest(b"plain key", signed, "sha256")).decode()
    assert request.headers["webhook-signature"] == f"v1,{expected}"
    assert len(json.loads(request.body)["events"]) == 11


@contextmanager
def tcp_peer(behave):
    def accept():
        with suppress(OSError), listener.accept()[0] as connection:
            behave(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize(
    "behave",
    [
        pytest.param(lambda connection: connection.recv(10), id="closes with messages unread"),
        pytest.param(
            lambda connection: connection.sendall(b"HTTP/1.1 400 Bad Request\r\n"), id="speaks HTTP"
        ),
    ],
)
def test_syslog_that_was_not_read_is_not_delivered(run, behave):
    with tcp_peer(behave) as url, pytest.raises(Hold):
        forward(run, f'type = "syslog"\nurl = "{url}"')
