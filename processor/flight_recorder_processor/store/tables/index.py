"""The index: for each term, the records that have it. Derived from the records, a segment at a time.

A posting row holds one term's records in one segment, as little-endian 16-bit offsets from its start.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from flight_recorder_processor.store.tables.database import (
    Database,
    Row,
    Transaction,
    chunks,
    insert_rows,
    placeholders,
)
from flight_recorder_processor.store.tables.records import Log

MAX_SEGMENT_RECORDS = 8192

_POSTING = "SELECT term, log, first_seq, offsets FROM postings"
_FIRST_PAGE, _LARGEST_PAGE = 64, 4096


class Segment(NamedTuple):
    """Consecutive records of one log that were indexed together."""

    first_seq: int
    end_seq: int
    version: int


class Posting(NamedTuple):
    """The records of one segment that have one term."""

    term: bytes
    log_id: int
    first_seq: int
    offsets: bytes

    def seqs(self) -> list[int]:
        if len(self.offsets) == 2:
            return [self.first_seq + int.from_bytes(self.offsets, "little")]
        offsets = struct.unpack_from(f"<{len(self.offsets) // 2}H", self.offsets)
        return [self.first_seq + offset for offset in offsets]


# Half the time of a named tuple's own constructor, which is written in Python.
_make_posting: Callable[[Row], Posting] = partial(tuple.__new__, Posting)


def make_postings(log: Log, first_seq: int, seqs_by_term: Mapping[bytes, Sequence[int]]) -> list[Posting]:
    """In key order, which is the cheapest to insert."""
    postings = []
    for term in sorted(seqs_by_term):
        seqs = seqs_by_term[term]
        # Most terms hold a hash or a time, and so belong to one record.
        if len(seqs) == 1:
            offsets = (seqs[0] - first_seq).to_bytes(2, "little")
        else:
            offsets = struct.pack(f"<{len(seqs)}H", *[seq - first_seq for seq in seqs])
        postings.append(_make_posting((term, log.id, first_seq, offsets)))
    return postings


class IndexTables:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.is_outdated = False
        """Whether this process has yet to replace an earlier release's index. Queries cannot use that."""

    def last_segment(self, log: Log) -> Segment | None:
        sql = "SELECT first_seq, end_seq, version FROM segments WHERE log = ? ORDER BY first_seq DESC LIMIT 1"
        rows = self.database.query(sql, [log.id])
        return Segment(*rows[0]) if rows else None

    def indexed_size(self, log: Log, version: int) -> int:
        """How many records are indexed. An index made by other rules counts for nothing."""
        last = self.last_segment(log)
        return last.end_seq if last and last.version == version else 0

    def segments(self, log: Log) -> Iterator[Segment]:
        sql = (
            "SELECT first_seq, end_seq, version FROM segments WHERE log = ? AND first_seq > ?"
            f" ORDER BY first_seq LIMIT {_LARGEST_PAGE}"
        )
        after = -1
        while rows := self.database.query(sql, [log.id, after]):
            yield from (Segment(*row) for row in rows)
            after = rows[-1][0]

    def add_segment(self, log: Log, segment: Segment, postings: Sequence[Posting]) -> None:
        with self.database.transaction() as transaction:
            _insert_segment(transaction, log, segment, postings)

    def clear(self, log: Log) -> None:
        self.replace(log, ())

    def replace(self, log: Log, segments: Iterable[tuple[Segment, Sequence[Posting]]]) -> None:
        """Readers see the log's old index until all of the new one is there."""
        with self.database.transaction() as transaction:
            transaction.execute("DELETE FROM segments WHERE log = ?", [log.id])
            transaction.execute("DELETE FROM postings WHERE log = ?", [log.id])
            for segment, postings in segments:
                _insert_segment(transaction, log, segment, postings)

    def lookup(self, terms: Sequence[bytes]) -> Iterator[Posting]:
        for chunk in chunks(terms):
            rows = self.database.query(f"{_POSTING} WHERE term IN {placeholders(len(chunk))}", chunk)
            yield from map(_make_posting, rows)

    def in_segment(self, log: Log, first_seq: int, terms: Sequence[bytes]) -> Iterator[Posting]:
        for chunk in chunks(terms):
            sql = f"{_POSTING} WHERE term IN {placeholders(len(chunk))} AND log = ? AND first_seq = ?"
            yield from map(_make_posting, self.database.query(sql, [*chunk, log.id, first_seq]))

    def reaching(self, low: bytes, high: bytes, log: Log, seq: int) -> Iterator[Posting]:
        """Streams one log's postings in [low, high), but for those of segments that must end before `seq`."""
        near, position = "term >= ?", list[object]([low])
        while True:
            rows = self.database.query(
                f"{_POSTING} WHERE {near} AND term < ? AND log = ? AND first_seq > ?"
                f" ORDER BY term, log, first_seq LIMIT {_LARGEST_PAGE}",
                [*position, high, log.id, seq - MAX_SEGMENT_RECORDS],
            )
            yield from map(_make_posting, rows)
            if len(rows) < _LARGEST_PAGE:
                return
            near, position = "(term, log, first_seq) > (?, ?, ?)", list(rows[-1][:3])

    def scan(
        self, low: bytes, high: bytes, *, descending: bool = False, containing: bytes = b""
    ) -> Iterator[Posting]:
        """Streams the postings of the terms in [low, high), in key order."""
        near, far, beyond = ("term < ?", "term >= ?", "<") if descending else ("term >= ?", "term < ?", ">")
        start, stop = (high, low) if descending else (low, high)
        direction = " DESC" if descending else ""
        rest = f"{far} AND {self.database.contains('term')}" if containing else far
        position: list[object] = [start]
        page = _FIRST_PAGE
        while True:
            rows = self.database.query(
                f"{_POSTING} WHERE {near} AND {rest}"
                f" ORDER BY term{direction}, log{direction}, first_seq{direction} LIMIT {page}",
                [*position, stop, *([containing] if containing else [])],
            )
            yield from map(_make_posting, rows)
            if len(rows) < page:
                return
            near, position = f"(term, log, first_seq) {beyond} (?, ?, ?)", list(rows[-1][:3])
            page = min(4 * page, _LARGEST_PAGE)


def _insert_segment(
    transaction: Transaction, log: Log, segment: Segment, postings: Sequence[Posting]
) -> None:
    insert_rows(transaction, "segments", [(log.id, *segment)])
    insert_rows(transaction, "postings", postings)
