"""Remembers, for names that have been written very often, which writes may have added a line.

It lives in memory only, and only narrows a search: a write's hashes are read from the store again before they
count. So what has been erased, or is another owner's, matches nothing.
"""

import threading
import time
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.lines.hashing import HASH_BYTES

KEPT_SECONDS = 600
"""From a file's first reading, so that nothing long outlasts an erasure, whichever process made it."""
MAX_LINES = 500_000
"""Of one store's files together."""

_FINGERPRINT_BYTES = 3
_SEQ_BITS = 40
_SWEEP_SECONDS = 30


class _Part(NamedTuple):
    """Writes of one log that were read together."""

    log: Log
    lines: Sequence[int]
    """Sorted. Each is an added line's fingerprint, and then its record's seq."""

    def adding(self, fingerprints: Iterable[int]) -> Iterator[Ref]:
        for each in fingerprints:
            start, end = (bisect_left(self.lines, value << _SEQ_BITS) for value in (each, each + 1))
            yield from (Ref(self.log, line - (each << _SEQ_BITS)) for line in self.lines[start:end])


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
    """Those under the terms' prefixes that may have added a line with one of the hashes.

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
    fingerprints = {int.from_bytes(digest[:_FINGERPRINT_BYTES]) for digest in hashes}
    found = {ref for part in known.parts for ref in part.adding(fingerprints)}
    return sorted((ref for ref in found if ref.seq < snapshot.sizes.get(ref.log, 0)), reverse=True)


def drop_expired() -> None:
    with _lock:
        for files in list(_known.values()):
            for name in [name for name, known in files.items() if known.expires <= time.monotonic()]:
                del files[name]


def expiry_job() -> Job:
    return Job("line fingerprints", drop_expired, _SWEEP_SECONDS)


def _brought_up(known: _Known, snapshot: Snapshot, prefixes: Sequence[bytes]) -> _Known:
    if known.parts is None:
        return known
    parts, room = list(known.parts), MAX_LINES - known.line_count
    for log in snapshot.sizes:
        seqs = {seq for each in prefixes for seq in snapshot.seqs_since(each, log, known.sizes.get(log, 0))}
        if (lines := _read(snapshot, log, sorted(seqs), room)) is None:
            return known._replace(parts=None)
        parts += [_Part(log, array("Q", sorted(lines)))] * bool(lines)
        room -= len(lines)
    sizes = {log: max(size, known.sizes.get(log, 0)) for log, size in snapshot.sizes.items()}
    return _Known(known.expires, {**known.sizes, **sizes}, parts)


def _read(snapshot: Snapshot, log: Log, seqs: Sequence[int], room: int) -> list[int] | None:
    """None if they added more lines than there is room for."""
    lines: list[int] = []
    for page in chunks(seqs):
        for seq, added, _ in snapshot.added_lines(log, page):
            lines += [
                int.from_bytes(hunk[start : start + _FINGERPRINT_BYTES]) << _SEQ_BITS | seq
                for each in added
                for hunk in each.hunks[:]
                # The first and last hash of a hunk are of lines that the write left alone.
                for start in range(HASH_BYTES, len(hunk) - HASH_BYTES, HASH_BYTES)
            ]
            if len(lines) > room:
                return None
    return lines
