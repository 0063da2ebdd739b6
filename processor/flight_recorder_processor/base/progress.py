"""Tells the recorder's log how long work on many records is going."""

import logging
import time

from flight_recorder_processor.base.text import counted

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 5


class ProgressLog:
    """Logs the start at once, then a line every few seconds, and the end."""

    def __init__(self, work: str, records: int, remark: str = "") -> None:
        self._work, self._records = work, records
        self._began = self._reported = time.monotonic()
        logger.info(
            "%s: started, with %s to do.%s", work, counted(records, "record"), remark and f" {remark}"
        )

    def report(self, records_left: int) -> None:
        if time.monotonic() - self._reported >= _REPORT_SECONDS:
            self._reported = time.monotonic()
            logger.info(
                "%s: %s of %s to go.", self._work, f"{records_left:,}", counted(self._records, "record")
            )

    def finish(self) -> None:
        logger.info("%s: finished after %.1f s.", self._work, time.monotonic() - self._began)
