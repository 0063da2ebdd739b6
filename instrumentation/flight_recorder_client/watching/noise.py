"""What a process opens that is no file of the project: installed packages, caches, and our own files."""

import os
from functools import lru_cache

from flight_recorder_client.config.current import configuration

_NOISE_NAMES = frozenset(
    {"node_modules", "site-packages", "dist-packages", "bower_components", ".pnpm-store", ".npm"}
    | {".cache", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".gradle"}
    | {".next", ".turbo", ".parcel-cache", ".terraform"}
)
_NOISE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_RECORDER_FILES = ("records.db", "erasable.db")
_HOOKS_FOLDER = "/flight-recorder/hooks"
MARKERS = frozenset({*_NOISE_MARKERS, *_RECORDER_FILES})
"""The names of the files by which a folder is known to be either."""


def is_noise_folder(folder: str) -> bool:
    """A virtual environment, installed packages or a tool's cache."""
    name = os.path.basename(folder)
    if name == "__pycache__":  # its files stand for their sources
        return False
    return name in _NOISE_NAMES or any(os.access(f"{folder}/{each}", os.F_OK) for each in _NOISE_MARKERS)


def is_our_folder(folder: str) -> bool:
    """The spool, the hooks' state, or a recorder's data."""
    is_spool = folder == _real(str(configuration().settings.spool))
    is_state = folder.endswith(_HOOKS_FOLDER)
    return is_spool or is_state or all(os.access(f"{folder}/{each}", os.F_OK) for each in _RECORDER_FILES)


@lru_cache(maxsize=4)
def _real(path: str) -> str:
    return os.path.realpath(path)
