"""No job holds up a receipt. Each test stops a job part-way, and gets receipts before letting it go on."""

import logging
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from itertools import islice
from types import SimpleNamespace

import anyio
import httpx
import psycopg
import pytest

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.base import progress
from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.base.jobs import running
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.control.writer_operations import rebuild_indexes
from flight_recorder_processor.evidence import backup
from flight_recorder_processor.evidence.verify.store import Request, verify_store
from flight_recorder_processor.export import exporting
from flight_recorder_processor.export.formats.selection import Selection
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.provenance.influence import index as run_index
from flight_recorder_processor.records.index_terms import run_term
from flight_recorder_processor.retention import pruning
from flight_recorder_processor.retention.forgetting import finish_erasures, forget
from flight_recorder_processor.server.serve import all_jobs
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.postgres import database as postgres_database
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.sqlite import database as sqlite_database
from flight_recorder_processor.store.sqlite import rewriting
from flight_recorder_processor.store.tables import index as index_tables
from flight_recorder_processor.web.app import build_app
from flight_recorder_processor.writing import indexer, writer
from flight_recorder_proto.record_pb2 import FactReceipts
from tests.processor.ingest.test_facts import PROTOBUF, batch, fact
from tests.support.environment import wait_for
from tests.support.evidence import DAYS, Clock, bytes_on_disk, read_entry, write_history
from tests.support.postgres import execute
from tests.support.server import ADMIN_TOKEN

# Only a test that fails waits this long.
PATIENCE = 60


@pytest.fixture
def config(any_config, monkeypatch):
    write_history(any_config.data, any_config.store)
    # So that a large append would like to index first.
    monkeypatch.setattr(writer, "MAX_UNINDEXED_RECORDS", 0)
    return any_config


@pytest.fixture
def recorder(config):
    with open_recorder(config, clock=Clock(DAYS[2])) as opened:
        yield opened


@contextmanager
def stopped_after(owner, name, job):
    """Runs the job until it has first called that function, and lets it finish after the block."""
    reached, released, original = threading.Event(), threading.Event(), getattr(owner, name)

    def stopping(*arguments, **options):
        result = original(*arguments, **options)
        if threading.current_thread().name.startswith("job"):
            reached.set()
            released.wait()
        return result

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1, "job") as thread:
        patch.setattr(owner, name, stopping)
        done = thread.submit(job)
        try:
            wait_for(lambda: reached.is_set() or done.done(), "the job to get there")
            assert reached.is_set(), done.result()
            yield
        finally:
            released.set()
        done.result()


def assert_receipts(recorder, run="run_new"):
    """Small and large appends with erasable values, their resends, and the resend of an old record."""

    def send():
        entries = [read_entry(run, counter) for counter in range(102)]
        batches = entries[:2], entries[2:], entries, [read_entry("run_a2", 1, person="usr_a")]
        return [{receipt.duplicate for receipt in recorder.writer.append(batch)} for batch in batches]

    thread = ThreadPoolExecutor(1)
    assert thread.submit(send).result(PATIENCE) == [{False}, {False}, {True}, {True}]


def assert_whole(recorder, run="run_new"):
    snapshot = Snapshot(recorder.store)
    found = [stored for stored in snapshot.find(run_term(run)) if stored.record.reads]
    assert (len(found), len(snapshot.erasable(found))) == (102, 51)
    assert verify_store(recorder.config, Request()).problems == []


@pytest.mark.parametrize(
    ("owner", "name", "job"),
    [
        (index_tables, "_insert_segment", rebuild_indexes),
        (run_index, "advance", rebuild_indexes),
        (
            exporting,
            "prepare",
            lambda recorder: [
                *exporting.export(recorder.config, recorder.store, OPERATOR, Selection(), "csv")
            ],
        ),
        (
            backup,
            "_read",
            lambda recorder: backup.back_up(recorder.config, recorder.config.data.parent / "copy"),
        ),
        (pruning.Pruning, "keep_only_hashes", lambda recorder: pruning.prune(recorder, DAYS[1])),
        (pruning, "index_records", lambda recorder: pruning.prune(recorder, DAYS[1])),
    ],
    ids=["the index", "the run index", "an export", "a backup", "pruning records", "pruning the index"],
)
def test_while_a_job_is_part_way(recorder, owner, name, job):
    with stopped_after(owner, name, lambda: job(recorder)):
        assert_receipts(recorder)
        assert len(Snapshot(recorder.store).find(run_term("run_b2"))) > 40
    assert_whole(recorder)


