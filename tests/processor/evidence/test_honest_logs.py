"""An honest log never raises an alarm."""

import json
import os
import shutil
import stat
import subprocess
import sys
import threading

import pytest

from flight_recorder_processor.base.times import DAY
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.evidence.report import Request, last_verification
from flight_recorder_processor.evidence.verify.store import verify_store
from flight_recorder_processor.retention.forgetting import forget
from flight_recorder_processor.retention.pruning import prune
from flight_recorder_processor.store.sqlite.store import SqliteStore
from flight_recorder_processor.store.tables.records import RecordTables
from flight_recorder_processor.writing.keyring import Keyring
from tests.support.cli import cli
from tests.support.environment import BIN, ROOT, clean_environment
from tests.support.evidence import (
    DAYS,
    Clock,
    append,
    assert_intact,
    copy_of,
    faults,
    key_of,
    raws_of,
    read_entry,
    save_checkpoint,
    sql,
    verify,
)

CRASH = """
import os, sys, pathlib
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from tests.support.evidence import read_entry
with open_recorder(load_config(data=pathlib.Path(sys.argv[1]))) as recorder:
    recorder.writer.append([read_entry("run_last", counter) for counter in range(7)])
    recorder.store.erasable.add(recorder.writer.log, {recorder.writer.size: b"its record never came"})
    os.kill(os.getpid(), 9)
"""


