"""Judges commits by the runs behind them, each as it stood when it made its part."""

from collections import defaultdict
from collections.abc import Iterator

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.answers import Explanation, Graph, Unknown
from flight_recorder_processor.provenance.check_answers import (
    LOST_RECORDS,
    BranchCheck,
    CheckedRun,
    CheckFinding,
)
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.summaries import EXTERNAL, is_covered, suspect_mark
from flight_recorder_processor.provenance.influence.taint import taint_and_flags
from flight_recorder_processor.provenance.influence.upstream import UpstreamWalk
from flight_recorder_processor.provenance.queries.check_gaps import add_gaps
from flight_recorder_processor.provenance.queries.sources import sources_behind
from flight_recorder_processor.provenance.questions import (
    CheckQuestion,
    CommitFacts,
    ExplainQuestion,
    check_rules,
)
from flight_recorder_processor.provenance.rules.judging import Breach, judge
from flight_recorder_processor.provenance.rules.wording import CHECK_SEVERITIES
from flight_recorder_processor.provenance.runs.authority import gates_before
from flight_recorder_processor.provenance.runs.changes import Change, Written
from flight_recorder_processor.provenance.runs.describe import actor_fields, describe_writes
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.find_origins import STRENGTH, OriginSearch, find_origins
from flight_recorder_processor.provenance.targets.lines.claims import latest_write_before
from flight_recorder_processor.provenance.targets.lines.origins import LineOrigins
from flight_recorder_processor.provenance.targets.origins import Origin
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_proto.vocabulary.manifest_ids import parse_manifest_id

# So many that the query's budget ends first: a run that is left out would be a run that passes.
_MAX_WRITES = 1_000_000
_TRAILER = "unverified_trailer"


def check(snapshot: Snapshot, question: CheckQuestion, digest_key: DigestKey | None) -> BranchCheck:
    """Reads no file and starts no program."""
    with open_index(snapshot) as index:
        return _check(index, question, digest_key)


def _check(index: RunIndex, question: CheckQuestion, digest_key: DigestKey | None) -> BranchCheck:
    answer = BranchCheck(
        scoped_to=index.catalog.scoped_to, target=question.target, rules=[*check_rules(question.fail_on)]
    )
    found = Explanation(target=answer.target, runs=[], upstream=[], complete=True, unknown=[], graph=Graph())
    search = OriginSearch(found, _MAX_WRITES, LineOrigins(index.catalog, digest_key))
    if question.commits:
        find_origins(index.catalog, ExplainQuestion(target=answer.target, commits=question.commits), search)
    answer.commits, answer.notes = found.commits, found.notes
    answer.unknown, answer.cut = found.unknown, found.cut
    by_commit: dict[str, dict[RunKey, list[Origin]]] = defaultdict(lambda: defaultdict(list))
    by_run: dict[RunKey, list[Origin]] = defaultdict(list)
    for origin in search.origins:
        by_commit[origin.commit][origin.run.key].append(origin)
        by_run[origin.run.key].append(origin)
    for commit in question.commits:
        trial = _CommitTrial(index, search.lines, commit, answer)
        # An abbreviated id comes back in full.
        for found_id in (each for each in by_commit if each.startswith(commit.id)):
            for origins in by_commit[found_id].values():
                trial.judge(origins)
    answer.runs = [_described(index, origins) for origins in by_run.values()]
    walk = UpstreamWalk(index, ((key, max(each.cutoff for each in by_run[key])) for key in by_run))
    answer.sources = sources_behind(index, walk)
    add_gaps(index, question, search, walk, answer)
    answer.findings.sort(key=lambda finding: list(CHECK_SEVERITIES).index(finding.rule))
    answer.settle()
    return answer


