"""Picks the store that the configuration names."""

from importlib.util import find_spec

from flight_recorder_processor.config import Config
from flight_recorder_processor.errors import BadInput
from flight_recorder_processor.settings import Secret
from flight_recorder_processor.store.sqlite import SqliteStore
from flight_recorder_processor.store.store import Store


def open_store(config: Config, *, writable: bool = False, create: bool = False) -> Store:
    """Raises BadInput if there is no store and `create` is not set, or if it is foreign or newer.

    `writable` lets state and indexes be changed. Records are appended only through `Recorder`.
    """
    if config.store is None:
        return SqliteStore(config.data, writable=writable or create, create=create)
    url = postgres_url(config.store)
    from flight_recorder_processor.store.postgres import PostgresStore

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
