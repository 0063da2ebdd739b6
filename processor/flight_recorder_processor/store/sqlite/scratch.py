"""A database for one thread and one task. SQLite keeps it in memory, or in a nameless file if it grows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.store.tables.database import DatabaseReader, Row


class ScratchDatabase:
    def __init__(self, tables: Sequence[str]) -> None:
        self._connection = sqlite3.connect("")
        self._connection.execute("PRAGMA cache_size = -32000")
        for table in tables:
            self.execute(table.format(bytes="BLOB", clustered="WITHOUT ROWID"))

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._run(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        return self._run(sql, parameters).rowcount

    @contextmanager
    def transaction(self) -> Iterator["ScratchDatabase"]:
        with self._connection:
            yield self

    @contextmanager
    def reading(self) -> Iterator[DatabaseReader]:
        yield DatabaseReader(self.query, self.contains)

    def contains(self, column: str) -> str:
        return f"instr({column}, ?) > 0"

    def probe(self, *, written: Sequence[str] = (), read: Sequence[str] = ()) -> None:
        """Nobody else can lock it."""

    def scrub(self, table: str) -> None:
        """Nothing of it outlives `close`."""

    def close(self) -> None:
        self._connection.close()

    def _run(self, sql: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, parameters)
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"A temporary file failed: {error}. Set TMPDIR to a folder with room."
            ) from error
