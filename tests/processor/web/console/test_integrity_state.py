"""What the Integrity page is drawn from, when the log is damaged."""

from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.evidence.report import Request, conclude, last_verification, remember
from flight_recorder_processor.export.forwarding.status import destination_statuses
from flight_recorder_processor.ledger.findings import Findings, Problem
from tests.support.histories import History


def test_a_failure_stands_until_a_check_as_thorough_passes(tmp_path):
    def shows_ok_after(*, passes, **options):
        findings = Findings()
        if not passes:
            findings.add(Problem(1, "it is missing", "unanchored", "log"))
        remember(conclude("store", Request(**options), findings, []), tmp_path)
        return last_verification(tmp_path).ok

    assert shows_ok_after(passes=True)
    assert not shows_ok_after(passes=False, day="2026-01-02")
    assert not shows_ok_after(passes=True, day="2026-01-03")
    assert not shows_ok_after(passes=False, chain_only=True)
    assert not shows_ok_after(passes=True, chain_only=True)
    assert shows_ok_after(passes=True)


def test_a_damaged_block_at_a_cursor_is_that_destinations_fault(data):
    data.mkdir(mode=0o700, exist_ok=True)
    (data / "config.toml").write_text('[[destination]]\nname = "a"\ntype = "jsonl"\ndirectory = "../a"\n')
    with open_recorder(load_config(data=data)) as recorder:
        History(recorder).run("any").end()
        with recorder.store.records.database.transaction() as transaction:
            transaction.execute("UPDATE blocks SET data = x'00' WHERE first_seq = 0")
        [status] = destination_statuses(recorder.config, recorder.store)
    assert status.error and status.lag_records