def test_while_exports_have_every_thread_of_the_default_pool(config, monkeypatch):
    monkeypatch.setenv("FLIGHT_RECORDER_ADMIN_TOKEN", ADMIN_TOKEN)

    async def send(app):
        pool = anyio.to_thread.current_default_thread_limiter()
        for _ in range(pool.total_tokens):
            pool.acquire_on_behalf_of_nowait(object())
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        client.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        with anyio.fail_after(PATIENCE):
            event = await client.post("/events", json={"source": "ci", "event_type": "built"})
            facts = await client.post("/api/v1/facts", content=batch(fact()), headers=PROTOBUF)
        return event.status_code, len(FactReceipts.FromString(facts.content).receipts)

    with open_recorder(config) as recorder, closing(Intake(recorder)) as intake:
        assert anyio.run(send, build_app(recorder, Authenticator(recorder), intake)) == (201, 1)


def test_a_writer_recovers_from_a_failed_write_during_a_rebuild(recorder):
    with stopped_after(index_tables, "_insert_segment", recorder.writer.rebuild_index):
        assert_receipts(recorder)
        recorder.writer.healthy = False
        assert_receipts(recorder, "run_newer")
        assert recorder.writer.append([read_entry("run_new", 7)])[0].duplicate
    assert_whole(recorder)


def test_between_all_the_steps_of_a_scrub(data, monkeypatch):
    write_history(data)
    steps, runs = rewriting._steps, []

    def with_receipts_between(*arguments):
        for step in steps(*arguments):
            yield step
            runs.append(f"run_new{len(runs)}")
            assert_receipts(recorder, runs[-1])

    monkeypatch.setattr(rewriting, "_steps", with_receipts_between)
    with open_recorder(load_config(data=data), clock=Clock(DAYS[2])) as recorder:
        assert forget(recorder, "run", "run_a1")["erased"] == 20
        assert b"query-of-run_a1" not in bytes_on_disk(data) and len(runs) > 5
        for run in runs:
            assert_whole(recorder, run)


@pytest.mark.parametrize("done", range(1, 7))
def test_a_scrub_that_crashed_leaves_no_copy_for_the_next_to_miss(data, monkeypatch, done):
    write_history(data)
    steps = rewriting._steps

    def crashing(*arguments):
        yield from islice(steps(*arguments), done)
        raise Unavailable("the power is cut")

    with open_recorder(load_config(data=data), clock=Clock(DAYS[2])) as recorder:
        with monkeypatch.context() as patch:
            patch.setattr(rewriting, "_steps", crashing)
            with pytest.raises(Unavailable):
                forget(recorder, "run", "run_a1")
        assert_receipts(recorder)
        forget(recorder, "run", "run_b1")
        assert not any(f"query-of-run_{letter}1".encode() in bytes_on_disk(data) for letter in "ab")
        assert_whole(recorder)


def test_a_prune_that_shrinks_also_clears_what_a_crashed_scrub_left(data, monkeypatch):
    write_history(data)
    steps = rewriting._steps

    def crashing_with_two_copies(*arguments):
        for step in steps(*arguments):
            yield step
            if "RENAME" in step[-1]:
                raise Unavailable("the power is cut")

    with open_recorder(load_config(data=data), clock=Clock(DAYS[2])) as recorder:
        with monkeypatch.context() as patch:
            patch.setattr(rewriting, "_steps", crashing_with_two_copies)
            with pytest.raises(Unavailable):
                pruning.prune(recorder, DAYS[1])
        assert b"query-of-run_a1" in bytes_on_disk(data)
        pruning.prune(recorder, DAYS[2], shrink=True)
        assert b"query-of-run_a1" not in bytes_on_disk(data)


@contextmanager
def backup_part_way(config):
    """As `backup` and pg_dump do, it reads every table in one transaction."""
    if config.store:
        with psycopg.connect(config.store, options="-c search_path=flight_recorder") as reader:
            reader.execute("SELECT count(*) FROM blocks, erasable, state, (SELECT 1 FROM postings LIMIT 1) p")
            yield
        return
    with closing(sqlite3.connect(config.data / "records.db")) as reader:
        reader.execute("ATTACH ? AS other", [str(config.data / "erasable.db")])
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM blocks, erasable").fetchall()
        yield


def test_while_a_backup_or_a_query_reads(recorder):
    with backup_part_way(recorder.config), run_index.open_index(Snapshot(recorder.store)):
        assert_receipts(recorder)
    assert_whole(recorder)


def test_while_an_erasure_waits_for_a_backup(recorder, monkeypatch):
    module = postgres_database if recorder.store.shared else sqlite_database
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: 0, sleep=time.sleep))
    with ExitStack() as reading:
        reading.enter_context(backup_part_way(recorder.config))
        with stopped_after(module.time, "sleep", lambda: forget(recorder, "run", "run_a1")):
            assert_receipts(recorder)
            reading.close()
    assert_whole(recorder)


