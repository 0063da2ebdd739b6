"""What the records cannot show about checked commits, and which of that keeps them from passing."""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.base.times import SECOND, utc_day
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.check_answers import (
    DECIDING_GAPS,
    LOST_RECORDS,
    SCOPED_TOKEN,
    SUSPECTED,
    BranchCheck,
)
from flight_recorder_processor.provenance.influence.hiding_gaps import (
    MAX_UNKNOWN_RUNS,
    Hideable,
    gap_of,
    hiding_runs,
    pruned_days,
)
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.labels import suspects_held
from flight_recorder_processor.provenance.influence.summaries import EXTERNAL
from flight_recorder_processor.provenance.influence.upstream import UpstreamWalk
from flight_recorder_processor.provenance.queries.findings import has_outlived_its_cause
from flight_recorder_processor.provenance.questions import CheckQuestion
from flight_recorder_processor.provenance.runs.gap_scopes import Sought
from flight_recorder_processor.provenance.runs.gaps import LOST_FACTS, PRUNED
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.targets.find_origins import OriginSearch
from flight_recorder_processor.provenance.targets.lines.claims import latest_write_before
from flight_recorder_processor.provenance.targets.origins import best_matches
from flight_recorder_processor.provenance.targets.places import PlaceMatcher
from flight_recorder_processor.records.index_terms import LAST_ORDINAL

_PRUNED_CAUSE = "it has an open finding of a suspect, which reached it through records that were pruned"


def add_gaps(
    index: RunIndex, question: CheckQuestion, search: OriginSearch, walk: UpstreamWalk, answer: BranchCheck
) -> None:
    """Those that decide come first."""
    catalog = index.catalog
    answer.unknown = [_with_suspicion(index, each) for each in answer.unknown]
    answer.unknown += _of_later_writes(index, question, search)
    answer.unknown += [
        Unknown(each.key.name, LOST_RECORDS, _PRUNED_CAUSE, each.key.owner)
        for each in walk.reached.values()
        if not each.depth and has_outlived_its_cause(index, each.key)
    ]
    until = max((latest_write_before(commit.committed) for commit in question.commits), default=0)
    answer.unknown += _of_runs_behind(index, walk, until, answer)
    hidden = Hideable(
        _unexplained(question, search), is_write=True, since=question.since * SECOND, until=until
    )
    answer.unknown += _of_other_runs(index, hidden, walk, answer) if hidden.sought else []
    if walk.reached and catalog.responses.suspects:
        # One that was marked after a prune may have come through the runs that are gone.
        answer.unknown += [each for each in pruned_days(catalog) if each not in answer.unknown]
    if question.commits and catalog.scoped_to:
        detail = (
            f"The token sees only the records of {catalog.scoped_to}, so other owners' runs were not judged. "
            "Use a token with the role audit."
        )
        answer.unknown.append(Unknown("", SCOPED_TOKEN, detail))
    if question.commits and question.authored * SECOND < catalog.pruned_until:
        detail = f"A commit is older than {utc_day(catalog.pruned_until)}, and earlier records were pruned."
        answer.unknown.append(Unknown("", LOST_RECORDS, detail))
    answer.unknown.sort(key=lambda each: (each.reason not in DECIDING_GAPS, each.reason != SUSPECTED))
    answer.cut = list(dict.fromkeys(answer.cut))


def _with_suspicion(index: RunIndex, doubt: Unknown) -> Unknown:
    """Of the runs that only may have written a file, one that a suspect reached is worth a look."""
    summary = index.summary(RunKey(doubt.owner, doubt.run))
    is_open = summary and any(not summary.stops(mark, summary.last_act) for mark in suspects_held(summary))
    return Unknown(doubt.run, SUSPECTED, doubt.detail, doubt.owner) if is_open else doubt


