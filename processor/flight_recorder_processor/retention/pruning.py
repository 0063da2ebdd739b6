"""Drops whole days of this node's log, leaving their hashes. The prune is recorded and signed first."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from typing import Any

import msgspec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import DAY, parse_time, utc_day
from flight_recorder_processor.export.forwarding.cursors import first_set_aside, positions
from flight_recorder_processor.ledger.chain import STRUCTURAL_KINDS
from flight_recorder_processor.ledger.day_names import date_of, name_after
from flight_recorder_processor.provenance.influence.index import Summariser
from flight_recorder_processor.records.index_terms import index_records
from flight_recorder_processor.retention.forgetting import RETENTION_LOCK, finish_erasures
from flight_recorder_processor.retention.outside_copies import unreached
from flight_recorder_processor.retention.suspect_contents import keep_suspect_contents
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.own_records import (
    announced_until,
    days_of,
    finished_until,
    note_finished,
    own_records,
)
from flight_recorder_processor.store.pruning import Pruning
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.blocks import RecordBlock
from flight_recorder_processor.store.tables.index import Posting, make_postings
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import (
    KIND_DAY_SEAL,
    KIND_PRUNE,
    KIND_REVIEW,
    KIND_SUSPECT,
    DaySeal,
    Prune,
    Record,
)

# Kept small, since appends wait for each transaction.
_BLOCKS_PER_TRANSACTION = 64


def prune(
    recorder: Recorder,
    before: str,
    dry_run: bool = False,
    prune_store: str | None = None,
    shrink: bool = False,
) -> dict[str, Any]:
    """Drops the sealed days before `before` that every destination has received, or been excused from."""
    writer, store = recorder.writer, recorder.store
    with RETENTION_LOCK, _deleting_store(recorder, prune_store) as deleting:
        Pruning(deleting, writer.log).check_permission()
        writer.checkpoint()
        snapshot = Snapshot(store)
        start = announced_until(snapshot, writer.log)
        dates = {day.seqs.stop - 1: day.believed_date for day in days_of(snapshot, writer.log)[:-1]}
        unpruned = own_records(snapshot, writer.log, KIND_DAY_SEAL, start=start)
        due = [seal for seal in unpruned if dates[seal.seq] < before]
        cursors = positions(recorder.config, store, writer.log)
        refused = first_set_aside(store, writer.log, cursors, start)
        needed = {name: min(cursor, refused.get(name, cursor)) for name, cursor in cursors.items()}
        seals = [seal for seal in due if all(seal.seq < first for first in needed.values())]
        seq = None
        if seals and not dry_run:
            last = seals[-1]
            announcement = Prune(
                before_day=_before_day(last.record.day_seal, dates[last.seq], before), before_seq=last.seq + 1
            )
            keep_suspect_contents(recorder, last)
            seq = writer.append_own(Record(kind=KIND_PRUNE, prune=announcement)).seq
        if not dry_run:
            _carry_out(recorder, deleting, shrink=shrink)
    return {
        "days": sorted({dates[seal.seq] for seal in seals}),
        "records": seals[-1].seq + 1 - start if seals else 0,
        "prune_record": seq,
        "held_days": sorted({dates[seal.seq] for seal in due[len(seals) :]}),
        "held_by": [name for name, first in needed.items() if due and first <= due[-1].seq],
        "set_aside_by": [name for name, first in refused.items() if due and first <= due[-1].seq],
        "not_reached": unreached(recorder, "prune"),
    }


def _before_day(last: DaySeal, believed_date: str, before: str) -> str:
    """Later than every day that goes, both by name and by date, whatever the clock did."""
    following = max(date_of(last.next_day), utc_day(parse_time(believed_date, 0) + DAY))
    return name_after(last.day, min(before, following))


def finish_prunes(recorder: Recorder) -> None:
    """Carries out a prune that was recorded before a crash."""
    store, log = recorder.store, recorder.writer.log
    with RETENTION_LOCK:
        if finished_until(store, log) < announced_until(Snapshot(store), log):
            with _deleting_store(recorder, None) as deleting:
                _carry_out(recorder, deleting, shrink=False)


def _carry_out(recorder: Recorder, deleting: Store, *, shrink: bool) -> None:
    store, log, indexer = recorder.store, recorder.writer.log, recorder.writer.indexer
    start, end = finished_until(store, log), announced_until(Snapshot(store), log)
    if start >= end:
        return
    # An erasure's record may be about to go, and with it the reminder to finish it.
    finish_erasures(recorder)
    recorder.writer.checkpoint()
    # The run index's job knows only of the prunes that are indexed.
    with indexer.reserved():
        indexer.catch_up()
    pruning = Pruning(deleting, log)
    blocks = (
        block
        for block in store.records.blocks(log, start, end)
        if not block.pruned and not _stays(block, log)
    )
    while batch := list(islice(blocks, _BLOCKS_PER_TRANSACTION)):
        pruning.keep_only_hashes(batch)
    pruning.drop_claims(end)
    deleting.erasable.delete_range(log, start, end)
    with indexer.reserved():
        indexer.catch_up()
        pruning.replace_postings(start, end, list(_kept_postings(store, log, start, end)))
    Summariser(store).drop_pruned(log, end)
    pruning.scrub(shrink=shrink)
    note_finished(store, log, end)


def _stays(block: RecordBlock, log: Log) -> bool:
    if block.length > 1:
        return False
    record = parse_record(block.first_seq, block.records()[0])
    # They hold for later runs too.
    if record.kind in (KIND_SUSPECT, KIND_REVIEW):
        return True
    # Another log may outlive these days, and would then lack values with nothing to explain it.
    return record.kind in STRUCTURAL_KINDS or any(
        ranges.log != log.origin for ranges in record.erasure.erased
    )


def _kept_postings(store: Store, log: Log, start: int, end: int) -> Iterator[Posting]:
    starts = [segment.first_seq for segment in store.index.segments(log) if start <= segment.first_seq < end]
    kept = ((seq, parse_record(seq, raw)) for seq, raw in store.records.raw_records(log, start, end))
    for first_seq, records in groupby(kept, lambda item: starts[bisect_right(starts, item[0]) - 1]):
        yield from make_postings(log, first_seq, index_records(records))


@contextmanager
def _deleting_store(recorder: Recorder, url: str | None) -> Iterator[Store]:
    """The store to delete through. On PostgreSQL, the recorder's own role cannot change records."""
    address = url or recorder.config.retention.prune_store
    if address is None:
        yield recorder.store
        return
    with open_store(msgspec.structs.replace(recorder.config, store=address), writable=True) as store:
        if recorder.writer.log not in store.records.logs():
            raise BadInput(f"prune_store names {store.location}, which does not hold this log.")
        yield store
