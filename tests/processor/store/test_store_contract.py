"""What every store must do. Each test runs on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput, LogInUse, Unavailable
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.ledger.merkle import leaf_hash, root_of
from flight_recorder_processor.records.index_terms import run_term, trace_term
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.tables.blocks import pack_blocks
from flight_recorder_proto.record_pb2 import Erasable, Record
from tests.support.entries import fact_entry, span_entry

AWKWARD = "nul\0 'quote\" \\ %s ? \U0001f600 \u2028 ünï"


@pytest.fixture
def recorder(any_config):
    with open_recorder(any_config) as opened:
        yield opened


def test_a_missing_store_is_an_error(any_config):
    with pytest.raises(BadInput, match="There is no log in"):
        open_store(any_config)


def test_records_are_chained_and_the_tree_is_right_at_every_size(recorder):
    writer, store = recorder.writer, recorder.store
    numbers = iter(range(1000))
    receipts = [
        r for n in (1, 63, 200, 2) for r in writer.append([span_entry(next(numbers)) for _ in range(n)])
    ]

    raws = [raw for _, raw in store.records.raw_records(writer.log)]
    hashes = [sha256(b"\0" + raw).digest() for raw in raws]
    records = [Record.FromString(raw) for raw in raws]
    assert [record.seq for record in records] == list(range(267))
    assert [record.prev_hash for record in records] == [
        sha256(writer.log.origin.encode()).digest(),
        *hashes[:-1],
    ]
    assert [(receipt.seq, receipt.hash) for receipt in receipts] == list(enumerate(hashes))[1:]
    for size in (0, 1, 2, 63, 64, 65, 128, 200, 256, 267):
        assert store.tree(writer.log).root(size) == root_of(hashes[:size])
    assert [leaf_hash(raw) for _, raw in store.records.raw_records(writer.log, 60, 130)] == hashes[60:130]


def test_a_resend_gets_the_first_receipt_across_a_restart(any_config):
    entries = [span_entry(0), fact_entry(0, erasable=Erasable(query="q")), fact_entry(300)]
    with open_recorder(any_config) as recorder:
        first = recorder.writer.append(entries)
    with open_recorder(any_config) as recorder:
        again = recorder.writer.append(entries, Caller("ingest", token="another"))
        assert again == [receipt._replace(duplicate=True) for receipt in first]
        assert recorder.writer.size == 4


def test_a_query_finds_indexed_and_unindexed_records_once(recorder):
    recorder.writer.append([span_entry(0), span_entry(1, trace=2)])
    recorder.writer.indexer.catch_up()
    recorder.writer.append([span_entry(2)])
    snapshot = Snapshot(recorder.store)
    recorder.writer.append([span_entry(3)])
    recorder.writer.indexer.catch_up()

    assert [stored.seq for stored in snapshot.find(trace_term((1).to_bytes(16)))] == [1, 3]


def test_terms_are_scanned_in_order_over_many_pages(recorder):
    runs = [f"run_{number:03}" for number in range(300)]
    for part in (runs[::2], runs[1::4], runs[3::4]):
        recorder.writer.indexer.catch_up()
        recorder.writer.append([fact_entry(int(run[4:]), run) for run in part])
    snapshot = Snapshot(recorder.store)

    def scan(**options):
        return [term for term, _ in snapshot.terms(run_term("run_"), **options)]

    assert scan() == [run_term(run) for run in runs]
    assert scan(descending=True) == scan()[::-1]
    assert scan(containing=b"_29") == [run_term(run) for run in runs[290:]]


def test_awkward_text_makes_the_round_trip(recorder):
    recorder.writer.append([fact_entry(0, AWKWARD, erasable=Erasable(query=AWKWARD))])
    recorder.writer.indexer.catch_up()
    recorder.store.state.put("test", AWKWARD, AWKWARD.encode())
    snapshot = Snapshot(recorder.store)

    [stored] = snapshot.find(run_term(AWKWARD))
    assert stored.record.run == snapshot.erasable([stored])[stored.ref].query == AWKWARD
    assert recorder.store.state.items("test") == {AWKWARD: AWKWARD.encode()}


def test_owners_see_only_their_own_records_and_erasable_text(recorder):
    recorder.writer.append([fact_entry(0, owner=owner, erasable=Erasable(query=owner)) for owner in "ab"])

    def seen_by(caller):
        snapshot = Snapshot(recorder.store, caller)
        found = snapshot.find(run_term("run_a"))
        return [s.record.owner for s in found], [value.query for value in snapshot.erasable(found).values()]

    assert seen_by(Caller("read", "a")) == (["a"], ["a"])
    assert seen_by(Caller("audit", "a")) == (["a", "b"], ["a"])
    assert seen_by(Caller("admin", "c")) == (["a", "b"], [])


def test_scrubbing_keeps_the_other_erasable_values(recorder):
    recorder.writer.append([fact_entry(number, erasable=Erasable(query="q")) for number in range(3)])
    erasable, log = recorder.store.erasable, recorder.writer.log

    assert erasable.delete_range(log, 2, 3) == 1
    erasable.scrub()

    assert [seq for seq, _ in erasable.scan(log)] == [1, 3]


def test_a_claim_is_held_by_one_record(recorder):
    first, same_batch = recorder.writer.append([fact_entry(0, claim=b"key"), fact_entry(1, claim=b"key")])
    [later] = recorder.writer.append([fact_entry(2, claim=b"key")])

    assert same_batch == later == first._replace(duplicate=True)


def test_only_one_of_many_swaps_wins(recorder):
    state = recorder.store.state
    for expected in (None, b"old"):
        with ThreadPoolExecutor(6) as threads:
            won = list(threads.map(lambda n, old=expected: state.swap("test", "k", old, b"%d" % n), range(6)))
        assert won.count(True) == 1
        assert state.get("test", "k") == b"%d" % won.index(True)
        state.put("test", "k", b"old")


def test_the_store_refuses_a_second_record_at_one_seq(recorder):
    recorder.writer.append([span_entry(0)])

    with pytest.raises(Unavailable):
        recorder.store.records.append(recorder.writer.log, pack_blocks(1, [b"a fork"]), [], {})


def test_a_second_writer_is_refused(recorder):
    with pytest.raises(LogInUse), open_recorder(recorder.config):
        pass
