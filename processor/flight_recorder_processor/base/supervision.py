"""The server's end of a worker process: starts it, gives it tasks, and replaces it when it has died."""

import logging
import math
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Generic, TypeVar

from prometheus_client import Counter

from flight_recorder_processor.base import worker
from flight_recorder_processor.base.errors import RecorderError, Unavailable, error_from_status
from flight_recorder_processor.base.logs import LogFormat, LogLevel
from flight_recorder_processor.base.metrics import REGISTRY

logger = logging.getLogger(__name__)

_State = TypeVar("_State")
_Result = TypeVar("_Result")

_DEATHS = Counter(
    "flight_recorder_worker_deaths", "Worker processes that ended and were replaced.", registry=REGISTRY
)
_START_AGAIN_SECONDS = 60


class WorkerDied(Unavailable):
    def __init__(self) -> None:
        super().__init__("A worker process ended in the middle of this. Try again.")


class Worker(Generic[_State]):
    """For one thread at a time, apart from `close`. The set-up, the tasks and their results must pickle."""

    def __init__(
        self,
        name: str,
        set_up: Callable[[worker.AskServer], _State],
        answer: Callable[..., object],
        logs: tuple[LogFormat, LogLevel],
        silence_seconds: int,
    ) -> None:
        """`set_up` runs in each new process. `answer` runs here, for what that process asks.

        A process that keeps the server waiting for `silence_seconds` is taken to hang, and is killed.
        """
        self._silence_seconds = silence_seconds
        self._name, self._set_up, self._answer, self._logs = name, set_up, answer, logs
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._start_after = 0.0

    def is_ready(self) -> bool:
        """Starts the process if none runs. False if that cannot be done just now."""
        if self._process and self._process.poll() is None:
            return True
        if time.monotonic() < self._start_after:
            return False
        if self._process:
            _DEATHS.inc()
            logger.warning("The %s worker ended with the code %d.", self._name, self._process.returncode)
        try:
            if not (process := self._start()):
                return False
            self._exchange((*self._logs, self._set_up))
        except (OSError, RecorderError) as error:
            self._stop()
            self._process = None
            self._start_after = max(self._start_after, time.monotonic() + _START_AGAIN_SECONDS)
            logger.warning(
                "The %s worker could not be started, so the server stands in: %s", self._name, error
            )
            return False
        logger.info("Started a %s worker: pid %d.", self._name, process.pid)
        return True

    def run(self, task: Callable[[_State], _Result]) -> _Result:
        """Once it `is_ready`. Raises what the task or `answer` did, or WorkerDied."""
        result: _Result = self._exchange(task)
        return result

    def close(self) -> None:
        """A task that is under way fails."""
        with self._starting:
            self._start_after = math.inf
            self._stop()

    def _start(self) -> subprocess.Popen[bytes] | None:
        ours, theirs = socket.socketpair()
        with self._starting, ours, theirs:
            if self._start_after == math.inf:
                return None
            # `Connection` needs a blocking socket, and a large task can hang in the sending too.
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", self._silence_seconds, 0))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, self._name, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(_import_folders())},
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())
            return self._process

    def _stop(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()

    def _exchange(self, message: object) -> Any:
        failure = None
        while True:
            try:
                self._connection.send(message)
                kind, content = self._connection.recv()
            except (EOFError, OSError) as error:
                if isinstance(error, BlockingIOError):
                    logger.error(
                        "The %s worker was silent for %d s, and is killed.", self._name, self._silence_seconds
                    )
                self._stop()
                raise WorkerDied from None
            if kind == "done":
                return content
            if kind == "failed":
                raise failure or error_from_status(*content)
            try:
                message = True, self._answer(*content)
            except Exception as error:
                message, failure = (False, None), error


def _import_folders() -> list[str]:
    """Without the current folder, which `python -m` puts first. A worker would run its sitecustomize.py."""
    is_first_needed = sys.flags.safe_path or Path(sys.path[0]) == Path(worker.__file__).parents[2]
    return sys.path if is_first_needed else sys.path[1:]
