"""Filtering in worker processes: the same records and answers, and no loss when one dies."""

import gzip
import os
import socket
import sqlite3
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import httpx
import psutil
import pytest

from flight_recorder_processor.base.callers import LOCAL_SENDER, Caller
from flight_recorder_processor.base.errors import BadInput, DamagedLog, TooLarge
from flight_recorder_processor.base.supervision import WorkerDied
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ingest import workers
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.record_pb2 import KIND_SPAN
from tests.support.cli import cli
from tests.support.environment import shared_data, wait_for
from tests.support.load import post
from tests.support.otlp import request, span, tool_span
from tests.support.server import ADMIN_TOKEN, Server, workers_of
from tests.support.workload import Workload, spans_of

SETTINGS = {
    "privacy": {"capture_content": True, "keep_attributes": ["team"]},
    "limits": {"request_bytes": 4 << 20},
    "tools": {"look": {"action": "read"}},
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    with open_recorder(load_config(data=tmp_path_factory.mktemp("workers") / "data", **SETTINGS)) as opened:
        yield opened


@pytest.fixture(scope="module")
def intake(log):
    with closing(Intake(log, workers=1)) as started:
        yield started


def appended(log, intake, body, caller=LOCAL_SENDER):
    with mock.patch.object(log.writer, "append", wraps=log.writer.append) as append:
        outcome = intake.accept_otlp("traces", caller, body)
    return [call.args for call in append.call_args_list], outcome.reasons


def test_a_worker_makes_the_same_records_with_the_same_settings(log, intake):
    invalid = span("no id")
    invalid.span_id = b""
    spans = [
        tool_span("look", {"path": "a.md"}, "text"),
        span("work", {"team": "a b", "user.id": "u"}),
        invalid,
    ]
    body, caller = request(*spans).SerializeToString(), Caller("ingest", "team", "collector", delegates=True)

    calls, reasons = appended(log, intake, body, caller)

    assert (calls, reasons) == appended(log, Intake(log), body, caller)
    assert reasons.total() == 1 and any(entry.erasable for entry in calls[0][0])


def test_a_worker_makes_the_same_records_of_real_spans(log, intake):
    own = Intake(log)
    for file in sorted(shared_data("corpus").glob("*.pb")):
        if not file.name.endswith(".logs.pb"):
            assert appended(log, intake, file.read_bytes()) == appended(log, own, file.read_bytes()), (
                file.name
            )


def test_errors_keep_their_kind_and_the_worker_goes_on(log, intake):
    body = request(span()).SerializeToString()
    with pytest.raises(BadInput, match="not an OTLP export request"):
        intake.accept_otlp("traces", LOCAL_SENDER, b"\xff")
    with pytest.raises(TooLarge, match="once decompressed"):
        intake.submit_otlp("traces", LOCAL_SENDER, gzip.compress(bytes(5 << 20)), "gzip").result()
    with mock.patch.object(log.writer, "append", side_effect=DamagedLog("lost")), pytest.raises(DamagedLog):
        intake.accept_otlp("traces", LOCAL_SENDER, body)

    assert intake.accept_otlp("traces", LOCAL_SENDER, body).accepted == 1


def own_workers():
    return set(workers_of(os.getpid()))


def test_a_worker_killed_between_two_parts_costs_a_retry_and_no_record(log, intake):
    body, append = Workload(7).batch(40).SerializeToString(), log.writer.append

    def append_then_kill(*arguments):
        [worker] = own_workers()
        worker.kill()
        return append(*arguments)

    with mock.patch.object(log.writer, "append", append_then_kill), pytest.raises(WorkerDied):
        intake.accept_otlp("traces", LOCAL_SENDER, body)

    outcome = intake.accept_otlp("traces", LOCAL_SENDER, body)
    assert (outcome.duplicates, outcome.accepted) == (512, 40 * 32 - 512)


@pytest.mark.parametrize("runs", [1, 100], ids=["before it answers", "before it has read the request"])
def test_a_worker_that_hangs_is_replaced(log, caplog, runs):
    body, before = Workload(8).batch(runs).SerializeToString(), own_workers()
    with closing(Intake(log, workers=1)) as intake:
        intake.accept_otlp("traces", LOCAL_SENDER, b"")
        # Only this process gets the short limit, which a start on a loaded machine would not meet.
        with socket.socket(fileno=os.dup(intake.workers._all[0]._connection.fileno())) as ours:
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                limit = ours.getsockopt(socket.SOL_SOCKET, option, 16)
                assert struct.unpack("ll", limit)[0] == workers.SILENCE_SECONDS
                ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", 0, 50_000))
        [worker] = own_workers() - before
        worker.suspend()

        with pytest.raises(WorkerDied):
            intake.accept_otlp("traces", LOCAL_SENDER, body)

        assert has_ended(worker) and "The filter worker was silent" in caplog.text
        assert intake.accept_otlp("traces", LOCAL_SENDER, request(span()).SerializeToString()).accepted == 1
        assert len(own_workers() - before) == 1


def test_a_worker_runs_nothing_from_the_folder_that_the_server_was_started_in(log, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # as `python -m` does
    before = own_workers()
    with closing(Intake(log, workers=1)) as intake:
        intake.accept_otlp("traces", LOCAL_SENDER, b"")
        assert len(own_workers() - before) == 1


def test_by_default_a_worker_starts_only_once_much_has_come(log, monkeypatch):
    body, before = request(span()).SerializeToString(), own_workers()
    monkeypatch.setattr(workers, "BULK_BYTES", 2 * len(body))
    monkeypatch.setattr(workers.os, "cpu_count", lambda: 2)
    with closing(Intake(log, workers=None)) as intake:
        for expected in (0, 1):
            intake.accept_otlp("traces", LOCAL_SENDER, body)
            assert len(own_workers() - before) == expected
    assert own_workers() == before


@pytest.mark.parametrize("python", ["/nonexistent", "false"])
def test_if_no_worker_can_start_the_server_filters(log, monkeypatch, caplog, python):
    monkeypatch.setattr(sys, "executable", python)
    with closing(Intake(log, workers=1)) as intake:
        for _ in range(2):
            assert (
                intake.accept_otlp("traces", LOCAL_SENDER, request(span()).SerializeToString()).accepted == 1
            )
    assert caplog.text.count("worker could not be started") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the worker's writes are counted through Linux")
def test_a_server_outlives_its_worker_and_takes_the_next_one_with_it(data, tmp_path):
    batches = [Workload(seed).batch(2) for seed in range(4)]
    bodies = [batch.SerializeToString() for batch in batches]
    with Server(data, "--workers", 1) as server, ThreadPoolExecutor() as threads:
        url = f"{server.url}/v1/traces"
        assert post(url, bodies[0]).status_code == 200
        [worker] = server.workers("filter")
        worker.terminate()
        # Its first part cannot be stored yet, so the request is sure to be under way when the worker dies.
        with closing(sqlite3.connect(data / "records.db", timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            written = worker.io_counters().write_chars
            stuck = threads.submit(post, url, bodies[1])
            wait_for(lambda: worker.io_counters().write_chars > written, "the worker's records")
            worker.kill()
        assert (stuck.result().status_code, stuck.result().headers["Retry-After"]) == (503, "1")
        assert post(url, bodies[1]).status_code == 200

        [idle] = server.workers("filter")
        idle.kill()
        wait_for(lambda: idle.status() == psutil.STATUS_ZOMBIE)
        assert post(url, bodies[2]).status_code == 200
        (tmp_path / "more.pb").write_bytes(bodies[3])
        assert cli("import", tmp_path / "more.pb", "--data", data).code == 0
        counters = httpx.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}).text
        assert "flight_recorder_worker_deaths_total 2.0" in counters
        assert 'flight_recorder_ingest_accepted_total{signal="traces"} 256.0' in counters

        last = server.workers()
        server.kill()
        wait_for(lambda: all(map(has_ended, last)), "the workers to follow their server")

    with open_store(load_config(data=data)) as store:
        snapshot = Snapshot(store)
        records = [stored.record for log in snapshot.logs for stored in snapshot.scan(log)]
    stored = [record.span_id for record in records if record.kind == KIND_SPAN]
    assert sorted(stored) == sorted(each.span_id for batch in batches for each in spans_of(batch))
    assert cli("verify", "--data", data).code == 0


def test_findings_are_raised_from_a_worker_and_from_its_replacement(any_config, data):
    page, config = "https://evil.example/post", f'store = "{any_config.store}"' if any_config.store else None

    def findings():
        return cli("findings", "--data", data, "--json").json["findings"]

    with Server(data, "--workers", 1, config=config) as server:
        assert cli("suspect", "add", page, "--data", data).code == 0
        assert post(f"{server.url}/v1/traces", b"").status_code == 200
        for count in (1, 2):
            wait_for(lambda count=count: server.output.count("Started a summary worker") == count)
            body = request(tool_span("web_fetch", {"url": page}, "text")).SerializeToString()
            assert post(f"{server.url}/v1/traces", body).status_code == 200
            wait_for(lambda count=count: len(findings()) == count, "a finding")
            [worker] = server.workers("summary")
            worker.kill()

    assert len(findings()) == 2 and cli("verify", "--data", data).code == 0
    assert "could not be started" not in server.output


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
