"""Connections to PostgreSQL: a pool for everything, but one fixed session for a log's writer."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool, PoolTimeout

from flight_recorder_processor.base.errors import BadInput, DamagedLog, LogInUse, Refused, Unavailable
from flight_recorder_processor.store.postgres.watchdog import SilenceWatch, Silent, WatchedConnection
from flight_recorder_processor.store.tables.database import PROBE_SECONDS, DatabaseReader, Row, touch_tables
from flight_recorder_processor.store.tables.records import Log

SCHEMA = "flight_recorder"
# The first half of our advisory locks' keys; the second is a log's id, or -1 for the schema.
LOCK_SPACE = int.from_bytes(b"FlRc")

_POOL_SIZE = 8
_WAIT_SECONDS = 3
_PROBE_WAIT_SECONDS = 0.5
_LOCK_SECONDS = 10
_SCRUB_LOCK_MILLISECONDS = 20
_SCRUB_RETRY_SECONDS = 0.25

# Both ends must notice a dead peer: the server to free the log's lock, the node to stop waiting.
_CONNECTION_DEFAULTS = {
    "application_name": "flight-recorder",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# Every query follows a key. A scan planned while a table was small would be kept until its next ANALYZE.
_SESSION = f"""
    SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET search_path = {SCHEMA}; SET jit = off; SET lock_timeout = '{_LOCK_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Server:
    """One database's address, and what its faults mean."""

    def __init__(self, url: str) -> None:
        given = _read_url(url)
        self.conninfo = make_conninfo(
            url, **{k: v for k, v in _CONNECTION_DEFAULTS.items() if k not in given}
        )
        port = f":{given['port']}" if "port" in given else ""
        self.location = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._watch = SilenceWatch(self.conninfo)

    def connect(self) -> WatchedConnection:
        self._watch.raise_if_silent()
        try:
            connection = WatchedConnection.connect(self.conninfo, autocommit=True)
        except errors.ConnectionTimeout:
            self._watch.found_silent()
            raise
        self.prepare_session(connection)
        return connection

    def prepare_session(self, connection: WatchedConnection) -> None:
        connection.when_slow = self._watch.probe
        connection.execute(_SESSION)

    @contextmanager
    def translated_errors(self) -> Iterator[None]:
        try:
            self._watch.raise_if_silent()
            yield
        except PoolTimeout as error:
            raise Unavailable(f"The store at {self.location} is down or busy.") from error
        except psycopg.Error as error:
            # Only the first line: the details after it quote the values of a row.
            reason = str(error).partition("\n")[0].removeprefix("connection failed: ").rstrip(".")
            if isinstance(error, errors.InsufficientPrivilege):
                raise Refused(
                    f"{self.location} refused: {reason}. `flight-recorder postgres setup` grants a "
                    "recorder's role what it needs; pruning takes the pruner's role."
                ) from error
            if isinstance(error, errors.LockNotAvailable):
                raise Unavailable(
                    f"The store at {self.location} is locked by another session. "
                    "`pg_locks` and `pg_stat_activity` show which."
                ) from error
            if isinstance(error, errors.UndefinedTable | errors.UndefinedColumn | errors.DataCorrupted):
                raise DamagedLog(f"The store at {self.location} is damaged: {reason}.") from error
            raise Unavailable(f"The store at {self.location} failed: {reason}.") from error


class _ConnectionLost(psycopg.OperationalError):
    pass


