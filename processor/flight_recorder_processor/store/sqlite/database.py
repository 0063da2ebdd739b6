"""One SQLite file, in write-ahead-log mode: one writing connection, and as many readers as are needed."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, DamagedLog, Unavailable
from flight_recorder_processor.base.files import rename_durably
from flight_recorder_processor.store.sqlite.rewriting import rewrite_table
from flight_recorder_processor.store.tables.database import PROBE_SECONDS, DatabaseReader, Row, touch_tables
from flight_recorder_processor.store.tables.schema import STORE_VERSION

APPLICATION_ID = int.from_bytes(b"FlRc")

_BUSY_SECONDS = 10
_RETRY_SECONDS = 0.02
_IDLE_READERS = 8
_INDEX_CACHE_KIBIBYTES = 16_384
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}


class ForeignFile(BadInput):
    """It is not a file of any version's store."""


class _SqliteTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        return self._connection.execute(sql, parameters).rowcount


class SqliteDatabase:
    def __init__(self, path: Path, tables: Sequence[str], *, writable: bool, durable: bool = True) -> None:
        """A file that is missing is created if `writable`, and otherwise reads as empty."""
        self._path = path
        self._tables = [table.format(bytes="BLOB", clustered="WITHOUT ROWID") for table in tables]
        self._writable = writable
        self._durable = durable
        self._readers: list[sqlite3.Connection] = []
        self._writer: sqlite3.Connection | None = None
        self._write_lock = threading.Lock()
        with self._translated_errors():
            if path.exists():
                self._check_format()
            elif writable:
                self._create()

    def query(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self._translated_errors():
            connection = self._take_reader()
            try:
                return connection.execute(sql, parameters).fetchall()
            finally:
                self._return_reader(connection)

    @contextmanager
    def reading(self) -> Iterator[DatabaseReader]:
        with self._translated_errors():
            connection = self._take_reader()
            try:
                connection.execute("BEGIN")
                yield DatabaseReader(
                    lambda sql, values: connection.execute(sql, values).fetchall(), self.contains
                )
            finally:
                connection.rollback()
                self._return_reader(connection)

    def stream(self, sql: str) -> Iterator[Row]:
        with self._translated_errors(), closing(self._connect_reader()) as connection:
            yield from connection.execute(sql)

    @contextmanager
    def transaction(self) -> Iterator[_SqliteTransaction]:
        with self._writing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield _SqliteTransaction(connection)
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    def contains(self, column: str) -> str:
        return f"instr({column}, ?) > 0"

    def probe(self, *, written: Sequence[str] = (), read: Sequence[str] = ()) -> None:
        for table in read:
            self.query(f"SELECT 1 FROM {table} WHERE 1 = 0")
        if written:
            with self._writing(PROBE_SECONDS) as connection:
                connection.execute("BEGIN IMMEDIATE")
                try:
                    touch_tables(_SqliteTransaction(connection), written, ())
                finally:
                    connection.rollback()

    def scrub(self, table: str) -> None:
        [definition] = [each for each in self._tables if each.startswith(f"CREATE TABLE {table} ")]
        rewrite_table(self, table, definition)
        self.empty_write_ahead_log()

    def shrink(self) -> None:
        """Rewrites the whole file, which scrubs it too. Every write waits meanwhile."""
        with self._writing() as connection:
            connection.execute("VACUUM")
        self.empty_write_ahead_log()

    def empty_write_ahead_log(self) -> None:
        """Deleted rows are zeroed in the file itself, so this removes their last copies."""
        deadline = time.monotonic() + _BUSY_SECONDS
        # SQLite's own wait for a reader, such as a backup, would hold up every write.
        while not self._try_to_empty_write_ahead_log():
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Another process is reading {self._path}, so it cannot be scrubbed. Try again."
                )
            time.sleep(_RETRY_SECONDS)

    def copy_to(self, target: Path) -> None:
        """Writes a consistent copy, even while another process appends."""
        target.touch(mode=0o600)
        with (
            self._translated_errors(),
            closing(self._connect_reader()) as source,
            closing(sqlite3.connect(target)) as copy,
        ):
            source.backup(copy)

    def close(self) -> None:
        while self._readers:
            self._readers.pop().close()
        with self._write_lock:
            if self._writer:
                self._writer.close()
                self._writer = None

    def _try_to_empty_write_ahead_log(self) -> bool:
        with self._writing() as connection, _waiting(connection, 0):
            return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    @contextmanager
    def _writing(self, patience: float | None = None) -> Iterator[sqlite3.Connection]:
        # Whoever has our own lock may only be slow, and is given longer than another process.
        if not self._write_lock.acquire(timeout=-1 if patience is None else 2 * patience):
            raise Unavailable(f"The store at {self._path} failed: database is locked.")
        try:
            with self._translated_errors():
                self._writer = self._writer or self._connect_writer()
                with nullcontext() if patience is None else _waiting(self._writer, patience):
                    yield self._writer
        finally:
            self._write_lock.release()

    def _connect_writer(self) -> sqlite3.Connection:
        connection = self._connect("mode=rw" if self._writable else "mode=ro")
        # NORMAL can lose the last commits in a power cut, but never leaves the file inconsistent.
        connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")
        # On macOS, a plain fsync stops at the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")
        if not self._durable:
            # An index's new rows fall all over it, and each page would be read again for every segment.
            connection.execute(f"PRAGMA cache_size = -{_INDEX_CACHE_KIBIBYTES}")
        return connection

    def _connect(self, options: str) -> sqlite3.Connection:
        uri = f"{self._path.absolute().as_uri()}?{options}"
        return sqlite3.connect(
            uri, timeout=_BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )

    def _take_reader(self) -> sqlite3.Connection:
        try:
            return self._readers.pop()
        except IndexError:
            return self._connect_reader()

    def _return_reader(self, connection: sqlite3.Connection) -> None:
        if len(self._readers) < _IDLE_READERS:
            self._readers.append(connection)
        else:
            connection.close()

    def _connect_reader(self) -> sqlite3.Connection:
        if not self._writable and not self._path.exists():
            connection = sqlite3.connect(":memory:", check_same_thread=False)
            connection.executescript(";".join(self._tables))
            return connection
        if os.access(self._path.parent, os.W_OK) or (self._has("wal") and self._has("shm")):
            return self._connect("mode=ro")
        # Evidence is often read from a write-protected copy, where SQLite cannot make its side files.
        if not self._has("wal"):
            return self._connect("immutable=1")
        # Exclusive mode indexes the write-ahead log in memory. With no -shm, there is no writer to lock out.
        connection = self._connect("mode=ro&vfs=unix-none")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return connection

    def _has(self, side_file: str) -> bool:
        return Path(f"{self._path}-{side_file}").exists()

    def _create(self) -> None:
        # Built under another name, so that a crash never leaves a file without its tables.
        draft = self._path.with_suffix(".draft")
        for leftover in (draft, Path(f"{self._path}-wal"), Path(f"{self._path}-shm")):
            leftover.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(
                f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {STORE_VERSION};"
                f"{';'.join(self._tables)}; COMMIT; PRAGMA journal_mode = WAL"
            )
        rename_durably(draft, self._path)

    def _check_format(self) -> None:
        # Without a write-ahead log the file is whole, and can be read without making side files beside it.
        connection = self._connect_reader() if self._has("wal") else self._connect("immutable=1")
        with closing(connection):
            application_id, version = _read_header(connection)
        if application_id != APPLICATION_ID:
            raise ForeignFile(
                f"{self._path} is not a Flight Recorder store, and was left untouched. "
                "Give --data another folder, or restore this one from a backup."
            )
        if version > STORE_VERSION:
            raise BadInput(
                f"{self._path} has store format {version}, and this version reads up to {STORE_VERSION}. "
                "It was left untouched. Upgrade otel-flight-recorder to open it."
            )

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) in _DAMAGE:
                raise DamagedLog(f"{self._path} is damaged: {error}.") from error
            raise Unavailable(f"The store at {self._path} failed: {error}.") from error


@contextmanager
def _waiting(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    """Sets how long to wait for another process's lock."""
    connection.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")
    try:
        yield
    finally:
        connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")


def _read_header(connection: sqlite3.Connection) -> tuple[int, int]:
    try:
        application_id = connection.execute("PRAGMA application_id").fetchone()[0]
        return application_id, connection.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            return 0, 0
        raise
