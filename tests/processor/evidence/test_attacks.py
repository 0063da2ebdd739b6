"""Each way to change a store is caught, and named with its first bad record."""

import shutil

import pytest

from flight_recorder_processor.base.errors import DamagedLog, Unavailable
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.notes import Signer
from flight_recorder_processor.records.index_terms import kind_term, run_term
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.tables.blocks import pack_block
from flight_recorder_processor.store.tables.records import TAIL_MARKS
from flight_recorder_proto.record_pb2 import (
    KIND_DAY_SEAL,
    KIND_ERASURE,
    KIND_KEY_ROTATION,
    KIND_LOG_START,
    KIND_MANIFEST,
    KIND_PRUNE,
    KIND_READS,
    Erasure,
    KeyRotation,
    Prune,
    Record,
    SeqRanges,
)
from tests.support.cli import cli
from tests.support.evidence import (
    DAYS,
    Clock,
    append,
    assert_intact,
    copy_of,
    cut_tail,
    edit_record,
    edited,
    faults,
    key_of,
    opened,
    raws_of,
    read_entry,
    replace_records,
    rewrite,
    save_checkpoint,
    seqs_of_kind,
    sql,
    verify,
)


def in_records(change):
    return lambda data: replace_records(data, change(raws_of(data)))


def statement(file, text, *parameters):
    return lambda data: sql(data, file, text, parameters)


def drop_by_hand(data, first_seq=1):
    with opened(data) as (store, log):
        hashes = store.records.block_at(log, first_seq).without_records().data
    sql(data, "records.db", "UPDATE blocks SET pruned = 1, data = ? WHERE first_seq = ?", (hashes, first_seq))


def hide_a_segment(data):
    for table in ("segments", "postings"):
        sql(data, "index.db", f"DELETE FROM {table} WHERE first_seq = 84")


def empty_the_store(data):
    for table in ("logs", "blocks", "nodes", "checkpoints", "state"):
        sql(data, "records.db", f"DELETE FROM {table}")


def forge_manifest(data):
    def change(records):
        next(record for record in records if record.kind == KIND_MANIFEST).manifest.records += 1
        return records

    rewrite(data, change)


# The history: record 0, 80 reads, two manifests (81, 82), the first seal (83), and so on to record 248.
CHAIN_ATTACKS = {
    "edit": (in_records(lambda raws: [*raws[:30], edited(raws[30]), *raws[31:]]), "changed", 30),
    "edit the last record of a checkpoint": (
        in_records(lambda raws: [*raws[:80], edited(raws[80]), *raws[81:]]),
        "changed",
        80,
    ),
    "garble": (in_records(lambda raws: [*raws[:30], raws[30][:-3], *raws[31:]]), "unreadable", 30),
    "delete": (in_records(lambda raws: [*raws[:30], *raws[31:]]), "missing", 30),
    "insert": (in_records(lambda raws: [*raws[:30], edited(raws[30]), *raws[30:]]), "inserted", 30),
    "reorder": (in_records(lambda raws: [*raws[:30], raws[31], raws[30], *raws[32:]]), "reordered", 30),
    "delete a block": (statement("records.db", "DELETE FROM blocks WHERE first_seq = 84"), "missing", 84),
    "corrupt a block": (
        statement("records.db", "UPDATE blocks SET data = x'00' WHERE first_seq = 84"),
        "unreadable",
        84,
    ),
    "cut the head": (statement("records.db", "DELETE FROM blocks WHERE first_seq < 84"), "missing", 0),
    "cut the tail": (statement("records.db", "DELETE FROM blocks WHERE first_seq >= 167"), "truncated", 167),
    "edit and chain anew": (lambda data: rewrite(data, edit_record(100), sign=False), "rewritten", 84),
    "drop old records by hand": (drop_by_hand, "prune", 1),
    "empty the store": (empty_the_store, "vanished", 0),
    "delete the store": (lambda data: (data / "records.db").unlink(), "vanished", 0),
    "change a checkpoint": (
        statement("records.db", "UPDATE checkpoints SET note = CAST(note || 'x' AS BLOB) WHERE size = 81"),
        "signature",
        None,
    ),
    "file an old checkpoint as the latest": (
        statement("records.db", "UPDATE checkpoints SET size = 1000 WHERE size = 81"),
        "signature",
        None,
    ),
}
OTHER_ATTACKS = {
    "remove an index row": (
        statement("index.db", "DELETE FROM postings WHERE term = ?", run_term("run_b1")),
        "index",
        85,
    ),
    "change an index row": (
        statement(
            "index.db", "UPDATE postings SET offsets = substr(offsets, 3) WHERE term = ?", run_term("run_a0")
        ),
        "index",
        1,
    ),
    "add an index row": (
        statement("index.db", "INSERT INTO postings SELECT x'7a7a', log, 84, x'0000' FROM segments LIMIT 1"),
        "index",
        84,
    ),
    "leave index rows without their segments": (
        statement("index.db", "DELETE FROM segments WHERE first_seq >= 84"),
        "index",
        84,
    ),
    "hide an index segment": (hide_a_segment, "index", 84),
    "change an erasable value": (
        statement("erasable.db", "UPDATE erasable SET data = x'00' WHERE seq = 4"),
        "erasable",
        4,
    ),
    "remove an erasable value": (
        statement("erasable.db", "DELETE FROM erasable WHERE seq = 4"),
        "erasable",
        4,
    ),
    "plant an erasable value": (
        statement("erasable.db", "INSERT INTO erasable SELECT log, 1, data FROM erasable LIMIT 1"),
        "erasable",
        1,
    ),
    "change a tree node": (
        statement("records.db", "UPDATE nodes SET hash = zeroblob(32) WHERE level = 6 AND position = 1"),
        "tree",
        64,
    ),
    "forge a manifest": (forge_manifest, "manifest", 81),
}


