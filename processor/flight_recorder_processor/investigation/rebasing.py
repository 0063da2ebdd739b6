"""Undoes a rebase or a squash, to find what a file held on the branch where a change was first made.

If others changed the file meanwhile, no run wrote the committed content. But the same change, made to
one of the file's earlier versions, gives exactly what the run wrote. The branch need not exist any more.
"""

import tempfile
from collections.abc import Iterable
from hashlib import sha256
from itertools import islice
from pathlib import Path

from flight_recorder_processor.investigation.git import GitHistory
from flight_recorder_processor.provenance.questions import FileState

MAX_FILES = 40

_EARLIER_VERSIONS = 10
_LARGEST_FILE = 4 << 20
# Git exits with the number of conflicts, or with 255 for a binary file.
_NOT_MERGED = tuple(range(256))


def add_unrebased(git: GitHistory, files: Iterable[tuple[str, FileState]]) -> bool:
    """Sets `unrebased` on the first MAX_FILES of the commits' files. Returns whether any has one."""
    modified = (item for item in files if item[1].sha256 and len(item[1].before) == 1 and not item[1].trivial)
    is_found = False
    with tempfile.TemporaryDirectory() as folder:
        for commit, file in islice(modified, MAX_FILES):
            with git.tolerating_partial_clone():
                file.unrebased = _unrebased(git, commit, file.place.path, Path(folder))
            is_found |= bool(file.unrebased)
    return is_found


def _unrebased(git: GitHistory, commit: str, path: str, folder: Path) -> dict[str, str]:
    listed = git.run("rev-list", f"--max-count={_EARLIER_VERSIONS + 1}", f"{commit}^", "--", path)
    earlier = listed.decode().split()[1:]
    if (
        not earlier
        or int(git.run("cat-file", "-s", f"{commit}:{path}", allowed=(0, 128)) or 0) > _LARGEST_FILE
    ):
        return {}

    def content(revision: str) -> bytes:
        return git.run("cat-file", "blob", f"{revision}:{path}", allowed=(0, 128))

    sides = [folder / name for name in ("earlier", "parent", "commit")]
    sides[1].write_bytes(content(f"{commit}^"))
    sides[2].write_bytes(content(commit))
    found, versions = {}, set()
    for version in filter(None, map(content, earlier)):
        sides[0].write_bytes(version)
        versions.add(base := sha256(version).hexdigest())
        if merged := git.run("merge-file", "-p", *map(str, sides), allowed=_NOT_MERGED):
            found[sha256(merged).hexdigest()] = base
    # A commit that only undoes later changes leads back to an old version, and is not its writer's work.
    return {result: base for result, base in found.items() if result not in versions}
