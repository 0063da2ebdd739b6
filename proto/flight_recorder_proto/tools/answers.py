"""A tool's own answer as a source, for when nothing names where it came from."""

from urllib.parse import quote

from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import Digest
from flight_recorder_proto.resources import is_url
from flight_recorder_proto.tools.plans import PlannedRead
from flight_recorder_proto.tools.profiles import Profile
from flight_recorder_proto.tools.values import as_text, structured

# Anyone can write these.
_CORRESPONDENCE = frozenset(
    word + plural
    for word in ("mail", "email", "gmail", "inbox", "mailbox", "message", "ticket", "issue", "comment")
    for plural in ("", "s")
)


def answer_of(profile: Profile, server: str = "") -> PlannedRead:
    """`tool://NAME`, or the tool's name under its server."""
    source, tool = profile.rule.source or server, quote(profile.name, safe="")
    if is_url(source):
        name = f"{source.rstrip('/')}/{tool}"
    else:
        name = f"tool://{quote(source, safe='')}/{tool}" if source else f"tool://{tool}"
    external = profile.action == "fetch" or not profile.words.isdisjoint(_CORRESPONDENCE)
    return PlannedRead(name, external=external, is_answer=True)


def answer_digest(result: object) -> Digest:
    """Unkeyed. A value and its JSON text give the same one."""
    value = structured(result)
    return unkeyed_digest("content", value if isinstance(value, bytes) else as_text(value))
