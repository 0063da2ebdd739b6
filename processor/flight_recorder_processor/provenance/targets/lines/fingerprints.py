"""Remembers, for names that have been written very often, which writes may have added a line.

It lives in memory only, and only narrows a search: a write's hashes are read from the store again before they
count. So what has been erased, or is another owner's, matches nothing.
"""

import threading
import time
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.lines.hashing import HASH_BYTES, split_hashes

KEPT_SECONDS = 600
"""From a file's first reading, so that nothing long outlasts an erasure, whichever process made it."""
MAX_LINES = 500_000
"""Of one store's files together."""

_FINGERPRINT_BYTES = 4
_POSITION_BITS = 32
_SWEEP_SECONDS = 30


class _Part(NamedTuple):
    """Writes of one log that were read together."""

    log: Log
    began: Sequence[int]
    seqs: Sequence[int]
    lines: Sequence[int]
    """Sorted. Each is an added line's fingerprint, and then its write's position in the other two."""

    def adding(self, fingerprints: Iterable[int]) -> Iterator[tuple[int, Ref]]:
        for each in fingerprints:
            start, end = (bisect_left(self.lines, value << _POSITION_BITS) for value in (each, each + 1))
            for line in self.lines[start:end]:
                position = line - (each << _POSITION_BITS)
                yield self.began[position], Ref(self.log, self.seqs[position])


class _Known(NamedTuple):
    """Never changed, so that queries can share it."""

    expires: float
    sizes: Mapping[Log, int]
    """How many records of each log it covers."""
    parts: Sequence[_Part] | None
    """None if there were too many lines."""

    @property
    def line_count(self) -> int:
        return sum(len(part.lines) for part in self.parts or ())


_lock = threading.Lock()
_known: WeakKeyDictionary[Store, dict[tuple[bytes, ...], _Known]] = WeakKeyDictionary()


def writes_adding(
    snapshot: Snapshot, prefixes: tuple[bytes, ...], hashes: Iterable[bytes]
) -> list[Ref] | None:
    """Those under the terms' prefixes that may have added a line with one of the hashes, latest first.

    None if they have too many lines to remember.
    """
    drop_expired()
    with _lock:
        known = _known.get(snapshot.store, {}).get(prefixes)
    known = _brought_up(known or _Known(time.monotonic() + KEPT_SECONDS, {}, []), snapshot, prefixes)
    with _lock:
        files = _known.setdefault(snapshot.store, {})
        files[prefixes] = known
        while sum(each.line_count for each in files.values()) > MAX_LINES:
            del files[next(name for name in files if name != prefixes)]
    if known.parts is None:
        return None
    fingerprints = set(map(_fingerprint, hashes))
    found = {each for part in known.parts for each in part.adding(fingerprints)}
    return [ref for _, ref in sorted(found, reverse=True) if ref.seq < snapshot.sizes.get(ref.log, 0)]


def drop_expired() -> None:
    with _lock:
        for files in list(_known.values()):
            for name in [name for name, known in files.items() if known.expires <= time.monotonic()]:
                del files[name]


def expiry_job() -> Job:
    return Job("line fingerprints", drop_expired, _SWEEP_SECONDS)


def _brought_up(known: _Known, snapshot: Snapshot, prefixes: Iterable[bytes]) -> _Known:
    if known.parts is None:
        return known
    new: dict[Log, dict[int, int]] = defaultdict(dict)
    for term, ref in chain.from_iterable(snapshot.terms_since(each, known.sizes) for each in prefixes):
        new[ref.log][ref.seq] = int.from_bytes(term[-8:])
    parts, room = list(known.parts), MAX_LINES - known.line_count
    for log, began in new.items():
        if (part := _read(snapshot, log, began, room)) is None:
            return known._replace(parts=None)
        parts.append(part)
        room -= len(part.lines)
    sizes = {log: max(size, known.sizes.get(log, 0)) for log, size in snapshot.sizes.items()}
    return _Known(known.expires, {**known.sizes, **sizes}, parts)


def _read(snapshot: Snapshot, log: Log, began: Mapping[int, int], room: int) -> _Part | None:
    """`began` has each write's time by its seq. None if they added more lines than there is room for."""
    seqs: list[int] = []
    lines: list[int] = []
    for page in chunks(sorted(began)):
        for ref, added, _ in snapshot.line_hashes(Ref(log, seq) for seq in page):
            # The first and last hash of a hunk are of lines that the write left alone.
            hashes = split_hashes(b"".join(hunk[HASH_BYTES:-HASH_BYTES] for of in added for hunk in of.hunks))
            lines += [_fingerprint(each) << _POSITION_BITS | len(seqs) for each in hashes]
            seqs.append(ref.seq)
            if len(lines) > room:
                return None
    return _Part(log, array("Q", map(began.__getitem__, seqs)), array("Q", seqs), array("Q", sorted(lines)))


def _fingerprint(digest: bytes) -> int:
    return int.from_bytes(digest[:_FINGERPRINT_BYTES])
