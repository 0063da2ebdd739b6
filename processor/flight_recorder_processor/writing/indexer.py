"""Indexes records after they are acknowledged, many at a time. Readers cover what is not yet indexed."""

import threading
from collections.abc import Iterator

from flight_recorder_processor.records.index_terms import INDEX_VERSION, index_records
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.index import MAX_SEGMENT_RECORDS, Segment, make_postings
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL, Record


class Indexer:
    def __init__(self, store: Store, log: Log) -> None:
        self._store = store
        self._log = log
        self.lock = threading.RLock()
        """Held while the index changes."""
        self.indexed_size = 0

    def catch_up(self) -> None:
        while self.index_segment():
            pass

    def rebuild(self) -> None:
        with self.lock:
            self._store.index.clear(self._log)
            self.catch_up()

    def index_segment(self) -> bool:
        """Indexes the next stretch of records. Returns False if there was none."""
        with self.lock:
            last = self._store.index.last_segment(self._log)
            size = self._store.records.size(self._log)
            if last and (last.version != INDEX_VERSION or last.end_seq > size):
                self._store.index.clear(self._log)
                last = None
            start = self.indexed_size = last.end_seq if last else 0
            end = min(size, start + MAX_SEGMENT_RECORDS)
            if start == end:
                return False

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
            self._store.index.add_segment(self._log, Segment(start, end, INDEX_VERSION), postings)
            self.indexed_size = end
            return True
