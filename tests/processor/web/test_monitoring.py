"""`/health`, `/ready` and `/metrics`, against the real server."""

import re
import sqlite3
from contextlib import closing, contextmanager

import pytest

from flight_recorder_processor.store.sqlite.store import ERASABLE_FILE, RECORDS_FILE
from tests.support import plain_http
from tests.support.cli import cli
from tests.support.environment import free_port, wait_for
from tests.support.server import ADMIN_TOKEN, Server
from tests.support.tokens import bearer, create_token

WORKING = {"ok": True, "record_store": True, "erasable_store": True}
FOR_EVERY_READER = {"flight_recorder_metrics_scoped", "flight_recorder_store_up"}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    data = tmp_path_factory.mktemp("monitoring") / "data"
    flags = "--forward", f"http://127.0.0.1:{free_port()}"
    with Server(data, *flags, config="checkpoint_seconds = 0.1") as server:
        yield server


@pytest.fixture(scope="module")
def client(running):
    with plain_http.client(base_url=running.url) as opened:
        yield opened


@contextmanager
def broken(file, fault, repair):
    with closing(sqlite3.connect(file, timeout=60, isolation_level=None)) as database:
        database.execute(fault)
        try:
            yield
        finally:
            database.execute(repair)


def probes(client):
    return [(answer.status_code, answer.json()) for answer in map(client.get, ("/health", "/ready"))]


def test_health_says_whether_the_stores_work_and_nothing_else(client):
    assert probes(client) == [(200, WORKING), (200, {"ready": True})]


def test_a_failing_erasable_store_shows_in_health_and_metrics(running, client):
    renames = "ALTER TABLE erasable RENAME TO away", "ALTER TABLE away RENAME TO erasable"
    with broken(running.data / ERASABLE_FILE, *renames):
        assert probes(client)[0] == (503, WORKING | {"ok": False, "erasable_store": False})
        assert 'store_up{store="erasable"} 0' in client.get("/metrics", headers=bearer(ADMIN_TOKEN)).text
    assert probes(client)[0] == (200, WORKING)


def test_a_recorder_that_cannot_write_is_not_ready_and_recovers_with_no_traffic(running, client):
    def fault(table):
        overflow = "SELECT abs(-9223372036854775807 - 1)"
        trigger = f"CREATE TRIGGER no_{table} BEFORE INSERT ON {table} BEGIN {overflow}; END"
        return broken(running.data / RECORDS_FILE, trigger, f"DROP TRIGGER no_{table}")

    with fault("blocks"), fault("state"):
        event = {"source": "ci", "event_type": "built"}
        assert client.post("/events", json=event, headers=bearer(ADMIN_TOKEN)).status_code == 503
        assert probes(client) == [
            (503, WORKING | {"ok": False, "record_store": False}),
            (503, {"ready": False}),
        ]
    wait_for(lambda: client.get("/ready").is_success, "the recorder to be ready again")


def test_a_read_token_gets_every_metric_that_tells_nothing_of_another_owner(running, client):
    def names(token):
        return set(re.findall(r"(?m)^\w+", client.get("/metrics", headers=bearer(token)).text))

    local = create_token(running.data, "prometheus", "read")
    assert names(local) == names(ADMIN_TOKEN) > {"flight_recorder_ingest_accepted_total"}

    assert names(create_token(running.data, "other", "read", "usr_42")) == FOR_EVERY_READER
    # Its counts outlast the token, and its name.
    cli("token", "revoke", "other", "--data", running.data)
    create_token(running.data, "other", "read")
    assert names(local) - FOR_EVERY_READER == {
        "flight_recorder_destination_lag_records",
        "flight_recorder_destination_lag_seconds",
        "flight_recorder_destination_on_hold",
        "flight_recorder_destination_set_aside_records",
        "flight_recorder_bad_tokens_total",
        "flight_recorder_bad_token_delay_seconds_total",
    }
    assert names(create_token(running.data, "auditor", "audit")) == names(ADMIN_TOKEN)
