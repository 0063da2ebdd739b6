"""A data folder that is not as the recorder left it is refused, and left as it was found."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from flight_recorder_processor.base.errors import BadInput, DamagedLog
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.writing.keyring import Keyring
from tests.support.entries import span_entry


def append(data, number=0):
    with open_recorder(load_config(data=data)) as recorder:
        recorder.writer.append([span_entry(number)])
        return recorder.writer.verifier_key


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def run_sql(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


def test_a_newer_store_is_refused_untouched(data):
    append(data)
    run_sql(data / "records.db", "PRAGMA user_version = 99")
    before = contents(data)

    with pytest.raises(BadInput, match="store format 99"):
        append(data)
    assert contents(data) == before


@pytest.mark.parametrize("kind", ["another database", "text", "empty"])
def test_a_foreign_store_is_refused_untouched(data, kind):
    data.mkdir()
    if kind == "another database":
        run_sql(data / "records.db", "PRAGMA journal_mode = WAL; CREATE TABLE invoices (id)")
    else:
        (data / "records.db").write_text("dear diary\n" * 100 if kind == "text" else "")
    before = contents(data)

    with pytest.raises(BadInput, match="not a Flight Recorder store"):
        append(data)
    assert contents(data) == before


@pytest.mark.parametrize("key", ["signing.key", "digest.key"])
def test_a_missing_key_is_never_replaced(data, key):
    append(data)
    (data / key).unlink()

    with pytest.raises(BadInput, match=key):
        append(data)
    assert not (data / key).exists()


def test_another_digest_key_is_refused(data):
    append(data)
    (data / "digest.key").write_text("ab" * 32)

    with pytest.raises(BadInput, match="was written with digest key"):
        append(data)


def test_a_deleted_store_is_not_started_afresh(data):
    append(data)
    (data / "records.db").unlink()

    with pytest.raises(DamagedLog, match="that log is missing"):
        append(data)
    assert not (data / "records.db").exists()


def test_a_store_that_was_rolled_back_is_not_extended(data, tmp_path):
    append(data)
    shutil.copy(data / "records.db", tmp_path / "old.db")
    append(data, 1)
    shutil.copy(tmp_path / "old.db", data / "records.db")

    with pytest.raises(DamagedLog, match="holds 2 records, but 3 were signed"):
        append(data, 2)


def test_a_key_that_a_crash_left_waiting_is_used_only_if_the_log_names_it(data):
    key = append(data)
    (data / "signing.key").rename(data / "signing.key.next")
    assert append(data, 1) == key

    Keyring(data).prepare(key.name)
    assert append(data, 2) == key
