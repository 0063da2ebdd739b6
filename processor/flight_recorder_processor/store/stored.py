"""A record as it was read from a store."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import Record


class Ref(NamedTuple):
    """Where a record is: its log and its number."""

    log: Log
    seq: int


class Stored(NamedTuple):
    """A record with its place and its bytes."""

    log: Log
    seq: int
    raw: bytes
    """The exact bytes that were hashed."""
    record: Record
    """Shared with other readers: do not change it."""

    @property
    def ref(self) -> Ref:
        return Ref(self.log, self.seq)

    @property
    def hash(self) -> bytes:
        return leaf_hash(self.raw)


# These take half the time of a named tuple's own constructor, which is written in Python.
make_ref: Callable[[tuple[Log, int]], Ref] = partial(tuple.__new__, Ref)
make_stored: Callable[[tuple[Log, int, bytes, Record]], Stored] = partial(tuple.__new__, Stored)


def parse_record(seq: int, raw: bytes) -> Record:
    try:
        return Record.FromString(raw)
    except DecodeError:
        raise DamagedLog(f"Record {seq} cannot be read. Run `flight-recorder verify`.", seq) from None
