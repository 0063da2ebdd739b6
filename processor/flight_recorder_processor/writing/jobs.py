"""The writer's background work."""

import time

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.store.tables.index import MAX_SEGMENT_RECORDS
from flight_recorder_processor.writing.recorder import Recorder

# Large segments make a small index, so a short tail waits this long for more records.
_INDEX_DELAY_SECONDS = 1.0


def jobs(recorder: Recorder) -> list[Job]:
    writer = recorder.writer
    waiting_since = time.monotonic()

    def index_when_due() -> bool:
        nonlocal waiting_since
        waiting = writer.size - writer.indexer.indexed_size
        if 0 < waiting < MAX_SEGMENT_RECORDS and time.monotonic() - waiting_since < _INDEX_DELAY_SECONDS:
            return False
        has_indexed = waiting > 0 and writer.indexer.index_segment()
        # Not after a failure, or the wait that followed would be logged as a recovery.
        waiting_since = time.monotonic()
        return has_indexed

    return [
        Job("checkpoints", writer.checkpoint, recorder.config.checkpoint_seconds),
        Job("indexing", in_turn(index_when_due), 0.1),
    ]
