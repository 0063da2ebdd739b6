"""Drops whole days of a log. Every step can be done again after a crash."""

from collections.abc import Sequence

from flight_recorder_processor.store.sqlite.store import SqliteStore
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.blocks import RecordBlock
from flight_recorder_processor.store.tables.database import ROWS_PER_STATEMENT, insert_rows, placeholders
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
        """A few at a time, since appends wait for each transaction."""
        database, after = self._store.records.database, b""
        sql = "SELECT key FROM claims WHERE key > ? AND log = ? AND seq < ? ORDER BY key LIMIT ?"
        while keys := [key for (key,) in database.query(sql, [after, self._log.id, end, ROWS_PER_STATEMENT])]:
            with database.transaction() as transaction:
                transaction.execute(f"DELETE FROM claims WHERE key IN {placeholders(len(keys))}", keys)
            after = keys[-1]

    def replace_postings(self, start: int, end: int, kept: Sequence[Posting]) -> None:
        """Replaces them in one transaction: the log cannot be opened without its structural records' rows."""
        with self._store.index.database.transaction() as transaction:
            sql = "DELETE FROM postings WHERE log = ? AND first_seq >= ? AND first_seq < ?"
            transaction.execute(sql, [self._log.id, start, end])
            insert_rows(transaction, "postings", kept)

    def scrub(self, *, shrink: bool) -> None:
        """Shrinking rewrites the files, which would hold up a running server's receipts.

        So would rewriting a shared store's records or index. Its own vacuum reclaims their rows.
        """
        store = self._store
        # Before shrinking too: only this drops the second copy that an interrupted scrub leaves.
        store.erasable.scrub()
        if isinstance(store, SqliteStore) and shrink:
            store.shrink()
        elif isinstance(store, SqliteStore):
            store.empty_write_ahead_logs()
