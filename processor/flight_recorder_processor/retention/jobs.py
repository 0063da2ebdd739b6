"""Retention on a schedule. Even without one, it finishes what a crash interrupted."""

import logging
from itertools import pairwise

from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.times import DAY, parse_time, utc_day
from flight_recorder_processor.ledger.day_names import date_of, days_between
from flight_recorder_processor.retention.forgetting import finish_erasures, forget
from flight_recorder_processor.retention.pruning import finish_prunes, prune
from flight_recorder_processor.store.own_records import days_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.writing.recorder import Recorder

logger = logging.getLogger(__name__)


def jobs(recorder: Recorder) -> list[Job]:
    settings = recorder.config.retention

    def first_kept_day(days: int) -> str:
        return utc_day(_steady_time(recorder) - days * DAY)

    def forget_old_values() -> None:
        finish_erasures(recorder)
        if settings.forget_after_days is not None:
            before = first_kept_day(settings.forget_after_days)
            if erased := forget(recorder, "before", before)["erased"]:
                logger.info("Erased %d values from before %s.", erased, before)

    def prune_old_days() -> None:
        finish_prunes(recorder)
        if settings.prune_after_days is not None:
            outcome = prune(recorder, first_kept_day(settings.prune_after_days))
            if outcome["days"]:
                logger.info("Pruned %s to %s.", outcome["days"][0], outcome["days"][-1])
            if outcome["held_days"]:
                waiting = ", ".join(outcome["held_by"])
                logger.warning(
                    "%s is not pruned until it has reached %s; see `flight-recorder destinations`.",
                    outcome["held_days"][0],
                    waiting,
                )

    return [
        Job("forgetting", forget_old_values, settings.every_seconds),
        Job("pruning", prune_old_days, settings.every_seconds),
    ]


def _steady_time(recorder: Recorder) -> int:
    """The clock's time, unless it skipped days less than a day ago: it may be wrong, and go back."""
    writer = recorder.writer
    writer.checkpoint()
    days = days_of(Snapshot(recorder.store), writer.log)
    # The clock may have jumped since the last seal.
    now = min(writer.clock(), parse_time(date_of(days[-1].name), 0) + DAY - 1)
    for earlier, later in pairwise(days):
        if days_between(earlier.name, later.name) > 1 and abs(now - later.opened) < DAY:
            logger.warning(
                "The log goes from %s straight to %s. In case the clock is wrong, retention waits a day.",
                *(date_of(day.name) for day in (earlier, later)),
            )
            return min(now, parse_time(date_of(earlier.name), 0) + DAY)
    return now