def test_across_day_boundaries(history, tmp_path):
    saved = save_checkpoint(history, tmp_path / "saved")
    before = raws_of(history)
    report = assert_intact(history, "--key", key_of(history), "--checkpoint", saved, "--require-anchor")
    assert (report["records"], report["anchored_size"]) == (249, 249)
    assert raws_of(history) == before
    assert last_verification(history).records == 249
    assert "proof reaches record 248" in cli("verify", "--data", history, "--checkpoint", saved).stdout


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_answer(original):
    terminal, device = os.openpty()
    command = [BIN / "flight-recorder", "verify", "--data", original, "--day", DAYS[0], "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=device, env=clean_environment(TERM="xterm"))
    os.close(device)
    with open(terminal, "rb", buffering=0) as shown:
        assert b"Verifying" in shown.read(4096)
    assert json.loads(done.stdout)["ok"]


def test_after_a_crash_with_an_unsigned_and_unindexed_tail(history):
    assert subprocess.run([sys.executable, "-c", CRASH, history], cwd=ROOT).returncode == -9
    [log] = assert_intact(history, "--key", key_of(history))["logs"]
    assert log["end_seq"] - log["signed_size"] == 7
    assert "not yet records 250 to 256" in cli("verify", "--data", history).stdout
    (history / "signing.key").unlink()
    stored = cli("checkpoint", "--data", history)
    assert stored.stdout.split("\n")[1] == "250" and "covers 250 of 257" in stored.stderr
    assert cli("prove", 255, "--data", history).code == 4


@pytest.mark.parametrize(("selection", "signed"), [((), 250), (("--kind", "reads"), 240)])
def test_the_export_of_a_node_that_died_before_signing(history, tmp_path, selection, signed):
    key, file = key_of(history), tmp_path / "export.jsonl"
    assert subprocess.run([sys.executable, "-c", CRASH, history], cwd=ROOT).returncode == -9
    (history / "signing.key").unlink()
    lines = cli("export", "--data", history, *selection).stdout.splitlines()
    tail = [json.loads(line)["unsigned"] for line in lines[-7:]]

    def verified(*last_lines):
        file.write_text("\n".join([*lines[:-7], *last_lines]))
        return verify(file, "--key", key)

    report = verified(*lines[-7:])
    assert (report["ok"], report["records"]) == (True, signed)
    assert "not verified or counted: 7" in report["warnings"][0]
    assert [record["seq"] for record in tail] == list(range(250, 257))
    assert not verified(*map(json.dumps, tail))["ok"]
    assert faults(verified(json.dumps({"unsigned": tail[0] | {"run": "run_other"}}))) == [("field", 250)]


@pytest.mark.parametrize("left_out", [(), ("*-shm",)])
@pytest.mark.parametrize("file_mode", [0o400, 0o600])
def test_a_write_protected_copy_taken_after_a_crash(history, tmp_path, left_out, file_mode):
    assert subprocess.run([sys.executable, "-c", CRASH, history], cwd=ROOT).returncode == -9
    copy = shutil.copytree(history, tmp_path / "copy", ignore=shutil.ignore_patterns(*left_out))
    before = {file: file.read_bytes() for file in copy.iterdir() if not file.name.endswith("-shm")}
    for file in copy.iterdir():
        file.chmod(file_mode)
    copy.chmod(0o500)
    # Root ignores modes until it gives up its capabilities.
    obeying_modes = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []

    done = subprocess.run(
        [*obeying_modes, BIN / "flight-recorder", "verify", "--data", copy, "--json"],
        capture_output=True,
        env=clean_environment(),
    )

    copy.chmod(0o700)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["records"] == 257
    assert {file: file.read_bytes() for file in copy.iterdir() if not file.name.endswith("-shm")} == before


@pytest.mark.parametrize(
    ("owner", "step"), [(RecordTables, "append"), (Keyring, "promote"), (Keyring, "save_checkpoint")]
)
def test_after_a_crash_in_the_middle_of_a_change_of_key(history, tmp_path, monkeypatch, owner, step):
    key, crashed, original = key_of(history), tmp_path / "crashed", getattr(owner, step)

    def copy_first(*arguments):
        copy_of(history, crashed)
        monkeypatch.undo()
        original(*arguments)

    with open_recorder(load_config(data=history)) as recorder:
        monkeypatch.setattr(owner, step, copy_first)
        recorder.writer.rotate_key()
    assert_intact(crashed, "--key", key)
    assert cli("checkpoint", "--data", crashed).code == 0
    append(crashed, "run_after")
    assert_intact(crashed, "--key", key)


def test_after_the_clock_steps_back(history):
    clock = Clock(DAYS[2])
    with open_recorder(load_config(data=history), clock=clock) as recorder:
        for number, step in enumerate([-2 * DAY, 3 * DAY, -DAY, DAY]):
            clock.now += step
            recorder.writer.append([read_entry("run_stepping", number)])
    for day in (*DAYS, "2024-03-04"):
        assert_intact(history, "--day", day)
    assert_intact(history)


def test_every_earlier_key_and_checkpoint_verifies_after_rotations(history, tmp_path):
    keys, flags = [], []
    for number in range(3):
        keys.append(key_of(history))
        flags += ["--checkpoint", save_checkpoint(history, tmp_path / f"saved{number}")]
        append(history, f"run_key{number}")
        cli("key", "--rotate", "--data", history)
    assert cli("key", "--data", history, "--json").json["earlier_keys"] == keys
    cli("prune", "--before", DAYS[2], "--yes", "--data", history)
    for key in [*keys, key_of(history)]:
        assert_intact(history, "--key", key, *flags)
        assert_intact(history, "--key", key, "--day", DAYS[2], *flags)


def test_a_missing_key_is_never_replaced(history):
    (history / "signing.key").unlink()
    result = cli("key", "--rotate", "--data", history)
    assert result.code == 2 and "signing.key is missing" in result.stderr
    assert not (history / "signing.key").exists()
    assert_intact(history, "--key", key_of(history))


def test_a_lagging_or_missing_index(history):
    for table in ("segments", "postings"):
        sql(history, "index.db", f"DELETE FROM {table} WHERE first_seq >= 84")
    assert_intact(history)
    (history / "index.db").unlink()
    assert_intact(history)
    assert_intact(history, "--day", DAYS[1])


def test_a_copy_that_cannot_be_written(history, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    # Permissions do not bind root, so the refusals are staged.
    before = sorted(history.iterdir())
    monkeypatch.setattr(os, "access", lambda path, mode, **options: mode != os.W_OK)
    monkeypatch.setattr("tempfile.mkstemp", refuse)
    assert_intact(history)
    assert sorted(history.iterdir()) == before


@pytest.mark.parametrize(
    "act",
    [
        lambda recorder: forget(recorder, "run", "run_a2"),
        lambda recorder: prune(recorder, DAYS[2]),
        lambda recorder: recorder.writer.rebuild_index(),
        lambda recorder: recorder.writer.rotate_key(),
    ],
    ids=["forget", "prune", "reindex", "rotation"],
)
def test_while_the_log_is_changed_under_the_verifier(history, act):
    config, pending = load_config(data=history), [act]
    with open_recorder(config, clock=Clock(DAYS[2])) as recorder:
        recorder.writer.append([read_entry("run_many", counter) for counter in range(2000)])
        recorder.writer.indexer.catch_up()
        report = verify_store(config, Request(progress=lambda *_: pending and pending.pop()(recorder)))
    assert not pending and report.problems == []


def test_backups_and_verifications_while_records_pour_in(history, tmp_path):
    stop = threading.Event()
    with open_recorder(load_config(data=history)) as recorder:

        def pour():
            for counter in range(1_000_000):
                recorder.writer.append([read_entry("run_live", counter)])
                recorder.writer.indexer.index_segment() if counter % 3 else recorder.writer.checkpoint()
                if stop.wait(0.002):
                    return

        pouring = threading.Thread(target=pour)
        pouring.start()
        try:
            for number in range(3):
                acknowledged = recorder.writer.size
                assert cli("backup", tmp_path / f"backup{number}", "--data", history).code == 0
                assert assert_intact(tmp_path / f"backup{number}")["records"] >= acknowledged
                assert_intact(history)
        finally:
            stop.set()
            pouring.join()
    restored = tmp_path / "backup2"
    assert stat.S_IMODE(restored.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in restored.iterdir()} == {0o600}
    append(restored, "run_after_restore")
    assert_intact(restored, "--key", key_of(history))


def test_a_backup_that_a_forget_overlaps_is_taken_again(history, tmp_path, monkeypatch):
    copy_to, pending = SqliteStore.copy_to, ["run_a0"]

    def copy_with_a_forget_in_between(store, folder):
        copy_to(store, folder)
        if pending:
            cli("forget", "--run", pending.pop(), "--yes", "--data", history)
            store.erasable.database.copy_to(folder / "erasable.db")

    monkeypatch.setattr(SqliteStore, "copy_to", copy_with_a_forget_in_between)
    (tmp_path / "backup").mkdir()
    assert cli("backup", tmp_path / "backup", "--data", history).code == 0
    assert_intact(tmp_path / "backup")
    again = cli("backup", tmp_path / "backup", "--data", history)
    assert again.code == 2 and "not an empty folder" in again.stderr


def test_an_export_that_repeats_itself_counts_each_record_once(history, tmp_path):
    text, once, twice = cli("export", "--data", history).stdout, tmp_path / "once", tmp_path / "twice"
    once.write_text(text)
    twice.write_text(text * 2)
    assert verify(twice)["ok"] and verify(twice)["records"] == verify(once)["records"] > 0