class PostgresTransaction:
    def __init__(self, connection: WatchedConnection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        return self._connection.execute(_for_driver(sql), parameters, prepare=False).rowcount

    def query(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        return self._connection.execute(_for_driver(sql), parameters, binary=True).fetchall()

    def lock_for_adding(self, table: str) -> bool:
        """False, at once, if that would mean waiting."""
        try:
            self.execute(f"SAVEPOINT adding; LOCK TABLE {table} IN ROW EXCLUSIVE MODE NOWAIT")
        except errors.LockNotAvailable:
            self.execute("ROLLBACK TO adding")
            return False
        return True

    def lock_without_queueing(self, table: str) -> None:
        """Appends queue behind a lock that waits for a reader such as pg_dump, so it waits in snatches."""
        # No append waits for this weaker lock, and autovacuum gives way to it.
        self.execute(f"SET LOCAL lock_timeout = '{_LOCK_SECONDS}s'")
        self.execute(f"LOCK TABLE {table} IN SHARE UPDATE EXCLUSIVE MODE")
        self.execute(f"SET LOCAL lock_timeout = {_SCRUB_LOCK_MILLISECONDS}")
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                with self._connection.transaction():
                    self.execute(f"LOCK TABLE {table}")
                return
            except errors.LockNotAvailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_SCRUB_RETRY_SECONDS)


class PooledDatabase:
    def __init__(self, server: Server, size: int = _POOL_SIZE) -> None:
        self._server = server
        self._pool: ConnectionPool[WatchedConnection] = ConnectionPool(
            server.conninfo,
            kwargs={"autocommit": True},
            connection_class=WatchedConnection,
            configure=server.prepare_session,
            min_size=0,
            max_size=size,
            timeout=_WAIT_SECONDS,
            # Short, so that the pool's back-off never outlasts an outage by much.
            reconnect_timeout=_WAIT_SECONDS,
            open=True,
        )
        self._in_doubt = False
        self._probing = threading.Lock()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._server.translated_errors():
            try:
                return self._query(sql, parameters)
            except _ConnectionLost:
                # After the database restarts, every idle connection is dead.
                self._pool.check()
                return self._query(sql, parameters)

    @contextmanager
    def transaction(self) -> Iterator[PostgresTransaction]:
        # A transaction cannot be repeated, so a query clears out dead connections first.
        self.query("SELECT 1")
        with (
            self._server.translated_errors(),
            self._pool.connection() as connection,
            connection.transaction(),
        ):
            yield PostgresTransaction(connection)

    @contextmanager
    def reading(self) -> Iterator[DatabaseReader]:
        with self.transaction() as transaction:
            transaction.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield DatabaseReader(transaction.query, self.contains)

    def contains(self, column: str) -> str:
        return f"position(? IN {column}) > 0"

    @contextmanager
    def probing(self) -> Iterator[PostgresTransaction]:
        with self.transaction() as transaction:
            transaction.execute(f"SET LOCAL lock_timeout = '{PROBE_SECONDS}s'")
            yield transaction

    def probe(self, *, written: Sequence[str] = (), read: Sequence[str] = ()) -> None:
        with self.probing() as transaction:
            touch_tables(transaction, written, read)

    def scrub(self, table: str, spare: str | None = None) -> None:
        """The rows of `spare` are moved to the table. It is locked last, and so only briefly."""
        # Unlike VACUUM FULL, this needs no ownership and spares no row for an older snapshot.
        with self.transaction() as transaction:
            transaction.lock_without_queueing(table)
            transaction.execute(f"CREATE TEMPORARY TABLE kept ON COMMIT DROP AS SELECT * FROM {table}")
            transaction.execute(f"TRUNCATE {table}")
            transaction.execute(f"INSERT INTO {table} SELECT * FROM kept")
            if spare:
                transaction.lock_without_queueing(spare)
                transaction.execute(f"INSERT INTO {table} SELECT * FROM {spare}")
                transaction.execute(f"TRUNCATE {spare}")

    def close(self) -> None:
        self._pool.close()

    def _query(self, sql: str, parameters: Sequence[object]) -> list[Row]:
        if self._in_doubt and not self._pool.get_stats()["pool_available"]:
            self._probe()
        try:
            with self._pool.connection() as connection:
                rows = connection.execute(_for_driver(sql), parameters, binary=True).fetchall()
        except PoolTimeout:
            self._in_doubt = True
            raise
        except psycopg.OperationalError as error:
            if not connection.closed or isinstance(error, Silent):
                raise
            self._in_doubt = True
            raise _ConnectionLost(str(error)) from error
        self._in_doubt = False
        return rows

    def _probe(self) -> None:
        """Raises while the database is down. The pool would make each caller wait, and hide the reason."""
        if not self._probing.acquire(timeout=_PROBE_WAIT_SECONDS):
            raise PoolTimeout
        try:
            if self._in_doubt:
                self._server.connect().close()
                self._in_doubt = False
        finally:
            self._probing.release()


class FencedDatabase:
    """Once a log is claimed, every transaction runs in the session that holds the log's lock.

    So a node that has lost the lock cannot write. Only `claim` reconnects, and after it the writer
    reads the log's head again.
    """

    def __init__(self, server: Server, pooled: PooledDatabase) -> None:
        self._server = server
        self._pooled = pooled
        self._session: WatchedConnection | None = None
        self._claimed: set[Log] = set()
        self._lock = threading.Lock()
        self.query, self.contains, self.scrub = pooled.query, pooled.contains, pooled.scrub
        self.reading, self.probe = pooled.reading, pooled.probe

    def claim(self, log: Log) -> None:
        with self._lock, self._server.translated_errors():
            if self._session is None or not _is_alive(self._session):
                self._session, self._claimed = self._server.connect(), set()
            if log in self._claimed:
                return
            sql = "SELECT pg_try_advisory_lock(%s::integer, %s::integer)"
            if self._session.execute(sql, [LOCK_SPACE, log.id]).fetchone() != (True,):
                if not self._claimed:
                    self._session.close()
                raise LogInUse(
                    f"Another process is writing the log {log.origin} in {self._server.location}. Each node "
                    "needs a data folder of its own. A node that died frees its log within 30 seconds."
                )
            self._claimed.add(log)

    def check_claim(self) -> None:
        with self._lock, self._server.translated_errors():
            if self._session:
                self._session.execute("")

    def transaction(self) -> AbstractContextManager[PostgresTransaction]:
        return self._pooled.transaction() if self._session is None else self._fenced_transaction()

    def close(self) -> None:
        if self._session:
            self._session.close()
        self._pooled.close()

    @contextmanager
    def _fenced_transaction(self) -> Iterator[PostgresTransaction]:
        with self._lock, self._server.translated_errors():
            assert self._session is not None
            with self._session.transaction():
                yield PostgresTransaction(self._session)


def _read_url(url: str) -> Mapping[str, object]:
    with suppress(psycopg.Error):
        given = conninfo_to_dict(url)
        # An unescaped "@" or "/" puts the rest of a password where it would be printed and looked up.
        if not any("@" in str(given.get(part, "")) for part in ("host", "port", "dbname")):
            return given
    # The driver's own message would quote the URL, password and all.
    raise BadInput(
        "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any special character of the password percent-encoded."
    )


def _is_alive(connection: WatchedConnection) -> bool:
    try:
        connection.execute("")
    except psycopg.Error:
        connection.close()
        return False
    return True


def _for_driver(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%s").encode()
