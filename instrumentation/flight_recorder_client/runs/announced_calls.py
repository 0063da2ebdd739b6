"""A note that a hook has recorded a call to an MCP server, for a proxy in front of that server.

The proxy then learns the session, which the protocol does not carry, and does not record the call again.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from flight_recorder_client.base.text import content_bytes


class Announcement(NamedTuple):
    run: str
    has_intent: bool


def leave(call_id: str, tool: str, arguments: object, announcement: Announcement) -> Path:
    note = _folder() / f"{_key(call_id, tool, arguments)}.{os.getpid()}.{os.urandom(4).hex()}"
    with suppress(OSError):
        note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        note.write_text(json.dumps(announcement))
    return note


def remove(note: Path) -> None:
    with suppress(OSError):
        note.unlink()


def claim(call_id: str, tool: str, arguments: object) -> Announcement | None:
    """Each note serves once."""
    for note in _folder().glob(f"{_key(call_id, tool, arguments)}.*"):
        with suppress(OSError, ValueError, TypeError):
            announcement = Announcement(*json.loads(note.read_bytes()))
            note.unlink()
            os.kill(int(note.name.split(".")[1]), 0)  # a process that was killed will record no outcome
            return announcement
    return None


def _folder() -> Path:
    return user_state_path("flight-recorder") / "announced"


def _key(call_id: str, tool: str, arguments: object) -> str:
    """With the arguments, since a call that was changed after its hook is not the one with the receipt."""
    name = call_id or re.sub(r"\W", "_", tool)
    return hashlib.sha256(content_bytes([name, arguments]) or b"").hexdigest()[:32]
