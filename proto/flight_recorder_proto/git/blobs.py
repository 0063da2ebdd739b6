"""Files in git's objects, by an id or by a name such as `HEAD:README.md`."""

import io
import os
from collections.abc import Iterable

from flight_recorder_proto.git.runner import Git


def find_blobs(git: Git, names: Iterable[str]) -> dict[str, tuple[str, int]]:
    """The id and size of each that exists."""
    asked = [name for name in dict.fromkeys(names) if "\n" not in name]
    requests = b"".join(os.fsencode(name) + b"\n" for name in asked)
    answers = git.run("cat-file", "--batch-check", stdin=requests).split(b"\n") if asked else []
    return {
        name: (words[0].decode(), int(words[2]))
        for name, words in zip(asked, map(bytes.split, answers), strict=False)
        if len(words) == 3 and words[1] == b"blob" and words[2].isdigit()
    }


def read_blobs(git: Git, names: Iterable[str], *, max_each: int, max_total: int) -> dict[str, bytes]:
    """Leaves out what is missing, and what goes past either limit on bytes."""
    chosen = {}
    for name, (object_id, size) in find_blobs(git, names).items():
        if size <= min(max_each, max_total):
            chosen[name], max_total = object_id, max_total - size
    requests = "".join(f"{object_id}\n" for object_id in chosen.values()).encode()
    answers = io.BytesIO(git.run("cat-file", "--batch", stdin=requests) if chosen else b"")
    return {name: answers.read(int(answers.readline().split()[2]) + 1)[:-1] for name in chosen}
