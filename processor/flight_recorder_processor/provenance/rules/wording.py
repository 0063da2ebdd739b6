"""How grave each rule is, and what it means."""

from flight_recorder_processor.provenance.runs.changes import Change

SEVERITIES = {
    "suspect": "high",
    "secret_exposure": "high",
    "rule_of_two": "medium",
    "unapproved": "medium",
    "no_intent": "medium",
    "external": "low",
    "incomplete": "low",
}

MEANINGS = {
    "suspect": "was reached by a suspect source",
    "secret_exposure": "acted after seeing external content and reading a secret",
    "rule_of_two": "acted on external input with access to private data",
    "unapproved": "acted with no recorded approval",
    "no_intent": "wrote with no recorded intent",
    "external": "acted after reading external content",
    "incomplete": "acted with gaps in the record of what it read",
}
"""Each follows the name of a run."""

# One more rule is about a commit, so only `check` has it.
CHECK_SEVERITIES = SEVERITIES | {"unverified_trailer": "medium"}
CHECK_MEANINGS = MEANINGS | {
    "unverified_trailer": "is named in the commit message, but no record ties it to the commit"
}


def action_words(change: Change | None) -> str:
    """Such as `write_file notes.md`, `commit 1a2b3c4d5e6f` or `shell curl`."""
    if change is None:
        return ""
    if change.commit:
        return f"commit {change.commit[:12]}"
    paths = [written.access.path for written in change.writes]
    what = paths[0] if paths else change.subject or ", ".join(change.stored.record.call.programs[:3])
    more = f"and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return " ".join(filter(None, [change.tool or "write", what, more]))
