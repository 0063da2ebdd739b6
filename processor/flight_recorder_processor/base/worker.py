"""The child's end of a worker process. It acknowledges nothing itself, so it may be killed at any moment.

Both ends pickle over a socket pair. The server sends a set-up and then tasks. The worker answers each with
any number of `ask`, which wait for their replies, and last with `done` or `failed`.
"""

import logging
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from flight_recorder_processor.base.errors import RecorderError, Unavailable
from flight_recorder_processor.base.gc_tuning import tune_memory
from flight_recorder_processor.base.logs import start_logging

logger = logging.getLogger("flight_recorder_processor.base.worker")

AskServer = Callable[..., Any]
"""Has the server do what only it can. Raises Unavailable if that fails."""

_FAILED = "The recorder failed in a worker process; its log says why."


def _ask_server(connection: Connection, *arguments: object) -> Any:
    connection.send(("ask", arguments))
    has_worked, reply = connection.recv()
    if not has_worked:
        raise Unavailable("The server could not do its part.")
    return reply


def _result_of(task: Callable[[Any], object], state: object) -> tuple[str, object]:
    try:
        return "done", task(state)
    except RecorderError as error:
        return "failed", (error.http_status, str(error))
    except (EOFError, ConnectionError):
        raise
    except Exception:
        logger.exception("A worker's task failed.")
        return "failed", (Unavailable.http_status, _FAILED)


def main(descriptor: int) -> None:
    # A service manager signals every process. The server still needs this one for what is in flight.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        log_format, log_level, set_up = connection.recv()
        start_logging(log_format, log_level)
        how, state = _result_of(set_up, partial(_ask_server, connection))
        if how == "failed":
            connection.send((how, state))
            return
        tune_memory()
        connection.send(("done", None))
        while True:
            connection.send(_result_of(connection.recv(), state))


if __name__ == "__main__":
    # The first argument is its name, for `ps`.
    main(int(sys.argv[2]))
