"""Drops whole days of a log. Every step can be done again after a crash."""

from collections.abc import Sequence

from flight_recorder_processor.store.sqlite.database import SqliteDatabase
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.blocks import RecordBlock
from flight_recorder_processor.store.tables.database import insert_rows
from flight_recorder_processor.store.tables.index import Posting
from flight_recorder_processor.store.tables.records import Log


class Pruning:
    """The deletions that carry out a prune."""

    def __init__(self, store: Store, log: Log) -> None:
        self._store = store
        self._log = log

    def check_permission(self) -> None:
        """Raises Refused if this connection may not prune."""
        with self._store.records.database.transaction() as transaction:
            transaction.execute("UPDATE blocks SET pruned = 1 WHERE 1 = 0")
            transaction.execute("DELETE FROM claims WHERE 1 = 0")

    def keep_only_hashes(self, blocks: Sequence[RecordBlock]) -> None:
        rows = [(block.without_records().data, self._log.id, block.first_seq) for block in blocks]
        with self._store.records.database.transaction() as transaction:
            for row in rows:
                transaction.execute(
                    "UPDATE blocks SET pruned = 1, data = ? WHERE log = ? AND first_seq = ?", row
                )

    def drop_claims(self, end: int) -> None:
        with self._store.records.database.transaction() as transaction:
            transaction.execute("DELETE FROM claims WHERE log = ? AND seq < ?", [self._log.id, end])

    def replace_postings(self, start: int, end: int, kept: Sequence[Posting]) -> None:
        """Replaces them in one transaction: the log cannot be opened without its structural records' rows."""
        with self._store.index.database.transaction() as transaction:
            sql = "DELETE FROM postings WHERE log = ? AND first_seq >= ? AND first_seq < ?"
            transaction.execute(sql, [self._log.id, start, end])
            insert_rows(transaction, "postings", kept)

    def scrub(self, *, shrink: bool) -> None:
        """Shrinking rewrites the files, which would hold up a running server's receipts."""
        store = self._store
        for database, table in ((store.records.database, "blocks"), (store.index.database, "postings")):
            if isinstance(database, SqliteDatabase) and not shrink:
                database.empty_write_ahead_log()
            # No role of ours may empty a shared store's blocks: its own vacuum reclaims them.
            elif not (store.shared and table == "blocks"):
                database.scrub(table)
        store.erasable.scrub()
