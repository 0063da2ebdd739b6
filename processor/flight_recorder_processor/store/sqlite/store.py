"""The default store: three SQLite files in the data folder.

Indexes have a file of their own so that writing them never delays a receipt, and erasable values
so that erasing them can rewrite their whole file.
"""

from collections.abc import Iterator
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.store.sqlite.database import SqliteDatabase
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.database import Row
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.store.tables.schema import ERASABLE_TABLES, INDEX_TABLES, RECORD_TABLES
from flight_recorder_proto.durable_files import sync_directory

RECORDS_FILE, INDEX_FILE, ERASABLE_FILE = "records.db", "index.db", "erasable.db"


class SqliteStore(Store):
    shared = False

    def __init__(self, folder: Path, *, writable: bool, create: bool = False) -> None:
        if not create and not (folder / RECORDS_FILE).exists():
            raise BadInput(
                f"There is no log in {folder}. Name the right folder with --data, "
                "or start a log there with `flight-recorder serve`."
            )
        self.location = str(folder)
        records = SqliteDatabase(folder / RECORDS_FILE, RECORD_TABLES, writable=writable)
        index = SqliteDatabase(folder / INDEX_FILE, INDEX_TABLES, writable=writable, durable=False)
        erasable = SqliteDatabase(folder / ERASABLE_FILE, ERASABLE_TABLES, writable=writable)
        super().__init__(records, index, erasable)
        # In this order, a copy's index is never ahead of its records, nor its records of their values.
        self._files = {INDEX_FILE: index, RECORDS_FILE: records, ERASABLE_FILE: erasable}

    def claim(self, log: Log) -> None:
        """The lock on the data folder, which every writer takes first, already covers this."""

    def rows(self, table: str) -> Iterator[Row]:
        file = {"segments": INDEX_FILE, "postings": INDEX_FILE, "erasable": ERASABLE_FILE}.get(table)
        return self._files[file or RECORDS_FILE].stream(f"SELECT * FROM {table}")

    def shrink(self) -> None:
        for database in self._files.values():
            database.shrink()

    def empty_write_ahead_logs(self) -> None:
        for database in self._files.values():
            database.empty_write_ahead_log()

    def copy_to(self, folder: Path) -> None:
        for name, database in self._files.items():
            database.copy_to(folder / name)
        sync_directory(folder)
