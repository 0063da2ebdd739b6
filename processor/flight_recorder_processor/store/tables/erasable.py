"""The erasable tier: at most one salted value beside each record."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from flight_recorder_processor.store.tables.database import (
    ROWS_PER_STATEMENT,
    Database,
    chunks,
    insert_rows,
    placeholders,
)
from flight_recorder_processor.store.tables.records import NO_END, Log


class ErasableTable:
    def __init__(self, database: Database) -> None:
        self.database = database

    def add(self, log: Log, values: Mapping[int, bytes]) -> None:
        with self.database.transaction() as transaction:
            insert_rows(transaction, "erasable", [(log.id, seq, data) for seq, data in values.items()])

    def get(self, log: Log, seqs: Sequence[int]) -> dict[int, bytes]:
        values: dict[int, bytes] = {}
        for chunk in chunks(seqs):
            sql = f"SELECT seq, data FROM {self._all_values()} WHERE log = ? AND seq IN "
            sql += placeholders(len(chunk))
            values.update(self.database.query(sql, [log.id, *chunk]))
        return values

    def scan(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[tuple[int, bytes]]:
        sql = f"SELECT seq, data FROM {self._all_values()} WHERE log = ? AND seq >= ? AND seq < ?"
        sql += " ORDER BY seq LIMIT ?"
        while rows := self.database.query(sql, [log.id, start, end, ROWS_PER_STATEMENT]):
            yield from rows
            start = rows[-1][0] + 1

    def delete_range(self, log: Log, start: int, end: int = NO_END) -> int:
        return self.delete_ranges(log, [(start, end)])

    def delete_ranges(self, log: Log, ranges: Sequence[tuple[int, int]]) -> int:
        """The bytes may linger in the database's files until `scrub`."""
        return self._delete(self.database, log, ranges)

    def delete_unacknowledged(self, log: Log, size: int) -> None:
        """Those that a failed write left beyond the log's end."""
        self._delete(self.database, log, [(size, NO_END)])

    def _delete(self, database: Database, log: Log, ranges: Sequence[tuple[int, int]]) -> int:
        """A few values at a time, since appends may wait for each transaction."""
        seqs = (seq for start, end in ranges for seq in self._seqs(log, start, end))
        deleted = 0
        while some := list(islice(seqs, ROWS_PER_STATEMENT)):
            tables = self._tables()
            with database.transaction() as transaction:
                for table in tables:
                    sql = f"DELETE FROM {table} WHERE log = ? AND seq IN {placeholders(len(some))}"
                    deleted += transaction.execute(sql, [log.id, *some])
        return deleted

    def scrub(self) -> None:
        self.database.scrub("erasable")

    def probe(self) -> None:
        """Raises unless `add` would succeed."""
        self.database.probe(written=["erasable"])

    def _tables(self) -> list[str]:
        return ["erasable"]

    def _all_values(self) -> str:
        return f"({' UNION ALL '.join(f'SELECT * FROM {table}' for table in self._tables())}) AS kept"

    def _seqs(self, log: Log, start: int, end: int) -> Iterator[int]:
        if end - start <= ROWS_PER_STATEMENT:
            return iter(range(start, end))
        return (seq for seq, _ in self.scan(log, start, end))
