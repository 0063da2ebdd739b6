"""What goes into the writer, and what comes back."""

from typing import NamedTuple

from flight_recorder_processor.base.callers import LOCAL_OWNER
from flight_recorder_processor.records.index_terms import resend_term
from flight_recorder_proto.record_pb2 import KIND_LOG, KIND_SPAN, Erasable, Record

Ids = tuple[bytes | None, bytes | int | None]
"""A record's resend term, and its id among the records with that term. A log event has no id."""


def ids_of(record: Record) -> Ids:
    kind = record.kind
    if kind == KIND_SPAN:
        return resend_term(record), record.span_id
    return resend_term(record), None if kind == KIND_LOG else record.fact_id.counter


class NewRecord(NamedTuple):
    body: bytes
    """A serialised Record, already filtered, with no stamp field set."""
    owner: str = LOCAL_OWNER
    erasable: Erasable | None = None
    """The writer salts it."""
    spooled: bool = False
    claim: bytes | None = None
    """A key that only one record in the whole store may have; a second entry with it is a duplicate."""
    ids: Ids | None = None
    """`ids_of` the body, which is parsed to find them if they are not given."""


class Receipt(NamedTuple):
    log: str
    seq: int
    hash: bytes
    duplicate: bool = False
    """The receipt is then that of the earlier record."""
