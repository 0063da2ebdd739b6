"""The lines that a call adds, where only its arguments show them."""

from flight_recorder_proto.lines.additions import added_lines
from flight_recorder_proto.lines.hashing import WITHHELD
from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.record_pb2 import Access, AddedLines
from flight_recorder_proto.tools.plans import PlannedWrite
from flight_recorder_proto.vocabulary.sensitivity import default_file_sensitivity

_MAX_EDITS = 200


def planned_lines(write: PlannedWrite, deadline: float) -> AddedLines | None:
    """None if the arguments do not hold the text, the file is a secret by its name, or the time is up."""
    if write.change == Access.CHANGE_REMOVE or default_file_sensitivity(write.name) == "secret":
        return None
    if write.edits:
        changes = [(encode_text(edit.old), encode_text(edit.new)) for edit in write.edits]
    elif write.content is not None:
        changes = [(b"", encode_text(write.content) if isinstance(write.content, str) else write.content)]
    else:
        return AddedLines() if write.change == Access.CHANGE_RENAME else None
    if len(changes) > _MAX_EDITS:
        return None
    # Whoever writes a whole file writes again all that was in it.
    found = AddedLines(maybe_older=write.is_whole and not write.edits)
    for old, new in changes:
        if (added := added_lines(old, new, deadline)) is None:
            return None
        # Text that replaces other text may begin or end in the middle of a line.
        is_at_edge = any(hunk.startswith(WITHHELD) or hunk.endswith(WITHHELD) for hunk in added.hunks)
        added.maybe_more = bool(old) and is_at_edge and not old.endswith(b"\n")
        found.MergeFrom(added)
    return found
