"""How the pages put values, and the terms of the answers, into words."""

import json
import re
import unicodedata
from datetime import datetime

from flight_recorder_processor.provenance.answers import Range

# Each is a label, a colour and what it means.
FLAGS = {
    "suspect": ("suspect", "red", "A source that someone marked as bad reached it."),
    "reviewed": ("reviewed", "green", "A person vouched for it."),
    "rule_of_two": ("rule of two", "red", "It held external input and private data, and then acted."),
    "no_intent": ("no intent", "red", "It wrote with no intent recorded first."),
    "unknown_outcome": ("unknown outcome", "amber", "An intent has no outcome."),
    "spooled": ("spooled", "amber", "It acted while the recorder was unreachable."),
    "denied": ("denied", "amber", "A policy or a gate refused something."),
    "conflict": ("conflict", "red", "Two records have the same ids and different content."),
    "after_the_fact": ("after the fact", "", "A coding agent reported what it had already done."),
    "incomplete": ("incomplete", "amber", "It may have read more than is recorded."),
}
EVIDENCE = {
    "commit": ("recorded commit", "green", "The commit's id is in the log."),
    "patch": ("same patch", "green", "A recorded commit has the same patch id."),
    "content": ("same content", "green", "A file has the hash of a recorded write."),
    "lines": ("same lines", "green", "It has lines that a recorded write added."),
    "kept": ("kept text", "green", "Later changes built on what this run wrote."),
    "record": ("this record", "green", "The record belongs to this run."),
    "intent": ("intent only", "amber", "The run announced this write, but no outcome is recorded."),
    "path": ("same path", "amber", "The run wrote this path; the content was not compared."),
    "trailer": ("unverified trailer", "amber", "Only the commit message names this run."),
}
VIA = {
    "source": "read it directly",
    "content": "through a file's content",
    "kept": "through text that later changes kept",
    "item": "through an item on an MCP server",
    "resource": "through a file's name or a server only",
    "commit": "through a commit",
    "conversation": "through a conversation",
    "parent": "as parent and child",
    "child": "as parent and child",
}
# What an answer's `cut` says that it has left out.
CUT = {
    "depth": "runs beyond that depth",
    "upstream": "upstream runs",
    "other_writes": "other writes of the path",
    "unknown": "gaps",
    "kept_in": "later changes",
}
TONES = {
    **dict.fromkeys(["ok", "allow", "valid"], "green"),
    **dict.fromkeys(["unknown", "awaiting_approval", "not_yet_granted", "warning", "behind"], "amber"),
    **dict.fromkeys(["failed", "refused", "deny", "revoked", "expired"], "red"),
    **dict.fromkeys(["error", "critical", "down", "alarm", "failing"], "red"),
}
STEP_ICONS = {
    "call": "dot",
    "intent": "intent",
    "commit": "commit",
    "gate_request": "gate",
    "gate_decision": "gate",
    "policy_denial": "denial",
    "lease_grant": "lease",
    "lease_revoke": "lease",
    "retrieval": "search",
    "reads": "file",
    "derivation": "write",
    "status": "status",
}
_GIT_FORMS = {
    "commit": re.compile(r"[0-9a-fA-F]{7,64}"),
    "revision": re.compile(r"HEAD|[\w/.-]+(?:[~^]\d*)+|[^:]*\w\.{2,3}\w.*", re.DOTALL),
    "line": re.compile(r"(?!seq:)[^:]+:\d+"),
}


def git_form(target: str) -> str | None:
    """What a target names if only a repository could resolve it, and so a miss here says nothing."""
    return next((name for name, form in _GIT_FORMS.items() if form.fullmatch(target)), None)


def moment(time: str) -> str:
    return f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M:%S}"


def arrived_apart(sent: str | None, received: str) -> bool:
    gap = datetime.fromisoformat(received) - datetime.fromisoformat(sent or received)
    return abs(gap.total_seconds()) >= 60


def clock(time: str) -> str:
    return f"{datetime.fromisoformat(time):%H:%M:%S.%f}"[:-3]


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def words(term: str) -> str:
    return term.replace("_", " ")


def json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_hash(text: str) -> str:
    return text.removeprefix("sha256:")[:10]


def span(part: Range) -> str:
    return f"{part.unit}s {part.start}–{'end' if part.end is None else part.end}"


def fit(text: str, columns: int, *, keep_end: bool = False) -> str:
    """Cuts a text to a width in a fixed-pitch font, since SVG cannot."""
    used = 0
    characters = text[::-1] if keep_end else text
    for length, character in enumerate(characters):
        used += 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if used > columns:
            kept = characters[: length - 1] + "…"
            return kept[::-1] if keep_end else kept
    return text
