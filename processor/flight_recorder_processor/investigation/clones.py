"""How a clone falls short of the whole repository: it may be shallow, or partial."""

import os
import re
from pathlib import Path

from flight_recorder_proto.git.diffs import one_per_line
from flight_recorder_proto.git.repositories import Repository
from flight_recorder_proto.git.runner import Git

_WITH_PARENT = re.compile(rb"tree \w+\n(?:parent \w+\n)+author .*\ncommitter .* (\d+) \S+\n")


def shallow_boundaries(repository: Repository) -> dict[str, int]:
    """The commits whose parents the clone lacks, with their times. To git, each adds every file."""
    listed = Path(repository.common_dir, "shallow")
    if not listed.is_file():
        return {}
    found = {}
    with Git(repository.root).batch("cat-file", "--batch") as (requests, answers):
        for commit in listed.read_text().split():
            requests.write(one_per_line([commit]))
            header = answers.readline().split()
            text = answers.read(int(header[2]) + 1) if len(header) == 3 else b""
            # A repository's true first commit is listed too, and only its own text tells it apart.
            if match := _WITH_PARENT.match(text):
                found[commit] = int(match[1])
    return found


def promisor_remote(git: Git) -> str:
    """The remote that a partial clone gets its missing objects from. Empty for any other clone."""
    pattern = r"^(remote\..*\.promisor|extensions\.partialclone)$"
    for line in os.fsdecode(git.run("config", "--get-regexp", pattern, allowed=(0, 1))).splitlines():
        key, _, value = line.partition(" ")
        if value != "false":
            return key[len("remote.") : -len(".promisor")] if key.startswith("remote.") else value
    return ""
