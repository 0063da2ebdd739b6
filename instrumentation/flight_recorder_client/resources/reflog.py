"""Where HEAD has been."""

import re
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.resources.work_trees import ask_git
from flight_recorder_proto.git.repositories import Repository, reftable_lists

_SHOWN = re.compile(rb"(?m)^(\w+) HEAD@\{(\d+)\} (.*)$")


def head_log(repository: Repository) -> bytes:
    """Oldest first, in the lines of git's `logs/HEAD`, which a repository with reftables does not have."""
    if not reftable_lists(repository):
        with suppress(OSError):
            return Path(repository.git_dir, "logs", "HEAD").read_bytes()
        return b""
    options = "--walk-reflogs", "--no-show-signature", "--date=unix", "--format=%H %gD %gs"
    lines, old = [], b"0"
    for new, time, message in reversed(
        _SHOWN.findall(ask_git(repository, "log", *options, "HEAD", "--") or b"")
    ):
        lines.append(b"%b %b <> %b +0000\t%b\n" % (old, new, time, message))
        old = new
    return b"".join(lines)
