"""With a lock held on the store, everything that reports on the recorder says that it cannot write."""

import sqlite3
import time
from contextlib import closing, contextmanager

import httpx
import psycopg
import pytest

from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.doctor import diagnosis
from flight_recorder_processor.store.postgres import database as postgres_database
from flight_recorder_processor.store.sqlite import database as sqlite_database
from tests.support.environment import wait_for
from tests.support.server import ADMIN_TOKEN, Server

FILES = {"erasable": "erasable.db"}
TABLES = {"erasable": ["erasable", "erasable_spare"]}


@contextmanager
def locked(config, table, mode="ACCESS EXCLUSIVE"):
    if config.store:
        with psycopg.connect(config.store) as session:
            for name in TABLES.get(table, [table]):
                session.execute(f"LOCK TABLE flight_recorder.{name} IN {mode} MODE")
            yield
    else:
        with closing(sqlite3.connect(config.data / FILES.get(table, "records.db"), timeout=60)) as session:
            session.execute("BEGIN IMMEDIATE")
            yield


@pytest.fixture
def impatient(monkeypatch):
    for module in (postgres_database, sqlite_database):
        monkeypatch.setattr(module, "PROBE_SECONDS", 0.05)


def problems(config):
    return [check.detail for check in diagnosis._recorder(config) if check.level == "problem"]


def test_probes_metrics_the_log_and_doctor_all_say_so_with_no_traffic(any_config):
    flags = ["--store", any_config.store] if any_config.store else []
    with Server(any_config.data, *flags) as server, httpx.Client(base_url=server.url, timeout=60) as client:
        client.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        with locked(any_config, "blocks"):
            assert client.get("/ready").status_code == 503
            assert 'store_up{store="record"} 0' in client.get("/metrics").text
            [problem] = problems(any_config)
            assert "would refuse writes" in problem and "locked" in problem
            wait_for(lambda: "Writes would be refused" in server.output, "the log to say so")
        wait_for(lambda: client.get("/ready").is_success, "the recorder to be ready again")
        wait_for(lambda: "readiness works again" in server.output, "the log to say so")


def test_every_table_that_an_append_needs_is_probed(any_config, impatient):
    tables = [
        "blocks",
        "erasable",
        *(["nodes", "state", "claims", "checkpoints"] if any_config.store else []),
    ]
    with open_recorder(any_config) as recorder:
        for table in tables:
            with locked(any_config, table, "SHARE"):
                faults = recorder.readiness.faults()
                assert "locked" in (faults.erasable_store if table == "erasable" else faults.record_store)
        if any_config.store:
            with locked(any_config, "postings"):
                assert recorder.readiness.faults().record_store
            with locked(any_config, "blocks", "ACCESS SHARE"):
                assert not str(recorder.readiness.faults())


def test_a_write_that_is_stuck_where_no_probe_looks_counts_too(recorder):
    recorder.writer.busy_since = time.monotonic() - 60

    assert "A write has waited" in recorder.readiness.faults().record_store


def test_doctor_finds_the_lock_with_no_server_running(any_config, impatient):
    with open_recorder(any_config):
        pass
    assert problems(any_config) == []
    with locked(any_config, "blocks"):
        [problem] = problems(any_config)
    assert "locked" in problem
