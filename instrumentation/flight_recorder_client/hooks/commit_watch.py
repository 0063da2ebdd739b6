"""The commits that a command made, found in the reflog afterwards. So a sandbox cannot keep them from us."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flight_recorder_client.resources.commits import MAX_FILES, TOO_MANY_FILES, TOOL, describe_commit
from flight_recorder_client.resources.work_trees import forget_repositories, own_git, repository_of
from flight_recorder_client.runs import session_notes
from flight_recorder_client.runs.intents import Action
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
_MADE = re.compile(
    r"^(?P<old>\w+) (?P<new>\w+) [^\t\n]* (?P<time>\d+) \S+\t(?![^:\n]*: [Ff]ast-forward)"
    r"(?P<how>commit[^:\n]*|cherry-pick|revert|am|[^:\n]*\((?:pick|reword|squash|fixup|continue)\)"
    r"|[^:\n]*(?=: Merge made)):",
    re.MULTILINE,
)


class CommitWatch:
    def __init__(self, run: Run, command: str, folder: str) -> None:
        self._run, self._folder, self._began = run, folder, int(time.time())
        self._commands = list(commands_in(command))
        self._sizes = {repository: len(_reflog(repository)) for repository in self._repositories()}
        self._notes = [session_notes.leave(repository, run) for repository in self._sizes]

    def stop(self) -> None:
        while self._notes:
            session_notes.remove(self._notes.pop())

    def record(self, intent: FactId | None, output: str) -> None:
        """`intent` is the command's."""
        self.stop()
        forget_repositories()
        for repository in self._repositories():
            added = _reflog(repository)[self._sizes.get(repository, 0) :].decode(errors="replace")
            entries = [
                each for each in _MADE.finditer(added) if repository in self._sizes or self._is_new(each)
            ]
            if len(entries) > MAX_COMMITS:
                self._run.note_gap(Gap.REASON_TRUNCATED, f"over {MAX_COMMITS} commits by one command")
            for entry in entries[-MAX_COMMITS:]:
                try:
                    with own_git:
                        self._record_if_ours(repository, entry, intent, output)
                except GitError:
                    self._run.note_gap(Gap.REASON_UNOBSERVED, TOOL)

    def _is_new(self, entry: re.Match[str]) -> bool:
        return int(entry["time"]) >= self._began

    def _record_if_ours(
        self, repository: Repository, entry: re.Match[str], intent: FactId | None, output: str
    ) -> None:
        """A person may commit while a long command runs, so something must show that this one did."""
        git, commit = Git(repository.root, offline=True), entry["new"]
        head, _, message = git.run("cat-file", "commit", commit).decode(errors="replace").partition("\n\n")
        ours = [group for group in parse_trailers(message) if group.run == self._run.id]
        names_it = any(is_git(each.words) and _COMMITTING.intersection(each.words) for each in self._commands)
        if not (ours or names_it or f" {commit[:7]}" in output):
            return
        made, files = describe_commit(git, repository, commit, re.findall(r"(?m)^parent (\w+)$", head))
        if entry["how"] == "commit (amend)":
            made.rewrites.append(entry["old"])
        if len(files) > MAX_FILES:
            self._run.note_gap(Gap.REASON_TRUNCATED, TOO_MANY_FILES)
        call = Record(call=Call(tool=TOOL, effect=Call.EFFECT_CONSEQUENTIAL))
        # A message that is used again, as by `commit -C`, may name an earlier manifest.
        is_stamped = ours and session_notes.is_since(ours[-1].read_manifest, self._began)
        manifest = ours[-1].read_manifest if is_stamped else ""
        Action(self._run, call, intent).conclude_commit(made, files[:MAX_FILES], manifest)

    def _repositories(self) -> list[Repository]:
        found = (repository_of(os.path.realpath(each)) for each in self._folders() if os.path.isdir(each))
        return list(dict.fromkeys(filter(None, found)))

    def _folders(self) -> Iterator[str]:
        yield self._folder
        for command in self._commands:
            yield (folder := os.path.join(self._folder, command.folder))
            if is_git(command.words) and command.words[1:2] == ["-C"]:
                yield os.path.join(folder, *command.words[2:3])


def _reflog(repository: Repository) -> bytes:
    with suppress(OSError):
        return Path(repository.git_dir, "logs", "HEAD").read_bytes()
    return b""
