"""`forget` and `prune` delete for real, only what was asked, and leave the log verifying."""

import pytest

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.export.forwarding.cursors import Cursor, SetAside
from flight_recorder_processor.retention import jobs
from flight_recorder_processor.retention.forgetting import forget
from flight_recorder_processor.retention.pruning import prune
from flight_recorder_processor.store.pruning import Pruning
from flight_recorder_processor.store.tables.erasable import ErasableTable
from flight_recorder_proto.record_pb2 import KIND_ERASURE, KIND_PRUNE
from tests.support import otlp
from tests.support.cli import cli
from tests.support.evidence import (
    DAYS,
    Clock,
    assert_intact,
    bytes_on_disk,
    key_of,
    opened,
    raws_of,
    read_entry,
    save_checkpoint,
    seqs_of_kind,
    sql,
    verify,
)
from tests.support.server import Server
from tests.support.tokens import create_token

RUNS = {f"run_{letter}{day}" for letter in "ab" for day in range(3)}


def runs_with_values(data):
    """Looks at every byte of the folder, free pages and write-ahead logs included."""
    content = bytes_on_disk(data)
    return {run for run in RUNS if f"query-of-{run}-".encode() in content}


def stored_block(data, seq):
    with opened(data) as (store, log):
        return store.records.block_at(log, seq).data


def run_jobs(data, clock):
    with open_recorder(load_config(data=data), clock=clock) as recorder:
        for job in jobs.jobs(recorder):
            job.step()


@pytest.mark.parametrize(
    ("flags", "gone"),
    [
        (["--run", "run_a1"], {"run_a1"}),
        (["--subject", "usr_b"], {"run_b0", "run_b1", "run_b2"}),
        (["--before", DAYS[1]], {"run_a0", "run_b0"}),
        (["--owner", "local"], RUNS),
    ],
)
def test_forget_erases_what_was_asked_and_changes_no_record(history, flags, gone):
    before = raws_of(history)
    outcome = cli("forget", *flags, "--yes", "--json", "--data", history).json
    assert outcome["erased"] == 20 * len(gone)
    assert runs_with_values(history) == RUNS - gone
    assert raws_of(history)[: len(before)] == before
    assert seqs_of_kind(history, KIND_ERASURE) == outcome["erasure_records"]
    assert_intact(history)
    assert_intact(history, "--day", DAYS[0])
    assert cli("forget", *flags, "--json", "--data", history).json["erasure_records"] == []


def test_forgetting_a_person_when_everyone_has_a_pseudonym(data):
    data.mkdir(mode=0o700)
    (data / "config.toml").write_text('[privacy]\npseudonymise = "everyone"\n')
    with open_recorder(load_config(data=data)) as recorder:
        search = otlp.tool_span("search", {"query": "a-topic"}, attributes={"user.id": "usr_gone"})
        otlp.ingest(recorder, search, resource={"enduser.id": "usr_gone"})
    create_token(data, "reader", "read", "usr_gone")
    assert b"usr_gone" in bytes_on_disk(data)
    assert cli("forget", "--subject", "usr_gone", "--yes", "--data", data).code == 0
    left = bytes_on_disk(data) + b"".join(raws_of(data))
    assert b"usr_gone" not in left and b"a-topic" not in left
    assert_intact(data)


def test_forgetting_a_person_removes_their_name_in_every_spelling(data):
    name = "ada" + "@example.org"
    with open_recorder(load_config(data=data)) as recorder:
        for trace, user in enumerate([name, name.upper(), "other" + "@example.org"], 1):
            otlp.ingest(
                recorder, otlp.tool_span("search", {"query": f"topic-{trace}"}, trace_id=trace.to_bytes(16))
            )
            otlp.ingest(recorder, otlp.span("root", {"user.id": user}, trace_id=trace.to_bytes(16)))
    assert all(text in bytes_on_disk(data) for text in (name.encode(), b"topic-1", b"topic-2"))
    result = cli("forget", "--subject", name, "--data", data, stdin="y\n")
    assert result.code == 0 and "backups" in result.stdout and "git trailers" in result.stdout
    left = (bytes_on_disk(data) + b"".join(raws_of(data))).lower()
    assert [text in left for text in (name.encode(), b"topic-1", b"topic-2")] == [False] * 3
    assert b"other@" in left and b"topic-3" in left
    assert_intact(data)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["forget", "--run", "run_a0"], 2, "Nothing was deleted"),
        (["prune", "--before", DAYS[1]], 2, "Nothing was deleted"),
        (["forget", "--yes"], 2, "exactly one"),
        (["forget", "--yes", "--run", "run_a0", "--owner", "local"], 2, "exactly one"),
        (["forget", "--yes", "--subject", ""], 2, "exactly one"),
        (["forget", "--yes", "--run", "run_typo"], 3, "no run"),
        (["forget", "--yes", "--subject", "usr_typo"], 3, "No record names"),
        (["prune", "--yes", "--before", "03/02/2024"], 2, "YYYY-MM-DD"),
    ],
)
def test_nothing_is_deleted_without_a_clear_order(history, arguments, code, message):
    result = cli(*arguments, "--data", history)
    assert result.code == code and message in result.stderr
    assert runs_with_values(history) == RUNS
    assert assert_intact(history)["logs"][0]["pruned"] == 0


