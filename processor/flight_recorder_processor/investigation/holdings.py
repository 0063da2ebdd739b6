"""Finds the commits and the present files, on the caller's machine, that hold affected runs' lines."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import SECOND, parse_time
from flight_recorder_processor.investigation.checkout import Workplace, is_inside
from flight_recorder_processor.investigation.git import GitHistory, as_text
from flight_recorder_processor.investigation.line_history import (
    add_commit_lines,
    changed_in_work_tree,
    read_text_file,
)
from flight_recorder_processor.provenance.answers import AffectedRun, Holdings, Impact, PresentFile, Write
from flight_recorder_processor.provenance.queries.graph import add_carrying_commit
from flight_recorder_processor.provenance.questions import (
    MAX_LINES,
    FileLines,
    FileState,
    HoldingQuestion,
    Place,
)
from flight_recorder_proto.git import diffs
from flight_recorder_proto.resources import is_url

MAX_FILES = 1000

_MAX_RENAMES = 5
_MAX_NEW_FILES = 200
_FILES_AT_ONCE = 50
# The committer's clock need not be the agent's.
_SLACK_SECONDS = 2

_WriteKey = tuple[str, int, str]


class HoldingSearch:
    def __init__(
        self, workplace: Workplace, answer: Impact, ask: Callable[[HoldingQuestion], Holdings]
    ) -> None:
        self._answer, self._ask, self._git = answer, ask, workplace.git
        self._root = self._git.repository.root if self._git else os.path.realpath(workplace.folder)
        self._repos = self._git.identities() if self._git and answer.runs else []
        self._writes: dict[_WriteKey, tuple[AffectedRun, Write]] = {
            _key(write): (run, write)
            for run in answer.runs
            for write in run.writes
            if write.change in ("write", "rename") and self.path_of(write)
        }
        self._earlier: dict[str, set[str]] = {
            self.path_of(write): set() for _, write in self._writes.values()
        }
        """The paths to look at, each with the names that it had before."""
        self._compared: set[_WriteKey] = set()

    def add_to_answer(self) -> set[str]:
        """Returns the written paths whose lines were found in commits."""
        if not self._writes:
            return set()
        self._compared = {(record.log, record.seq, path) for record, path in self._holdings([]).compared}
        traced: set[str] = set()
        nearby: list[str] = []
        # A failure of git is reported by the search for whole files, which follows.
        with suppress(BadInput):
            if self._git and len(self._earlier) <= MAX_FILES:
                traced, nearby = self._add_commits(self._git)
                nearby += self._uncommitted(self._git)
        self._add_present(list(dict.fromkeys([*self._earlier, *nearby])))
        return traced

    def path_of(self, write: Write) -> str:
        """Empty unless it is under this folder: a recorder must not choose which other files are read."""
        path = write.path if write.repo else write.path.removeprefix(as_text(self._root) + "/")
        return path if write.repo in (None, *self._repos) and is_inside(path) and not is_url(path) else ""

    def _add_commits(self, git: GitHistory) -> tuple[set[str], list[str]]:
        """Returns the traced paths, and the files that changed with them, to which a block may have moved."""
        since = min(parse_time(run.since, 0) for run, _ in self._writes.values()) // SECOND
        for _ in range(_MAX_RENAMES):
            times = git.commits_touching(list(self._earlier), since)
            changed = diffs.changed_files(git, times, find_renames=True)
            if not self._follow_renames(each for files in changed.values() for each in files):
                break
        pairs = [
            (commit, each.path) for commit in times for each in changed.get(commit, ()) if each.after.is_file
        ]
        pairs.sort(key=lambda pair: pair[1] not in self._earlier)
        is_whole, traced = len(pairs) <= MAX_FILES, set()
        for start in range(0, min(len(pairs), MAX_FILES), _FILES_AT_ONCE):
            files = [(commit, self._state(path)) for commit, path in pairs[start : start + _FILES_AT_ONCE]]
            is_whole &= add_commit_lines(git, files)
            for _, file in files:
                if file.lines:
                    file.lines.earlier, file.lines.others = self._earlier_places(file.place.path), []
            for position, run, write, _ in self._held([file for _, file in files]):
                commit = files[position][0]
                if times[commit] >= parse_time(write.time, 0) // SECOND - _SLACK_SECONDS:
                    traced.add(self.path_of(write))
                    if commit not in run.commits:
                        run.commits.append(commit)
                        add_carrying_commit(self._answer.graph, run, write, commit)
        if not is_whole:
            self._answer.notes.append(
                "The commits change too much for all of it to be compared line by line."
            )
        return traced, [path for _, path in pairs]

    def _follow_renames(self, changes: Iterable[diffs.ChangedFile]) -> bool:
        count = len(self._earlier)
        for change in changes:
            if (names := self._earlier.get(change.renamed_from)) is not None:
                self._earlier.setdefault(change.path, set()).update({change.renamed_from, *names})
        return len(self._earlier) > count

    def _uncommitted(self, git: GitHistory) -> list[str]:
        changes = changed_in_work_tree(git)
        self._follow_renames(changes)
        new = git.run("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
        return [change.path for change in changes] + [os.fsdecode(name) for name in new[:_MAX_NEW_FILES]]

    def _add_present(self, paths: list[str]) -> None:
        if len(paths) > MAX_FILES:
            self._answer.notes.append(f"Only {MAX_FILES:,} present files were searched for affected lines.")
        numbers: dict[int, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        searched = set()
        for files in self._present_files(paths[:MAX_FILES]):
            searched |= {file.place.path for file in files}
            for position, run, _, lines in self._held(files):
                numbers[id(run)][files[position].place.path].update(lines)
        for run in self._answer.runs:
            run.still_in = [PresentFile(path, sorted(lines)) for path, lines in numbers[id(run)].items()]
        for key, (run, write) in self._writes.items():
            path = self.path_of(write)
            is_open = key not in self._compared or path not in searched
            if is_open and self._real(path) and all(file.path != path for file in run.still_in):
                run.still_in.append(PresentFile(path, None))

    def _present_files(self, paths: list[str]) -> Iterator[list[FileState]]:
        """As many at a time as one question holds."""
        files: list[FileState] = []
        count = 0
        for path in paths:
            text = read_text_file(self._real(path))
            if text is None or len(text.lines) > MAX_LINES:
                continue
            if (count := count + len(text.lines)) > MAX_LINES:
                yield files
                files, count = [], len(text.lines)
            files.append(self._state(path))
            files[-1].lines = FileLines(lines=text.hashed(text.numbers()), earlier=self._earlier_places(path))
        yield files

    def _real(self, path: str) -> str:
        """Empty unless it is a file here, and no link leads elsewhere."""
        real = os.path.realpath(os.path.join(self._root, path))
        return real if real.startswith(self._root.rstrip("/") + "/") and os.path.isfile(real) else ""

    def _state(self, path: str) -> FileState:
        return FileState(place=self._place(path))

    def _place(self, path: str) -> Place:
        return Place(
            path=as_text(path), repos=self._repos, absolute=[as_text(os.path.join(self._root, path))]
        )

    def _earlier_places(self, path: str) -> list[Place]:
        return [self._place(name) for name in sorted(self._earlier.get(path, ()))]

    def _holdings(self, files: list[FileState]) -> Holdings:
        return self._ask(HoldingQuestion(files=files, records=sorted({key[:2] for key in self._writes})))

    def _held(self, files: list[FileState]) -> Iterator[tuple[int, AffectedRun, Write, list[int]]]:
        for held in self._holdings(files).held if files else ():
            if found := self._writes.get((held.record.log, held.record.seq, held.path)):
                yield held.file, *found, held.lines


def _key(write: Write) -> _WriteKey:
    return write.record.log, write.record.seq, write.path
