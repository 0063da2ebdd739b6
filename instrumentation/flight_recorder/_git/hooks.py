"""Before a commit: the trailers and an intent. After it: the `commit` fact.

Git starts a process for each, so a file carries the call from one to the next.
"""

import json
import os
from pathlib import Path
from typing import NamedTuple

from flight_recorder._git import commits
from flight_recorder_client.calls.call import RecordedCall
from flight_recorder_client.config.current import Configuration, use_configuration
from flight_recorder_client.config.rules import Rules
from flight_recorder_client.config.settings import load_settings
from flight_recorder_client.resources.commits import MAX_FILES, TOO_MANY_FILES, TOOL, describe_commit
from flight_recorder_client.runs.run_context import RunContext
from flight_recorder_client.runs.session_notes import trailers_for
from flight_recorder_client.runs.short_lived import taking_part
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.trailers import Trailers, add_trailers
from flight_recorder_proto.record_pb2 import Access, Gap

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
    repository = commits.this_repository()
    # Git sets the editor to ":" where it will start none, and then strips no comments.
    is_final = name == "applypatch-msg" or (bool(source) and os.environ.get("GIT_EDITOR") == ":")
    # A coding agent's command has its receipt already, and the agent's hooks record the commit.
    if (of_session := trailers_for(repository)) and not name.startswith("post-"):
        _add_trailers(Path(message_file), of_session, is_final=is_final)
    if of_session or not context.run:
        return
    settings = load_settings()
    if context.is_process_run:
        settings = settings._replace(intent="off", problems=())
    # The agent's rules are about its tools, and their file is named from its folder, not from git's.
    use_configuration(Configuration(settings, Rules()))
    file = Path(repository.git_dir, _ANNOUNCED_FILE)
    if name in ("prepare-commit-msg", "applypatch-msg"):
        file.unlink(missing_ok=True)
        file.write_text(json.dumps(_announce(context, repository)))
    announced = _read_announced(file, context.run)
    if name.startswith("post-"):
        file.unlink(missing_ok=True)
        _record_commit(context, repository, announced, is_merge=name == "post-merge")
    elif announced:
        claims = context.lease, context.principal, context.on_behalf_of, context.purpose
        trailers = Trailers(context.run, *claims, announced.read_manifest)
        _add_trailers(Path(message_file), trailers, is_final=is_final)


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


def _add_trailers(file: Path, trailers: Trailers, *, is_final: bool) -> None:
    message = file.read_bytes().decode(errors="surrogateescape")
    comment = None if is_final and "-- >8 --" not in message else commits.comment_prefix(message)
    file.write_bytes(add_trailers(message, trailers, comment).encode(errors="surrogateescape"))


def _record_commit(
    context: RunContext, repository: Repository, announced: AnnouncedCommit | None, *, is_merge: bool
) -> None:
    commit, *parents = commits.resolve("HEAD", "HEAD^@")
    # post-merge also follows a fast-forward and a squash, which make no commit.
    if is_merge and not (announced and announced.merged and parents == announced.head + announced.merged):
        return
    made, files = describe_commit(commits.hook_git(), repository, commit, parents)
    if announced:
        amended = [head for head in announced.head if head not in parents]
        made.rewrites.extend(dict.fromkeys(amended + announced.replayed))
    with taking_part(context) as run:
        if announced:
            call = RecordedCall.resume(run, bytes.fromhex(announced.call))
        else:
            call = _new_call()
            call.open(run)
        if len(files) > MAX_FILES:
            run.note_gap(Gap.REASON_TRUNCATED, TOO_MANY_FILES)
        call.end_with_commit(made, files[:MAX_FILES])


def _new_call() -> RecordedCall:
    call = RecordedCall(TOOL, effect="consequential")
    call.span_id = b""
    return call
