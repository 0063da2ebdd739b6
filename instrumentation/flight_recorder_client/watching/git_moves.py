"""Tells content that git put in place, as a checkout, a merge or a stash does, from a run's own."""

import os
import re
from collections.abc import Iterable

from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_proto.git.blobs import find_blobs
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git

# A file's time comes from a clock that lags by up to one tick.
_FILE_CLOCK_LAG_NANOSECONDS = 10_000_000
_REFLOG_ENTRIES = 50
_REFLOG_ENTRY = re.compile(rb"^HEAD@\{(\d+)\} (\w*)", re.MULTILINE)


def older_blobs(git: Git, repository: Repository, blob_ids: Iterable[str], since: int) -> set[str]:
    """Those that git had before that time. `git add` leaves a new or newly dated file among its objects."""

    def is_older(blob_id: str) -> bool:
        loose = status_of(os.path.join(repository.common_dir, "objects", blob_id[:2], blob_id[2:]))
        return loose is None or loose.st_mtime_ns < since - _FILE_CLOCK_LAG_NANOSECONDS

    return set(filter(is_older, find_blobs(git, blob_ids)))


def has_only_moved_head(git: Git, since: int) -> bool:
    """Whether HEAD has moved since that time, and never by a commit of new work."""
    options = f"-{_REFLOG_ENTRIES}", "--date=unix", "--format=%gd %gs", "--no-show-signature"
    entries = _REFLOG_ENTRY.findall(git.run("reflog", *options, allowed=(0, 128)))
    actions = {action for time, action in entries if int(time) >= since // 10**9}
    return bool(actions) and actions.isdisjoint({b"commit", b"am"})
