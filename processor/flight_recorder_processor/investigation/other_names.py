"""Knows a repository under the names that it had before a rename or a move, and that its forks have.

Reads and writes are recorded with the commit that was checked out. If this clone has such a commit, then
the two share their history, whatever each is called, provided that it began with the same commit.
"""

from collections.abc import Callable
from functools import cached_property

from flight_recorder_processor.investigation.clones import shallow_boundaries
from flight_recorder_processor.provenance.answers import Explanation, Impact, RecordedRepositories
from flight_recorder_processor.provenance.check_answers import BranchCheck
from flight_recorder_processor.provenance.targets.near_matches import in_repository
from flight_recorder_proto.git.diffs import one_per_line
from flight_recorder_proto.git.repositories import OBJECT_ID, Repository
from flight_recorder_proto.git.runner import Git, GitError


class OtherNames:
    def __init__(self, ask: Callable[[], RecordedRepositories]) -> None:
        self._ask = ask
        self._shared_commits: dict[str, dict[str, str]] = {}
        """By git directory, each other name with a commit that ties it."""

    def of(self, repository: Repository, own_names: list[str]) -> list[str]:
        if repository.common_dir not in self._shared_commits:
            others = {name: ids for name, ids in self._recorded.commits.items() if name not in own_names}
            here = commits_in(repository, {commit for ids in others.values() for commit in ids})
            self._shared_commits[repository.common_dir] = {
                name: min(shared)
                for name, ids in others.items()
                if (shared := here.intersection(ids)) and not _is_imported(repository, shared)
            }
        return list(self._shared_commits[repository.common_dir])

    def add_to(self, answer: Explanation | Impact | BranchCheck) -> None:
        """Says why records of another name are in the answer, if there are any."""
        used = {write.repo for run in answer.runs for write in run.writes}
        if isinstance(answer, Impact):
            used |= {version.repo for version in answer.versions}
        answer.notes += [
            f"{name} counts as the same repository: a run there saw its commit {commit[:10]}."
            for names in self._shared_commits.values()
            for name, commit in names.items()
            if name in used
        ]
        if self._shared_commits and self._recorded.is_cut and not answer.runs:
            answer.notes.append("The log names too many repositories to check each for shared history.")

    def with_same_file(self, answer: Explanation | Impact) -> list[str]:
        """The other repositories in which a file of the name that was asked about is recorded."""
        return [name for name in self._recorded.commits if in_repository(name) in answer.differences.values()]

    @cached_property
    def _recorded(self) -> RecordedRepositories:
        return self._ask()


def commits_in(repository: Repository, commits: set[str]) -> set[str]:
    """Those of them that it has."""
    commits = set(filter(OBJECT_ID.fullmatch, commits))  # git would read anything else as a revision
    if not commits:
        return set()
    # `--missing` keeps a partial clone from asking its remote for other repositories' commits.
    options = "--no-walk", "--ignore-missing", "--missing=allow-any", "--stdin"
    try:
        listed = Git(repository.root, offline=True).run("rev-list", *options, stdin=one_per_line(commits))
    except GitError:
        return set()  # paths are still looked up without git
    return set(listed.decode().split())


def _is_imported(repository: Repository, commits: set[str]) -> bool:
    """A subtree or a fetch brings in another project's commits, and they lead back to another first one."""
    git, options = Git(repository.root, offline=True), ("--first-parent", "--max-parents=0")
    try:
        if shallow_boundaries(repository):
            return False
        theirs = git.run("rev-list", *options, "--stdin", stdin=one_per_line(commits)).split()
        return set(theirs).isdisjoint(git.run("rev-list", *options, "HEAD", "--branches", "--").split())
    except GitError:
        return False
