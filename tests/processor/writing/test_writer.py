import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.base.times import DAY, parse_time
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.chain import body_of, encode_link
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.notes import parse_note, verify_note
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.writing import resends
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, Erasable, Record, Source
from tests.support.entries import fact_entry, span_entry

NOON = parse_time("2026-12-01T12:00:00Z", 0)


def records_of(recorder):
    return [stored.record for stored in Snapshot(recorder.store).scan(recorder.writer.log)]


@given(st.integers(0, 2**64 - 1), st.integers(1, 2**64 - 1), st.text(max_size=200), st.booleans())
def test_the_stamp_is_what_protobuf_would_write_and_can_be_taken_off(seq, time, owner, flag):
    link = Record(seq=seq, time_unix_nano=time, prev_hash=bytes(32)).SerializeToString()
    rest = Record(owner=owner, source=Source(token=owner), conflict=flag, spooled=flag).SerializeToString()

    assert encode_link(seq, time, bytes(32)) == link
    assert body_of(link + rest + span_entry(0).body) == span_entry(0).body


def test_the_folder_and_its_files_are_private(recorder, data):
    recorder.writer.append([fact_entry(0, erasable=Erasable(query="q"))])

    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in data.iterdir()} == {0o600}


def test_the_same_ids_with_other_content_are_kept_and_flagged(recorder):
    recorder.writer.append([span_entry(0, path="a"), span_entry(0, path="b"), span_entry(0, owner="other")])

    assert [record.conflict for record in records_of(recorder)[1:]] == [False, True, False]


def test_the_record_names_the_token_that_sent_it(recorder):
    recorder.writer.append([span_entry(0, owner="usr_1")], Caller("ingest", "platform", "collector"))

    record = records_of(recorder)[-1]
    assert (record.owner, record.source.token, record.source.owner) == ("usr_1", "collector", "platform")


def test_resends_are_recognised_after_their_group_has_left_memory(recorder, monkeypatch):
    monkeypatch.setattr(resends, "MAX_REMEMBERED_RECORDS", 10)
    batches = [[span_entry(number, trace) for number in range(8)] for trace in range(1, 9)]
    for number, batch in enumerate(batches):
        recorder.writer.append(batch)
        if number == 4:
            recorder.writer.indexer.catch_up()

    assert all(receipt.duplicate for batch in batches for receipt in recorder.writer.append(batch))
    assert recorder.writer.size == 65


def test_concurrent_senders_of_the_same_records_store_them_once(recorder):
    with ThreadPoolExecutor(8) as threads:
        receipts = list(threads.map(lambda n: recorder.writer.append([fact_entry(n % 20)])[0], range(80)))

    assert sorted(receipt.seq for receipt in receipts if not receipt.duplicate) == list(range(1, 21))


@pytest.mark.parametrize("reached_the_disk", [False, True])
def test_after_a_failed_commit_the_resend_is_stored_once(recorder, monkeypatch, reached_the_disk):
    append = recorder.store.records.append

    def fail(*arguments):
        if reached_the_disk:
            append(*arguments)
        raise Unavailable("fsync failed")

    entry = fact_entry(0, erasable=Erasable(query="q"))
    with monkeypatch.context() as patch:
        patch.setattr(recorder.store.records, "append", fail)
        with pytest.raises(Unavailable):
            recorder.writer.append([entry])
    assert not recorder.writer.healthy

    [receipt] = recorder.writer.append([entry])

    assert (receipt.seq, receipt.duplicate, recorder.writer.healthy) == (1, reached_the_disk, True)
    snapshot = Snapshot(recorder.store)
    assert [value.query for value in snapshot.erasable(snapshot.scan(recorder.writer.log)).values()] == ["q"]


def test_with_the_erasable_tier_off_nothing_is_kept_beside_a_record(data):
    with open_recorder(msgspec.structs.replace(load_config(data=data), erasable=False)) as recorder:
        recorder.writer.append([fact_entry(0, erasable=Erasable(query="q"))])

        assert not records_of(recorder)[-1].erasable_commitment
        assert not list(recorder.store.erasable.scan(recorder.writer.log))


def test_each_day_is_sealed_once_even_if_the_clock_steps_back(data):
    now = NOON
    for number, now in enumerate([NOON, NOON + DAY, NOON, NOON + DAY, NOON + 4 * DAY]):
        with open_recorder(load_config(data=data), clock=lambda: now) as recorder:  # noqa: B023
            recorder.writer.append([span_entry(number)])
            seals = [record for record in records_of(recorder) if record.kind == KIND_DAY_SEAL]
            signed_sizes = [size for size, _ in recorder.store.records.checkpoints(recorder.writer.log)]

    assert [(seal.seq, seal.day_seal.day, seal.day_seal.first_seq) for seal in seals] == [
        (2, "2026-12-01", 0),
        (6, "2026-12-02", 3),
    ]
    assert {3, 7} <= set(signed_sizes)


def test_closing_signs_the_whole_log(data):
    with open_recorder(load_config(data=data)) as recorder:
        recorder.writer.append([span_entry(0)])

    note = parse_note((data / "checkpoint").read_text())
    assert verify_note(note, [recorder.writer.verifier_key])
    assert Checkpoint.parse(note.text).size == 2


@pytest.mark.parametrize("damage", ["deleted", "made by other rules"])
def test_an_index_that_cannot_be_used_is_rebuilt(data, damage):
    with open_recorder(load_config(data=data)) as recorder:
        recorder.writer.append([span_entry(0)])
    if damage == "deleted":
        (data / "index.db").unlink()
    else:
        with closing(sqlite3.connect(data / "index.db")) as index:
            index.executescript("UPDATE segments SET version = 0; DELETE FROM postings")

    with open_recorder(load_config(data=data)) as recorder:
        assert recorder.writer.append([span_entry(0)])[0].duplicate
