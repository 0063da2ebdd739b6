"""What a gap could hide."""

from typing import NamedTuple

from flight_recorder_proto.record_pb2 import Gap


class GapScope(NamedTuple):
    """See `Gap.Scope` in record.proto."""

    kind: Gap.Scope = Gap.SCOPE_ANYTHING
    within: str = ""
    folder: str = ""


ANYTHING = GapScope()
# The detail of the gap that `git show` leaves. It can hide reads only.
GIT_HISTORY = "files from git's history"
# The details of the gaps that a limit of the kernel causes. `doctor` looks for them.
LOST_EVENTS = "more file events than could be followed"
TOO_MANY_FOLDERS = "too many folders to watch"


CALLS_IN_MESSAGES = "only the model's messages show its tool calls"
"""The detail of a gap that closes once a record of the same run reports a call."""
