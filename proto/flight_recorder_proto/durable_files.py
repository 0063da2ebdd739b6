"""Making a new file's name durable."""

import os
from pathlib import Path


def sync_directory(path: Path) -> None:
    """A new name survives a power cut only once its directory is synced."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
