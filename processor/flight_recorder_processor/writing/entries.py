"""What goes into the writer, and what comes back."""

from typing import NamedTuple

from flight_recorder_processor.callers import LOCAL_OWNER
from flight_recorder_proto.record_pb2 import Erasable


class Entry(NamedTuple):
    body: bytes
    """A serialised Record, already filtered, with no stamp field set. A resend must give the same bytes."""
    owner: str = LOCAL_OWNER
    erasable: Erasable | None = None
    """The writer salts it."""
    spooled: bool = False
    claim: bytes | None = None
    """A key that only one record in the whole store may have; a second entry with it is a duplicate."""


class Receipt(NamedTuple):
    log: str
    seq: int
    hash: bytes
    duplicate: bool = False
    """The receipt is then that of the earlier record."""
