"""The erasable tier: at most one salted value beside each record."""

from collections.abc import Iterator, Mapping, Sequence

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
            sql = f"SELECT seq, data FROM erasable WHERE log = ? AND seq IN {placeholders(len(chunk))}"
            values.update(self.database.query(sql, [log.id, *chunk]))
        return values

    def scan(self, log: Log, start: int = 0, end: int = NO_END) -> Iterator[tuple[int, bytes]]:
        sql = "SELECT seq, data FROM erasable WHERE log = ? AND seq >= ? AND seq < ? ORDER BY seq LIMIT ?"
        while rows := self.database.query(sql, [log.id, start, end, ROWS_PER_STATEMENT]):
            yield from rows
            start = rows[-1][0] + 1

    def delete_range(self, log: Log, start: int, end: int = NO_END) -> int:
        """The bytes may linger in the database's files until `scrub`."""
        with self.database.transaction() as transaction:
            sql = "DELETE FROM erasable WHERE log = ? AND seq >= ? AND seq < ?"
            return transaction.execute(sql, [log.id, start, end])

    def delete_ranges(self, log: Log, ranges: Sequence[tuple[int, int]]) -> None:
        for chunk in chunks(ranges):
            with self.database.transaction() as transaction:
                for start, end in chunk:
                    sql = "DELETE FROM erasable WHERE log = ? AND seq >= ? AND seq < ?"
                    transaction.execute(sql, [log.id, start, end])

    def scrub(self) -> None:
        self.database.scrub("erasable")
