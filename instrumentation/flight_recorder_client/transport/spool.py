"""The folder where payloads wait for the recorder: one file for each, already masked."""

import errno
import os
import time
from pathlib import Path
from typing import Literal

from flight_recorder_client.base.harmless import own_work
from flight_recorder_proto.durable_files import sync_directory

Kind = Literal["facts", "event"]

MAX_SPOOL_BYTES = 256 << 20
BLOCK_BYTES = 4096
RECOUNT_SECONDS = 5.0

# By folder: when it was measured, and its size since. Measuring at every write would be quadratic.
_usage: dict[Path, tuple[float, int]] = {}


def write_spool(folder: Path, kind: Kind, payload: bytes, *, durable: bool = True) -> Path:
    """Raises OSError, also when the spool is full: what is already there is never given up."""
    with own_work:
        _make_folder(folder)
        _reserve(folder, len(payload))
        path = folder / f"{time.time_ns():020d}-{os.urandom(6).hex()}.{kind}"
        partial = path.with_suffix(".partial")
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(payload)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            partial.rename(path)
        except OSError:
            partial.unlink(missing_ok=True)
            raise
        if durable:
            sync_directory(folder)
        return path


def list_spool(folder: Path) -> list[Path]:
    """What waits to be sent, oldest first."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith((".facts", ".event"))]
    except OSError:
        return []


def set_aside(path: Path) -> None:
    """Keeps a file that the recorder will never take, out of the way of the others."""
    path.rename(path.with_name(path.name + ".rejected"))


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_directory(folder.parent)


def _reserve(folder: Path, size: int) -> None:
    measured, used = _usage.get(folder, (-RECOUNT_SECONDS, 0))
    if time.monotonic() - measured >= RECOUNT_SECONDS:
        measured, used = time.monotonic(), sum(map(_size_on_disk, folder.iterdir()))
    fits = used + size <= MAX_SPOOL_BYTES
    _usage[folder] = measured, used + (max(size, BLOCK_BYTES) if fits else 0)
    if not fits:
        raise OSError(errno.ENOSPC, f"the spool is full ({MAX_SPOOL_BYTES >> 20} MiB)")


def _size_on_disk(path: Path) -> int:
    try:
        return max(path.stat().st_size, BLOCK_BYTES)
    except FileNotFoundError:
        return 0
