"""The file that `blame` is asked about, from the work tree or from a commit."""

import os

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import counted
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.investigation.hashed_lines import TextFile
from flight_recorder_processor.investigation.line_history import (
    contents_in_git,
    lines_of_file,
    read_text_file,
)
from flight_recorder_processor.provenance.answers import Blame
from flight_recorder_processor.provenance.questions import MAX_LINES, BlameQuestion, FileState
from flight_recorder_proto.lines.hashing import MAX_TEXT_BYTES

# The lines around those that are asked about go with them.
_MAX_ASKED = MAX_LINES - 100


class BlamedFile:
    """Raises BadInput."""

    def __init__(self, workplace: Workplace, target: str, rev: str | None) -> None:
        if not target:
            raise BadInput("Give the path of a file to blame.")
        self._target, self._place = target, workplace.place(target)
        path = os.path.realpath(workplace.absolute(target))
        self._git = workplace.git_at(path)
        self._name = os.path.relpath(path, self._git.repository.root) if self._git else path
        self._commit, self._committed = self._resolve(rev) if rev else ("", 0)
        text = self._in_commit(self._commit) if rev else read_text_file(path)
        if text is None:
            wanted = f"text file of up to {MAX_TEXT_BYTES >> 20} MiB"
            if rev:
                raise BadInput(f"{rev} has no {wanted} named {self._place.path}.")
            if not os.path.lexists(path):
                raise BadInput(f"There is no file {target}. For one in an earlier commit, give --rev.")
            raise BadInput(f"{target} is not a readable {wanted}, so it has no lines. Try `explain`.")
        self._text = text

    def question(self, lines: tuple[int, int | None] | None) -> BlameQuestion:
        first, last = lines or (1, None)
        if first < 1 or (last is not None and last < first):
            raise BadInput("Lines count from 1, and the last must not come before the first.")
        asked = self._text.numbers()[first - 1 : last]
        if lines and not asked:
            raise BadInput(f"{self._target} has only {counted(len(self._text.lines), 'line')}.")
        if len(asked) > _MAX_ASKED:
            raise BadInput(f"At most {_MAX_ASKED:,} lines can be blamed at once. Choose some with -L.")
        hashed = lines_of_file(self._git, self._place, self._text, asked, self._commit)
        return BlameQuestion(
            file=FileState(place=self._place, lines=hashed), committed=self._committed or None
        )

    def completed(self, answer: Blame) -> Blame:
        """Adds what only this machine knows."""
        for line in answer.lines:
            line.text = self._text.lines[line.line - 1].removesuffix(b"\r").decode(errors="replace")
        answer.commit = self._commit or None
        if not self._commit and (head := self._in_commit("HEAD")) and head.lines == self._text.lines:
            answer.commit = self._resolve("HEAD")[0]
        if self._git:
            if self._git.boundaries and any(line.run is None and line.text for line in answer.lines):
                unseen = "lines may have come from a file of another name"
                self._git.missing.beyond_shallow_clone(self._git.repository, unseen)
            self._git.missing.add_to(answer)
        return answer

    def _in_commit(self, commit: str) -> TextFile | None:
        name = f"{commit}:{self._name}"
        return TextFile.of(self._name, contents_in_git(self._git, [name]).get(name)) if self._git else None

    def _resolve(self, rev: str) -> tuple[str, int]:
        """The commit's id and time."""
        if self._git is None:
            raise BadInput(f"{self._target} is in no git repository, so it has no revision {rev}.")
        options = "-q", "--verify", "--end-of-options"
        found = "\0" not in rev and self._git.run(
            "rev-parse", *options, f"{rev}^{{commit}}", allowed=(0, 1, 128)
        )
        if not found or found.startswith(b"^"):
            raise BadInput(f"{rev} is not a commit in {self._git.repository.root}.")
        time, commit = self._git.run("rev-list", "--timestamp", "-1", found.decode().strip(), "--").split()
        return commit.decode(), min(int(time), 1 << 33)
