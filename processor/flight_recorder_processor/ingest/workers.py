"""Runs each bulk task where it belongs: in a worker process, or in the server while there is none."""

import os
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.supervision import Worker
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ingest.bulk import BulkFilter, FilterSettings, Sink
from flight_recorder_processor.ingest.handover import pass_to_sink, set_up_filter

_Result = TypeVar("_Result")

# With no `workers` setting, a recorder that gets less telemetry than this does not pay for more processes.
BULK_BYTES = 2 << 20
# Far longer than decoding the largest request takes.
SILENCE_SECONDS = 120


class Workers:
    def __init__(self, count: int | None, config: Config, settings: FilterSettings, sink: Sink) -> None:
        """With a `count` of None, there is one once much telemetry has come, if it can have a core."""
        self.count = int((os.cpu_count() or 1) > 1) if count is None else count
        self.are_in_use = False
        self._bytes_to_come = BULK_BYTES if count is None else 0
        self._own, self._own_lock = BulkFilter(settings, sink), threading.Lock()
        ends, logs = (
            (partial(set_up_filter, settings), partial(pass_to_sink, sink)),
            (config.log_format, config.log_level),
        )
        self._all = [Worker("filter", *ends, logs, SILENCE_SECONDS) for _ in range(self.count)]
        # The last one used comes first: it remembers the latest traces, and the rest may never be started.
        self._free: queue.LifoQueue[Worker[BulkFilter]] = queue.LifoQueue()
        for worker in self._all:
            self._free.put(worker)

    def run(self, task: Callable[[BulkFilter], _Result], size: int) -> _Result:
        """`size` is that of the task's input. Raises what the task does, or WorkerDied."""
        self._bytes_to_come = max(0, self._bytes_to_come - size)
        if self.count and not self._bytes_to_come:
            self.are_in_use, worker = True, self._free.get()
            try:
                if worker.is_ready():
                    return worker.run(task)
            finally:
                self._free.put(worker)
        with self._own_lock:
            return in_turn(task)(self._own)

    def close(self) -> None:
        for worker in self._all:
            worker.close()
