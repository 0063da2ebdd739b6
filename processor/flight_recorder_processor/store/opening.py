"""Picks the store that the configuration names."""

from importlib.util import find_spec

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.base import Secret
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.store.sqlite.store import RECORDS_FILE, SqliteStore
from flight_recorder_processor.store.store import Store

MOVED_FILE = f"{RECORDS_FILE}.moved"


def open_store(config: Config, *, writable: bool = False, create: bool = False) -> Store:
    """Raises BadInput if there is no store and `create` is not set, or if it is foreign or newer.

    `writable` lets state and indexes be changed. Records are appended only through `Recorder`.
    """
    if config.store is None:
        if was_moved(config):
            raise BadInput(
                f"The log of {config.data} was moved to PostgreSQL. Give --store, or set `store` in "
                "the configuration."
            )
        return SqliteStore(config.data, writable=writable or create, create=create)
    url = postgres_url(config.store)
    refuse_local_log(config)
    return open_shared_store(url, create=create)


def was_moved(config: Config) -> bool:
    return (config.data / MOVED_FILE).exists() and not (config.data / RECORDS_FILE).exists()


def refuse_local_log(config: Config) -> None:
    """With a shared store, that folder's key and checkpoint would pass for those of a vanished log."""
    if (config.data / RECORDS_FILE).exists():
        raise BadInput(
            f"{config.data} holds a SQLite log, and a store is named as well. Name a node's folder or an "
            "empty one with --data, or move this log with `flight-recorder postgres move`."
        )


def open_shared_store(url: str, *, create: bool) -> Store:
    # The driver is an extra.
    from flight_recorder_processor.store.postgres.store import PostgresStore

    return PostgresStore(url, create=create)


def postgres_url(store: str | Secret | None) -> str:
    """Raises BadInput unless the setting names a PostgreSQL database and its driver is installed."""
    url = store.read() if isinstance(store, Secret) else store or ""
    if not url.startswith(("postgresql://", "postgres://")):
        raise BadInput(
            "--store, or `store` in the configuration, must be a postgresql:// URL. "
            "For SQLite, leave it out and name the folder with --data."
        )
    if not (find_spec("psycopg") and find_spec("psycopg_pool")):
        raise BadInput("PostgreSQL needs its driver: install otel-flight-recorder with the extra [postgres].")
    return url
