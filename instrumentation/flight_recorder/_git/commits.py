"""What git says about a commit, before and after it is made. Git runs hooks at the top of the work tree."""

import os
import re
from pathlib import Path

from flight_recorder_client.base.text import identifier
from flight_recorder_proto.git.repositories import Repository, find_repository
from flight_recorder_proto.git.runner import Git

# A step may be abbreviated, and `fixup` and `merge` may have an option before the commit.
_REPLAYING_STEP = re.compile(
    r"\s*(?:p|pick|r|reword|e|edit|s|squash|(?:f|fixup)(?:\s+-[Cc])?|(?:m|merge)\s+-[Cc])\s+([0-9a-f]{4,64})\b"
)
_SCISSORS = re.compile(r"(?m)^(\S.*?) -{24} >8 -{24}$")
# With `auto`, git takes one of these that the message does not use. Its help has lines of only that.
_AUTO_COMMENT = re.compile(r"(?m)^[#;@!$%^&|:]$")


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
    # It is a ref, and so no file where refs are kept in reftables.
    if picked := resolve("CHERRY_PICK_HEAD"):
        return picked
    if applied := _text(Path(repository.git_dir, "rebase-apply/original-commit")).split():
        return applied
    last_step = _text(Path(repository.git_dir, "rebase-merge/done")).rstrip().rpartition("\n")[2]
    step = _REPLAYING_STEP.match(last_step)
    return resolve(step[1]) if step else []


def comment_prefix(message: str) -> str:
    """What starts the lines that git will strip from this message."""
    if scissors := _SCISSORS.search(message):
        return scissors[1]
    # Only git knows whether it is new enough to heed `core.commentString`.
    prefix = os.fsdecode(hook_git().run("stripspace", "--comment-lines", stdin=b"x\n")).removesuffix(" x\n")
    settings = hook_git().run("config", "--get-regexp", r"^core\.comment(char|string)$", allowed=(0, 1))
    chosen = _AUTO_COMMENT.findall(message) if settings.lower().endswith(b" auto\n") else []
    return chosen[-1] if chosen else prefix


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""
