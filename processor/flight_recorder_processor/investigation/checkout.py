"""Looks a target up in the caller's files and repository. Only the results go into the question."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted
from flight_recorder_processor.base.times import SECOND, parse_time
from flight_recorder_processor.investigation.git import MAX_FILES, GitHistory, as_text, hash_and_triviality
from flight_recorder_processor.investigation.hashed_lines import TextFile
from flight_recorder_processor.investigation.line_history import (
    add_commit_lines,
    is_reformatted,
    lines_of_file,
    read_text_file,
)
from flight_recorder_processor.investigation.missing_history import MissingHistory
from flight_recorder_processor.investigation.other_names import OtherNames
from flight_recorder_processor.investigation.rebasing import add_unrebased
from flight_recorder_processor.investigation.submodules import (
    FactsByRepository,
    add_bumps,
    checked_out_submodules,
    facts_with_submodules,
)
from flight_recorder_processor.provenance.answers import (
    AffectedRun,
    Explanation,
    Impact,
    RecordedRepositories,
    Unknown,
    Write,
)
from flight_recorder_processor.provenance.check_answers import BranchCheck
from flight_recorder_processor.provenance.queries.graph import add_carrying_commit
from flight_recorder_processor.provenance.questions import MAX_LINES, CommitFacts, FileState, Place
from flight_recorder_processor.provenance.targets.spelling import accent_forms
from flight_recorder_proto.git.diffs import hash_content
from flight_recorder_proto.git.repositories import find_repository
from flight_recorder_proto.resources import is_url, normalise_path

_LINE = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)
_COMMIT_ID = re.compile(r"[0-9a-fA-F]{7,64}")
_MAX_CARRIED_PATHS = 500


class Workplace:
    def __init__(
        self, folder: str | os.PathLike[str] | None, ask_repositories: Callable[[], RecordedRepositories]
    ) -> None:
        """Relative paths start from `folder`, or from the current one. Raises BadInput."""
        self.folder = os.path.abspath(os.path.expanduser(folder or "."))
        if not os.path.isdir(self.folder):
            raise BadInput(f"{self.folder} is not a folder.")
        self._missing, self._other_names = MissingHistory(), OtherNames(ask_repositories)
        self.git = self.git_at(self.folder)
        self._explained: FactsByRepository = []
        self.notes: list[str] = []
        self._limits: list[str] = []
        self.hint = ""
        """Worth saying only if nothing is found."""
        self.line: FileState | None = None
        """Set if the target is one line of a file."""

    def look_up(self, target: str) -> list[CommitFacts] | FileState | None:
        """A file that exists wins over a revision. None if the target needs no looking up."""
        if not target.strip() or "\0" in target:
            raise BadInput("Give a revision, a path, path:line or seq:N to explain.")
        path = self.absolute(target)
        if os.path.lexists(path) and not os.path.isdir(path):
            return self._with_lines(self._file(target), path, read_text_file(path))
        if is_url(target) or target.lower().startswith(("seq:", "sha256:")):
            return None
        if (line := _LINE.fullmatch(target)) and not os.path.isdir(self.absolute(line[1])):
            if os.path.lexists(self.absolute(line[1])):
                return self._line(line[1], int(line[2]))
            self.notes.append(f"There is no file {line[1]} here, so its line cannot be looked up.")
            return self._file(line[1])
        if self.git and (commits := self.git.commits_named(target)):
            return self.commit_facts(self.git, commits)
        if os.path.isdir(path):
            raise BadInput(f"{target} is a folder. Name a file in it, or a commit.")
        if _COMMIT_ID.fullmatch(target):
            self.notes.append("No repository here has that commit, so only its id was looked for.")
            return None
        where = f"in {self.git.repository.root}" if self.git else f"({self.folder} is in no git repository)"
        self.hint = f"{target} is neither a file nor a revision {where}."
        return self._file(target)

    def place(self, target: str) -> Place:
        if "\0" in target:
            raise BadInput("A path cannot hold a NUL character.")
        given, absolute = normalise_path(target), self.absolute(target)
        real = os.path.realpath(absolute)
        git = self.git_at(real)
        absolutes = [as_text(path) for path in dict.fromkeys([real, absolute])]
        relative = [] if os.path.isabs(given) else [as_text(given)]
        if git:
            path = as_text(os.path.relpath(real, git.repository.root))
            return Place(path=path, repos=git.identities(), absolute=absolutes, relative=relative)
        if relative and not os.path.lexists(absolute):
            # Nothing here says which file is meant, so the name alone must do.
            return Place(path=relative[0], relative=absolutes)
        parts = Path(absolutes[-1]).parts
        suffixes = ["/".join(parts[start:]) for start in range(1, len(parts))]
        return Place(path=absolutes[0], absolute=absolutes, relative=[*relative, *suffixes])

    def has_file(self, target: str) -> bool:
        return os.path.isfile(self.absolute(target))

    def look_further(self, answer: Explanation | BranchCheck) -> bool:
        """Works out what unmatched files held before a rebase. Returns whether to ask again."""
        unmatched = {commit.id: set(commit.unmatched) for commit in answer.commits}
        # The same patch is better evidence than some of its lines.
        by_lines = {write.path for run in answer.runs if run.evidence == "lines" for write in run.writes}
        is_found = False
        for git, commits in self._explained:
            files = (
                (commit.id, file)
                for commit in commits
                for file in commit.files
                if file.place.path in unmatched.get(commit.id, ()) or file.place.path in by_lines
            )
            is_found |= add_unrebased(git, files)
        return is_found

    def add_findings(self, answer: Explanation | Impact | BranchCheck) -> None:
        """What looking things up here has shown, and the history that it lacked."""
        answer.notes[:0] = self.notes + ([] if isinstance(answer, BranchCheck) else self._limits)
        self._other_names.add_to(answer)
        if isinstance(answer, BranchCheck):
            answer.unknown += [Unknown("", "too_large", limit) for limit in self._limits]
        elif self.git and not answer.runs and self.git.boundaries:
            for name in self._other_names.with_same_file(answer):
                self._missing.beyond_shallow_clone(self.git.repository, f"it may be a clone of {name}")
        self._missing.add_to(answer)

    def add_carrying_commits(self, answer: Impact, traced: set[str]) -> None:
        """Adds the commits that hold affected content but are not in the log: squashes, and people's own.

        `traced` are the paths whose lines have been found in commits already.
        """
        if not self.git or not answer.runs:
            return
        try:
            self._add_commits_within(self.git, answer, traced)
        except BadInput as error:
            answer.notes.append(f"Only recorded commits are listed: {error}")

    def _add_commits_within(self, git: GitHistory, answer: Impact, traced: set[str]) -> None:
        self._add_commits_of(git, answer, traced)
        for path, inner in checked_out_submodules(git):
            self._add_commits_within(inner, answer, set())
            add_bumps(git, path, inner, answer)

    def _add_commits_of(self, git: GitHistory, answer: Impact, traced: set[str]) -> None:
        writes = list(_writes_in(git, answer))
        paths = sorted({each.path for each in writes})
        if not paths:
            return
        if len(paths) > _MAX_CARRIED_PATHS:
            answer.notes.append(
                f"Git was searched for only {_MAX_CARRIED_PATHS} of the {len(paths)} affected files."
            )
            del paths[_MAX_CARRIED_PATHS:]
        reached = {run.since: parse_time(run.since, 0) // SECOND for run in answer.runs}
        times = git.commits_touching(paths, min(reached.values()))
        changed = git.changed_files(times, paths)
        files = [(commit, file) for commit in times for file in changed[commit] if not file.trivial]
        known = {_hex(each.write) for each in writes}
        add_unrebased(git, (item for item in files if item[1].sha256 not in known))
        holding: dict[tuple[str, str | None], list[tuple[str, list[str]]]] = defaultdict(list)
        for commit, file in files:
            if file.sha256 not in file.before:
                holding[file.place.path, file.sha256].append((commit, file.before))
            for result, base in file.unrebased.items():
                holding[file.place.path, result].append((commit, [base]))
        for run, path, write, versions in writes:
            for commit, before in holding.get((path, _hex(write)), ()):
                # Only the commit that brings the text in counts, not each later append's.
                is_new = versions.isdisjoint(before)
                if is_new and commit not in run.commits and times[commit] >= reached[run.since]:
                    run.commits.append(commit)
                    add_carrying_commit(answer.graph, run, write, commit)
        committed = traced | {each.path for each in writes if (each.path, _hex(each.write)) in holding}
        answer.notes += _edited_commits([each for each in writes if each.path not in committed], files, times)

    def git_at(self, path: str) -> GitHistory | None:
        repository = find_repository(os.path.realpath(path))
        return GitHistory(repository, self._missing, self._other_names) if repository else None

    def absolute(self, path: str) -> str:
        paths = [
            normalise_path(os.path.join(self.folder, os.path.expanduser(form))) for form in accent_forms(path)
        ]
        return next(filter(os.path.lexists, paths), paths[0])

    def _file(self, target: str) -> FileState:
        state, path = FileState(place=self.place(target)), self.absolute(target)
        if os.path.isfile(path):
            try:
                with open(path, "rb") as file:
                    content = hash_content(file, os.fstat(file.fileno()).st_size)
                    state.sha256, state.trivial = hash_and_triviality(content)
            except OSError as error:
                raise BadInput(f"{path} cannot be read: {error.strerror}.") from None
        return state

    def _line(self, target: str, line: int) -> list[CommitFacts] | FileState:
        if line < 1:
            raise BadInput("Lines count from 1.")
        real = os.path.realpath(self.absolute(target))
        git = self.git_at(real)
        blamed = git.blame(os.path.relpath(real, git.repository.root), line) if git else None
        text = read_text_file(real)
        self.line = self._with_lines(FileState(place=self.place(target)), real, text, line)
        if git and self.line.lines and text:
            before = f"{blamed[0]}~:{blamed[1]}" if blamed else f"HEAD:{self.line.place.path}"
            self.line.lines.is_reformatted = is_reformatted(git, text, line, before)
        if not git or not blamed:
            untold = f"Line {line} has no history here" if self._missing else f"Line {line} is in no commit"
            self.notes.append(f"{untold}.")
            return self._file(target)
        commit, path = blamed
        self.notes.append(f"git blame gives line {line} to commit {commit[:10]}, in {path}.")
        [facts] = git.facts([commit])
        self._explained = [(git, [facts])]
        facts.files = [file for file in facts.files if file.place.path == path]
        self.line.since = min((file.since for file in facts.files), default=0)
        return [facts]

    def _with_lines(
        self, file: FileState, path: str, text: TextFile | None, line: int | None = None
    ) -> FileState:
        if text and line and line > len(text.lines):
            raise BadInput(f"{path} has only {counted(len(text.lines), 'line')}.")
        if text and (line or len(text.lines) <= MAX_LINES):
            file.lines = lines_of_file(
                self.git_at(path), file.place, text, [line] if line else text.numbers()
            )
        return file

    def commit_facts(self, git: GitHistory, commits: list[str]) -> list[CommitFacts]:
        self._explained = facts_with_submodules(git, commits, self.notes)
        for history, facts in self._explained:
            files = [(commit.id, file) for commit in facts for file in commit.files if file.sha256]
            if not add_commit_lines(history, files):
                self._limits.append(f"Only the first {MAX_LINES:,} lines were compared one by one.")
        if any(each.files_left < 0 for each, _ in self._explained):
            self._limits.append(f"Only the first {MAX_FILES:,} changed files were compared by content.")
        return [commit for _, facts in self._explained for commit in facts]


class _Carried(NamedTuple):
    run: AffectedRun
    path: str
    """Relative to the work tree."""
    write: Write
    versions: set[str]
    """If it is an append that kept the run's text: every version of the file that holds that text."""


