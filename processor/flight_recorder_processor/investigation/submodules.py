"""Follows a commit that moves a submodule into the commits that this brings in."""

import os
import shlex
from collections.abc import Iterable, Iterator

from flight_recorder_processor.base.times import SECOND, parse_time
from flight_recorder_processor.investigation.git import GitHistory
from flight_recorder_processor.investigation.other_names import commits_in
from flight_recorder_processor.provenance.answers import Impact
from flight_recorder_processor.provenance.queries.graph import add_carrying_commit
from flight_recorder_processor.provenance.questions import MAX_COMMITS, CommitFacts
from flight_recorder_proto.git import diffs
from flight_recorder_proto.git.repositories import find_repository

FactsByRepository = list[tuple[GitHistory, list[CommitFacts]]]

_SUBMODULE_MODE = "160000"


def facts_with_submodules(git: GitHistory, commits: list[str], notes: list[str]) -> FactsByRepository:
    """These commits, and then those that they bring in at any depth: MAX_COMMITS at most in all."""
    found = [(git, git.facts(commits))]
    seen = set(commits)
    for parent, facts in found:  # which grows
        # A submodule has no content, and few commits change anything that has none.
        by_id = {commit.id: commit for commit in facts if any(not file.sha256 for file in commit.files)}
        for commit_id, bump in _bumps(parent, list(by_id)):
            inner = _checked_out(parent, bump.path)
            brought = _brought_in(parent, inner, bump)
            if not inner or not brought:
                continue
            new = [each for each in brought if each not in seen]
            room = MAX_COMMITS - len(seen)
            if len(new) > room:
                command = f"flight-recorder explain --repo {shlex.quote(bump.path)} RANGE"
                git.missing.submodule(parent.repository, bump.path, "brings in too many commits", command)
            if new := new[:room]:
                seen.update(new)
                found.append((inner, inner.facts(new)))
            note = f"This moves the submodule {bump.path}, so the commits that it brings in count too."
            notes += [note] * (note not in notes)
            commit = by_id[commit_id]
            commit.files = [file for file in commit.files if file.place.path != bump.path]
            commit.optional = not commit.files
    return found


def checked_out_submodules(git: GitHistory) -> Iterator[tuple[str, GitHistory]]:
    pattern = r"^submodule\..*\.path$"
    listed = git.run("config", "-z", "--file=.gitmodules", "--get-regexp", pattern, allowed=(0, 1, 128))
    for entry in listed.split(b"\0")[:-1]:
        path = os.fsdecode(entry).partition("\n")[2]
        if inner := _checked_out(git, path):
            yield path, inner


def add_bumps(parent: GitHistory, path: str, inner: GitHistory, answer: Impact) -> None:
    """Adds the parent's commits that bring in an affected run's commits of the submodule."""
    here = commits_in(inner.repository, {commit for run in answer.runs for commit in run.commits})
    runs = [run for run in answer.runs if here.intersection(run.commits)]
    if not runs:
        return
    names, since = inner.identities(), min(parse_time(run.since, 0) for run in runs) // SECOND
    for commit, bump in _bumps(parent, list(parent.commits_touching([path], since)), [path]):
        brought = set(_brought_in(parent, inner, bump))
        for run in runs:
            if commit not in run.commits and brought.intersection(run.commits):
                run.commits.append(commit)
                for write in [each for each in run.writes if each.repo in names][:1]:
                    add_carrying_commit(answer.graph, run, write, commit)


def _bumps(
    git: GitHistory, commits: list[str], paths: Iterable[str] = ()
) -> list[tuple[str, diffs.ChangedFile]]:
    changed = diffs.changed_files(git, commits, paths) if commits else {}
    return [
        (commit, file)
        for commit, files in changed.items()
        for file in files
        if file.after.mode == _SUBMODULE_MODE
    ]


def _checked_out(parent: GitHistory, path: str) -> GitHistory | None:
    folder = os.path.realpath(os.path.join(parent.repository.root, path))
    repository = find_repository(folder)
    if repository and repository.root == folder and folder.startswith(parent.repository.root + "/"):
        return GitHistory(repository, parent.missing, parent.other_names)
    return None


def _brought_in(parent: GitHistory, inner: GitHistory | None, bump: diffs.ChangedFile) -> list[str]:
    """Newest first. There are none if it only goes back to an earlier commit."""
    path = shlex.quote(bump.path)
    if inner is None:
        command = f"git submodule update --init --recursive {path}"
        parent.missing.submodule(parent.repository, bump.path, "is not checked out", command)
        return []
    new, old = bump.after.object_id, [each.object_id for each in bump.before if each.mode == _SUBMODULE_MODE]
    for commit in (new, *old):
        if not inner.run("rev-parse", "-q", "--verify", f"{commit}^{{commit}}", allowed=(0, 1, 128)):
            command = f"git -C {path} fetch {'--unshallow ' * bool(inner.boundaries)}origin {commit}"
            parent.missing.submodule(parent.repository, bump.path, f"lacks commit {commit[:10]}", command)
            return []
    options = "--topo-order", f"--max-count={MAX_COMMITS}"
    return inner.run("rev-list", *options, new, "--not", *old, "--").decode().split()
