"""Receipts, retries and the spool, against small servers that misbehave."""

import socket
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from flight_recorder import IntentNotRecorded
from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.runs.fact_stream import FactStream
from flight_recorder_client.transport import retries
from flight_recorder_client.transport import spool as spooling
from flight_recorder_client.transport.delivery import replay_spool
from flight_recorder_client.transport.errors import DeliveryError
from flight_recorder_client.transport.retries import with_retries
from flight_recorder_proto.record_pb2 import KIND_INTENT, KIND_READS, FactBatch, FactReceipts, Record
from tests.support.environment import free_port


@contextmanager
def answering(respond):
    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(1 << 16)
                    respond(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            # Left in `accept`, it would answer for whichever later server is given the same descriptor.
            listener.shutdown(socket.SHUT_RDWR)
            thread.join(30)


def http(status, body=b""):
    head = f"HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    return lambda connection: connection.sendall(head.encode() + body)


def drip(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nX: ")
    while True:
        connection.sendall(b"x")
        time.sleep(0.05)


def new_stream(url, spool, intent="required", timeout="30"):
    values = {"URL": url, "SPOOL": str(spool), "INTENT": intent, "INTENT_TIMEOUT": timeout}
    return FactStream(
        load_settings({f"FLIGHT_RECORDER_{k}": v for k, v in values.items()}), Record(run="run_client")
    )


def act(stream):
    stream.confirm_intent(stream.add(Record(kind=KIND_INTENT)), "deploy")


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


ANOTHERS_RECEIPT = FactReceipts(receipts=[{"fact_id": {"stream": b"x"}, "log": "a", "hash": bytes(32)}])


@pytest.mark.parametrize("mode", ["required", "spool"])
@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (http(200), "not a receipt"),
        (http(200, b"<html>Welcome</html>"), "not a receipt"),
        (http(200, ANOTHERS_RECEIPT.SerializeToString()), "not a receipt"),
        (http(404), "collector"),
        (http(401), "FLIGHT_RECORDER_TOKEN"),
        (http(302), "HTTP 302"),
    ],
)
def test_only_a_receipt_is_a_receipt(tmp_path, respond, cause, mode):
    with answering(respond) as url, pytest.raises(IntentNotRecorded, match=cause):
        act(new_stream(url, tmp_path, mode))


def test_an_answer_that_is_cut_off_is_an_outage(tmp_path):
    def cut_off(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n")

    with answering(cut_off) as url:
        act(new_stream(url, tmp_path, "spool", timeout="0.3"))
    assert len(spooling.list_spool(tmp_path)) == 1


def receipt_for(intent):
    receipts = FactReceipts(receipts=[{"fact_id": intent, "log": "a", "hash": bytes(32)}])
    return http(200, receipts.SerializeToString())


@pytest.mark.parametrize("mode", ["required", "spool"])
def test_an_intent_is_sent_again_until_it_has_a_receipt(tmp_path, mode):
    answers = [http(503), lambda connection: None, http(429)]
    with answering(lambda connection: answers.pop(0)(connection)) as url:
        stream = new_stream(url, tmp_path, mode)
        intent = stream.add(Record(kind=KIND_INTENT))
        answers.append(receipt_for(intent))
        stream.confirm_intent(intent, "deploy")
    assert (answers, spooling.list_spool(tmp_path)) == ([], [])


def test_an_intent_outwaits_a_restart(server, tmp_path):
    stream = new_stream(server.url, tmp_path / "spool", timeout="120")
    act(stream)
    server.kill()
    with ThreadPoolExecutor() as threads:
        acting = threads.submit(act, stream)
        server.start()
        acting.result()
    assert stream.is_settled and not spooling.list_spool(tmp_path / "spool")


@pytest.fixture
def pauses(monkeypatch):
    """Each pause between attempts, on a clock that moves only then."""
    slept, began = [], time.monotonic()
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: began + sum(slept))
    monkeypatch.setattr(retries, "time", clock)
    return slept


def test_the_whole_deadline_is_used_and_the_refusal_names_the_cause(tmp_path, pauses):
    with pytest.raises(IntentNotRecorded, match="Connection refused"):
        act(new_stream(nowhere(), tmp_path))
    assert sum(pauses) == pytest.approx(30, abs=1) and max(pauses) <= 1


def test_a_refused_connection_spools_at_once(tmp_path, pauses):
    act(new_stream(nowhere(), tmp_path, "spool"))
    assert (pauses, len(spooling.list_spool(tmp_path))) == ([], 1)


def test_spool_mode_waits_for_a_failing_recorder_only_once(tmp_path, pauses):
    with answering(http(503)) as url:
        stream = new_stream(url, tmp_path, "spool")
        act(stream)
        waited = len(pauses)
        act(stream)
    assert len(pauses) == waited > 0 and len(spooling.list_spool(tmp_path)) == 2


