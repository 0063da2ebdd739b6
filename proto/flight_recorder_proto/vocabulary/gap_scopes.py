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
# `Access.unhashed` of the entry that stands for any of the files in a folder.
WHOLE_FOLDER = "a folder"

# The details of gaps that close once a tool span or a fact of the same run reports a call.
CALLS_IN_MESSAGES = "only the model's messages show its tool calls"
NO_MESSAGES = "the model's messages were not sent, and no span shows a tool call"

BESIDES_THE_SERVER = "what the MCP client did besides using this server"
"""The detail of a gap that closes once the client's hooks report on the same run."""
