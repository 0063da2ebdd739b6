"""Opens a log for writing."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flight_recorder_processor.anchors.witness_client import refuse_to_fork
from flight_recorder_processor.base.errors import BadInput, DamagedLog, RecorderError
from flight_recorder_processor.base.files import locked_folder
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.store.digest_keys import load_digest_key
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.sqlite.store import RECORDS_FILE
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_processor.writing.writer import Clock, Writer, start_log


@contextmanager
def open_recorder(
    config: Config,
    *,
    create: bool = True,
    clock: Clock = time.time_ns,
    summarising_seconds: float = math.inf,
    defers_upgrade: bool = False,
) -> Iterator[Recorder]:
    """Becomes the log's writer, and signs and indexes the log on the way out. Raises LogInUse.

    What is not summarised in `summarising_seconds` is left to the next writer; queries cover it.
    With `defers_upgrade`, an earlier release's index is left for the writer's jobs to rebuild.
    """
    keyring = Keyring(config.data)
    with (
        locked_folder(config.data, create=create),
        _open_store_beside(keyring, config, create=create) as store,
    ):
        log, is_new = _own_log(config, store, keyring)
        store.claim(log)
        refuse_to_fork(config, store, log)
        digest_key = load_digest_key(config, store, create=is_new)
        if is_new:
            start_log(store, keyring.prepare(log.origin).verifier, digest_key.id, clock)
        writer = Writer(
            store, log, keyring, keep_erasable=config.erasable, clock=clock, defers_upgrade=defers_upgrade
        )
        if writer.digest_key_id != digest_key.id:
            raise BadInput(
                f"This log was written with digest key {writer.digest_key_id}, but the key found is "
                f"{digest_key.id}. Restore the right one: digests under two keys never match."
            )
        writer.checkpoint()
        recorder = Recorder(config, store, writer, digest_key)
        try:
            yield recorder
        finally:
            writer.indexer.abandon_rebuild()
            # The records are durable already, and the next writer signs and indexes what this one could not.
            with suppress(RecorderError):
                writer.checkpoint()
                writer.indexer.catch_up()
                signed = writer.size
                raising_summariser(recorder).catch_up(seconds=summarising_seconds)
                if writer.size > signed:
                    writer.checkpoint()


def _open_store_beside(keyring: Keyring, config: Config, *, create: bool) -> Store:
    # A key without its store is a log that was deleted. Starting afresh would hide that.
    signer = keyring.current()
    if signer and not config.store and not (config.data / RECORDS_FILE).exists():
        raise _missing_log(signer.verifier.name, str(config.data))
    return open_store(config, writable=True, create=create)


def _own_log(config: Config, store: Store, keyring: Keyring) -> tuple[Log, bool]:
    """The log that this data folder writes, and whether it has yet to be started."""
    logs = {log.origin: log for log in store.records.logs()}
    current = keyring.current()
    signer = current or keyring.pending()
    if signer and signer.verifier.name in logs:
        log = logs[signer.verifier.name]
        if config.origin not in (None, log.origin):
            raise BadInput(f"origin is set to {config.origin}, but {config.data} writes {log.origin}.")
        return log, False
    if current:
        raise _missing_log(current.verifier.name, store.location)
    if config.origin in logs:
        return logs[config.origin], False
    if logs and not store.shared:
        return next(iter(logs.values())), False
    return Log.named(config.origin or f"flight-recorder/{secrets.token_hex(8)}"), True


def _missing_log(origin: str, location: str) -> DamagedLog:
    return DamagedLog(
        f"The data folder has the signing key of {origin}, but that log is missing from {location}. "
        "If it is in PostgreSQL, give --store. Otherwise restore it from a backup, "
        "or start a new log in another folder with --data."
    )
