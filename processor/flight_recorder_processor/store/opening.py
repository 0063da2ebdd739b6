"""Picks the store that the configuration names."""

from flight_recorder_processor.config import Config
from flight_recorder_processor.store.sqlite import SqliteStore
from flight_recorder_processor.store.store import Store


def open_store(config: Config, *, writable: bool = False, create: bool = False) -> Store:
    """Raises BadInput if there is no store and `create` is not set, or if it is foreign or newer.

    `writable` lets state and indexes be changed. Records are appended only through `Recorder`.
    """
    return SqliteStore(config.data, writable=writable or create, create=create)
