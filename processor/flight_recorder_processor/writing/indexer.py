"""Indexes records after they are acknowledged, many at a time. Readers cover what is not yet indexed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.base.progress import ProgressLog
from flight_recorder_processor.records.index_terms import (
    INDEX_VERSION,
    WRITABLE_INDEX_VERSIONS,
    index_records,
)
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.index import MAX_SEGMENT_RECORDS, Posting, Segment, make_postings
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, Record

# So few are indexed in under a second, and no query need be turned away for that.
MOST_UPGRADED_AT_ONCE = 32_768
_POLL_SECONDS = 0.05


class Indexer:
    def __init__(self, store: Store, log: Log) -> None:
        self._store = store
        self._log = log
        self._lock = threading.RLock()
        self._is_abandoned = False
        self.is_reserved = False
        """Whether a long change is under way. Nothing is indexed meanwhile, and nobody waits for it."""
        self.indexed_size = 0

    def defer_upgrade(self) -> None:
        """Leaves a large index of an earlier release for `rebuild`. Until then it serves the writer alone."""
        last = self._store.index.last_segment(self._log)
        is_earlier = last and last.version != INDEX_VERSION and last.version in WRITABLE_INDEX_VERSIONS
        if (
            last
            and is_earlier
            and MOST_UPGRADED_AT_ONCE < last.end_seq <= self._store.records.size(self._log)
        ):
            self.indexed_size, self._store.index.is_outdated = last.end_seq, True

    def catch_up(self) -> None:
        """Indexes the records that there are now, unless the index is reserved or outdated."""
        indexed, size = (
            self._store.index.indexed_size(self._log, INDEX_VERSION),
            self._store.records.size(self._log),
        )
        is_news = size - indexed > MOST_UPGRADED_AT_ONCE or (not indexed and size > 1)
        is_free = not self.is_reserved and not self._store.index.is_outdated
        progress = ProgressLog("Building the index", size - indexed) if is_news and is_free else None
        while self.index_segment() and self.indexed_size < size:
            if progress:
                progress.report(size - self.indexed_size)
        if progress:
            progress.finish()

    def index_segment(self) -> bool:
        """Indexes the next stretch of records. Returns False if there was none, or it must wait."""
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            if self.is_reserved:
                return False
        try:
            return not self._store.index.is_outdated and self._index_segment()
        finally:
            self._lock.release()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        with self._lock:
            self.is_reserved = True
            try:
                yield
            finally:
                self.is_reserved = False

    def rebuild(self, before_swap: Callable[[], None]) -> None:
        """The old index serves until the new one takes its place, in one transaction."""
        index = self._store.index

        def segments(end: int) -> Iterator[tuple[Segment, list[Posting]]]:
            start = 0
            while start < end:
                if self._is_abandoned:
                    raise Unavailable("The recorder stopped before the index was rebuilt.")
                segment, postings = self._segment(start, end)
                yield segment, postings
                start = segment.end_seq
                progress.report(end - start)
            before_swap()

        with self.reserved():
            size = self._store.records.size(self._log)
            # It ends where the old one does, so that a snapshot from before the swap stays right.
            end = min(size, index.indexed_size(self._log, INDEX_VERSION) or size)
            remark = "Writes are taken meanwhile." + " Queries are refused until it ends." * index.is_outdated
            progress = ProgressLog("Rebuilding the index", end, remark)
            index.replace(self._log, segments(end))
            self.indexed_size, index.is_outdated = end, False
            progress.finish()
        self.catch_up()

    def abandon_rebuild(self) -> None:
        """At shutdown. The old index stays."""
        self._is_abandoned = True

    def _index_segment(self) -> bool:
        last = self._store.index.last_segment(self._log)
        size = self._store.records.size(self._log)
        if last and (last.version != INDEX_VERSION or last.end_seq > size):
            self._store.index.clear(self._log)
            last = None
        self.indexed_size = last.end_seq if last else 0
        if self.indexed_size == size:
            return False
        segment, postings = self._segment(self.indexed_size, size)
        self._store.index.add_segment(self._log, segment, postings)
        self.indexed_size = segment.end_seq
        return True

    def _segment(self, start: int, limit: int) -> tuple[Segment, list[Posting]]:
        end = min(limit, start + MAX_SEGMENT_RECORDS)

        def records_of_one_day() -> Iterator[tuple[int, Record]]:
            # A segment ends with its day, so that a prune drops whole segments.
            nonlocal end
            for seq, raw in self._store.records.raw_records(self._log, start, end):
                record = parse_record(seq, raw)
                yield seq, record
                if record.kind == KIND_DAY_SEAL:
                    end = seq + 1
                    return

        postings = make_postings(self._log, start, index_records(records_of_one_day()))
        return Segment(start, end, INDEX_VERSION), postings