@pytest.mark.parametrize("name", CHAIN_ATTACKS | OTHER_ATTACKS)
def test_an_attack_is_caught_and_named(history, name):
    attack, fault, seq = (CHAIN_ATTACKS | OTHER_ATTACKS)[name]
    attack(history)
    assert faults(verify("--data", history))[0] == (fault, seq)
    assert verify("--data", history, "--chain-only")["ok"] == (name in OTHER_ATTACKS)


def test_people_are_told_the_record_and_the_exit_code_is_one(history):
    CHAIN_ATTACKS["edit"][0](history)
    result = cli("verify", "--data", history)
    assert result.code == 1
    assert result.stdout.splitlines() == [
        "FAILED: 1 problem.",
        "  seq 30: record 30 was changed: it no longer has the hash it was chained by.",
    ]


@pytest.mark.parametrize(
    ("attack", "fault", "seq"),
    [
        (lambda data: cut_tail(data, 100), "truncated", 100),
        (lambda data: rewrite(data, edit_record(100)), "rewritten", 0),
    ],
    ids=["cut the tail thoroughly", "rewrite and sign with the real key"],
)
def test_the_key_holder_is_caught_only_by_outside_proof(history, tmp_path, attack, fault, seq):
    saved, key = save_checkpoint(history, tmp_path / "saved"), key_of(history)
    attack(history)
    assert assert_intact(history, "--key", key)["anchored_size"] == 0
    assert faults(verify("--data", history, "--require-anchor")) == [("unanchored", 0)]
    assert faults(verify("--data", history, "--checkpoint", saved, "--key", key)) == [(fault, seq)]


def test_an_earlier_checkpoint_narrows_down_a_rewrite(history, tmp_path):
    with opened(history) as (store, log):
        (tmp_path / "saved").write_text("".join(note for _, note in store.records.checkpoints(log)))
    rewrite(history, edit_record(100))
    assert faults(verify("--data", history, "--checkpoint", tmp_path / "saved")) == [("rewritten", 84)]


def test_a_rollback_to_a_backup(history, tmp_path):
    assert cli("backup", tmp_path / "backup", "--data", history).code == 0
    append(history, "run_late")
    saved = save_checkpoint(history, tmp_path / "saved")
    assert faults(verify("--data", tmp_path / "backup", "--checkpoint", saved)) == [("truncated", 249)]


def test_a_deleted_or_replaced_data_folder(history, tmp_path):
    saved, key = save_checkpoint(history, tmp_path / "saved"), key_of(history)
    shutil.rmtree(history)
    missing = cli("verify", "--data", history)
    assert (missing.code, missing.stdout) == (2, "") and "There is no log" in missing.stderr
    assert faults(verify("--data", history, "--checkpoint", saved)) == [("vanished", 0)]
    append(history, "run_fresh", origin=key.partition("+")[0])
    assert faults(verify("--data", history, "--key", key)) == [("key", None)]
    assert faults(verify("--data", history, "--checkpoint", saved))[0][0] == "truncated"


def test_naming_a_trusted_key_is_not_enough(history):
    key = key_of(history)
    rewrite(history, edit_record(100), sign=False)
    sql(history, "records.db", "DELETE FROM checkpoints")
    (history / "checkpoint").unlink()
    assert faults(verify("--data", history, "--key", key, "--chain-only")) == [("signature", 0)]


