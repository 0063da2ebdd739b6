"""A write that builds on what was in the file names that content, so influence can be followed through it."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

import flight_recorder as fr
from flight_recorder_client.calls import tree_scan
from flight_recorder_proto.record_pb2 import KIND_OUTCOME

BEFORE = b"an earlier run's note\n"
KEPT = hashlib.sha256(BEFORE).digest()


def put(mode, name="memory.md"):
    with open(name, mode) as file:
        file.write("new\n")


def put_by_descriptor(flags):
    with open(os.open("memory.md", flags), "wb") as file:
        file.write(b"new\n")


def shell(command):
    subprocess.run(command, shell=True, check=True)


CHANGES = {
    "append": (lambda: put("a"), {"memory.md": KEPT}),
    "append twice": (lambda: (put("a"), put("a")), {"memory.md": KEPT}),
    "O_APPEND": (lambda: put_by_descriptor(os.O_WRONLY | os.O_APPEND), {"memory.md": KEPT}),
    "no O_TRUNC": (lambda: put_by_descriptor(os.O_WRONLY), {"memory.md": KEPT}),
    "shorten": (lambda: os.truncate("memory.md", 3), {"memory.md": KEPT}),
    "subprocess": (lambda: shell("echo new >> memory.md"), {"memory.md": KEPT}),
    "append, rename": (lambda: (put("a"), os.rename("memory.md", "b")), {"memory.md": b"", "b": KEPT}),
    "rename, append": (lambda: (os.rename("memory.md", "b"), put("a", "b")), {"memory.md": b"", "b": KEPT}),
    "overwrite": (lambda: put("w"), {"memory.md": b""}),
    "empty": (lambda: os.truncate("memory.md", 0), {"memory.md": b""}),
    "overwrite, append": (lambda: (put("w"), put("a")), {"memory.md": b""}),
    "append, overwrite": (lambda: (put("a"), put("w")), {"memory.md": b""}),
    "append, replace": (lambda: (put("a"), put("w", "b"), os.replace("b", "memory.md")), {"memory.md": b""}),
    "new file": (lambda: put("a", "b"), {"b": b""}),
    "empty file": (lambda: put("a", "empty.md"), {"empty.md": b""}),
    "subprocess, empty file": (lambda: shell("echo new >> empty.md"), {"empty.md": b""}),
}


def kept_by(recording, change):
    Path("memory.md").write_bytes(BEFORE)
    Path("empty.md").touch()
    with fr.run(), fr.intent("remember"):
        change()
    [outcome] = [fact.record for fact in recording.facts if fact.record.kind == KIND_OUTCOME]
    return {write.path: write.kept_sha256 for write in outcome.writes}


@pytest.mark.parametrize("name", CHANGES)
def test_a_write_names_the_content_that_it_kept_and_that_is_no_read(recording, name):
    change, expected = CHANGES[name]
    assert kept_by(recording, change) == expected
    assert recording.reads == []


def test_a_file_opened_for_update_is_both_read_and_kept(recording):
    assert kept_by(recording, lambda: put("r+")) == {"memory.md": KEPT}
    assert recording.read_paths == {"memory.md"}


def test_a_subprocess_keeps_a_file_that_was_written_long_ago(recording, monkeypatch):
    monkeypatch.setattr(tree_scan, "is_fresh", lambda status: False)
    assert kept_by(recording, lambda: shell("echo new >> memory.md")) == {"memory.md": KEPT}
