"""Records that are chained but not yet durable."""

import secrets

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.ledger.chain import commit_to_erasable, encode_link
from flight_recorder_processor.ledger.merkle import leaf_hash
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_proto.record_pb2 import Erasable, Record, Source

_SALT_BYTES = 16
_CONFLICT = Record(conflict=True).SerializeToString()
_SPOOLED = Record(spooled=True).SerializeToString()


class Draft:
    """The records of one commit, while it is being put together."""

    def __init__(self, first_seq: int, prev_hash: bytes, time_unix_nano: int) -> None:
        self.first_seq = first_seq
        self.raws: list[bytes] = []
        self.hashes: list[bytes] = []
        self.erasable: dict[int, bytes] = {}
        self.claims: dict[bytes, int] = {}
        self.last_hash = prev_hash
        self._time = time_unix_nano
        self._stamps: dict[tuple[str, str, str], bytes] = {}

    def add(self, entry: NewRecord, caller: Caller, *, conflict: bool = False) -> int:
        """Returns the entry's seq."""
        seq = self.first_seq + len(self.raws)
        stamp = self._stamps.get(key := (entry.owner, caller.token, caller.owner))
        if stamp is None:
            source = Source(token=caller.token, owner=caller.owner) if caller.token else None
            stamp = self._stamps[key] = Record(owner=entry.owner, source=source).SerializeToString()
        if entry.erasable is not None:
            self.erasable[seq] = _salted(entry.erasable)
            stamp += Record(erasable_commitment=commit_to_erasable(self.erasable[seq])).SerializeToString()
        if conflict:
            stamp += _CONFLICT
        if entry.spooled:
            stamp += _SPOOLED
        if entry.claim:
            self.claims[entry.claim] = seq
        raw = encode_link(seq, self._time, self.last_hash) + stamp + entry.body
        self.last_hash = leaf_hash(raw)
        self.raws.append(raw)
        self.hashes.append(self.last_hash)
        return seq


def _salted(erasable: Erasable) -> bytes:
    salted = Erasable()
    salted.CopyFrom(erasable)
    salted.salt = secrets.token_bytes(_SALT_BYTES)
    return salted.SerializeToString()
