"""The commits that `check` is asked about, and where its findings lie in the last of them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.investigation.checkout import Workplace
from flight_recorder_processor.investigation.git import as_text
from flight_recorder_processor.provenance.answers import PresentFile
from flight_recorder_processor.provenance.check_answers import BranchCheck, CheckFinding
from flight_recorder_processor.provenance.questions import CheckQuestion, CommitFacts, check_rules
from flight_recorder_proto.git import diffs

_USUAL_DEFAULTS = ("main", "master")
_MAX_LOCATED_FILES = 500
# The commit, a line's number there and now, and how many lines follow.
_BLAMED = re.compile(rb"^([0-9a-f]{40,64}) (\d+) (\d+) (\d+)$", re.MULTILINE)


class Branch:
    """Raises BadInput."""

    def __init__(self, workplace: Workplace, revisions: str | None) -> None:
        if workplace.git is None:
            raise BadInput(f"{workplace.folder} is in no git repository, so it has no commits to check.")
        self._workplace, self._git = workplace, workplace.git
        # Git may refuse the whole repository, which must not pass for an unknown revision.
        self._git.run("rev-parse", "--git-dir")
        base, tip = self._ends((revisions or "").strip())
        self._name = tip if base is None else f"{base}..{tip}"
        self._tip = self._commit(tip) if tip in ("HEAD", "@") else self._named_commit(tip)
        if not self._tip:
            raise BadInput(f"{tip} is not a commit in {self._git.repository.root}.")
        self._ids = self._listed(base)
        self._facts = workplace.commit_facts(self._git, self._ids) if self._ids else []

    def question(self, rules: Iterable[str] | None) -> CheckQuestion:
        authored, since = self._times() if self._ids else (0, 0)
        return CheckQuestion(
            target=as_text(self._name),
            commits=self._facts,
            fail_on=check_rules(rules),
            authored=authored,
            since=since,
        )

    def completed(self, answer: BranchCheck) -> BranchCheck:
        """Adds what only this machine knows."""
        self._workplace.add_findings(answer)
        facts = {commit.id: commit for commit in self._facts}
        if self._git.missing:
            # Without a commit's files, a rebased one cannot be told from a false claim.
            answer.findings = [
                each
                for each in answer.findings
                if each.rule != "unverified_trailer" or facts[each.commit].files
            ]
        with self._git.tolerating_partial_clone():
            self._locate([each for each in answer.findings if each.commit in self._ids], facts)
        answer.settle()
        return answer

    def _ends(self, revisions: str) -> tuple[str | None, str]:
        """With no base, it is one commit. Three dots mean what they do in a pull request."""
        if len(ends := re.split(r"\.\.\.?", revisions)) == 2:
            return ends[0] or "HEAD", ends[1] or "HEAD"
        if not revisions:
            return self._default_branch(), "HEAD"
        if revisions in ("HEAD", "@") or not self._is_branch(revisions):
            return None, revisions
        # Whoever names a branch means all of it, and its last commit alone could pass.
        return self._default_branch(), revisions

    def _is_branch(self, name: str) -> bool:
        folders = "refs/heads/", "refs/remotes/"
        return name.startswith(folders) or any(self._commit(folder + name) for folder in folders)

    def _default_branch(self) -> str:
        """A remote's before the local one, which may have commits of its own. It may not be here."""
        remotes = sorted(self._text("remote").split(), key="origin".__ne__)
        prefixes = [*(f"{remote}/" for remote in remotes), ""]
        usual = [prefix + name for prefix in prefixes for name in _USUAL_DEFAULTS]
        fallback = next(filter(self._named_commit, usual), "")
        if not remotes and not fallback:
            raise BadInput("There is no main or master to compare with. Give a range, such as trunk..HEAD.")
        if not remotes:
            return fallback
        reference = self._text("symbolic-ref", "-q", f"refs/remotes/{remotes[0]}/HEAD")
        named = reference.removeprefix("refs/remotes/")
        head = self._named_commit(named)
        # A clone of someone's work tree takes the branch that they were on for the default.
        is_doubtful = named not in usual and head == self._commit("HEAD")
        has_every_branch = "*" in self._text("config", "--get-all", f"remote.{remotes[0]}.fetch")
        if head and not (is_doubtful and (fallback or not has_every_branch)):
            return named
        return fallback or usual[0]

    def _listed(self, base: str | None) -> list[str]:
        git = self._git
        if base is None:
            return git.commits_named(self._tip) or []
        if start := self._named_commit(base):
            is_empty = not git.run("rev-list", "-1", f"{start}..{self._tip}", "--")
            return [] if is_empty else git.commits_named(f"{start}..{self._tip}") or []
        if git.boundaries:
            git.missing.beyond_shallow_clone(git.repository, f"{base} is not in it")
        elif base.partition("/")[0] not in self._text("remote").split():
            raise BadInput(f"{base} is not a commit in {git.repository.root}.")
        git.missing.branch(git.repository, base)
        return [self._tip]

    def _text(self, *arguments: str) -> str:
        return os.fsdecode(self._git.run(*arguments, allowed=(0, 1))).strip()

    def _named_commit(self, name: str) -> str:
        """Git would prefer a tag named origin/main, which anyone who can push could set on their commit."""
        names = (f"refs/remotes/{name}", f"refs/heads/{name}", name)
        return next(filter(None, map(self._commit, names)), "") if name else ""

    def _commit(self, name: str) -> str:
        if not name or "\0" in name or name.startswith("^"):
            return ""
        options = "-q", "--verify", "--end-of-options"
        return (
            self._git.run("rev-parse", *options, f"{name}^{{commit}}", allowed=(0, 1, 128)).decode().strip()
        )

    def _times(self) -> tuple[int, int]:
        """When the oldest commit was authored, and the earlier of that and the time of the commit below."""
        options = "--no-walk", "--no-show-signature", "--format=%at"
        listed = self._git.run("log", *options, "--stdin", stdin=diffs.one_per_line(self._ids))
        authored = min(map(int, listed.split()), default=0)
        below = self._git.run("log", *options, f"{self._ids[-1]}^", "--", allowed=(0, 128))
        return min(authored, 1 << 33), min(authored, int(below.strip() or 0), 1 << 33)

    def _locate(self, findings: list[CheckFinding], facts: dict[str, CommitFacts]) -> None:
        if not findings:
            return
        renames = diffs.changed_files(self._git, self._ids, find_renames=True)
        blamed = cache(self._blamed)
        for finding in findings:
            path = finding.path or next((file.place.path for file in facts[finding.commit].files), "")
            for later in reversed(self._ids[: self._ids.index(finding.commit)]):
                path = next((each.path for each in renames.get(later, ()) if each.renamed_from == path), path)
            has_room = blamed.cache_info().currsize < _MAX_LOCATED_FILES
            if path and has_room and (kept := blamed(path)):
                added = kept[finding.commit]
                lines = [added[line] for line in finding.lines or added if line in added]
                finding.still_in = PresentFile(path, sorted(lines) or None)

    def _blamed(self, path: str) -> dict[str, dict[int, int]]:
        """For each commit, its lines' numbers then and in the last commit. Empty if the file is gone."""
        options = "--incremental", "--no-textconv", "--ignore-revs-file=", "-w", "-M"
        output = self._git.run("blame", *options, self._tip, "--", path, allowed=(0, 128))
        kept: dict[str, dict[int, int]] = defaultdict(dict)
        for commit, then, now, count in _BLAMED.findall(output):
            kept[commit.decode()] |= {int(then) + step: int(now) + step for step in range(int(count))}
        return kept
