"""Once there is telemetry enough for workers, runs are summarised and judged in a process of their own.

Summarisers can work side by side, as several nodes' do. Only the findings have to go through the writer.
"""

import operator
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.supervision import Worker
from flight_recorder_processor.base.worker import AskServer
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.findings.raising import Raising, raising_summariser, summariser_for
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.writing.recorder import Recorder

# One step may have to read again every run that a prune has touched.
_SILENCE_SECONDS = 1800


@contextmanager
def summarising(recorder: Recorder, wants_worker: Callable[[], bool]) -> Iterator[Job]:
    config, own = recorder.config, raising_summariser(recorder).job()
    set_up = partial(_set_up, config, recorder.writer.log.origin)
    logs = config.log_format, config.log_level
    worker = Worker("summary", set_up, recorder.writer.append, logs, _SILENCE_SECONDS)

    def step() -> object:
        return worker.run(operator.call) if wants_worker() and worker.is_ready() else own.step()

    with closing(worker):
        yield replace(own, step=step)


def _set_up(config: Config, origin: str, append: AskServer) -> Callable[[], object]:
    store = open_store(config, writable=True)
    return summariser_for(Raising(config, store, origin, append, time.time_ns)).job().step
