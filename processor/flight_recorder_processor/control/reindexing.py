"""Rebuilds the index, even one so damaged that the log cannot be opened with it."""

from flight_recorder_processor.base.files import locked_folder
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.control.asking import running_server
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.sqlite.database import SqliteDatabase
from flight_recorder_processor.store.sqlite.store import INDEX_FILE, RECORDS_FILE
from flight_recorder_processor.store.tables.schema import RECORD_TABLES
from flight_recorder_processor.writing.keyring import Keyring, choose_log


def reindex(config: Config) -> int:
    """Returns how many records are indexed."""
    has_store = config.store or (config.data / RECORDS_FILE).exists()
    if has_store and not running_server(config.data):
        with locked_folder(config.data, create=False):
            _discard_index(config)
    with writer_for(config) as operate:
        return int(operate("rebuild-indexes")["records"])


def _discard_index(config: Config) -> None:
    if config.store:
        with open_store(config, writable=True) as store:
            log = choose_log(store.records.logs(), Keyring(config.data), None)
            store.claim(log)
            store.index.clear(log)
        return
    # This refuses a foreign or newer store, which must be left as it is.
    SqliteDatabase(config.data / RECORDS_FILE, RECORD_TABLES, writable=False).close()
    for suffix in ("", "-wal", "-shm"):
        (config.data / f"{INDEX_FILE}{suffix}").unlink(missing_ok=True)