def test_a_change_of_key_that_the_old_key_did_not_endorse(history):
    key = key_of(history)
    thief = Signer.generate(key.partition("+")[0])
    rotation = KeyRotation(old_verifier_key=key, new_verifier_key=str(thief.verifier))
    (history / "signing.key").write_text(thief.private_text())
    rewrite(history, lambda records: [*records, Record(kind=KIND_KEY_ROTATION, key_rotation=rotation)])
    assert faults(verify("--data", history, "--key", key)) == [("key", 249)]


def test_an_unsigned_prune_record_excuses_nothing(history):
    prune = Record(kind=KIND_PRUNE, prune=Prune(before_day=DAYS[1], before_seq=84))
    rewrite(history, lambda records: [*records, prune], sign=False)
    drop_by_hand(history)
    assert faults(verify("--data", history, "--chain-only")) == [("prune", 1)]


def test_a_real_prune_does_not_excuse_later_days_or_a_seal(history):
    cli("prune", "--before", DAYS[1], "--yes", "--data", history)
    later = copy_of(history, history.parent / "later")
    drop_by_hand(later, 84)
    assert faults(verify("--data", later))[0] == ("prune", 84)
    drop_by_hand(history, 83)
    assert "seal" in [fault for fault, _ in faults(verify("--data", history))]


def test_one_day_is_checked_alone_and_against_outside_proof(history, tmp_path):
    saved = save_checkpoint(history, tmp_path / "saved")
    assert seqs_of_kind(history, KIND_DAY_SEAL) == [83, 166]
    report = assert_intact(history, "--day", DAYS[1], "--checkpoint", saved)
    assert (report["records"], report["anchored_size"]) == (83, 249)
    assert cli("verify", "--data", history, "--day", "2024-04-01").code == 3
    sql(history, "erasable.db", "DELETE FROM erasable WHERE seq = 4")
    assert [verify("--data", history, "--day", day)["ok"] for day in DAYS] == [False, True, True]
    rewrite(history, edit_record(100))
    assert faults(verify("--data", history, "--day", DAYS[1], "--checkpoint", saved))[0][0] == "rewritten"


@pytest.mark.parametrize(
    "damage",
    [
        OTHER_ATTACKS["change an index row"][0],
        statement("index.db", "DELETE FROM postings WHERE term = ?", kind_term(KIND_LOG_START)),
        lambda data: (data / "index.db").write_bytes(b"not a database" * 100),
        statement("index.db", "UPDATE segments SET end_seq = 'x'"),
    ],
    ids=["a changed row", "the row that opens the log", "the whole file", "a wrong type"],
)
def test_reindex_mends_the_index(history, damage):
    damage(history)
    assert cli("verify", "--data", history).code
    assert cli("reindex", "--data", history, "--json").json["records"] >= 249
    assert_intact(history)
    assert cli("manifest", "run_a0", "--data", history, "--json").json["entries"][39]


def test_a_log_that_was_cut_is_not_signed(history):
    CHAIN_ATTACKS["cut the tail"][0](history)
    for command in (["checkpoint"], ["prove", 3]):
        result = cli(*command, "--data", history)
        assert (result.code, result.stdout) == (1, "")


def chain_on(data, record):
    """As someone who can change the store, but has not the key."""
    with open_store(load_config(data=data), writable=True) as store:
        [log] = store.records.logs()
        record.seq = store.records.size(log)
        record.prev_hash = store.records.block_at(log, record.seq - 1).last_hash
        mark = store.state.get(TAIL_MARKS, log.origin)
        store.records.append(log, [pack_block(record.seq, [record.SerializeToString()])], [], {}, mark)


def test_records_chained_on_without_the_key_are_never_signed(history, tmp_path):
    key = key_of(history)
    chain_on(history, Record(kind=KIND_READS, run="run_forged"))
    assert faults(verify("--data", history)) == [("inserted", 249)]
    for command in (["checkpoint"], ["bundle", "run_forged"], ["key", "--rotate"], ["reindex"]):
        result = cli(*command, "--data", history)
        assert (result.code, result.stdout) == (1, "") and "record 249" in result.stderr
    (tmp_path / "export").write_text(cli("export", "--data", history).stdout)
    assert faults(verify(tmp_path / "export", "--key", key)) == [("signature", 249)]
    sql(history, "records.db", "DELETE FROM blocks WHERE first_seq = 249")
    append(history, "run_after")
    assert_intact(history, "--key", key)


