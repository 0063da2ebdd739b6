"""Finds files and rows that the recorder cannot have written. SQLite lets an editor store any type."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.store.sqlite.database import ForeignFile, SqliteDatabase
from flight_recorder_processor.store.sqlite.store import ERASABLE_FILE, INDEX_FILE, RECORDS_FILE
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.database import Database
from flight_recorder_processor.store.tables.records import NO_END

_FITS = {
    "TEXT": "typeof({0}) = 'text'",
    "BLOB": "typeof({0}) = 'blob'",
    "NUMBER": f"typeof({{0}}) = 'integer' AND {{0}} >= 0 AND {{0}} < {NO_END}",
}
# A block without a position is named by the gap that it leaves.
_FIRST_GAP = (
    "(SELECT coalesce(min(first_seq + count), 0) FROM blocks AS a WHERE typeof(first_seq) = 'integer'"
    f" AND first_seq BETWEEN 0 AND {NO_END}"
    " AND NOT EXISTS (SELECT 1 FROM blocks WHERE log = a.log AND first_seq = a.first_seq + a.count))"
)
_FIRST_RECORD = {
    "blocks": f"CASE WHEN {_FITS['NUMBER'].format('first_seq')} THEN first_seq ELSE {_FIRST_GAP} END",
    "segments": "first_seq",
    "postings": "first_seq",
    "erasable": "seq",
}


class Misfit(NamedTuple):
    """A row with a value of a type that the recorder never writes there."""

    table: str
    seq: int | None
    """The first record that such a row concerns, if it says."""


def foreign_files(folder: Path) -> list[str]:
    """Those of a store's files that are empty, or are not of a store at all."""
    foreign = []
    for name in (RECORDS_FILE, INDEX_FILE, ERASABLE_FILE):
        try:
            SqliteDatabase(folder / name, (), writable=False).close()
        except ForeignFile:
            foreign.append(name)
        except DamagedLog:
            continue
    return foreign


def find_misfits(store: Store, tables: Iterable[str]) -> Iterator[Misfit]:
    """At most one for each table. Code that reads a table without any can rely on its columns' types."""
    if store.shared:
        return
    index = store.index.database
    elsewhere = {"segments": index, "postings": index, "erasable": store.erasable.database}
    for table in tables:
        if misfit := _first_misfit(elsewhere.get(table, store.records.database), table):
            yield misfit


def _first_misfit(database: Database, table: str) -> Misfit | None:
    columns = database.query("SELECT name, type FROM pragma_table_info(?)", [table])
    fits = [
        _FITS.get(kind, _FITS["NUMBER"]).format('"' + name.replace('"', '""') + '"') for name, kind in columns
    ]
    first = _FIRST_RECORD.get(table, "NULL")
    [(count, seq)] = database.query(
        f"SELECT count(*), min({first}) FROM {table} WHERE NOT ({' AND '.join(fits) or 'TRUE'})"
    )
    return Misfit(table, seq if isinstance(seq, int) and 0 <= seq < NO_END else None) if count else None
