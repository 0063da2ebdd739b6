"""What git says about a commit, before and after it is made. Git runs hooks at the top of the work tree."""

import os
from pathlib import Path

from flight_recorder_client.base.text import identifier
from flight_recorder_proto.git.repositories import Repository, find_repository
from flight_recorder_proto.git.runner import Git


def hook_git() -> Git:
    return Git(".", follows_environment=True)


def this_repository() -> Repository:
    git_dir = os.fsdecode(hook_git().run("rev-parse", "--absolute-git-dir")).removesuffix("\n")
    found = find_repository(os.getcwd())
    # With --git-dir, the work tree need not lead to the repository.
    if found and os.path.samefile(found.git_dir, git_dir):
        return found._replace(identity=identifier(found.identity))
    return Repository(identifier(git_dir), os.getcwd(), git_dir, git_dir)


def resolve(*revisions: str) -> list[str]:
    """The ids that revisions such as `HEAD^@` name; none before the first commit."""
    return hook_git().run("rev-parse", "--revs-only", *revisions, allowed=(0, 128)).decode().split()


def merged_heads(repository: Repository) -> list[str]:
    return _text(Path(repository.git_dir, "MERGE_HEAD")).split()


def replayed_commit(repository: Repository) -> list[str]:
    """The commit that a cherry-pick or a rebase is making again, if any."""
    for name in ("CHERRY_PICK_HEAD", "rebase-apply/original-commit"):
        if found := _text(Path(repository.git_dir, name)).split():
            return found
    step = _text(Path(repository.git_dir, "rebase-merge/done")).rstrip().rpartition("\n")[2].split()
    return resolve(step[1]) if len(step) > 1 and step[0] in ("pick", "reword", "squash", "fixup") else []


def comment_prefix() -> str:
    prefix = os.fsdecode(hook_git().run("config", "core.commentChar", allowed=(0, 1))).strip()
    return "#" if prefix in ("", "auto") else prefix


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""
