"""The Integrity page in real Chromium, when the log is damaged."""

import re
import shlex
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.evidence.report import Request, conclude, last_verification, remember
from flight_recorder_processor.ledger.findings import Findings, Problem
from flight_recorder_processor.store.sqlite.store import ERASABLE_FILE, RECORDS_FILE
from tests.support.cli import cli
from tests.support.histories import History
from tests.support.server import ADMIN_TOKEN, Server


@pytest.fixture
def server(data):
    config = data.parent / "my settings.toml"
    config.write_text('[[destination]]\nname = "siem"\ntype = "jsonl"\ndirectory = "in the way/archive"\n')
    # The destination can write nothing, so its cursor stays where it is.
    (data.parent / "in the way").touch()
    with open_recorder(load_config(data=data)) as recorder, History(recorder).run("any") as run:
        run.search("a query", 0)
        day = utc_day(recorder.writer.clock())
    with Server(data, "--config", config) as started:
        started.day = day
        yield started


def test_a_failure_shows_and_stays(sign_in, server):
    page = sign_in(ADMIN_TOKEN)
    page.goto("/integrity")
    _, *verify = shlex.split(page.locator("#verification pre").inner_text())
    assert "--config" in verify

    def shown_after(*options):
        code = cli(*verify, *options).code
        assert page.reload().ok
        return code, page.locator("#verification .badge").inner_text()

    def change(file, statement):
        with closing(sqlite3.connect(server.data / file, timeout=60)) as database, database:
            assert database.execute(statement).rowcount

    assert shown_after() == (0, "passed")
    change(ERASABLE_FILE, "UPDATE erasable SET data = x'00'")
    assert shown_after("--day", server.day) == (1, "failed")
    assert shown_after("--chain-only") == (0, "failed")

    change(RECORDS_FILE, "UPDATE blocks SET data = x'00' WHERE first_seq = 0")
    assert shown_after() == (1, "failed")
    expect(page.locator("#destinations tbody tr")).to_contain_text(re.compile("siem.*failing", re.S))


@pytest.mark.parametrize(
    "checks",
    [
        [("index", {"day": "2026-01-02"}), (None, {"day": "2026-01-03"})],
        [("index", {}), ("changed", {"chain_only": True}), (None, {"chain_only": True})],
        [("changed", {"chain_only": True}), ("index", {"day": "2026-01-02"}), (None, {"chain_only": True})],
        [("truncated", {"checkpoint_given": True}), (None, {})],
        [("truncated", {"checkpoint_given": True}), ("index", {}), (None, {})],
        [("key", {"key_given": True}), (None, {"checkpoint_given": True})],
        [("rewritten", {}), (None, {"unreachable_anchors": ["notary"]})],
    ],
)
def test_a_failure_stands_until_a_check_as_thorough_passes(tmp_path, checks):
    def shows_ok_after(fault, how):
        findings = Findings([Problem(1, "it is wrong", fault, "log")] if fault else [])
        remember(replace(conclude("store", Request(), findings, []), **how), tmp_path)
        return last_verification(tmp_path).ok

    assert shows_ok_after(None, {})
    assert [shows_ok_after(*check) for check in checks] == [False] * len(checks)
    assert shows_ok_after(None, {"key_given": True, "checkpoint_given": True})