class _CommitTrial:
    def __init__(self, index: RunIndex, lines: LineOrigins, commit: CommitFacts, answer: BranchCheck) -> None:
        self._index, self._lines, self._commit, self._answer = index, lines, commit, answer
        self._files = {
            name: file for file in commit.files for name in (*file.place.absolute, file.place.path)
        }
        self._by_content = {file.sha256: file for file in commit.files if file.sha256}
        self._authors: dict[str, dict[int, tuple[RunKey, Written]]] = {}
        self._findings: dict[tuple[str, RunKey, str | None, bool], CheckFinding] = {}

    def judge(self, origins: list[Origin]) -> None:
        """They are one run's."""
        run, rules = origins[0].run, self._answer.rules
        for origin in origins:
            if origin.evidence == "trailer":
                self._judge_trailer(origin)
            elif change := origin.change:
                for breach in judge(self._index, run, rules, [change]):
                    self._note_writes(run, breach, origin.writes)
                if change.commit and "no_intent" in rules:
                    for earlier, writes in _committed_by(run, origin):
                        for breach in judge(self._index, run, ["no_intent"], [earlier]):
                            self._note_writes(run, breach, writes)

    def _judge_trailer(self, origin: Origin) -> None:
        run, catalog = origin.run, self._index.catalog
        if not run.records and catalog.scoped_to:
            return  # it may be another owner's, and the answer says that the token is scoped
        ids = (
            parse_manifest_id(each.read_manifest or "")
            for each in self._commit.trailers
            if each.run == run.key.name
        )
        if not run.records and any(each and each.cutoff_unix_nano < catalog.pruned_until for each in ids):
            detail = "a commit message names it, from a day that was pruned"
            self._answer.unknown.append(Unknown(run.key.name, LOST_RECORDS, detail))
        elif _TRAILER in self._answer.rules:
            self._note(run, Breach(_TRAILER, [], None, False), None, is_reviewed=False)
        # The message's own cut-off could be a lie, so all that the run did before the commit counts.
        until = latest_write_before(self._commit.committed)
        changes = [change for change in run.changes if change.began <= until]
        for breach in judge(self._index, run, self._answer.rules, changes):
            self._note(run, breach, None, is_reviewed=breach.is_reviewed)

    def _note_writes(self, run: RecordedRun, breach: Breach, writes: list[Written]) -> None:
        """A review of one version clears that file, whatever else the same call wrote."""
        mark = suspect_mark(breach.suspect) if breach.suspect else EXTERNAL
        for written in writes:
            vouched_at = self._index.catalog.responses.write_vouched_at(written)
            for path in self._paths_of(run, written):
                self._note(run, breach, path, is_reviewed=breach.is_reviewed or is_covered(mark, vouched_at))
        if not writes:
            self._note(run, breach, None, is_reviewed=breach.is_reviewed)

    def _paths_of(self, run: RecordedRun, written: Written) -> list[str]:
        """As the commit names them: the file may have been renamed, or its lines moved."""
        if file := self._files.get(written.access.path) or self._by_content.get(written.access.sha256.hex()):
            return [file.place.path]
        paths = (file.place.path for file in self._commit.files)
        holding = [
            path for path in paths if any(each is written for _, each in self._authors_of(path).values())
        ]
        return holding or [written.access.path]

    def _authors_of(self, path: str) -> dict[int, tuple[RunKey, Written]]:
        if path not in self._authors:
            file, until = self._files.get(path), latest_write_before(self._commit.committed)
            authors = self._lines.search(file, until).authors() if file and file.lines else {}
            self._authors[path] = {line: (each.write[0].key, each.write[1]) for line, each in authors.items()}
        return self._authors[path]

    def _note(self, run: RecordedRun, breach: Breach, path: str | None, *, is_reviewed: bool) -> None:
        key = breach.rule, run.key, path, is_reviewed
        if (finding := self._findings.get(key)) is None:
            authors = self._authors_of(path) if path else {}
            finding = self._findings[key] = CheckFinding(
                rule=breach.rule,
                severity=CHECK_SEVERITIES[breach.rule],
                commit=self._commit.id,
                run=run.key.name,
                owner=run.key.owner,
                path=path,
                sources=[],
                secrets=[],
                lines=sorted(line for line, (author, _) in authors.items() if author == run.key) or None,
            )
            (self._answer.reviewed if is_reviewed else self._answer.findings).append(finding)
        finding.sources = list(dict.fromkeys(finding.sources + breach.sources))
        finding.secrets = list(dict.fromkeys(filter(None, [*finding.secrets, breach.secret])))


def _committed_by(run: RecordedRun, commit: Origin) -> Iterator[tuple[Change, list[Written]]]:
    """The run's writes that went into its commit, which has an intent of its own whatever they had."""
    waiting = {(written.access.repo, written.access.path) for written in commit.writes}
    for change in sorted(run.changes, key=lambda change: change.cutoff, reverse=True):
        writes = [each for each in change.writes if (each.access.repo, each.access.path) in waiting]
        if change is commit.change or change.cutoff > commit.cutoff or not writes:
            continue
        if change.commit:
            waiting -= {(each.access.repo, each.access.path) for each in writes}
        else:
            yield change, writes


def _described(index: RunIndex, origins: list[Origin]) -> CheckedRun:
    last = max(origins, key=lambda origin: (origin.evidence != "trailer", origin.cutoff))
    taint, flags = taint_and_flags(index, last.run, last.cutoff)
    writes = {id(written): written for origin in origins for written in origin.writes}
    return CheckedRun(
        **actor_fields(index.catalog, last.run, last.change.stored if last.change else None),
        evidence=min((origin.evidence for origin in origins), key=STRENGTH.__getitem__),
        commits=list(dict.fromkeys(origin.commit for origin in origins)),
        gates=gates_before(index.catalog, last.run, last.cutoff),
        taint=taint,
        flags=flags,
        writes=describe_writes(last.run, sorted(writes.values(), key=lambda written: written.cutoff)),
    )
