"""An application that answers a session's hooks says so, and installed hooks leave its calls to it."""

import os
from contextlib import suppress
from pathlib import Path


def take(state: Path, run_id: str) -> Path:
    """Returns the file to remove afterwards."""
    file = _file(state, run_id)
    with suppress(OSError):
        file.write_text(str(os.getpid()))
    return file


def is_taken_by_another(state: Path, run_id: str) -> bool:
    with suppress(OSError, ValueError):
        pid = int(_file(state, run_id).read_text())
        os.kill(pid, 0)
        return pid != os.getpid()
    return False


def _file(state: Path, run_id: str) -> Path:
    return state / "sessions" / f"{run_id}.answerer"
