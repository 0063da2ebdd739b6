"""Forwarding in the real server, across outages, kills and nodes."""

import json
import threading

import pytest

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.forwarding.cursors import Cursor
from flight_recorder_processor.store.opening import open_store
from tests.support import otlp, plain_http
from tests.support.cli import cli
from tests.support.destinations import GrpcStub, HttpStub, seqs_of, spans_in
from tests.support.environment import free_port, wait_for
from tests.support.server import ADMIN_TOKEN, Server


def send(server, count):
    spans = [otlp.span(trace_id=b"\x05" * 16) for _ in range(count)]
    body = otlp.request(*spans).SerializeToString()
    plain_http.post(f"{server.url}/v1/traces", content=body, headers=otlp.PROTOBUF).raise_for_status()
    return {span.span_id for span in spans}


def statuses(data, *flags):
    return {s["name"]: s for s in cli("destinations", "--data", data, *flags, "--json").json["destinations"]}


def test_a_destination_that_was_down_gets_all_50000_spans_despite_two_kills(data):
    port, sent = free_port(), set()
    url = f"http://127.0.0.1:{port}"
    with Server(data, "--forward", url, config="[manifests]\nidle_seconds = 86400\n") as server:
        for batch in range(25):
            sent |= send(server, 2000)
            if batch == 12:
                server.kill()
                server.start()
        assert wait_for(lambda: statuses(data)[url]["error"]) and statuses(data)[url]["lag_records"] >= 50_000

        def kill_in_mid_delivery(request):
            if stub.attempts == 5:
                server.kill()

        with HttpStub(kill_in_mid_delivery, port) as stub:
            wait_for(lambda: stub.attempts > 5, "the second kill", 200)
            server.start()
            with open_store(load_config(data=data)) as store:
                [log] = store.records.logs()
                cursor = Cursor(store, log, url)
                wait_for(lambda: cursor.position() == store.records.size(log), "the cursor to catch up", 200)
    received = [span.span_id for span in stub.spans]
    assert len(sent) == 50_000 and set(received) == sent and len(received) <= 50_000 + 2048


def test_a_stuck_destination_delays_no_other_and_sigterm_drains(data):
    released = threading.Event()
    config = 'checkpoint_seconds = 3600\n[[destination]]\ntype = "jsonl"\ndirectory = "files"\n'
    with HttpStub(lambda request: released.wait(200) and None) as stuck, GrpcStub() as quick:
        with Server(data, "--forward", stuck.url, "--forward", quick.url, config=config) as server:
            sent = send(server, 3)
            wait_for(lambda: len(quick.spans) == 3, "the other destination")
            assert not stuck.taken
            released.set()
            sent |= send(server, 3)
        assert server.process.returncode == 0
        assert sent <= {span.span_id for span in stuck.spans} & {span.span_id for span in quick.spans}
    [file] = (data / "files").iterdir()
    assert cli("verify", file).code == 0 and file.read_text().count('"kind":"span"') == 6


@pytest.mark.parametrize(("url", "message"), [("127.0.0.1:1", "--forward: the URL"), (None, "own address")])
def test_a_bad_forward_url_stops_the_start(data, url, message):
    http, grpc = (f"127.0.0.1:{free_port()}" for _ in range(2))
    result = cli(
        "serve", "--data", data, "--http", http, "--grpc", grpc, "--forward", url or f"grpc://{grpc}"
    )
    assert result.code == 2 and message in result.stderr


def test_finish_takes_over_a_dead_nodes_log_but_not_a_live_ones(postgres, tmp_path):
    with HttpStub() as stub:
        store = postgres.new_database()
        file = tmp_path / "shared.toml"
        file.write_text(
            f'store = "{store}"\n[[destination]]\ntype = "otlp"\nurl = "{stub.url}"\n'
            '[[destination]]\ntype = "jsonl"\ndirectory = "files"\n'
        )
        flags = ("--config", file, "--data", tmp_path / "alive")
        with open_recorder(load_config(file, tmp_path / "gone")) as gone:
            otlp.ingest(gone, otlp.span(), otlp.span())
        with open_recorder(load_config(file, tmp_path / "alive")) as alive:
            otlp.ingest(alive, otlp.span())
            refused = cli("destinations", "finish", alive.writer.log.origin, *flags)
            assert refused.code == 4 and "Another process" in refused.stderr and not stub.taken
            finished = cli("destinations", "finish", gone.writer.log.origin, *flags)
            assert finished.code == 0, finished.stderr
            listed = cli("destinations", *flags, "--json").json["destinations"]
            (both := tmp_path / "both.jsonl").write_text(cli("export", *flags).stdout)
    assert seqs_of(stub.spans) == [1, 2]
    assert {(s["log"], s["lag_records"]) for s in listed} == {
        (gone.writer.log.origin, 0),
        (alive.writer.log.origin, 2),
    }
    assert [cli("verify", path).code for path in (both, *(tmp_path / "files").iterdir())] == [0, 0]
    assert sum("raw" in json.loads(line) for line in both.read_text().splitlines()) == 5


def crash_before_signing_two_spans(data):
    config = '[[destination]]\ntype = "jsonl"\ndirectory = "files"\n'
    with Server(data, config=f"checkpoint_seconds = 3600\n{config}") as server:
        wait_for(lambda: not statuses(data)["jsonl"]["lag_records"])
        send(server, 2)
        assert cli("destinations", "finish", "--data", data).code == 4
        server.kill()


def test_finish_signs_what_a_crash_left_unsigned_if_the_key_is_there(data):
    crash_before_signing_two_spans(data)
    assert cli("destinations", "finish", "--data", data).code == 0
    [file] = (data / "files").iterdir()
    assert cli("verify", file, "--key", cli("key", "--data", data).stdout.strip()).code == 0
    assert file.read_text().count('"kind":"span"') == 2
    with open_recorder(load_config(data=data)):
        assert cli("verify", "--data", data).code == 0


def test_finish_keeps_records_that_were_never_signed_in_a_file_of_their_own(data):
    crash_before_signing_two_spans(data)
    (data / "signing.key").unlink()
    assert cli("destinations", "finish", "--data", data).code == 0
    signed, unsigned = sorted((data / "files").iterdir())
    assert cli("verify", signed).code == 0
    assert unsigned.name.endswith(".unsigned.jsonl") and unsigned.read_text().count('"kind":"span"') == 2
    refused = cli("verify", unsigned)
    assert refused.code == 2 and "not evidence" in refused.stderr


def test_the_console_never_calls_a_destination_with_records_set_aside_ok(data):
    seen = []

    def refuse_the_first(request):
        seen.extend(seqs := seqs_of(spans_in([request.body])))
        return (400, b"too <b>old", {}) if seen[0] in seqs else None

    def row():
        page = plain_http.get(f"{server.url}/integrity", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
        return page.raise_for_status().text.partition('id="destinations"')[2]

    with HttpStub(refuse_the_first) as stub, Server(data, "--forward", stub.url) as server:
        send(server, 3)
        wait_for(lambda: statuses(data)[stub.url]["state"] == "set_aside", "the span to be set aside")
        assert "1 set aside" in (shown := row()) and "too &lt;b&gt;old" in shown and "green" not in shown
        assert cli("destinations", "dismiss", stub.url, "--data", data).code == 0
        assert "set aside" not in (shown := row()) and "green" in shown
