"""What commits changed: their files, the hashes of those files, and their patch ids."""

import hashlib
from collections.abc import Iterable
from typing import IO, NamedTuple

from flight_recorder_proto.git.runner import Git

RAW_FORMAT = "-z", "--raw", "--no-abbrev"
"""The options whose output `parse_raw_diff` reads."""

_CHUNK_BYTES = 1 << 20


class TreeEntry(NamedTuple):
    """What a commit holds at a path. Where it holds nothing, both fields are zeros."""

    mode: str
    object_id: str

    @property
    def exists(self) -> bool:
        return bool(self.object_id.strip("0"))

    @property
    def is_file(self) -> bool:
        """False for a symbolic link and for a submodule."""
        return self.mode.startswith("100")


class ChangedFile(NamedTuple):
    path: str
    before: list[TreeEntry]
    """One for each parent."""
    after: TreeEntry
    renamed_from: str


class HashedContent(NamedTuple):
    sha256: bytes
    size: int
    is_blank: bool


def changed_files(
    git: Git, commits: Iterable[str], paths: Iterable[str] = (), *, find_renames: bool = False
) -> dict[str, list[ChangedFile]]:
    """By commit. Of a merge, only the files that differ from every parent: the rest is others' work."""
    options = "--stdin", "--root", "-r", "-c", "-M" if find_renames else "--no-renames", *RAW_FORMAT
    return parse_raw_diff(git.run("diff-tree", *options, "--", *paths, stdin=one_per_line(commits)))


def parse_raw_diff(output: bytes) -> dict[str, list[ChangedFile]]:
    """The files under each commit's heading, which is its id unless `--format` says otherwise."""
    commits: dict[str, list[ChangedFile]] = {}
    files: list[ChangedFile] = []
    fields = iter(output.decode(errors="backslashreplace").split("\0")[:-1])
    for field in fields:
        line = field.lstrip("\n")
        if not line.startswith(":"):
            files = commits[line] = []
            continue
        # A colon for each parent; the modes, then the ids, of each parent and the result; a status.
        *words, status = line.lstrip(":").split()
        sides = line.count(":") + 1
        *before, after = map(TreeEntry, words[:sides], words[sides:])
        renamed_from = next(fields) if len(before) == 1 and status.startswith("R") else ""
        files.append(ChangedFile(next(fields), before, after, renamed_from))
    return commits


def patch_ids(git: Git, commits: Iterable[str]) -> dict[str, str]:
    """By commit. A merge has none, and nor has a commit that changes nothing."""
    patches = git.run("diff-tree", "--stdin", "--patch", "--root", stdin=one_per_line(commits))
    lines = git.run("patch-id", "--stable", stdin=patches).decode().splitlines()
    return {commit: patch_id for patch_id, commit in map(str.split, lines)}


def hash_files(git: Git, entries: Iterable[TreeEntry]) -> dict[TreeEntry, HashedContent]:
    """Leaves out what is not a regular file, and what a partial clone lacks."""
    waiting = {entry for entry in entries if entry.is_file}
    hashed = {}
    while waiting:
        with git.batch("cat-file", "--batch") as (requests, answers):
            while waiting:
                entry = waiting.pop()
                requests.write(one_per_line([entry.object_id]))
                header = answers.readline().split()
                if not header:
                    break  # git ends when it cannot fetch an object, so the rest needs a new one
                if len(header) == 3:
                    content = hash_content(answers, int(header[2]))
                    if not answers.readline():
                        break
                    hashed[entry] = content
    return hashed


def hash_content(stream: IO[bytes], size: int) -> HashedContent:
    """Of the next `size` bytes."""
    digest, left, is_blank = hashlib.sha256(), size, True
    while chunk := stream.read(min(left, _CHUNK_BYTES)):
        digest.update(chunk)
        left -= len(chunk)
        is_blank = is_blank and chunk.isspace()
    return HashedContent(digest.digest(), size, is_blank)


def one_per_line(ids: Iterable[str]) -> bytes:
    return "".join(f"{each}\n" for each in ids).encode()
