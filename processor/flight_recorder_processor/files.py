"""Private, durable file writes."""

import os
import tempfile
from pathlib import Path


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


def sync_directory(path: Path) -> None:
    """A new name is durable only once its directory is."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
