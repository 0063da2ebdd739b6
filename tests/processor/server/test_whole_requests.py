"""The short cuts for facts answer as uvicorn's own parser does, and leave all that is unusual to it."""

import http.client
import os
import signal
import socket
import sys
from contextlib import contextmanager, suppress

import h11
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.server.fact_messages import parse_whole
from flight_recorder_processor.store.opening import open_store
from flight_recorder_proto.record_pb2 import FactReceipts
from tests.support.cli import cli
from tests.support.environment import wait_for
from tests.support.load import intent_batch
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import create_token

CONFIG = "[access]\nrequire_ingest_token = true\n[limits]\nrequest_bytes = 1000\n"
HEADERS = {
    "Host": "127.0.0.1",
    "Content-Type": "application/x-protobuf",
    "Authorization": f"Bearer {ADMIN_TOKEN}",
}
HEALTH = b"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"


def facts(body, **changes):
    headers = HEADERS | {"Content-Length": len(body)} | changes
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
    return f"POST /api/v1/facts HTTP/1.1\r\n{lines}\r\n".encode() + body


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("whole") / "data", config=CONFIG) as started:
        yield started


@contextmanager
def connected(server):
    """Yields a function that sends, and one that reads the next answer."""
    host, port = server.http_address.split(":")
    with socket.create_connection((host, int(port)), 60) as connection, connection.makefile("rb") as incoming:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def answer():
            status, headers = int(incoming.readline().split()[1]), http.client.parse_headers(incoming)
            del headers["date"]
            return status, sorted(headers.items()), incoming.read(int(headers["content-length"]))

        yield connection.sendall, answer


def move_to_thread(send, answer, **changes):
    for _ in range(3):
        send(facts(b"", **changes))
        assert answer()[0] == 200


@pytest.mark.parametrize(
    ("body", "changes", "status"),
    [
        (b"", {}, 200),
        (b"", {"Authorization": None}, 401),
        (b"", {"Host": "other.example", "Authorization": None}, 403),
        (b"", {"Origin": "https://other.example"}, 403),
        (b"", {"Content-Type": "application/json"}, 415),
        (b"\xff", {}, 400),
        (b"x", {"Content-Encoding": "gzip"}, 400),
        (bytes(1001), {}, 413),
    ],
)
def test_every_way_gives_the_same_answer(server, body, changes, status):
    short, long = facts(body, **changes), facts(body, **changes, X_Unusual="yes")
    assert parse_whole(short) and not parse_whole(long)
    with connected(server) as (send, answer):
        answers = [send(request) or answer() for request in (short, long, short)]
        move_to_thread(send, answer)
        answers += [send(request) or answer() for request in (short, long)]
    assert answers[0][0] == status and answers.count(answers[0]) == 5


def test_a_known_connection_is_served_while_the_event_loop_is_not(data):
    program = (
        "import signal, time; from flight_recorder_processor.cli.main import main;"
        "signal.signal(signal.SIGUSR1, lambda *_: print('STUCK', flush=True) or time.sleep(600)); main()"
    )
    server = Server(data)
    server.program = [sys.executable, "-c", program]
    with server, connected(server) as (send, answer):
        move_to_thread(send, answer)
        server.process.send_signal(signal.SIGUSR1)
        try:
            wait_for(lambda: "STUCK" in server.output)
            send(facts(intent_batch(os.urandom(16), 0)))
            [receipt] = FactReceipts.FromString(answer()[2]).receipts
        finally:
            server.kill()
    with open_store(load_config(data=data)) as store:
        [log] = store.records.logs()
        assert store.records.block_at(log, receipt.seq).last_hash == receipt.hash


def test_a_connection_that_comes_back_during_shutdown_does_not_hold_it_up(data):
    request = facts(intent_batch(os.urandom(16), 0))
    with (
        Server(data) as server,
        connected(server) as (send, answer),
        connected(server) as (send_slowly, slow_answer),
    ):
        move_to_thread(send, answer)
        # The second request is under way once the first is answered, and keeps the shutdown waiting.
        send_slowly(HEALTH + request[:-1])
        assert slow_answer()[0] == 200
        server.process.terminate()
        wait_for(lambda: not is_listening(server), "the shutdown to begin")
        send(request[:20])
        with suppress(ConnectionError), pytest.raises(IndexError):  # it is closed, with no answer
            answer()
        send_slowly(request[-1:])
        assert slow_answer()[0] == 200
        assert server.process.wait(60) == 0
    assert "timeout graceful shutdown exceeded" not in server.output


def is_listening(server):
    host, port = server.http_address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def test_a_known_connection_loses_its_place_with_its_token(server):
    token = {"Authorization": f"Bearer {create_token(server.data, 'known', 'ingest')}"}
    with connected(server) as (send, answer):
        move_to_thread(send, answer, **token)
        assert cli("token", "revoke", "known", "--data", server.data).code == 0
        send(facts(b"", **token))
        assert answer()[0] == 401


def test_a_known_connection_may_send_anything(server):
    request = facts(intent_batch(os.urandom(16), 0))
    with connected(server) as (send, answer):
        for parts, count in (
            ([HEALTH], 1),
            ([request[:20], request[20:-5], request[-5:]], 1),
            ([request * 2], 2),
        ):
            move_to_thread(send, answer)
            for part in parts:
                send(part)
            assert [answer()[0] for _ in range(count)] == [200] * count


def test_requests_that_do_not_wait_for_their_answers_are_answered_in_order(server):
    stream = os.urandom(16)
    with connected(server) as (send, answer):
        for counter in range(50):
            send(facts(intent_batch(stream, counter)))
            if counter % 5 == 0:
                send(HEALTH)
        for counter in range(50):
            assert FactReceipts.FromString(answer()[2]).receipts[0].fact_id.counter == counter
            assert counter % 5 or answer()[0] == 200


def test_a_body_that_looks_like_a_request_is_a_body(server):
    inner = facts(intent_batch(os.urandom(16), 0))
    with connected(server) as (send, answer):
        # Refused by its head alone, so the answer comes before the body is sent.
        send(facts(inner, Authorization=None).removesuffix(inner))
        assert answer()[0] == 401
        send(inner)
        send(facts(b""))
        assert answer()[::2] == (200, b"")


NAMES = ["Host", "host", "Content-Length", "Transfer-Encoding", "Connection", "Expect", "A b", " A", "A"]
VALUES = [
    "3",
    "03",
    " 3 ",
    "3, 3",
    "+3",
    "4",
    "chunked",
    "close",
    "keep-alive",
    "",
    " ",
    "a\nb",
    "a\r\n b",
    "é",
]


@given(st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=2), st.booleans())
def test_what_it_takes_h11_reads_alike(more, is_replacing):
    usual = [
        pair
        for pair in [("Host", "a"), ("Content-Length", "3")]
        if not (is_replacing and pair[0] in dict(more))
    ]
    lines = "".join(f"{name}: {value}\r\n" for name, value in usual + more)
    data = f"POST /api/v1/facts HTTP/1.1\r\n{lines}\r\nabc".encode()
    if taken := parse_whole(data):
        parser = h11.Connection(h11.SERVER)
        parser.receive_data(data)
        head, body, end = (parser.next_event() for _ in range(3))
        assert sorted([*taken[0].items(), (b"content-length", b"3")]) == sorted(head.headers)
        assert taken[1] == body.data and end == h11.EndOfMessage()
        assert parser.their_state is h11.DONE
    else:
        assert more
