"""How each destination is doing, for `destinations`, `doctor` and the console."""

import shlex
import time
from dataclasses import dataclass
from typing import Literal

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.base.times import SECOND, format_time
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.export.forwarding.cursors import Cursor, positions
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import parse_record
from flight_recorder_processor.store.tables.records import Log

State = Literal["failing", "set_aside", "behind", "up_to_date"]


@dataclass(frozen=True)
class RefusedRange:
    first_seq: int
    last_seq: int
    refused: int
    reason: str
    time: str


@dataclass(frozen=True)
class DestinationStatus:
    name: str
    log: str
    state: State
    """The worst that applies."""
    cursor: int
    """The first seq that has not been delivered."""
    lag_records: int
    lag_seconds: float
    """The age of that record."""
    error: str | None
    """Why the cursor is on hold."""
    failing_since: str | None
    set_aside: list[RefusedRange]

    @property
    def set_aside_count(self) -> int:
        return sum(entry.refused for entry in self.set_aside)

    def advice(self, *, with_log: bool) -> str:
        """What to do about the records that were set aside."""
        command = "flight-recorder destinations"
        which = shlex.join([self.name, "--log", self.log] if with_log else [self.name])
        return (
            f"Once it would take them, run `{command} replay {which} --from {self.set_aside[0].first_seq}`. "
            f"To give them up, and let `prune` drop them, run `{command} dismiss {which}`."
        )


def destination_statuses(config: Config, store: Store) -> list[DestinationStatus]:
    """One for each destination and log. They count every owner's records."""
    return [
        _status(store, log, name, position)
        for log in store.records.logs()
        for name, position in positions(config, store, log).items()
    ]


def lag_seconds(store: Store, log: Log, position: int) -> float:
    for seq, raw in store.records.raw_records(log, position):
        return round(max(0, time.time_ns() - parse_record(seq, raw).time_unix_nano) / SECOND, 3)
    return 0


def _status(store: Store, log: Log, name: str, position: int) -> DestinationStatus:
    cursor = Cursor(store, log, name)
    failure = cursor.failure()
    try:
        lag, damage = lag_seconds(store, log, position), None
    except DamagedLog as error:
        lag, damage = 0, str(error)
    reason = failure.reason if failure else damage
    waiting = max(0, store.records.size(log) - position)
    set_aside = [RefusedRange(*entry[:4], format_time(entry.time_unix_nano)) for entry in cursor.set_aside()]
    return DestinationStatus(
        name=name,
        log=log.origin,
        state="failing" if reason else "set_aside" if set_aside else "behind" if waiting else "up_to_date",
        cursor=position,
        lag_records=waiting,
        lag_seconds=lag,
        error=reason,
        failing_since=format_time(failure.since_unix_nano) if failure else None,
        set_aside=set_aside,
    )