def _writes_in(git: GitHistory, answer: Impact) -> Iterator[_Carried]:
    """A write with no repository may be in this one, and its hash will tell."""
    repos, root = git.identities(), as_text(git.repository.root) + "/"
    for run in answer.runs:
        appends = [other.write for other in run.kept_in]
        versions = set(map(_hex, run.writes + appends))
        for writes, holding in ((run.writes, set()), (appends, versions)):
            for write in writes:
                path = write.path if write.repo else write.path.removeprefix(root)
                if write.sha256 and write.repo in (None, *repos) and is_inside(path) and not is_url(path):
                    yield _Carried(run, path, write, holding)


def _edited_commits(
    uncommitted: list[_Carried], files: list[tuple[str, FileState]], times: dict[str, int]
) -> list[str]:
    """A person often edits an agent's file before committing it, and then no hash ties the two."""
    written: dict[str, int] = {}
    for each in uncommitted:
        time = parse_time(each.write.time, 0) // SECOND
        written[each.path] = min(time, written.get(each.path, time))
    notes = []
    for commit, file in files:
        path = file.place.path
        is_changed = file.sha256 and file.sha256 not in file.before
        if is_changed and path in written and times[commit] >= written[path]:
            del written[path]
            notes.append(f"Commit {commit[:10]} has another version of {path}, which may hold affected text.")
    return notes


def _hex(write: Write) -> str:
    return (write.sha256 or "").removeprefix("sha256:")


def is_inside(path: str) -> bool:
    """A recorded path is the sender's word, and git refuses one that leaves the work tree."""
    return bool(path) and "\0" not in path and normalise_path(path).split("/")[0] not in ("", "..")
