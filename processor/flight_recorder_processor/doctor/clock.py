"""Whether the recorder's clock has jumped, as far as the day seals show."""

import time
from collections.abc import Iterator

from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.doctor.check import Check
from flight_recorder_processor.ledger.day_names import date_of
from flight_recorder_processor.store.own_records import days_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store


def checks(config: Config, store: Store) -> Iterator[Check]:
    today = utc_day(time.time_ns())
    for log in store.records.logs():
        last = days_of(Snapshot.for_own_records(store, log), log)[-1]
        if last.believed_date > min(today, date_of(last.name)):
            yield Check(
                "clock",
                "warning",
                f"{log.origin} has records dated {last.believed_date}, and its clock has gone back since.",
                "Check the clock. Retention keeps the days since the jump until the clock has proved steady.",
            )
