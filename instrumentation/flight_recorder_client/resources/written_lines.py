"""Adds to a write the hashes of the lines that it added."""

import os
import stat
import time

from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.config.current import configuration
from flight_recorder_client.resources.descriptors import descriptor_of
from flight_recorder_client.resources.file_hashes import entry_status
from flight_recorder_proto.lines.additions import added_lines, call_deadline
from flight_recorder_proto.lines.hashing import MAX_TEXT_BYTES
from flight_recorder_proto.lines.planned import planned_lines
from flight_recorder_proto.record_pb2 import SENSITIVITY_SECRET, Access
from flight_recorder_proto.tools.plans import PlannedWrite


def gets_line_hashes(write: Access) -> bool:
    is_wanted = configuration().settings.line_hashes and write.sensitivity != SENSITIVITY_SECRET
    return is_wanted and write.change != Access.CHANGE_REMOVE


def read_content(path: str) -> bytes | None:
    """Empty if there is no such file. None if it is no regular file, is too large or cannot be read."""
    status = entry_status(path)
    if status is None:
        return b""
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_TEXT_BYTES:
        return None
    try:
        with own_work, descriptor_of(path, status) as descriptor:
            return os.pread(descriptor, status.st_size, 0)
    except OSError:
        return None


class LineHasher:
    """Hashes the added lines of one call's writes, within that call's time limit."""

    def __init__(self) -> None:
        self._deadline = call_deadline()

    def content_of(self, write: Access, path: str) -> bytes | None:
        """What a file holds now, if its write is to get hashes."""
        is_due = write.sha256 and gets_line_hashes(write) and time.thread_time() < self._deadline
        return read_content(path) if is_due else None

    @harmless
    def compare(self, write: Access, path: str, before: bytes | None, *, is_exact: bool = True) -> None:
        """`before` is None if the earlier content is unknown."""
        after = self.content_of(write, path)
        if after is not None and (lines := added_lines(before, after, self._deadline)) is not None:
            lines.maybe_older |= not is_exact
            write.lines.CopyFrom(lines)

    @harmless
    def add_planned(self, write: Access, planned: PlannedWrite) -> None:
        if gets_line_hashes(write) and (lines := planned_lines(planned, self._deadline)) is not None:
            write.lines.CopyFrom(lines)
