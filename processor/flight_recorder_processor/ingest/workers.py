"""Runs each bulk task where it belongs: in a worker process, or in the server while there is none."""

import logging
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.errors import Unavailable, error_from_status
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ingest import metrics, worker
from flight_recorder_processor.ingest.bulk import BulkFilter, FilterSettings, Sink

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")

# With no `workers` setting, a recorder that gets less telemetry than this does not pay for a second process.
BULK_BYTES = 2 << 20
_START_AGAIN_SECONDS = 60


class WorkerDied(Unavailable):
    def __init__(self) -> None:
        super().__init__("The process that filtered this request ended. Send it again.")


class _Worker:
    def __init__(self, config: Config, settings: FilterSettings, sink: Sink) -> None:
        """Raises OSError or WorkerDied."""
        self._sink = sink
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())
        self.ask((config.log_format, config.log_level, settings))

    def ask(self, request: object) -> Any:
        """Serves the worker until it has a result. Raises what the task or an append did, or WorkerDied."""
        failure = None
        self._send(request)
        while True:
            match self._receive():
                case "append", (entries, part):
                    try:
                        duplicates = in_turn(self._sink.append)(worker.unpack(entries), part)
                    except Exception as error:
                        duplicates, failure = None, error
                    self._send(duplicates)
                case "count", counts:
                    self._sink.count(counts)
                case "failed", (status, message):
                    raise failure or error_from_status(status, message)
                case "done", result:
                    return result

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._connection.close()

    def _send(self, message: object) -> None:
        try:
            self._connection.send(message)
        except OSError:
            raise self._lost() from None

    def _receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, OSError):
            raise self._lost() from None

    def _lost(self) -> WorkerDied:
        self.stop()
        return WorkerDied()


class Workers:
    """Starts each when a task first needs it, and again after it has died."""

    def __init__(self, count: int | None, config: Config, settings: FilterSettings, sink: Sink) -> None:
        """With a `count` of None, there is one once much telemetry has come, if it can have a core."""
        self.count = int((os.cpu_count() or 1) > 1) if count is None else count
        self._bytes_to_come = BULK_BYTES if count is None else 0
        self._start = partial(_Worker, config, settings, sink)
        self._start_after = 0.0
        self._own, self._own_lock = BulkFilter(settings, sink), threading.Lock()
        self._running: set[_Worker] = set()
        # The last one used comes first: it remembers the latest traces, and the rest may never be needed.
        self._free: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(self.count):
            self._free.put(None)

    def run(self, task: Callable[[BulkFilter], _Result], size: int) -> _Result:
        """`size` is that of the task's input. Raises what the task does, or WorkerDied."""
        self._bytes_to_come = max(0, self._bytes_to_come - size)
        if self.count and not self._bytes_to_come:
            taken = self._free.get()
            try:
                if taken := self._alive(taken):
                    result: _Result = taken.ask(task)
                    return result
            finally:
                self._free.put(taken)
        with self._own_lock:
            return in_turn(task)(self._own)

    def close(self) -> None:
        self._start_after = float("inf")
        for each in self._running.copy():
            each.process.kill()
        # A task that is still running now fails, and gives its worker back.
        for taken in [self._free.get() for _ in range(self.count)]:
            if taken:
                taken.stop()
            self._free.put(None)

    def _alive(self, taken: _Worker | None) -> _Worker | None:
        """That worker or its replacement. None if none can be started."""
        if taken:
            if taken.process.poll() is None:
                return taken
            taken.stop()
            self._running.discard(taken)
            metrics.WORKER_DEATHS.inc()
            logger.warning("A worker ended with the code %d, and is replaced.", taken.process.returncode)
        if time.monotonic() < self._start_after:
            return None
        try:
            started = self._start()
        except (OSError, WorkerDied) as error:
            self._start_after = time.monotonic() + _START_AGAIN_SECONDS
            cause = error.strerror if isinstance(error, OSError) else "it ended"
            logger.warning("A worker could not be started (%s), so the server filters for now.", cause)
            return None
        self._running.add(started)
        logger.info("Started a worker to filter telemetry: pid %d.", started.process.pid)
        return started
