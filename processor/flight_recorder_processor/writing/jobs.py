"""The writer's background work."""

import time
from contextlib import suppress

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.errors import RecorderError, Unavailable
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.store.tables.index import MAX_SEGMENT_RECORDS
from flight_recorder_processor.writing.recorder import Recorder

# Large segments make a small index, so a short tail waits this long for more records.
_INDEX_DELAY_SECONDS = 1.0
_PROBE_SECONDS = 2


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

    def check_readiness() -> None:
        # A recorder that is not ready may be sent nothing, so it must find out by itself that it is again.
        if writer.fault and not writer.busy_since:
            with suppress(RecorderError):
                writer.checkpoint()
        if faults := str(recorder.readiness.faults()):
            raise Unavailable(f"Writes would be refused. {faults}")

    def upgrade_index() -> None:
        if recorder.store.index.is_outdated:
            writer.rebuild_index()

    return [
        Job("readiness", check_readiness, _PROBE_SECONDS, backs_off=False),
        Job("upgrading the index", upgrade_index, 5),
        Job("checkpoints", writer.checkpoint, recorder.config.checkpoint_seconds),
        Job("indexing", in_turn(index_when_due), 0.1),
    ]
