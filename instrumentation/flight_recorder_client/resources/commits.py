"""A commit that has been made, as a `Commit` and its files."""

from flight_recorder_client.base.text import identifier
from flight_recorder_proto.git.diffs import changed_files, hash_files, patch_ids
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git
from flight_recorder_proto.privacy.digests import unkeyed_digest
from flight_recorder_proto.record_pb2 import ORIGIN_OBSERVED, Access, Commit

TOOL = "git commit"
MAX_FILES = 20_000
TOO_MANY_FILES = f"a commit of over {MAX_FILES:,} files"

_NOT_FILES = {"120000": "a symbolic link", "160000": "a submodule"}


def describe_commit(
    git: Git, repository: Repository, commit: str, parents: list[str]
) -> tuple[Commit, list[Access]]:
    """Lists one file more than MAX_FILES if there are more. Raises GitError."""
    repo = identifier(repository.identity)
    made = Commit(id=commit, repo=repo, patch_id=patch_ids(git, [commit]).get(commit, ""), parents=parents)
    files = changed_files(git, [commit], find_renames=True).get(commit, [])[: MAX_FILES + 1]
    contents, writes = hash_files(git, (file.after for file in files)), []
    for file in files:
        write = Access(path=identifier(file.path), repo=repo, commit=commit, origin=ORIGIN_OBSERVED)
        if write.path != file.path:
            write.identity.CopyFrom(unkeyed_digest("identity", file.path))
        if file.renamed_from:
            write.change, write.renamed_from = Access.CHANGE_RENAME, identifier(file.renamed_from)
        if not file.after.exists:
            write.change = Access.CHANGE_REMOVE
        elif content := contents.get(file.after):
            write.sha256, write.size = content.sha256, content.size
        else:
            write.unhashed = _NOT_FILES.get(file.after.mode, "missing from this clone")
        writes.append(write)
    return made, writes
