"""Retention on a schedule. Even without one, it finishes what a crash interrupted."""

import logging

from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.times import DAY, utc_day
from flight_recorder_processor.retention.forgetting import finish_erasures, forget
from flight_recorder_processor.retention.pruning import finish_prunes, prune
from flight_recorder_processor.writing.recorder import Recorder

logger = logging.getLogger(__name__)


def jobs(recorder: Recorder) -> list[Job]:
    settings = recorder.config.retention

    def first_kept_day(days: int) -> str:
        return utc_day(recorder.writer.clock() - days * DAY)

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
                logger.warning("%s is not pruned until it has reached %s.", outcome["held_days"][0], waiting)

    return [
        Job("forgetting", forget_old_values, settings.every_seconds),
        Job("pruning", prune_old_days, settings.every_seconds),
    ]
