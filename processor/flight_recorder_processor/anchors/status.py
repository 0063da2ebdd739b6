"""How each anchor is doing, as the recorder last noted it. `verify` asks the anchors instead."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import msgspec

from flight_recorder_processor.base.errors import BadInput, DamagedLog
from flight_recorder_processor.base.text import counted
from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.ledger.findings import SignedCheckpoint
from flight_recorder_processor.ledger.notes import NoteError
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.keyring import Keyring

PEER = "peer"
PEER_SECONDS = 5

_WITNESSES = ("witness", PEER)
_NOTED = "anchors"
_GRACE_SECONDS = 60


class Noted(msgspec.Struct, frozen=True):
    """The stored outcome of the last submissions to one anchor."""

    type: str
    size: int = 0
    unix_nano: int = 0
    checkpoint: str = ""
    """With the cosignature, from a witness."""
    error: str = ""
    alarm: bool = False

    @property
    def is_alarm(self) -> bool:
        """A bucket or a timestamp authority compares nothing, so its refusal says nothing of the log."""
        return self.alarm and self.type in _WITNESSES


@dataclass(frozen=True)
class AnchorStatus:
    name: str
    type: str
    """witness, s3, timestamp, or peer for a node of the same store."""
    log: str
    state: Literal["ok", "behind", "down", "alarm"]
    detail: str
    anchored_size: int
    anchored_at: str | None
    lag_records: int
    lag_seconds: float
    """How long the oldest record that it has not seen has waited."""


def read_noted(store: Store, log: Log, name: str, anchor_type: str) -> Noted:
    return _decode(store.state.get(_NOTED, f"{log.origin} {name}")) or Noted(anchor_type)


def write_noted(store: Store, log: Log, name: str, noted: Noted) -> None:
    store.state.put(_NOTED, f"{log.origin} {name}", msgspec.json.encode(noted))


def cosigned_checkpoints(store: Store, log: Log) -> list[SignedCheckpoint]:
    """Our copy of the latest from each witness. Anyone who has the witness's key can check it."""
    claims = []
    for origin, _, noted in _all_noted(store):
        with suppress(NoteError):
            if origin == log.origin and noted.type in _WITNESSES:
                claims.append(SignedCheckpoint.parse(noted.checkpoint, "the store"))
    return claims


def anchor_statuses(config: Config, store: Store) -> list[AnchorStatus]:
    intervals = {anchor.label: anchor.every_seconds for anchor in config.anchors}
    found = {
        (log.origin, anchor.label): Noted(anchor.type)
        for log in _own_logs(config, store)
        for anchor in config.anchors
    }
    found |= {
        (origin, name): noted
        for origin, name, noted in _all_noted(store)
        if name in intervals or noted.type == PEER
    }
    return [
        status_of(store, Log.named(origin), name, noted, intervals.get(name, PEER_SECONDS))
        for (origin, name), noted in sorted(found.items())
    ]


def status_of(store: Store, log: Log, name: str, noted: Noted, every_seconds: float) -> AnchorStatus:
    lag_records = max(0, store.records.size(log) - noted.size)
    try:
        waiting = next(store.records.raw_records(log, noted.size), None)
        lag_seconds = (
            max(0, time.time_ns() - parse_record(*waiting).time_unix_nano) / SECOND if waiting else 0
        )
    except DamagedLog:  # `verify` reports it, and the anchor's state is still worth knowing
        lag_seconds = 0
    state: Literal["ok", "behind", "down", "alarm"] = "ok"
    if noted.error:
        state = "alarm" if noted.is_alarm else "down"
    elif lag_seconds > 2 * every_seconds + _GRACE_SECONDS:
        state = "behind"
    reach = f"It holds {counted(noted.size, 'record')}, and has yet to see {lag_records:,}."
    return AnchorStatus(
        name=name,
        type=noted.type,
        log=log.origin,
        state=state,
        detail=f"{noted.error.rstrip('.')}. {reach}" if noted.error else reach,
        anchored_size=noted.size,
        anchored_at=format_time(noted.unix_nano) if noted.unix_nano else None,
        lag_records=lag_records,
        lag_seconds=lag_seconds,
    )


def _own_logs(config: Config, store: Store) -> list[Log]:
    if not store.shared:
        return store.records.logs()
    with suppress(BadInput):
        if signer := Keyring(config.data).current():
            return [Log.named(signer.verifier.name)]
    return []


def _all_noted(store: Store) -> list[tuple[str, str, Noted]]:
    decoded = ((key.partition(" "), _decode(value)) for key, value in store.state.items(_NOTED).items())
    return [(origin, name, noted) for (origin, _, name), noted in decoded if noted]


def _decode(value: bytes | None) -> Noted | None:
    try:
        return msgspec.json.decode(value, type=Noted) if value else None
    except msgspec.MsgspecError:
        return None
