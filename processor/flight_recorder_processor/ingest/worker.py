"""A worker process: it filters telemetry, and asks the server to append the records.

Both ends pickle tuples over a socket pair. The server sends a task. The worker answers with any number of
`append`, each of which waits for its reply, and `count`; and last with `done` or `failed`.
It stores and acknowledges nothing itself, so it may be killed at any moment.
"""

import logging
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from flight_recorder_processor.base.errors import RecorderError, Unavailable
from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.base.logs import start_logging
from flight_recorder_processor.ingest.bulk import BulkFilter, BulkPart, Task
from flight_recorder_processor.ingest.outcome import Counts
from flight_recorder_processor.records.entries import Ids, NewRecord
from flight_recorder_proto.record_pb2 import Erasable

logger = logging.getLogger("flight_recorder_processor.ingest.worker")

# Plain tuples pickle several times as fast as named ones.
PackedEntry = tuple[bytes, str, bytes | None, Ids | None]


def unpack(entries: list[PackedEntry]) -> list[NewRecord]:
    return [
        NewRecord(body, owner, None if erasable is None else Erasable.FromString(erasable), False, None, ids)
        for body, owner, erasable, ids in entries
    ]


def _pack(entries: list[NewRecord]) -> list[PackedEntry]:
    return [
        (body, owner, None if erasable is None else erasable.SerializeToString(), ids)
        for body, owner, erasable, _, _, ids in entries
    ]


class _Server:
    """The sink of a worker's filter."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def append(self, entries: list[NewRecord], part: BulkPart) -> list[bool]:
        self._connection.send(("append", (_pack(entries), part)))
        duplicates: list[bool] | None = self._connection.recv()
        if duplicates is None:
            raise Unavailable("The server could not append.")
        return duplicates

    def count(self, counts: Counts) -> None:
        self._connection.send(("count", counts))


def _result_of(task: Task, bulk: BulkFilter) -> tuple[str, object]:
    try:
        return "done", task(bulk)
    except RecorderError as error:
        return "failed", (error.http_status, str(error))
    except (EOFError, ConnectionError):
        raise
    except Exception:
        logger.exception("A worker failed to filter a request.")
        return "failed", (
            Unavailable.http_status,
            "The recorder failed to handle this request; its log says why.",
        )


def main(descriptor: int) -> None:
    # A service manager signals every process. The server still needs this one for what is in flight.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        log_format, log_level, settings = connection.recv()
        start_logging(log_format, log_level)
        bulk = BulkFilter(settings, _Server(connection))
        tune_memory()
        connection.send(("done", None))
        while True:
            connection.send(_result_of(connection.recv(), bulk))


if __name__ == "__main__":
    main(int(sys.argv[1]))
