"""The erasable tier in PostgreSQL, where a scrub must lock the table for as long as it takes to rewrite it.

Meanwhile new values go to a spare table, which the scrub empties last. A store from the first release has
no spare until its owner has opened it, and until then appends wait.
"""

from collections.abc import Mapping, Sequence

from flight_recorder_processor.store.postgres.database import (
    FencedDatabase,
    PooledDatabase,
    PostgresTransaction,
)
from flight_recorder_processor.store.postgres.schema import SPARE_ERASABLE
from flight_recorder_processor.store.tables.database import insert_rows, touch_tables
from flight_recorder_processor.store.tables.erasable import ErasableTable
from flight_recorder_processor.store.tables.records import NO_END, Log


class SharedErasableTable(ErasableTable):
    def __init__(self, writing: FencedDatabase, pooled: PooledDatabase, waiting: PooledDatabase) -> None:
        """Whatever may wait for a scrub uses `waiting`, and so takes no connection that an append needs."""
        super().__init__(waiting)
        self._writing, self._pooled, self._waiting = writing, pooled, waiting
        self._has_spare = False

    def add(self, log: Log, values: Mapping[int, bytes]) -> None:
        tables = self._tables()
        with self._writing.transaction() as transaction:
            rows = [(log.id, seq, data) for seq, data in values.items()]
            insert_rows(transaction, _free_table(transaction, tables), rows)

    def delete_unacknowledged(self, log: Log, size: int) -> None:
        # Only the log's writer may, so it goes through the session that holds the log's lock.
        self._delete(self._writing, log, [(size, NO_END)])

    def probe(self) -> None:
        tables = self._tables()
        with self._pooled.probing() as transaction:
            touch_tables(transaction, [_free_table(transaction, tables)], ())

    def scrub(self) -> None:
        self._waiting.scrub(*self._tables())

    def has_spare(self) -> bool:
        # Asked again until it is there, since another node may add it and use it.
        if not self._has_spare:
            self._has_spare = self._pooled.query("SELECT to_regclass(?) IS NOT NULL", [SPARE_ERASABLE])[0][0]
        return self._has_spare

    def _tables(self) -> list[str]:
        return ["erasable", *[SPARE_ERASABLE] * self.has_spare()]


def _free_table(transaction: PostgresTransaction, tables: Sequence[str]) -> str:
    """If none is, the first, to wait for."""
    return next((table for table in tables if transaction.lock_for_adding(table)), tables[0])
