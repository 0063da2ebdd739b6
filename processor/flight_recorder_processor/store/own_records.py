"""The recorder's own records in a stored log, found through the index: seals, keys and prunes."""

from typing import NamedTuple

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.ledger.day_names import believed_dates, date_of
from flight_recorder_processor.ledger.keys import KeyHistory
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, KIND_KEY_ROTATION, KIND_LOG_START, KIND_PRUNE

_FINISHED = "prunes-finished"


def own_records(snapshot: Snapshot, log: Log, *kinds: int, start: int = 0) -> list[Stored]:
    """The log's records of these kinds, in order."""
    refs = [ref for ref in snapshot.refs(*map(kind_term, kinds)) if ref.log == log and ref.seq >= start]
    return [stored for stored in snapshot.load(refs) if stored.record.kind in kinds]


def announced_until(snapshot: Snapshot, log: Log) -> int:
    """The seq before which the log's records are to be pruned."""
    return max((each.record.prune.before_seq for each in own_records(snapshot, log, KIND_PRUNE)), default=0)


def finished_until(store: Store, log: Log) -> int:
    """The seq before which that has been carried out."""
    return int(store.state.get(_FINISHED, log.origin) or 0)


def note_finished(store: Store, log: Log, end: int) -> None:
    store.state.put(_FINISHED, log.origin, b"%d" % end)


def _key_records(snapshot: Snapshot, log: Log) -> list[Stored]:
    """Record 0 and every key rotation. Raises DamagedLog."""
    found = own_records(snapshot, log, KIND_LOG_START, KIND_KEY_ROTATION)
    if not found or found[0].seq:
        raise DamagedLog(
            f"{log.origin} has lost its first record, or its index has. Run `flight-recorder verify`."
        )
    return found


def key_history(snapshot: Snapshot, log: Log) -> KeyHistory:
    """Raises DamagedLog."""
    keys = KeyHistory(log.origin)
    try:
        for stored in _key_records(snapshot, log):
            keys.add(stored.record)
    except NoteError as error:
        raise DamagedLog(
            f"A key of {log.origin} is not valid: {error}. Run `flight-recorder verify`."
        ) from None
    return keys


class Day(NamedTuple):
    name: str
    believed_date: str
    """The date that retention goes by. It differs from the name's only around a jump of the clock."""
    seqs: range
    """Its records, with its seal."""
    opened: int
    """By the recorder's clock."""


def days_of(snapshot: Snapshot, log: Log) -> list[Day]:
    """The log's UTC days, in order. The last is still open."""
    first = snapshot.load([Ref(log, 0)])
    seals = [stored.record for stored in own_records(snapshot, log, KIND_DAY_SEAL)]
    opened = [first[0].record.time_unix_nano if first else 0, *(seal.time_unix_nano for seal in seals)]
    names = [
        *(seal.day_seal.day for seal in seals),
        seals[-1].day_seal.next_day if seals else utc_day(opened[0]),
    ]
    bounds = [0, *(seal.seq + 1 for seal in seals), snapshot.sizes[log]]
    return [*map(Day, names, believed_dates(names), map(range, bounds, bounds[1:]), opened)]


def dates_before(snapshot: Snapshot, log: Log, end: int) -> set[str]:
    """The dates that the clock showed in the days before a seq. If it was ahead, some are still to come."""
    return {date_of(day.name) for day in days_of(snapshot, log) if day.seqs.stop <= end}


def end_of_days_before(snapshot: Snapshot, log: Log, before: str) -> int:
    return max((day.seqs.stop for day in days_of(snapshot, log) if day.believed_date < before), default=0)
