"""What git says about a commit, before and after it is made. Git runs hooks at the top of the work tree."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from flight_recorder_client.base.text import identifier
from flight_recorder_proto.git.repositories import Repository, find_repository
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access

_NOT_FILES = {"120000": "a symbolic link", "160000": "a submodule"}
_CHUNK_BYTES = 1 << 20


class ChangedFile(NamedTuple):
    mode: str
    blob: str
    path: str
    old_path: str


def git(*arguments: str, stdin: bytes = b"", check: bool = True) -> bytes:
    return subprocess.run(["git", *arguments], input=stdin, capture_output=True, check=check).stdout


def this_repository() -> Repository:
    git_dir = os.fsdecode(git("rev-parse", "--absolute-git-dir")).removesuffix("\n")
    found = find_repository(os.getcwd())
    # With --git-dir, the work tree need not lead to the repository.
    if found and os.path.samefile(found.git_dir, git_dir):
        return found._replace(identity=identifier(found.identity))
    return Repository(identifier(git_dir), os.getcwd(), git_dir, git_dir)


def resolve(*revisions: str) -> list[str]:
    """The ids that revisions such as `HEAD^@` name; none before the first commit."""
    return git("rev-parse", "--revs-only", *revisions, check=False).decode().split()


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
    prefix = os.fsdecode(git("config", "core.commentChar", check=False)).strip()
    return "#" if prefix in ("", "auto") else prefix


def patch_id(commit: str) -> str:
    """Empty for a merge, and for a commit that changes nothing."""
    with subprocess.Popen(["git", "diff-tree", "--patch", "--root", commit], stdout=subprocess.PIPE) as patch:
        done = subprocess.run(
            ["git", "patch-id", "--stable"], stdin=patch.stdout, capture_output=True, check=True
        )
    return done.stdout.decode().partition(" ")[0]


def changed_files(commit: str) -> Iterator[ChangedFile]:
    """Of a merge, only the files that differ from every parent: the others are not the merger's work."""
    raw = git("diff-tree", "-r", "-z", "-c", "-M", "--raw", "--root", "--no-commit-id", commit)
    fields = iter(raw.decode(errors="backslashreplace").split("\0")[:-1])
    for header in fields:
        # A colon for each parent, the modes and then the blobs of the parents and the result, a status.
        parents, words = header.count(":"), header.lstrip(":").split()
        old_path = next(fields) if parents == 1 and words[-1].startswith("R") else ""
        yield ChangedFile(words[parents], words[-2], next(fields), old_path)


def hashed_writes(files: list[ChangedFile], commit: str) -> Iterator[Access]:
    with subprocess.Popen(
        ["git", "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as blobs:
        assert blobs.stdin and blobs.stdout
        for file in files:
            write = Access(path=file.path, commit=commit, origin=ORIGIN_OBSERVED, renamed_from=file.old_path)
            if file.old_path:
                write.change = Access.CHANGE_RENAME
            if not file.blob.strip("0"):
                write.change = Access.CHANGE_REMOVE
            elif file.mode in _NOT_FILES:
                write.unhashed = _NOT_FILES[file.mode]
            else:
                blobs.stdin.write(f"{file.blob}\n".encode())
                blobs.stdin.flush()
                _hash_next_blob(blobs.stdout, write)
            yield write


def _hash_next_blob(output: IO[bytes], write: Access) -> None:
    answer = output.readline().split()
    if len(answer) != 3:
        write.unhashed = "missing from this clone"
        return
    write.size = left = int(answer[2])
    digest = hashlib.sha256()
    while chunk := output.read(min(left, _CHUNK_BYTES)):
        digest.update(chunk)
        left -= len(chunk)
    output.readline()
    write.sha256 = digest.digest()


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except FileNotFoundError:
        return ""