def test_nobody_waits_out_an_outage_that_is_said_to_be_long(tmp_path, pauses):
    def closed_for_today(connection):
        connection.sendall(b"HTTP/1.1 503 X\r\nRetry-After: 3600\r\nConnection: close\r\n\r\n")

    with answering(closed_for_today) as url, pytest.raises(IntentNotRecorded, match="503"):
        act(new_stream(url, tmp_path))
    assert pauses == []


@pytest.mark.parametrize(
    ("scheme", "respond"),
    [("https", http(400)), ("http", lambda connection: connection.sendall(b"\0\0\0\4\0\0\0\0\0"))],
    ids=["a port without TLS", "a gRPC port"],
)
def test_nobody_waits_for_a_port_that_speaks_another_protocol(tmp_path, pauses, scheme, respond):
    with answering(respond) as url:
        url = url.replace("http", scheme)
        with pytest.raises(IntentNotRecorded):
            act(new_stream(url, tmp_path))
        act(new_stream(url, tmp_path, "spool"))
    assert (pauses, len(spooling.list_spool(tmp_path))) == ([], 1)


@pytest.mark.parametrize(("scheme", "sent"), [("https", b""), ("http", b""), ("http", b"HTTP/1.1 2")])
def test_a_connection_that_is_cut_is_tried_again(tmp_path, pauses, scheme, sent):
    with answering(lambda connection: connection.sendall(sent)) as url, pytest.raises(IntentNotRecorded):
        act(new_stream(url.replace("http", scheme), tmp_path))
    assert sum(pauses) == pytest.approx(30, abs=1)


def test_an_endless_answer_meets_the_deadline(tmp_path):
    with answering(drip) as url, pytest.raises(IntentNotRecorded, match="no answer in time"):
        act(new_stream(url, tmp_path, timeout="0.3"))


@pytest.mark.parametrize(("retryable", "delays"), [(True, [1, 2, 4]), (False, [])])
def test_only_what_is_retryable_is_retried(retryable, delays):
    def fail():
        raise DeliveryError("no", retryable=retryable)

    slept = []
    with pytest.raises(DeliveryError):
        with_retries(fail, slept.append)
    assert slept == pytest.approx(delays, rel=0.25)


def test_the_spool_holds_the_same_bytes_but_for_spooled_and_is_private(tmp_path):
    stream = new_stream(nowhere(), tmp_path / "spool", "spool")
    stream.add(Record(kind=KIND_READS))
    intent = stream.add(Record(kind=KIND_INTENT))
    first_sending = b"".join(fact for _, _, fact in stream.pending())
    stream.confirm_intent(intent, "deploy")
    [path] = spooling.list_spool(tmp_path / "spool")
    batch = FactBatch.FromString(path.read_bytes())
    assert [fact.record.spooled for fact in batch.facts] == [False, True]
    batch.facts[1].record.spooled = False
    assert batch.SerializeToString() == first_sending
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


def test_a_full_spool_refuses_the_action_and_keeps_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "MAX_SPOOL_BYTES", spooling.BLOCK_BYTES)
    stream = new_stream(nowhere(), tmp_path, "spool")
    act(stream)
    with pytest.raises(IntentNotRecorded, match="spool is full"):
        act(stream)
    assert len(spooling.list_spool(tmp_path)) == 1


def test_an_intent_that_vanished_from_the_spool_has_no_receipt(tmp_path):
    stream = new_stream(nowhere(), tmp_path, timeout="0.3")
    intent = stream.add(Record(kind=KIND_INTENT))
    stream.spill()
    spooling.list_spool(tmp_path)[0].unlink()
    with pytest.raises(IntentNotRecorded, match="refused"):
        stream.confirm_intent(intent, "deploy")


def test_an_intent_that_was_spooled_before_its_wait_is_recorded_once(agents):
    stream = new_stream(agents.server.url, agents.spool, "spool")
    intent = stream.add(Record(kind=KIND_INTENT, run="run_spooled_intent"))
    stream.spill()
    stream.confirm_intent(intent, "deploy")
    assert [record["kind"] for record in agents.records("run_spooled_intent")].count("intent") == 1


def test_an_intent_waits_for_the_spooled_reads_before_it(agents):
    stream = new_stream(agents.server.url, agents.spool)
    stream.add(Record(kind=KIND_READS, run="run_spooled_first", reads=[{"path": "early.md"}]))
    stream.spill()
    act(stream)
    assert (agents.paths("run_spooled_first"), spooling.list_spool(agents.spool)) == ({"early.md"}, [])


def test_a_damaged_file_is_set_aside_and_holds_up_nothing(agents):
    spooling.write_spool(agents.spool, "facts", b"\xff\xff")
    stream = new_stream(agents.server.url, agents.spool)
    stream.add(Record(kind=KIND_READS))
    stream.spill()
    assert replay_spool(stream.settings, time.monotonic() + 60) == 1
    assert [path.suffix for path in agents.spool.iterdir()] == [".rejected"]
