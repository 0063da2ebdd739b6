"""Where a stored log stands, and whether it is safe to sign and extend."""

from dataclasses import dataclass

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.merkle import Frontier
from flight_recorder_processor.ledger.notes import NoteError, parse_note
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import (
    KIND_DAY_SEAL,
    KIND_KEY_ROTATION,
    KIND_LOG_START,
    LogStart,
    Record,
)

_ADVICE = "Signing it would fork the log. Run `flight-recorder verify`, and restore the store from a backup."


@dataclass
class LogHead:
    frontier: Frontier
    last_hash: bytes
    start: LogStart
    verifier_key: str
    open_day: str
    open_day_first_seq: int
    signed_size: int = 0


def read_head(store: Store, log: Log, saved_checkpoint: str | None) -> LogHead:
    """Raises DamagedLog if the store disagrees with its last checkpoint, or with the saved one."""
    notes = [saved_checkpoint, store.records.latest_checkpoint(log)]
    snapshot = Snapshot.for_own_records(store, log)
    size = snapshot.sizes.get(log, 0)
    signed_sizes = [_check_signed(store, log, size, note) if note else 0 for note in notes]
    first = _last_of_kind(snapshot, log, KIND_LOG_START)
    last_block = store.records.block_at(log, size - 1)
    if first is None or last_block is None:
        raise DamagedLog(f"The log {log.origin} has lost its first record, or its index has. {_ADVICE}", 0)
    if last_block.leaf_hashes()[-1] != last_block.last_hash:
        raise DamagedLog(f"Record {size - 1} is not as it was written. {_ADVICE}", size - 1)
    seal = _last_of_kind(snapshot, log, KIND_DAY_SEAL)
    rotation = _last_of_kind(snapshot, log, KIND_KEY_ROTATION)
    return LogHead(
        frontier=store.tree(log).frontier(size),
        last_hash=last_block.last_hash,
        start=first.log_start,
        verifier_key=rotation.key_rotation.new_verifier_key if rotation else first.log_start.verifier_key,
        open_day=seal.day_seal.next_day if seal else utc_day(first.time_unix_nano),
        open_day_first_seq=seal.seq + 1 if seal else 0,
        signed_size=signed_sizes[-1],
    )


def _last_of_kind(snapshot: Snapshot, log: Log, kind: int) -> Record | None:
    found = snapshot.load([ref for ref in snapshot.refs(kind_term(kind)) if ref.log == log][-1:])
    return found[0].record if found and found[0].record.kind == kind else None


def _check_signed(store: Store, log: Log, size: int, note: str) -> int:
    try:
        signed = Checkpoint.parse(parse_note(note).text)
    except NoteError as error:
        raise DamagedLog(f"The log's last checkpoint cannot be read: {error}. {_ADVICE}") from None
    if signed.size > size:
        raise DamagedLog(f"The store holds {size} records, but {signed.size} were signed. {_ADVICE}", size)
    if store.tree(log).root(signed.size) != signed.root:
        raise DamagedLog(f"The first {signed.size} records are not the ones that were signed. {_ADVICE}")
    return signed.size
