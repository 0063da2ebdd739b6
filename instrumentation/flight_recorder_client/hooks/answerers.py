"""An application that answers a session's hooks says so, and installed hooks leave its calls to it.

It holds a lock on a file, which ends with its process. A process id could pass to another program.
"""

import fcntl
from contextlib import ExitStack, suppress
from pathlib import Path


def take(state: Path, run_id: str, until: ExitStack) -> None:
    """Where this fails, both record the calls."""
    with suppress(OSError):
        fcntl.flock(until.enter_context(_file(state, run_id).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        until.callback(_file(state, run_id).unlink, missing_ok=True)


def is_taken(state: Path, run_id: str) -> bool:
    try:
        with _file(state, run_id).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _file(state: Path, run_id: str) -> Path:
    return state / "sessions" / f"{run_id}.answerer"
