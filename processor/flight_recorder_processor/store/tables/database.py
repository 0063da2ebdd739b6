"""What a store needs of a database. SQL is written once, with `?` for parameters."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain
from typing import Any, NamedTuple, Protocol, TypeVar

from flight_recorder_processor.base.errors import BadInput

Row = tuple[Any, ...]
Item = TypeVar("Item")

# One statement for many rows: a driver gives up the interpreter lock on every statement it runs.
ROWS_PER_STATEMENT = 500
PROBE_SECONDS = 1.5


class NoSharedStore(BadInput):
    """The database answers, but holds no store of any version."""


class Transaction(Protocol):
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Returns how many rows changed."""


class DatabaseReader(NamedTuple):
    """The reading half of a database."""

    query: Callable[[str, Sequence[object]], list[Row]]
    contains: Callable[[str], str]


class Database(Protocol):
    """Safe to share between threads. Every fault is raised as Unavailable or DamagedLog."""

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]: ...

    def reading(self) -> AbstractContextManager[DatabaseReader]:
        """All of its queries see the database as the first one did. It holds up no writer."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commits on a normal exit, and rolls back on an exception."""

    def contains(self, column: str) -> str:
        """An SQL condition: the bytes in `column` hold those of one parameter."""

    def probe(self, *, written: Sequence[str] = (), read: Sequence[str] = ()) -> None:
        """Raises unless these tables can be written and read within PROBE_SECONDS. It changes nothing."""

    def scrub(self, table: str) -> None:
        """Leaves nothing of the table's deleted rows in its files."""

    def close(self) -> None: ...


def chunks(items: Sequence[Item], size: int = ROWS_PER_STATEMENT) -> Iterator[Sequence[Item]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


def placeholders(count: int) -> str:
    return "(" + ",".join("?" * count) + ")"


def touch_tables(transaction: Transaction, written: Sequence[str], read: Sequence[str]) -> None:
    """Takes the locks, and needs the rights, of adding to some tables and reading others."""
    for table in written:
        transaction.execute(f"INSERT INTO {table} SELECT * FROM {table} WHERE 1 = 0")
    for table in read:
        transaction.execute(f"SELECT 1 FROM {table} WHERE 1 = 0")


def insert_rows(transaction: Transaction, table: str, rows: Sequence[Row], suffix: str = "") -> int:
    """Returns how many rows went in."""
    inserted = 0
    for chunk in chunks(rows):
        values = ",".join([placeholders(len(chunk[0]))] * len(chunk))
        parameters = [*chain.from_iterable(chunk)]
        inserted += transaction.execute(f"INSERT INTO {table} VALUES {values} {suffix}", parameters)
    return inserted
