"""While a coding agent's command runs, a note in the repository tells the git hook whose commit it sees.

The hook then only adds trailers, which needs no network. The agent's own hooks record the commit.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.runs.run import Run
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.trailers import Trailers
from flight_recorder_proto.privacy.sessions import session_run_id
from flight_recorder_proto.vocabulary.manifest_ids import format_manifest_id, parse_manifest_id

NOTES_FOLDER = "flight-recorder-sessions"
# Gemini CLI has none, and turns git's hooks off in its shell.
SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID")


def leave(repository: Repository, run: Run) -> Path:
    claims = run.provenance
    note = Path(repository.git_dir, NOTES_FOLDER, f"{run.id}.{os.urandom(4).hex()}")
    with suppress(OSError):
        note.parent.mkdir(exist_ok=True)
        note.write_text(
            json.dumps(Trailers(run.id, claims.lease, claims.principal, claims.on_behalf_of, claims.purpose))
        )
    return note


def remove(note: Path) -> None:
    with suppress(OSError):
        note.unlink()
        note.parent.rmdir()


def trailers_for(repository: Repository) -> Trailers | None:
    """None unless this process is part of exactly one session's command."""
    patterns = [f"{session_run_id(each)}.*" for each in map(os.environ.get, SESSION_VARIABLES) if each]
    found = set()
    for note in (note for each in patterns for note in Path(repository.git_dir, NOTES_FOLDER).glob(each)):
        with suppress(OSError, ValueError, TypeError):
            found.add(Trailers(*json.loads(note.read_bytes())))
    if len(found) != 1:
        return None
    trailers = found.pop()
    return trailers._replace(read_manifest=format_manifest_id(trailers.run, time.time_ns()))


def is_since(manifest_id: str, seconds: int) -> bool:
    named = parse_manifest_id(manifest_id)
    return named is not None and named.cutoff_unix_nano >= seconds * 10**9
