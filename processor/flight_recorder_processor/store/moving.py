"""Moves a SQLite log into a shared store, byte for byte."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from flight_recorder_processor.base.errors import BadInput, DamagedLog
from flight_recorder_processor.base.files import locked_folder, rename_durably
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.store.digest_keys import load_digest_key, share_digest_key
from flight_recorder_processor.store.opening import MOVED_FILE, open_shared_store, postgres_url, was_moved
from flight_recorder_processor.store.sqlite.store import ERASABLE_FILE, INDEX_FILE, RECORDS_FILE, SqliteStore
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.database import Row, insert_rows
from flight_recorder_processor.store.tables.records import Log

_ROWS_PER_INSERT = 100


@dataclass(frozen=True)
class Moved:
    """What a move into a shared store copied."""

    log: str
    records: int
    store: str
    kept_as_they_were: list[str]
    """State that the shared store already had under the same name, such as a token."""


def move_to_shared_store(config: Config) -> Moved:
    """Can be run again after an interruption. Afterwards the data folder is that log's node."""
    url = postgres_url(config.store)
    with locked_folder(config.data, create=False):
        if was_moved(config):
            _delete_files(config.data)
            raise BadInput(f"The log of {config.data} has been moved already.")
        with (
            SqliteStore(config.data, writable=True) as source,
            open_shared_store(url, create=True) as target,
        ):
            logs = source.records.logs()
            if len(logs) != 1:
                raise BadInput(f"{config.data} holds no log to move.")
            target.claim(logs[0])
            _share_digest_key(config, source, target)
            if logs[0] not in target.records.logs():
                _copy_log(source, target)
            _compare(source, target, logs[0])
            moved = Moved(
                logs[0].origin, source.records.size(logs[0]), target.location, _copy_state(source, target)
            )
            # The write-ahead log must be folded in before the file changes its name.
            source.shrink()
        # Served again, the old store would fork the log; and `forget` could not reach its erasable values.
        rename_durably(config.data / RECORDS_FILE, config.data / MOVED_FILE)
        _delete_files(config.data)
    return moved


def _delete_files(folder: Path) -> None:
    for name in (RECORDS_FILE, INDEX_FILE, ERASABLE_FILE):
        for suffix in ("", "-wal", "-shm"):
            (folder / f"{name}{suffix}").unlink(missing_ok=True)


def _share_digest_key(config: Config, source: Store, target: Store) -> None:
    if not config.digest_key_file and not share_digest_key(target, load_digest_key(config, source)):
        raise BadInput(
            f"{target.location} has another digest key than this log, so their pseudonyms and conversations "
            "would not match. Move the log before any node starts there, or use another database."
        )


def _copy_log(source: SqliteStore, target: Store) -> None:
    with target.records.database.transaction() as transaction:
        for table in ("logs", "blocks", "nodes", "checkpoints", "erasable", "segments", "postings", "claims"):
            # Where another node holds a dedupe key already, its event stays the one that answers.
            suffix = "ON CONFLICT DO NOTHING" if table == "claims" else ""
            for rows in _batches(source.rows(table)):
                insert_rows(transaction, table, rows, suffix)


def _copy_state(source: SqliteStore, target: Store) -> list[str]:
    return [
        f"{namespace}: {key.decode()}"
        for namespace, key, value in source.rows("state")
        if not target.state.swap(namespace, key.decode(), None, value)
        and target.state.get(namespace, key.decode()) != value
    ]


def _compare(source: Store, target: Store, log: Log) -> None:
    copies = target.records.blocks(log)
    for block in source.records.blocks(log):
        if next(copies, None) != block:
            raise DamagedLog(
                f"{target.location} holds {log.origin}, but differs at record {block.first_seq}. "
                "The data folder was left as it was.",
                block.first_seq,
            )


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while batch := list(islice(rows, _ROWS_PER_INSERT)):
        yield batch
