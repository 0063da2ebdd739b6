"""The git runner and the diff reader, against real repositories."""

import hashlib
import os

import pytest

from flight_recorder_proto.git.diffs import changed_files, hash_files, patch_ids
from flight_recorder_proto.git.runner import Git, GitError


@pytest.fixture
def git(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "another"))
    monkeypatch.setenv("GIT_GLOB_PATHSPECS", "1")
    Git(tmp_path).run("init")
    return Git(tmp_path)


def commit(git):
    git.run("add", ".")
    git.run("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "change")
    return git.run("rev-parse", "HEAD").decode().strip()


def test_renames_links_and_odd_names_are_read(git, tmp_path):
    (tmp_path / ":a\nb").write_text("text")
    first = commit(git)
    (tmp_path / ":a\nb").rename(tmp_path / "c")
    (tmp_path / "link").symlink_to("c")
    second = commit(git)

    moved, link = changed_files(git, [second], find_renames=True)[second]
    assert (moved.renamed_from, moved.path, link.path) == (":a\nb", "c", "link")
    missing = moved.after._replace(object_id="1" * 40)
    hashed = hash_files(git, [moved.after, link.after, missing])
    assert hashed == {moved.after: (hashlib.sha256(b"text").digest(), 4, False)}
    assert [file.after.exists for file in changed_files(git, [second])[second]] == [False, True, True]
    assert patch_ids(git, [first, second]).keys() == {first, second}


def test_a_git_that_hangs_is_stopped(git, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    impatient = Git(tmp_path, timeout=0.2)
    with pytest.raises(GitError, match=r"git hash-object failed in .*no answer within 0\.2 s"):
        impatient.run("hash-object", "pipe")
    with pytest.raises(GitError, match="no answer"), impatient.batch("cat-file", "--batch") as (_, answers):
        answers.readline()


def test_a_missing_git_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(GitError, match="not installed"):
        Git(tmp_path).run("status")
