"""The commits that a command made, found in the reflog afterwards. So a sandbox cannot keep them from us."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from flight_recorder_client.resources.commits import MAX_FILES, TOO_MANY_FILES, TOOL, describe_commit
from flight_recorder_client.resources.file_hashes import signature, status_of
from flight_recorder_client.resources.work_trees import forget_repositories, own_git, repository_of
from flight_recorder_client.runs import session_notes
from flight_recorder_client.runs.intents import RecordedAction
from flight_recorder_client.runs.run import Run
from flight_recorder_client.watching.git_commands import is_git
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git, GitError
from flight_recorder_proto.git.trailers import parse_trailers
from flight_recorder_proto.record_pb2 import Call, FactId, Gap, Record
from flight_recorder_proto.tools.shell_syntax import commands_in

MAX_COMMITS = 100

_COMMITTING = frozenset({"commit", "merge", "pull", "rebase", "cherry-pick", "revert", "am"})
# Not a checkout, a reset or a fast-forward, which only move HEAD.
_MAKES_COMMIT = re.compile(
    r"(?![^:]*: [Ff]ast-forward)"
    r"(?:commit[^:]*|cherry-pick|revert|am|[^:]*\((?:pick|reword|squash|fixup|continue)\)"
    r"|[^:]*(?=: Merge made)):"
)
# One more than can be recorded, and one before those.
_LATEST = (
    "log",
    "--walk-reflogs",
    f"-{MAX_COMMITS + 2}",
    "--date=unix",
    "--no-show-signature",
    "--format=%H %gd %gs",
    "HEAD",
    "--",
)
_ENTRY = re.compile(r"^(\w+) HEAD@\{(\d+)\} (.*)$", re.MULTILINE)


class _Move(NamedTuple):
    """One entry of HEAD's reflog."""

    commit: str
    time: int
    reason: str


class CommitWatch:
    def __init__(self, run: Run, command: str, folder: str) -> None:
        self._run, self._folder, self._began = run, folder, int(time.time())
        self._commands = list(commands_in(command))
        self._before = {repository: _reflog_state(repository) for repository in self._repositories()}
        self._notes = [session_notes.leave(repository, run) for repository in self._before]
        self._earlier = {
            repository: _moves(repository) for repository, state in self._before.items() if state
        }

    def stop(self) -> None:
        while self._notes:
            session_notes.remove(self._notes.pop())

    def record(self, intent: FactId | None, output: str) -> None:
        """`intent` is the command's."""
        self.stop()
        forget_repositories()
        for repository in self._repositories():
            before, now = self._before.get(repository), _reflog_state(repository)
            if now and (before is None or signature(before) != signature(now)):
                self._record_in(repository, intent, output)

    def _record_in(self, repository: Repository, intent: FactId | None, output: str) -> None:
        moves, earlier = _moves(repository), self._earlier.get(repository)
        new = [
            (move, previous)
            for move, previous in zip_longest(moves, moves[1:])
            if (move.time >= self._began if earlier is None else move not in earlier)
        ]
        if len(new) > MAX_COMMITS:
            self._run.note_gap(Gap.REASON_TRUNCATED, f"over {MAX_COMMITS} commits by one command")
        for move, previous in reversed(new):
            amended = [previous.commit] if previous and move.reason.startswith("commit (amend)") else []
            try:
                if _MAKES_COMMIT.match(move.reason):
                    with own_git:
                        self._record_if_ours(repository, move.commit, amended, intent, output)
            except GitError:
                self._run.note_gap(Gap.REASON_UNOBSERVED, TOOL)

    def _record_if_ours(
        self, repository: Repository, commit: str, amended: list[str], intent: FactId | None, output: str
    ) -> None:
        """A person may commit while a long command runs, so something must show that this one did."""
        git = Git(repository.root, offline=True)
        head, _, message = git.run("cat-file", "commit", commit).decode(errors="replace").partition("\n\n")
        ours = [group for group in parse_trailers(message) if group.run == self._run.id]
        names_it = any(is_git(each.words) and _COMMITTING.intersection(each.words) for each in self._commands)
        if not (ours or names_it or f" {commit[:7]}" in output):
            return
        made, files = describe_commit(git, repository, commit, re.findall(r"(?m)^parent (\w+)$", head))
        made.rewrites.extend(amended)
        if len(files) > MAX_FILES:
            self._run.note_gap(Gap.REASON_TRUNCATED, TOO_MANY_FILES)
        call = Record(call=Call(tool=TOOL, effect=Call.EFFECT_CONSEQUENTIAL))
        # A message that is used again, as by `commit -C`, may name an earlier manifest.
        is_stamped = ours and session_notes.is_since(ours[-1].read_manifest, self._began)
        manifest = ours[-1].read_manifest if is_stamped else ""
        RecordedAction(self._run, call, intent).conclude_commit(made, files[:MAX_FILES], manifest)

    def _repositories(self) -> list[Repository]:
        found = (repository_of(os.path.realpath(each)) for each in self._folders() if os.path.isdir(each))
        return list(dict.fromkeys(filter(None, found)))

    def _folders(self) -> Iterator[str]:
        yield self._folder
        for command in self._commands:
            yield (folder := os.path.join(self._folder, command.folder))
            if is_git(command.words) and command.words[1:2] == ["-C"]:
                yield os.path.join(folder, *command.words[2:3])


def _reflog_state(repository: Repository) -> os.stat_result | None:
    """Of the file that changes with it."""
    return status_of(f"{repository.git_dir}/logs/HEAD") or status_of(
        f"{repository.git_dir}/reftable/tables.list"
    )


def _moves(repository: Repository) -> list[_Move]:
    """The latest, newest first."""
    with suppress(GitError), own_git:
        listed = Git(repository.root, offline=True).run(*_LATEST).decode(errors="replace")
        return [_Move(commit, int(at), reason) for commit, at, reason in _ENTRY.findall(listed)]
    return []