def test_a_running_writer_does_not_take_over_a_chained_on_record(recorder, data):
    chain_on(data, Record(kind=KIND_READS, run="run_forged"))
    for error in (Unavailable, DamagedLog):
        with pytest.raises(error):
            recorder.writer.append([read_entry("run_a", 0)])
    with pytest.raises(DamagedLog):
        recorder.writer.checkpoint()


def test_a_rewrite_under_a_false_signature_is_not_signed(history):
    real = (history / "signing.key").read_text()
    (history / "signing.key").write_text(Signer.generate(key_of(history).partition("+")[0]).private_text())
    rewrite(history, edit_record(100))
    (history / "signing.key").write_text(real)
    (history / "checkpoint").unlink()
    assert cli("checkpoint", "--data", history).code == 1
    with pytest.raises(DamagedLog):
        append(history, "run_after")


@pytest.mark.parametrize(
    ("attack", "fault", "seq"),
    [
        (lambda data: replace_records(data, raws_of(data)[:-1]), "truncated", 251),
        (in_records(lambda raws: [*raws[:-1], edited(raws[-1])]), "rewritten", 249),
    ],
    ids=["cut", "edit"],
)
def test_records_that_a_crash_left_unsigned_are_guarded_too(history, tmp_path, attack, fault, seq):
    with open_recorder(load_config(data=history), clock=Clock(DAYS[2])) as recorder:
        recorder.writer.append([read_entry("run_last", counter) for counter in range(3)])
        crashed = copy_of(history, tmp_path / "crashed")
    assert_intact(crashed)
    attack(crashed)
    assert faults(verify("--data", crashed)) == [(fault, seq)]


def test_an_unsigned_erasure_record_excuses_nothing(history):
    erased = [SeqRanges(log=key_of(history).partition("+")[0], bounds=[4, 5])]
    chain_on(history, Record(kind=KIND_ERASURE, erasure=Erasure(erased=erased)))
    sql(history, "erasable.db", "DELETE FROM erasable WHERE seq = 4")
    assert faults(verify("--data", history)) == [("erasable", 4)]


def test_an_index_row_filed_under_a_pruned_day_cannot_name_a_kept_record(history):
    cli("prune", "--before", DAYS[1], "--yes", "--data", history)
    planted = "INSERT INTO postings SELECT ?, log, 0, x'6400' FROM segments LIMIT 1"
    sql(history, "index.db", planted, (run_term("run_b1"),))
    assert faults(verify("--data", history)) == [("index", 0)]


ROWS = {
    ("records.db", "logs", "TRUE"): ("unreadable", None),
    ("records.db", "blocks", "first_seq = 84"): ("unreadable", 84),
    ("records.db", "nodes", "level = 7"): ("tree", None),
    ("records.db", "checkpoints", "size = 81"): ("signature", None),
    ("records.db", "state", "namespace = 'writers'"): ("unreadable", None),
    ("index.db", "segments", "first_seq = 84"): ("index", 84),
    ("index.db", "postings", "term = (SELECT max(term) FROM postings JOIN segments USING (log))"): (
        "index",
        167,
    ),
    ("erasable.db", "erasable", "seq = 4"): ("erasable", 4),
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[1])
def test_a_value_of_the_wrong_type_in_any_column(original, tmp_path, row):
    (file, table, where), (fault, seq) = row, ROWS[row]
    for _, column, kind, *_ in sql(original, file, f"PRAGMA table_info({table})"):
        wrong = {"TEXT": ["x'ff'"], "BLOB": ["'x'", "7"]}.get(kind, ["'x'", "1.5", "-1", 2**63 - 1])
        for number, value in enumerate(wrong):
            copy = copy_of(original, tmp_path / f"{column}{number}")
            sql(copy, file, f"UPDATE {table} SET {column} = {value} WHERE {where}")
            is_lost = column in ("first_seq", "seq") and table != "blocks"
            assert faults(verify("--data", copy)) == [(fault, None if is_lost else seq)], (column, value)


@pytest.mark.parametrize(
    ("file", "problem"),
    [("records.db", ("vanished", 0)), ("index.db", ("index", None)), ("erasable.db", ("erasable", None))],
)
def test_a_file_that_was_emptied_overwritten_or_swapped(history, file, problem):
    other = (history / ("index.db" if file == "records.db" else "records.db")).read_bytes()
    for content, expected in ((b"", problem), (b"text" * 999, problem), (other, ("unreadable", None))):
        (history / file).write_bytes(content)
        assert faults(verify("--data", history)) == [expected]


def test_someone_elses_database_is_bad_input(data):
    data.mkdir()
    sql(data, "records.db", "CREATE TABLE theirs (id)")
    result = cli("verify", "--data", data)
    assert result.code == 2 and "not a Flight Recorder store" in result.stderr
