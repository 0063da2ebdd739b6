"""The runs whose gaps could hide a match. "Nothing found" is not "safe"."""

from collections.abc import Iterator

from flight_recorder_processor.base.times import DAY, utc_day
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.gaps import PRUNED
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.provenance.runs.sealer_cursor import sealed_until
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Ref

MAX_UNKNOWN_RUNS = 50

_GAPPED_BYTES = len(index_terms.GAPPED + index_terms.ordinal(0) + index_terms.tag(""))


def gaps_of(run: RecordedRun, cutoff: int, *, hiding_writes: bool = False) -> list[Unknown]:
    details: dict[str, str] = {}
    for gap in run.gaps_before(cutoff):
        if gap.hides_writes or not hiding_writes:
            details.setdefault(gap.reason, gap.detail)
    return [Unknown(run.key.name, reason, detail, run.key.owner) for reason, detail in details.items()]


def pruned_days(catalog: RunCatalog, since: int = 0) -> list[Unknown]:
    if catalog.pruned_until <= since:
        return []
    return [Unknown("", PRUNED, f"the records before {utc_day(catalog.pruned_until)} were pruned")]


def gapped_runs(
    catalog: RunCatalog, since: int = 0, until: int = index_terms.LAST_ORDINAL, *, hiding_writes: bool = False
) -> tuple[list[Unknown], bool]:
    """The latest runs that had a gap in that time, and whether there are more."""
    unknown = pruned_days(catalog, since)
    seen, listed = set(), 0
    for run in _candidates(catalog, since, until):
        if run.key in seen or not run.has_activity or (run.ended and run.cutoff <= since):
            continue
        seen.add(run.key)
        if gaps := gaps_of(run, until, hiding_writes=hiding_writes):
            if listed == MAX_UNKNOWN_RUNS:
                return unknown, True
            unknown += gaps
            listed += 1
    return unknown, False


def _candidates(catalog: RunCatalog, since: int, until: int) -> Iterator[RecordedRun]:
    snapshot = catalog.snapshot
    # Missing facts leave no record of their own until the run is sealed as incomplete.
    for log in snapshot.logs:
        low = index_terms.DOUBTFUL + index_terms.ordinal(sealed_until(snapshot.store, log))
        for _, refs in snapshot.terms(low, index_terms.DOUBTFUL + b"\xff", descending=True):
            yield from catalog.runs_at([ref for ref in refs if ref.log == log])
    # A gap is indexed by its start, and may stay open for a while.
    low, high = (index_terms.GAPPED + index_terms.ordinal(time) for time in (max(0, since - DAY), until))
    owner = index_terms.tag(catalog.scoped_to) if catalog.scoped_to else b""
    for term, refs in snapshot.terms(low, high, descending=True, containing=owner):
        if not _was_whole_later(catalog, term, refs):
            yield from catalog.runs_at(refs)


def _was_whole_later(catalog: RunCatalog, term: bytes, refs: list[Ref]) -> bool:
    """A run that is sealed while it waits is unfinished, and has a complete seal once it has ended."""
    whole = term[_GAPPED_BYTES:]
    seals = catalog.snapshot.refs(whole) if whole else []
    return all(any(seal.log == ref.log and seal.seq > ref.seq for seal in seals) for ref in refs)
