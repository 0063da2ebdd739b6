"""A store that several nodes share, each with a log of its own."""

from flight_recorder_processor.store.postgres.database import FencedDatabase, PooledDatabase, Server
from flight_recorder_processor.store.postgres.erasable import SharedErasableTable
from flight_recorder_processor.store.postgres.schema import prepare_schema
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.store.tables.state import StateTable

_ERASABLE_CONNECTIONS = 3


class PostgresStore(Store):
    shared = True

    def __init__(self, url: str, *, create: bool = False) -> None:
        server = Server(url)
        prepare_schema(server, create=create)
        self.location = server.location
        self._pooled = PooledDatabase(server)
        self._fenced = FencedDatabase(server, self._pooled)
        waiting = PooledDatabase(server, _ERASABLE_CONNECTIONS)
        super().__init__(records=self._fenced, index=self._pooled, erasable=waiting)
        self.erasable = self._erasable = SharedErasableTable(self._fenced, self._pooled, waiting)
        # Cursors and tokens need not queue behind appends.
        self.state = StateTable(self._pooled)

    def claim(self, log: Log) -> None:
        self._fenced.claim(log)

    def check_claim(self) -> None:
        self._fenced.check_claim()

    def weaknesses(self) -> list[str]:
        [(fsync, can_rewrite)] = self._pooled.query(
            "SELECT current_setting('fsync'), has_table_privilege('blocks', 'UPDATE, DELETE, TRUNCATE')"
        )
        findings = {
            "PostgreSQL runs with fsync off, so a power cut can lose acknowledged records.": fsync != "on",
            "This database role can change and delete records.": can_rewrite,
            "Appends wait for every erasure, until the owner runs `flight-recorder postgres setup` again.": (
                not self._erasable.has_spare()
            ),
        }
        return [finding for finding, holds in findings.items() if holds]