def test_prune_drops_whole_days_and_leaves_the_rest_provable(history, tmp_path):
    saved, block = save_checkpoint(history, tmp_path / "saved"), stored_block(history, 1)
    sql(history, "records.db", "INSERT INTO claims SELECT CAST('old claim' AS BLOB), id, 5 FROM logs")
    assert all(trace in bytes_on_disk(history) for trace in (block[20:80], b"docs/run_a0/", b"old claim"))
    outcome = cli("prune", "--before", DAYS[2], "--json", "--data", history, stdin="yes\n").json
    assert (outcome["days"], outcome["records"]) == (list(DAYS[:2]), 167)
    assert not any(trace in bytes_on_disk(history) for trace in (block[20:80], b"run_a0", b"old claim"))
    assert runs_with_values(history) == {"run_a2", "run_b2"}
    assert assert_intact(history, "--checkpoint", saved)["logs"][0]["pruned"] == 164
    assert_intact(history, "--day", DAYS[0])
    for command in (["prove", 200, "--with-record"], ["bundle", "run_a2"], ["export"]):
        (tmp_path / "file").write_text(cli(*command, "--data", history).stdout)
        assert verify(tmp_path / "file", "--key", key_of(history))["ok"], command
    assert cli("prove", 5, "--data", history).code == 0
    assert cli("manifest", "run_a0", "--data", history).code == 3
    assert cli("prune", "--before", DAYS[2], "--json", "--data", history).json["prune_record"] is None
    cli("reindex", "--data", history)
    assert_intact(history)


def test_a_prune_after_a_forget_and_a_second_prune(history):
    cli("forget", "--run", "run_a1", "--yes", "--data", history)
    for day in (DAYS[1], "2999-01-01"):
        assert cli("prune", "--before", day, "--yes", "--data", history).code == 0
        assert_intact(history)
    assert runs_with_values(history) == set()


def test_prune_keeps_what_a_destination_has_yet_to_receive(history):
    (history / "config.toml").write_text(
        '[[destination]]\ntype = "jsonl"\nname = "archive"\ndirectory = "out"\n'
    )
    with open_recorder(load_config(data=history)) as recorder:
        Cursor(recorder.store, recorder.writer.log, "archive").move(166)
    result = cli("prune", "--before", DAYS[2], "--yes", "--data", history)
    assert f"Pruned {DAYS[0]}:" in result.stdout and f"Kept {DAYS[1]}, which archive" in result.stdout
    assert "forwarded to archive" in result.stdout
    assert runs_with_values(history) == RUNS - {"run_a0", "run_b0"}
    assert_intact(history)


def test_prune_keeps_what_was_set_aside_until_it_is_dismissed(history):
    (history / "config.toml").write_text('[[destination]]\ntype = "otlp"\nurl = "http://127.0.0.1:1"\n')
    with open_recorder(load_config(data=history)) as recorder:
        cursor = Cursor(recorder.store, recorder.writer.log, "otlp")
        cursor.move(recorder.writer.size)
        cursor.put_aside(SetAside(166, 166, 1, "too old", 0))
    shown = cli("prune", "--before", DAYS[2], "--yes", "--data", history).stdout
    assert f"Pruned {DAYS[0]}:" in shown and f"Kept {DAYS[1]}" in shown and "otlp refused some" in shown
    assert runs_with_values(history) == RUNS - {"run_a0", "run_b0"}
    assert cli("destinations", "dismiss", "otlp", "--data", history).code == 0
    assert cli("prune", "--before", DAYS[2], "--yes", "--data", history, "--json").json["days"] == [DAYS[1]]


@pytest.mark.parametrize(
    ("act", "owner", "step"),
    [
        (lambda recorder: forget(recorder, "before", DAYS[1]), ErasableTable, "delete_ranges"),
        (lambda recorder: forget(recorder, "before", DAYS[1]), ErasableTable, "scrub"),
        *[
            (lambda recorder: prune(recorder, DAYS[1]), Pruning, step)
            for step in ("keep_only_hashes", "drop_claims", "replace_postings", "scrub")
        ],
    ],
)
def test_an_interrupted_deletion_verifies_and_is_finished_later(history, monkeypatch, act, owner, step):
    def fail(*arguments, **options):
        raise Unavailable("the disk is gone")

    with open_recorder(load_config(data=history)) as recorder, monkeypatch.context() as patch:
        patch.setattr(owner, step, fail)
        with pytest.raises(Unavailable):
            act(recorder)
        assert_intact(history)
    run_jobs(history, Clock(DAYS[2]))
    assert runs_with_values(history) == RUNS - {"run_a0", "run_b0"}
    assert (b"docs/run_a0/" in bytes_on_disk(history)) == (owner is ErasableTable)
    assert_intact(history)


def test_the_schedule_deletes_nothing_by_default_and_each_tier_by_its_own_age(history):
    run_jobs(history, Clock(DAYS[2]))
    assert runs_with_values(history) == RUNS
    (history / "config.toml").write_text("[retention]\nforget_after_days = 0\nprune_after_days = 1\n")
    for _ in range(2):
        run_jobs(history, Clock(DAYS[2]))
    assert runs_with_values(history) == {"run_a2", "run_b2"}
    assert assert_intact(history)["logs"][0]["pruned"] == 82
    assert [len(seqs_of_kind(history, kind)) for kind in (KIND_ERASURE, KIND_PRUNE)] == [1, 1]


def test_through_a_running_server_nothing_is_left_in_its_open_files(history):
    with open_recorder(load_config(data=history), clock=Clock(DAYS[2])) as recorder:
        recorder.writer.append([read_entry("run_b2", 41)._replace(claim=b"a dedupe key")])
    block = stored_block(history, 1)
    with Server(history):
        assert cli("forget", "--run", "run_a2", "--yes", "--data", history).code == 0
        assert cli("prune", "--before", DAYS[1], "--yes", "--data", history).code == 0
        assert runs_with_values(history) == {"run_a1", "run_b1", "run_b2"}
        assert not any(trace in bytes_on_disk(history) for trace in (block[20:80], b"docs/run_a0/"))
        assert cli("key", "--rotate", "--data", history).code == cli("reindex", "--data", history).code == 0
        assert_intact(history)
