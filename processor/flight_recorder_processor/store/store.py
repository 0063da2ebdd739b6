"""The store interface."""

from abc import ABC, abstractmethod
from typing import Self

from flight_recorder_processor.store.tables.database import Database
from flight_recorder_processor.store.tables.erasable import ErasableTable
from flight_recorder_processor.store.tables.index import IndexTables
from flight_recorder_processor.store.tables.records import Log, RecordTables
from flight_recorder_processor.store.tables.state import StateTable
from flight_recorder_processor.store.tables.summaries import SummaryTable
from flight_recorder_processor.store.tables.tree import StoredTree


class Store(ABC):
    shared: bool
    """Whether several nodes keep their logs here."""
    location: str
    """For messages; it holds no password."""

    def __init__(self, records: Database, index: Database, erasable: Database) -> None:
        self.records = RecordTables(records)
        self.state = StateTable(records)
        self.index = IndexTables(index)
        self.summaries = SummaryTable(index)
        self.erasable = ErasableTable(erasable)

    def tree(self, log: Log) -> StoredTree:
        return StoredTree(self.records, log)

    @abstractmethod
    def claim(self, log: Log) -> None:
        """Makes this store object the log's only writer until it is closed. Raises LogInUse."""

    def check_claim(self) -> None:  # noqa: B027
        """Raises Unavailable if the claim was lost. Claiming again is then needed."""

    def weaknesses(self) -> list[str]:
        """What is weaker about this store's set-up than it could be."""
        return []

    def close(self) -> None:
        for tables in (self.erasable, self.index, self.records):
            tables.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
