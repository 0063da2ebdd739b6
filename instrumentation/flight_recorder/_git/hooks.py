"""Before a commit: the trailers and an intent. After it: the `commit` fact.

Git starts a process for each, so a file carries the call from one to the next.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

from flight_recorder._git import commits
from flight_recorder_client.base.text import identifier
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.config.current import Configuration, use_configuration
from flight_recorder_client.config.rules import Rules
from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.short_lived import taking_part
from flight_recorder_proto.git.diffs import changed_files, patch_ids
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.trailers import Trailers, add_trailers
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import Access, Commit, Gap

TOOL = "git commit"
MAX_FILES = 20_000
_ANNOUNCED_FILE = "flight-recorder-intent"


class AnnouncedCommit(NamedTuple):
    """A commit whose intent has a receipt."""

    run: str
    call: str
    """The saved call, in hex."""
    read_manifest: str
    head: list[str]
    merged: list[str]
    replayed: list[str]


def run_hook(name: str, message_file: str = "", source: str = "", *unused: str) -> None:
    context = RunContext.with_process_run()
    if not context.run:
        return
    settings = load_settings()
    if context.is_process_run:
        settings = settings._replace(intent="off", problems=())
    # The agent's rules are about its tools, and their file is named from its folder, not from git's.
    use_configuration(Configuration(settings, Rules()))
    repository = commits.this_repository()
    file = Path(repository.git_dir, _ANNOUNCED_FILE)
    if name in ("prepare-commit-msg", "applypatch-msg"):
        file.unlink(missing_ok=True)
        file.write_text(json.dumps(_announce(context, repository)))
    announced = _read_announced(file, context.run)
    if name.startswith("post-"):
        file.unlink(missing_ok=True)
        _record_commit(context, repository, announced, is_merge=name == "post-merge")
    elif announced:
        # Git sets the editor to ":" where it will start none, and then strips no comments.
        is_final = name == "applypatch-msg" or (bool(source) and os.environ.get("GIT_EDITOR") == ":")
        _add_trailers(Path(message_file), context, announced, is_final=is_final)


def _announce(context: RunContext, repository: Repository) -> AnnouncedCommit:
    call = _new_call()
    call.subject = Access(path=repository.identity)
    with taking_part(context) as run:
        if not context.inherited:
            # Only a variable names this run, so nothing is known to have watched what it read.
            run.note_gap(Gap.REASON_UNOBSERVED, "what started git")
        call.begin_in(run)
    return AnnouncedCommit(
        run=context.run,
        call=call.save().hex(),
        read_manifest=call.read_manifest,
        head=commits.resolve("HEAD"),
        merged=commits.merged_heads(repository),
        replayed=commits.replayed_commit(repository),
    )


def _read_announced(file: Path, run: str) -> AnnouncedCommit | None:
    try:
        announced = AnnouncedCommit(*json.loads(file.read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return announced if announced.run == run else None


def _add_trailers(file: Path, context: RunContext, announced: AnnouncedCommit, *, is_final: bool) -> None:
    trailers = Trailers(
        context.run,
        context.lease,
        context.principal,
        context.on_behalf_of,
        context.purpose,
        announced.read_manifest,
    )
    message = file.read_bytes().decode(errors="surrogateescape")
    comment = None if is_final and "-- >8 --" not in message else commits.comment_prefix()
    file.write_bytes(add_trailers(message, trailers, comment).encode(errors="surrogateescape"))


def _record_commit(
    context: RunContext, repository: Repository, announced: AnnouncedCommit | None, *, is_merge: bool
) -> None:
    commit, *parents = commits.resolve("HEAD", "HEAD^@")
    # post-merge also follows a fast-forward and a squash, which make no commit.
    if is_merge and not (announced and announced.merged and parents == announced.head + announced.merged):
        return
    git = commits.hook_git()
    patch_id = patch_ids(git, [commit]).get(commit, "")
    made = Commit(id=commit, repo=repository.identity, patch_id=patch_id, parents=parents)
    if announced:
        amended = [head for head in announced.head if head not in parents]
        made.rewrites.extend(dict.fromkeys(amended + announced.replayed))
    files = changed_files(git, [commit], find_renames=True).get(commit, [])
    writes = commits.hashed_writes(files[:MAX_FILES], commit)
    with taking_part(context) as run:
        if announced:
            call = RecordedCall.resume(run, bytes.fromhex(announced.call))
        else:
            call = _new_call()
            call.open(run)
        if len(files) > MAX_FILES:
            run.note_gap(Gap.REASON_TRUNCATED, f"a commit of over {MAX_FILES:,} files")
        call.end_with_commit(made, [_named(write, repository) for write in writes])


def _new_call() -> RecordedCall:
    call = RecordedCall(TOOL, effect="consequential")
    call.span_id = b""
    return call


def _named(write: Access, repository: Repository) -> Access:
    whole = write.path
    write.repo, write.path = repository.identity, identifier(whole)
    write.renamed_from = identifier(write.renamed_from)
    if write.path != whole:
        write.identity.CopyFrom(unkeyed_digest("identity", whole))
    return write
