"""The queries as a Python API, over a data folder or a remote recorder."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.investigation.local_log import LocalLog
from flight_recorder_processor.provenance.answers import (
    Audit,
    Blame,
    Explanation,
    Impact,
    Manifest,
    RecordedRepositories,
    RunDetail,
    RunPage,
)
from flight_recorder_processor.provenance.check_answers import BranchCheck
from flight_recorder_processor.provenance.finding_answers import FindingPage, Suspects
from flight_recorder_processor.provenance.queries import registry
from flight_recorder_processor.provenance.questions import (
    MAX_PAGE,
    AuditFilter,
    ExplainQuestion,
    FindingFilter,
    Flag,
    ImpactQuestion,
    Operation,
    Question,
    RunFilter,
    RunQuestion,
    TaintFilter,
    make_question,
)
from flight_recorder_proto.resources import is_url, without_file_scheme

# What only some questions need, git above all, is imported where it is used, so that `runs` starts quickly.
if TYPE_CHECKING:
    from flight_recorder_processor.investigation.checkout import Workplace
    from flight_recorder_processor.investigation.remote import Remote

Folder = str | os.PathLike[str]

_RUNS_SOUGHT_IN_GIT = 2000


class Investigator:
    """Asks a log who ran, what they read, and what came of it. It changes nothing.

    With `url` it asks that recorder; otherwise it reads the data folder, whether or not a server is
    running there. Times are dates, RFC 3339 times, or ages such as "12h". Raises RecorderError.
    """

    def __init__(
        self,
        data: Folder | None = None,
        *,
        config: Folder | None = None,
        store: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._log: LocalLog | Remote
        if url is None:
            self._log = LocalLog(
                load_config(Path(config) if config else None, Path(data) if data else None, store=store)
            )
        else:
            # httpx is slow to import, and most commands never need it.
            from flight_recorder_processor.investigation import remote

            self._log = remote.Remote(url, token)

    def runs(
        self,
        *,
        limit: int = 20,
        cursor: str | None = None,
        search: str | None = None,
        principal: str | None = None,
        user: str | None = None,
        owner: str | None = None,
        since: str | None = None,
        until: str | None = None,
        taint: TaintFilter | None = None,
        flag: Flag | None = None,
    ) -> RunPage:
        """Up to `limit` runs, newest first by their start. Pass the answer's `next` as `cursor` for more."""
        people = {"search": search, "principal": principal, "user": user, "owner": owner}
        filters = {**people, "since": since, "until": until, "taint": taint, "flag": flag}
        page = RunPage(runs=[], next=cursor)
        while True:
            wanted = make_question(
                RunFilter, limit=min(limit - len(page.runs), MAX_PAGE), cursor=page.next, **filters
            )
            more = self._log.ask(registry.RUNS, wanted)
            page = RunPage(scoped_to=more.scoped_to, runs=page.runs + more.runs, next=more.next)
            if page.next is None or len(page.runs) >= limit:
                return page

    def manifest(self, run: str, *, owner: str | None = None) -> Manifest:
        """What a run read; or, for an `rm_` id, what it had read by then."""
        return self._log.ask(registry.MANIFEST, make_question(RunQuestion, run=run, owner=owner))

    def timeline(self, run: str, *, owner: str | None = None) -> RunDetail:
        """A run's calls, gates and denials in order, with its manifest and its writes."""
        return self._log.ask(registry.TIMELINE, make_question(RunQuestion, run=run, owner=owner))

    def explain(self, target: str, *, repo: Folder | None = None, limit: int = 50) -> Explanation:
        """What could have influenced a revision, a range, a path, `path:line`, `sha256:HEX` or `seq:N`."""
        from flight_recorder_processor.investigation.git import as_text
        from flight_recorder_processor.provenance.targets.spelling import commit_in

        workplace = self._workplace(repo)
        found = workplace.look_up(commit_in(target) or without_file_scheme(target))
        subject = {"commits" if isinstance(found, list) else "file": found, "line": workplace.line}
        question = make_question(ExplainQuestion, target=as_text(target), limit=limit, **subject)
        answer = self._log.ask(registry.EXPLAIN, question)
        if isinstance(found, list) and workplace.look_further(answer):
            answer = self._log.ask(registry.EXPLAIN, msgspec.structs.replace(question, commits=found))
        workplace.add_findings(answer)
        if workplace.hint and not answer.runs:
            answer.notes.append(workplace.hint)
        return answer

    def blame(
        self,
        path: Folder,
        *,
        lines: tuple[int, int | None] | None = None,
        rev: str | None = None,
        repo: Folder | None = None,
    ) -> Blame:
        """The run behind each line of a file, as the work tree or `rev` has it.

        `lines` are the first and the last, counted from 1. Only hashes of them go to a recorder.
        """
        from flight_recorder_processor.investigation.blamed_file import BlamedFile

        file = BlamedFile(self._workplace(repo), os.fspath(path), rev)
        return file.completed(self._log.ask(registry.BLAME, file.question(lines)))

    def impact(
        self,
        target: str = "",
        *,
        match: str | None = None,
        repo: Folder | None = None,
        since: str | None = None,
        depth: int | None = None,
        limit: int = 500,
        cursor: str | None = None,
    ) -> Impact:
        """What a URL, a host, a prefix, a path or `sha256:HEX` reached; or any name that holds `match`.

        Up to `limit` runs are listed. Pass the answer's `next` as `cursor` for more.
        """
        from flight_recorder_processor.investigation.git import as_text

        workplace = self._workplace(repo)
        name = without_file_scheme(target)
        place = workplace.place(name) if name and not is_url(name) else None
        question = make_question(
            ImpactQuestion,
            # A file that is here is named in full, so that no other of that name is taken for it.
            target=place.absolute[-1]
            if place and place.repos and workplace.has_file(name)
            else as_text(target),
            cursor=cursor,
            place=place,
            match=match,
            since=since,
            depth=depth,
            limit=limit,
        )
        answer = self._impact_of(workplace, question)
        answer.target = as_text(target) or answer.target
        return answer

    def _impact_of(self, workplace: "Workplace", question: ImpactQuestion) -> Impact:
        answer = self._log.ask(registry.IMPACT, question)
        found = self._add_from_git(workplace, answer)
        if workplace.git and len(answer.runs) < answer.totals.runs:
            if answer.totals.runs <= _RUNS_SOUGHT_IN_GIT:
                everything = msgspec.structs.replace(question, cursor=None, limit=_RUNS_SOUGHT_IN_GIT)
                found = self._add_from_git(workplace, self._log.ask(registry.IMPACT, everything))
            else:
                # Those of this page may be among the recorded ones of another.
                found = max(0, len(_commits_in(answer)) - answer.totals.commits)
                answer.cut.append("commits")
        answer.totals.commits += found
        workplace.add_findings(answer)
        return answer

    def _add_from_git(self, workplace: "Workplace", answer: Impact) -> int:
        """Returns how many commits it found that no listed run had recorded."""
        from flight_recorder_processor.investigation.holdings import HoldingSearch

        recorded = _commits_in(answer)
        holdings = HoldingSearch(workplace, answer, partial(self._log.ask, registry.HOLDINGS))
        workplace.add_carrying_commits(answer, holdings.add_to_answer())
        return len(_commits_in(answer) - recorded)

    def incident_report(self, answer: Impact, *, repo: Folder | None = None, everything: bool = False) -> str:
        """In Markdown, from what `impact` has just answered for the same `repo`."""
        from flight_recorder_processor.investigation.holdings import HoldingSearch
        from flight_recorder_processor.reports.incident import incident_report

        search = HoldingSearch(self._workplace(repo), answer, partial(self._log.ask, registry.HOLDINGS))
        return incident_report(
            answer, self._log.signed_logs(), lambda write: bool(search.path_of(write)), everything=everything
        )

    def check(
        self,
        revisions: str | None = None,
        *,
        fail_on: Iterable[str] | None = None,
        repo: Folder | None = None,
    ) -> BranchCheck:
        """Judges a range, a branch or a commit; by default, the commits that the default branch lacks.

        `ok` is true only if they pass. Only hashes and names go to a recorder.
        """
        from flight_recorder_processor.investigation.branch import Branch

        workplace = self._workplace(repo)
        branch = Branch(workplace, revisions)
        question = branch.question(fail_on)
        answer = self._log.ask(registry.CHECK, question)
        if workplace.look_further(answer):
            answer = self._log.ask(registry.CHECK, question)
        return branch.completed(answer)

    def audit(
        self,
        *,
        limit: int = 50,
        cursor: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        operation: Operation | None = None,
        since: str | None = None,
        until: str | None = None,
        window: int = 5000,
        owner: str | None = None,
    ) -> Audit:
        """One owner's searches, recalls and opens. Only a local log lets you say whose."""
        from flight_recorder_processor.investigation.git import as_text

        filters = {"tool": tool, "agent": agent, "operation": operation, "since": since, "until": until}
        wanted = make_question(AuditFilter, limit=limit, cursor=cursor, window=window, **filters)
        if owner is None:
            return self._log.ask(registry.AUDIT, wanted)
        if not isinstance(self._log, LocalLog):
            raise BadInput(
                "A recorder shows an audit only to its owner's tokens, so --owner cannot go with --url."
            )
        return self._log.ask(registry.AUDIT, wanted, Caller("read", self._log.owner_named(as_text(owner))))

    def _workplace(self, repo: Folder | None) -> "Workplace":
        from flight_recorder_processor.investigation.checkout import Workplace

        return Workplace(repo, self._repositories)

    def _repositories(self) -> RecordedRepositories:
        try:
            return self._log.ask(registry.REPOSITORIES, Question())
        except NotFound:  # a recorder of an earlier release
            return RecordedRepositories(commits={})

    def findings(
        self, *, all: bool = False, run: str | None = None, limit: int = 100, cursor: str | None = None
    ) -> FindingPage:
        """The open ones, newest first; with `all`, closed ones too."""
        wanted = make_question(FindingFilter, all=all, run=run, limit=limit, cursor=cursor)
        return self._log.ask(registry.FINDINGS, wanted)

    def suspects(self) -> Suspects:
        """The sources that are marked as bad, newest first."""
        return self._log.ask(registry.SUSPECTS, Question())

    def close(self) -> None:
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _commits_in(answer: Impact) -> set[str]:
    return {commit for run in answer.runs for commit in run.commits}
