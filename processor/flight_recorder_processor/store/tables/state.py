"""Small durable values that are not records, such as cursors, tokens and what a witness has seen."""

from flight_recorder_processor.store.tables.database import Database


class StateTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, namespace: str, key: str) -> bytes | None:
        sql = "SELECT value FROM state WHERE namespace = ? AND key = ?"
        rows = self._database.query(sql, [namespace, key.encode()])
        return rows[0][0] if rows else None

    def items(self, namespace: str) -> dict[str, bytes]:
        rows = self._database.query(
            "SELECT key, value FROM state WHERE namespace = ? ORDER BY key", [namespace]
        )
        return {key.decode(errors="replace"): value for key, value in rows}

    def put(self, namespace: str, key: str, value: bytes) -> None:
        self._change(
            "INSERT INTO state VALUES (?, ?, ?)"
            " ON CONFLICT (namespace, key) DO UPDATE SET value = excluded.value",
            [namespace, key.encode(), value],
        )

    def swap(self, namespace: str, key: str, expected: bytes | None, value: bytes) -> bool:
        """Stores `value` only if the present one is `expected`, in one atomic step. None means absent."""
        if expected is None:
            sql = "INSERT INTO state VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
            return self._change(sql, [namespace, key.encode(), value])
        sql = "UPDATE state SET value = ? WHERE namespace = ? AND key = ? AND value = ?"
        return self._change(sql, [value, namespace, key.encode(), expected])

    def delete(self, namespace: str, key: str) -> bool:
        return self._change("DELETE FROM state WHERE namespace = ? AND key = ?", [namespace, key.encode()])

    def _change(self, sql: str, parameters: list[object]) -> bool:
        with self._database.transaction() as transaction:
            return transaction.execute(sql, parameters) > 0
