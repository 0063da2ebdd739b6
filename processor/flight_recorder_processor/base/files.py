"""The data folder: its lock, and private, durable file writes."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, LogInUse
from flight_recorder_proto.durable_files import sync_directory


def make_private_directory(path: Path) -> None:
    if path.is_dir():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    sync_directory(path.parent)


def write_private_file(path: Path, content: bytes) -> None:
    """Replaces `path` in one step with a 0600 file that survives a power cut."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        rename_durably(Path(temporary), path)
    except BaseException:
        Path(temporary).unlink(missing_ok=True)
        raise


def rename_durably(source: Path, target: Path) -> None:
    source.replace(target)
    sync_directory(target.parent)


@contextmanager
def locked_folder(folder: Path, *, create: bool) -> Iterator[None]:
    try:
        if create:
            make_private_directory(folder)
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise BadInput(f"The data folder {folder} cannot be opened: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LogInUse(
                f"Another flight-recorder process is writing to {folder}. "
                "Stop it, or give this one its own folder with --data."
            ) from None
        yield
    finally:
        os.close(descriptor)
