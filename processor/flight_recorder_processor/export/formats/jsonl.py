"""Writes the sections that jsonl_format.py describes."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.errors import DamagedLog, Unavailable
from flight_recorder_processor.export.formats.jsonl_format import (
    ExportRange,
    Stretch,
    format_checkpoint,
    format_range,
    format_record,
    format_unsigned,
)
from flight_recorder_processor.export.formats.selection import Selected
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.day_names import date_of
from flight_recorder_processor.ledger.merkle import covering_nodes
from flight_recorder_processor.ledger.notes import NoteError, parse_note
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.records.json_form import format_hash
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.store.tables.tree import LOWEST_STORED_LEVEL, StoredTree
from flight_recorder_proto.record_pb2 import KIND_KEY_ROTATION, KIND_LOG_START, KIND_PRUNE

_PAGE = 1 << LOWEST_STORED_LEVEL


def section(selected: Selected, log: Log, note: str | None, *, damaged: bool = False) -> Iterator[bytes]:
    """One log's lines. `note` is a checkpoint of at most the snapshot's size.

    Later records follow it as unsigned lines. In a `damaged` log they stay records, for `verify` to report.
    """
    snapshot = selected.snapshot
    signed = signed_size(note) if note else 0
    end = snapshot.sizes[log] if damaged else signed

    def records() -> Iterator[Stored]:
        return takewhile(lambda stored: stored.seq < end, selected.records(log))

    stated = selected.selection.stated()
    if snapshot.scoped:
        stated["owner"] = snapshot.caller.owner
    if pruned := [s.record.prune for s in of_kinds(snapshot.store, log, KIND_PRUNE)]:
        stated["pruned"] = f"before {date_of(pruned[-1].before_day)}"
    if not stated:
        yield from _lines(records(), note, signed)
    elif held := runs_of(stored.seq for stored in records()):
        yield format_range(describe(snapshot.store, log, held, signed, stated))
        yield from _lines(_exactly(held, records()), note, signed)
    if end < snapshot.sizes[log]:
        yield from map(unsigned_line, selected.records(log, end))
    # The file could then lack records, and the prune record that explains it.
    if any(prune.seq >= snapshot.sizes[log] for prune in of_kinds(snapshot.store, log, KIND_PRUNE)):
        raise Unavailable("The log was pruned during the export, which may be incomplete. Export again.")


def describe(
    store: Store, log: Log, held: list[range], signed: int, selection: dict[str, str]
) -> ExportRange:
    """The opening line for the records `held`, with a checkpoint of `signed` records."""
    tree = _PagedTree(store, log)
    end = held[-1].stop
    starts = [0, *(part.stop for part in held)]
    ends = [*(part.start for part in held), max(end, signed)]
    skipped = [
        Stretch(low, high, [format_hash(tree.subtree(*node)) for node in covering_nodes(low, high)])
        for start, stop in zip(starts, ends, strict=True)
        for low, high in ((start, min(stop, signed)), (max(start, signed), stop))
        if low < high
    ]
    keys = of_kinds(store, log, KIND_LOG_START, KIND_KEY_ROTATION)
    return ExportRange(
        log=log.origin,
        start=held[0].start,
        end=end,
        selection=selection,
        skipped=skipped,
        keys=[stored.raw for stored in keys if stored.seq < max(signed, 1)],
    )


def runs_of(seqs: Iterable[int]) -> list[range]:
    """Ascending numbers, as the fewest ranges."""
    runs: list[range] = []
    for seq in seqs:
        follows = runs and runs[-1].stop == seq
        runs.append(range(runs.pop().start if follows else seq, seq + 1))
    return runs


def signed_size(note: str) -> int:
    try:
        return Checkpoint.parse(parse_note(note).text).size
    except NoteError as error:
        raise DamagedLog(f"A checkpoint cannot be read: {error}. Run `flight-recorder verify`.") from None


def record_line(stored: Stored) -> bytes:
    try:
        return format_record(stored.raw)
    except DecodeError:
        message = f"Record {stored.seq} cannot be read. Run `flight-recorder verify`."
        raise DamagedLog(message, stored.seq) from None


def unsigned_line(stored: Stored) -> bytes:
    return format_unsigned(record_line(stored))


def _lines(records: Iterable[Stored], note: str | None, signed: int) -> Iterator[bytes]:
    for stored in records:
        if note and stored.seq >= signed:
            yield format_checkpoint(note)
            note = None
        yield record_line(stored)
    if note:
        yield format_checkpoint(note)


def _exactly(held: list[range], records: Iterator[Stored]) -> Iterator[Stored]:
    for seq in (seq for part in held for seq in part):
        stored = next(records, None)
        if stored is None or stored.seq != seq:
            raise DamagedLog(f"Record {seq} was pruned or removed during the export. Export again.", seq)
        yield stored


def of_kinds(store: Store, log: Log, *kinds: int) -> list[Stored]:
    found = Snapshot(store).find(*map(kind_term, kinds))
    return [stored for stored in found if stored.log == log and stored.record.kind in kinds]


class _PagedTree(StoredTree):
    """Many short stretches lie in one block, so its hashes are computed once."""

    def __init__(self, store: Store, log: Log) -> None:
        super().__init__(store.records, log)
        size, read = store.records.size(log), super().leaves
        self._page = lru_cache(maxsize=2)(lambda start: read(start, min(start + _PAGE, size)))

    def leaves(self, start: int, end: int) -> list[bytes]:
        offset = start % _PAGE
        return self._page(start - offset)[offset : offset + end - start]
