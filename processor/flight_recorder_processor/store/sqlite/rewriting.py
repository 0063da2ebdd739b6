"""Moves a table to fresh pages while it is being written to. VACUUM would hold up every write.

A deleted row is zeroed, but a copy of it can linger in the unused part of a page that is still in use.
Freeing all of the table's pages zeroes those too.
"""

import time
from collections.abc import Iterator

from flight_recorder_processor.store.tables.database import ROWS_PER_STATEMENT, Database

# Lets a waiting append have the file before the next step takes it.
_PAUSE_SECONDS = 0.001


def rewrite_table(database: Database, table: str, definition: str) -> None:
    """For a table with row ids, whose rows are never updated. After a crash, it starts again."""
    for step in _steps(database, table, definition):
        with database.transaction() as transaction:
            for statement in step:
                transaction.execute(statement)
        time.sleep(_PAUSE_SECONDS)


def _steps(database: Database, table: str, definition: str) -> Iterator[list[str]]:
    new, old = f"{table}_new", f"{table}_old"
    names = ", ".join(name for (name,) in database.query("SELECT name FROM pragma_table_info(?)", [table]))
    copy = f"INSERT OR IGNORE INTO {new} (rowid, {names}) SELECT rowid, {names} FROM {table} WHERE"
    drop_triggers = [f"DROP TRIGGER IF EXISTS {table}_{change}" for change in ("inserted", "deleted")]
    yield drop_triggers
    yield from _dropping(database, new)
    yield from _dropping(database, old)
    yield [
        definition.replace(table, new, 1),
        f"CREATE TRIGGER {table}_inserted AFTER INSERT ON {table} BEGIN {copy} rowid = new.rowid; END",
        f"CREATE TRIGGER {table}_deleted AFTER DELETE ON {table}"
        f" BEGIN DELETE FROM {new} WHERE rowid = old.rowid; END",
    ]
    yield from ([f"{copy} {rows}"] for rows in _stretches(database, table))
    yield [*drop_triggers, f"ALTER TABLE {table} RENAME TO {old}", f"ALTER TABLE {new} RENAME TO {table}"]
    yield from _dropping(database, old)


def _dropping(database: Database, table: str) -> Iterator[list[str]]:
    if database.query("SELECT 1 FROM sqlite_master WHERE name = ?", [table]):
        yield from ([f"DELETE FROM {table} WHERE {rows}"] for rows in _stretches(database, table))
        yield [f"DROP TABLE {table}"]


def _stretches(database: Database, table: str) -> Iterator[str]:
    """Conditions that together cover the rows that the table has now."""
    [(end,)] = database.query(f"SELECT max(rowid) FROM {table}")
    sql = f"SELECT rowid FROM {table} WHERE rowid > ? AND rowid <= ? ORDER BY rowid LIMIT ?"
    after = 0
    while rows := database.query(sql, [after, end, ROWS_PER_STATEMENT]):
        yield f"rowid > {after} AND rowid <= {rows[-1][0]}"
        after = rows[-1][0]
