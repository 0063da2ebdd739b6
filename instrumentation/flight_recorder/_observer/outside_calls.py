"""Reads that no tool call makes: at start-up, between runs, or by a run's own code, such as a graph node.

In a run, a work-tree file or a fetched page is an entry at once. Anything else is only remembered, and
becomes an entry when its text turns up in a request to a model.
"""

import os
import stat
import time
from functools import lru_cache

from flight_recorder._context.scope import scope_at_work
from flight_recorder._context.spans import request_user
from flight_recorder._observer.noise import is_ignored_path, is_runtime_at_work
from flight_recorder_client.base.harmless import harmless, own_work
from flight_recorder_client.calls.fetches import Fetch
from flight_recorder_client.context.memory import memory
from flight_recorder_client.context.preloads import preloads
from flight_recorder_client.context.remembering import ReadBy, remember_file
from flight_recorder_client.resources.accesses import DEFAULT_TRUST, Read, located_access, observed_read
from flight_recorder_client.resources.file_hashes import status_of
from flight_recorder_client.resources.work_trees import repository_of
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching.noise import is_noise_folder, is_our_folder
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED

# A larger file is hashed only as an entry: a program that asks no model should not wait for that.
MAX_UNRECORDED_BYTES = 16 << 20


def current_reader(*, may_record: bool = False) -> ReadBy:
    scope = scope_at_work()
    if scope is None or scope.run.is_over:
        return ReadBy(request_user() or None)
    run = scope.run
    # After its last reply, a recognised run's thread is more likely reading its next task.
    records = may_record and not scope.call and not run.is_recognised
    records = records and not is_runtime_at_work(None, or_housekeeping=True)
    return ReadBy(run.provenance.on_behalf_of, run if records else None)


@harmless
def file_opened(path: str) -> None:
    """For reading."""
    if is_ignored_path(path, False) or (path.endswith(".py") and is_runtime_at_work(None)):
        return
    status, began = status_of(path), time.time_ns()
    if status is None or not stat.S_ISREG(status.st_mode):
        return
    with own_work:
        folder = _real_folder(path, status.st_dev, status.st_ino)
        if _holds_no_sources(folder):
            return
        in_work_tree = _is_in_work_tree(folder)
        reader = current_reader(may_record=in_work_tree)
        if status.st_size > MAX_UNRECORDED_BYTES and not reader.entry_of:
            if in_work_tree and reader.user is None and preloads.is_open:
                preloads.add(Read.of(located_access(path, ORIGIN_OBSERVED)), None)
        elif read := observed_read(path, DEFAULT_TRUST):
            if reader.entry_of:
                reader.entry_of.note_read(read, began)
            remember_file(path, read, reader, in_work_tree=in_work_tree)


def page_fetched(fetch: Fetch, run: Run) -> None:
    """Its body may still be on its way, so it is held back until its hash is known or is needed."""

    def settle() -> None:
        if settle in run.unsettled:
            run.unsettled.discard(settle)
            for read in fetch.reads():
                run.note_read(read, fetch.began)

    run.unsettled.add(settle)
    fetch.when_complete = settle
    if fetch.is_complete:
        settle()


def forget_texts() -> None:
    memory.clear()
    preloads.clear()


def is_source_in_work_tree(path: str) -> bool:
    folder = os.path.realpath(os.path.dirname(path))
    return not _holds_no_sources(folder) and _is_in_work_tree(folder)


@lru_cache(maxsize=4096)
def _real_folder(path: str, device: int, inode: int) -> str:
    """It stays the same while the path leads to the same file."""
    return os.path.realpath(os.path.dirname(path))


def _is_in_work_tree(folder: str) -> bool:
    """A deployed application often has no repository, and its working folder stands in."""
    if repository_of(folder):
        return True
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return False
    return here != "/" and f"{folder}/".startswith(f"{here}/") and "/." not in folder[len(here) :]


@lru_cache(maxsize=4096)
def _holds_no_sources(folder: str) -> bool:
    """git's own files, ours, and the packages and caches inside a repository."""
    if "/.git/" in f"{folder}/" or is_our_folder(folder):
        return True
    repository = repository_of(folder)
    if repository is None or folder == repository.root:
        return False
    return is_noise_folder(folder) or _holds_no_sources(os.path.dirname(folder))
