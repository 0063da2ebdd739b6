"""The command line's questions, put for someone who may look only into the clones that are configured."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from flight_recorder_processor.base.callers import OPERATOR, Caller
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.investigation.git import GitHistory, as_text
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.investigation.local_log import LocalLog
from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import Blame, Explanation, Impact, PresentFile
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.queries.registry import AnswerType, Query
from flight_recorder_processor.provenance.questions import (
    ExplainQuestion,
    FileState,
    ImpactQuestion,
    Place,
    QuestionType,
    make_question,
)
from flight_recorder_processor.provenance.targets.spelling import commit_in
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.resources import is_url, without_file_scheme

EVERY_REPOSITORY = "*"
"""As a `repo`: go by the name alone, whatever the clones hold."""


class FileInClone(PresentFile):
    repo: str


class Clone(NamedTuple):
    name: str
    """The repository's identity."""
    workplace: Workplace
    git: GitHistory

    def contains(self, target: str) -> bool:
        """Whether the work tree holds whatever the target may be taken for, with links followed."""
        names = {target, without_file_scheme(target)}
        names |= {name.rpartition(":")[0] for name in names}
        root = Path(self.git.repository.root)
        return "\0" not in target and all(
            path.is_relative_to(root) and ".git" not in map(str.lower, path.relative_to(root).parts)
            for path in (Path(os.path.realpath(self.workplace.absolute(name))) for name in names)
        )

    def has_path(self, target: str) -> bool:
        name = without_file_scheme(target)
        return bool(name) and self.contains(target) and os.path.lexists(self.workplace.absolute(name))

    def has_file(self, target: str) -> bool:
        return self.contains(target) and self.workplace.has_file(without_file_scheme(target))

    def has_revision(self, target: str) -> bool:
        target = commit_in(target) or target
        try:
            return not is_url(target) and self.contains(target) and bool(self.git.commits_named(target))
        except BadInput:  # such as too long a range, which `explain` will say
            return True

    def has_change(self, target: str) -> bool:
        path, _, line = target.rpartition(":")
        is_line = line.isdecimal() and self.contains(target) and self.has_file(path)
        return self.has_file(target) or is_line or self.has_revision(target)

    def present_version(self, target: str) -> tuple[str, str] | None:
        """A file's name in the repository, and its hash."""
        if not self.has_file(target):
            return None
        name = without_file_scheme(target)
        with open(self.workplace.absolute(name), "rb") as file:
            return self.workplace.place(name).path, hashlib.file_digest(file, "sha256").hexdigest()


class _CallersLog(LocalLog):
    def __init__(self, snapshot: Snapshot, digest_key: DigestKey | None) -> None:
        self._snapshot, self._digest_key = snapshot, digest_key

    def ask(
        self, query: Query[QuestionType, AnswerType], question: QuestionType, caller: Caller = OPERATOR
    ) -> AnswerType:
        return query.answer(self._snapshot, question, self._digest_key)


class CloneInvestigator(Investigator):
    """Sees what the snapshot's caller may. A `repo` is a repository's identity, never a folder."""

    def __init__(self, snapshot: Snapshot, digest_key: DigestKey | None, folders: Sequence[Path]) -> None:
        self._log = _CallersLog(snapshot, digest_key)
        self.clones: list[Clone] = []
        self.unreadable: list[str] = []
        for folder in folders:
            try:
                self.clones.append(self._open(folder))
            except BadInput:
                self.unreadable.append(folder.name)

    def clone_for(self, target: str, repo: str, candidates: Sequence[Clone]) -> Clone | None:
        """That of `repo`; or, if none is named, the first candidate."""
        if not repo:
            return next(iter(candidates), None)
        named = (each for each in self.clones if repo == each.name or repo in each.git.identities())
        return next((clone for clone in named if clone.contains(target)), None)

    def place_of(self, target: str, repo: str) -> Place | None:
        """The names under which a file of that repository may have been recorded."""
        clone = self.clone_for(target, repo, ())
        return clone.workplace.place(without_file_scheme(target)) if clone else _place(target, repo)

    def explain_in(self, clone: Clone | None, target: str, repo: str, limit: int = 50) -> Explanation:
        if clone is None:
            place = _place(target, repo)
            file = FileState(place=place) if place else None
            question = make_question(ExplainQuestion, target=target, file=file, limit=limit)
            return self._log.ask(registry.EXPLAIN, question)
        answer = self.explain(target, repo=clone.workplace.folder, limit=limit)
        # A short file could be guessed from its hash.
        answer.looked_for = [sought.partition(", sha256:")[0] for sought in answer.looked_for]
        return answer

    def blame_in(self, clone: Clone, target: str, rev: str | None) -> Blame:
        """Without the lines' text."""
        answer = self.blame(target, rev=rev, repo=clone.workplace.folder)
        for line in answer.lines:
            line.text = None
        return answer

    def impact_in(self, clone: Clone | None, question: ImpactQuestion, repo: str) -> Impact:
        """The clone says which file is meant. Every clone is searched for what the affected runs wrote."""
        if clone:
            asked = {"since": question.since, "cursor": question.cursor, "match": question.match}
            folder, depth = clone.workplace.folder, question.depth
            return self.impact(question.target, repo=folder, depth=depth, limit=question.limit, **asked)
        question.place = _place(question.target, repo)
        if not self.clones:
            return self._log.ask(registry.IMPACT, question)
        return self._impact_of(self.clones[0].workplace, question)

    def _add_from_git(self, workplace: Workplace, answer: Impact) -> int:
        found = 0
        present: list[list[PresentFile]] = [[] for _ in answer.runs]
        for clone in self.clones:
            if clone.workplace.folder == workplace.folder:
                found += super()._add_from_git(workplace, answer)
            else:
                other = Workplace(clone.workplace.folder, self._repositories)
                found += super()._add_from_git(other, answer)
                other.add_findings(answer)
            for run, files in zip(answer.runs, present, strict=True):
                files += (FileInClone(file.path, file.lines, clone.name) for file in run.still_in)
                run.still_in = []
        for run, files in zip(answer.runs, present, strict=True):
            run.still_in = files
        return found

    def _open(self, folder: Path) -> Clone:
        workplace = Workplace(os.path.realpath(folder), self._repositories)
        git = workplace.git
        if git is None or git.repository.root != workplace.folder:
            raise BadInput(f"{folder} is not the top of a work tree.")
        # Git refuses a repository that belongs to another user.
        git.run("rev-parse", "--git-dir")
        return Clone(as_text(git.repository.identity), workplace, git)


def _place(target: str, repo: str) -> Place | None:
    return Place(path=target, repos=[repo]) if repo not in ("", EVERY_REPOSITORY) else None