@pytest.mark.parametrize("any_config", ["postgresql"], indirect=True)
@pytest.mark.parametrize("ends", ["well", "in a crash"])
def test_while_a_shared_store_is_scrubbed_and_readers_wait_for_it(recorder, monkeypatch, ends):
    lock, log = postgres_database.PostgresTransaction.lock_without_queueing, recorder.writer.log

    def crashing(transaction, table):
        if table != "erasable":
            raise Unavailable("the power is cut")
        lock(transaction, table)

    def erase():
        with pytest.raises(Unavailable) if ends != "well" else nullcontext():
            forget(recorder, "run", "run_a1")

    if ends != "well":
        monkeypatch.setattr(postgres_database.PostgresTransaction, "lock_without_queueing", crashing)
    with (
        ThreadPoolExecutor(12) as readers,
        stopped_after(postgres_database.PostgresTransaction, "lock_without_queueing", erase),
    ):
        for _ in range(12):
            readers.submit(recorder.store.erasable.get, log, [1])
        assert_receipts(recorder)
        assert not str(recorder.readiness.faults())
    monkeypatch.undo()
    assert_whole(recorder)
    assert bool(execute(recorder.config.store, "SELECT 1 FROM erasable_spare")) == (ends != "well")
    assert forget(recorder, "run", "run_new")["erased"] == 51
    left = execute(recorder.config.store, "TABLE erasable UNION ALL TABLE erasable_spare")
    assert left and not any(b"run_new" in data or b"run_a1" in data for _, _, data in left)


def test_values_left_by_a_failed_write_are_scrubbed_by_the_job_and_not_by_the_writer(data):
    with open_recorder(load_config(data=data)) as recorder:
        recorder.store.erasable.add(recorder.writer.log, {recorder.writer.size: b"never acknowledged"})
        recorder.writer.healthy = False
        recorder.writer.checkpoint()
        assert not list(recorder.store.erasable.scan(recorder.writer.log))
        finish_erasures(recorder)
        assert b"never acknowledged" not in bytes_on_disk(data)


@pytest.fixture
def outdated(config, monkeypatch):
    """The index is an earlier release's, and counts as large."""
    with open_store(config, writable=True) as store, store.index.database.transaction() as transaction:
        transaction.execute("UPDATE segments SET version = 6")
    monkeypatch.setattr(indexer, "MOST_UPGRADED_AT_ONCE", 10)
    return lambda: open_recorder(config, clock=Clock(DAYS[2]), defers_upgrade=True)


def test_while_an_earlier_index_is_upgraded_at_start_up(outdated, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(progress, "_REPORT_SECONDS", 0)
    with outdated() as recorder:
        jobs = all_jobs(recorder, raising_summariser(recorder).job())
        [upgrade] = [job for job in jobs if job.name == "upgrading the index"]
        others = [job for job in jobs if job.name != upgrade.name]
        with running(others), stopped_after(index_tables, "_insert_segment", upgrade.step):
            assert_receipts(recorder)
            assert not str(recorder.readiness.faults())
            with pytest.raises(Unavailable, match="being rebuilt"):
                Snapshot(recorder.store)
        assert_whole(recorder)
    told = [line for line in caplog.messages if line.startswith("Rebuilding the index")]
    assert "started" in told[0] and "to go" in told[1] and "finished" in told[-1]
    assert not [record.message for record in caplog.records if record.levelno >= logging.ERROR]


def test_a_restart_before_the_upgrade_is_done_still_knows_every_resend(outdated):
    with outdated() as recorder:
        assert_receipts(recorder)
        recorder.writer.rotate_key()
    with outdated() as recorder:
        assert recorder.store.index.is_outdated
        assert recorder.writer.append([read_entry("run_new", 7)])[0].duplicate
        recorder.writer.rebuild_index()
        assert_whole(recorder)


def test_a_missing_index_is_built_at_start_up_and_the_log_says_so(data, caplog, monkeypatch):
    write_history(data)
    (data / "index.db").unlink()
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(progress, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(run_index, "_RECORDS_PER_STEP", 100)
    with open_recorder(load_config(data=data), clock=Clock(DAYS[2]), defers_upgrade=True) as recorder:
        job = run_index.Summariser(recorder.store).job()
        while job.step():
            pass
    for work in ("Building the index", "Building the run index"):
        told = [line for line in caplog.messages if line.startswith(work)]
        assert "started" in told[0] and "to go" in told[1] and "finished" in told[-1]