def _of_later_writes(index: RunIndex, question: CheckQuestion, search: OriginSearch) -> Iterator[Unknown]:
    """A commit's date is whatever git was told, and a rebase can keep one from before the work."""
    unmatched = {commit.id: set(commit.unmatched) for commit in search.answer.commits}
    for commit in question.commits if index.catalog.responses.suspects else ():
        for file in (file for file in commit.files if file.place.path in unmatched.get(commit.id, ())):
            for run, _ in best_matches(index.catalog, file, PlaceMatcher(file.place), LAST_ORDINAL):
                detail = f"it wrote this very version of {file.place.path}, but after the commit's date"
                doubt = _with_suspicion(index, Unknown(run.key.name, "", detail, run.key.owner))
                yield from [doubt] * bool(doubt.reason)


def _of_runs_behind(
    index: RunIndex, walk: UpstreamWalk, until: int, answer: BranchCheck
) -> Iterator[Unknown]:
    """Every run that wrote the change, and the nearest upstream ones."""
    with_gaps = [each for each in walk.reached.values() if each.has_gaps]
    upstream = [each for each in with_gaps if each.depth]
    answer.cut += ["unknown"] * (len(upstream) > MAX_UNKNOWN_RUNS)
    writers = [each for each in walk.reached.values() if not each.depth]
    is_vouched = all(_is_reviewed(index, each.key, until) for each in writers)
    for reached in (*(each for each in with_gaps if not each.depth), *islice(upstream, MAX_UNKNOWN_RUNS)):
        run = index.catalog.run(reached.key)
        cutoff = min(reached.cutoff, run.cutoff)
        if is_vouched:
            lost = []
        elif reached.depth:
            # Sooner or later every memory rests on a pruned run, which must not stop every branch.
            lost = _lost(index, run, cutoff, (LOST_FACTS,))
        else:
            # What was lost after its last recorded write may be one more.
            lost = _lost(index, run, max(cutoff, until), (LOST_FACTS, PRUNED))
        yield from lost or gap_of(run, Hideable(until=cutoff))
        index.catalog.release_if_full()


def _unexplained(question: CheckQuestion, search: OriginSearch) -> list[Sought]:
    """The files of commits with no recorded origin, and other commits' files that match no write."""
    unmatched = {commit.id: set(commit.unmatched) for commit in search.answer.commits}
    places = (
        file.place
        for commit in question.commits
        for file in commit.files
        if file.place.path in unmatched.get(commit.id, ())
    )
    return list(dict.fromkeys([*search.unexplained, *map(Sought.at, places)]))


def _of_other_runs(
    index: RunIndex, hidden: Hideable, walk: UpstreamWalk, answer: BranchCheck
) -> Iterator[Unknown]:
    """The runs, since the branch began, that could have written what has no recorded origin."""
    hiding = hiding_runs(index, hidden, walk.reached)
    answer.cut += ["unknown"] * hiding.is_cut
    repos = {repo for each in hidden.sought for repo in each.repos}
    for gap in (each for each in hiding.unknown if each.run):
        run = index.catalog.run(RunKey(gap.owner, gap.run))
        accesses = [read.access for read in run.reads] + [written.access for written in run.writes]
        was_here = run.cutoff > hidden.since and any(access.repo in repos for access in accesses)
        yield from (was_here and _lost(index, run, hidden.until, (LOST_FACTS,))) or [gap]
        index.catalog.release_if_full()


def _lost(index: RunIndex, run: RecordedRun, cutoff: int, reasons: tuple[str, ...]) -> list[Unknown]:
    """Records cannot be had back, so a person's review of the run stands in for them."""
    gaps = [gap for gap in run.gaps_before(cutoff) if gap.reason in reasons]
    if not gaps or _is_reviewed(index, run.key, min(cutoff, run.cutoff)):
        return []
    return [Unknown(run.key.name, LOST_RECORDS, gaps[0].detail, run.key.owner)]


def _is_reviewed(index: RunIndex, run: RunKey, cutoff: int) -> bool:
    summary = index.summary(run)
    return bool(summary and summary.stops(EXTERNAL, cutoff))
