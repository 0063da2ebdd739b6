"""The runs whose gaps could hide a match. "Nothing found" is not "safe"."""

from collections.abc import Iterator

from flight_recorder_processor import terms
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.catalog import Catalog
from flight_recorder_processor.provenance.gaps import PRUNED
from flight_recorder_processor.provenance.run import Run
from flight_recorder_processor.provenance.sealer_cursor import sealed_until
from flight_recorder_processor.times import DAY, utc_day

MAX_UNKNOWN_RUNS = 50

# A run that was sealed while unfinished may have finished since, and is then looked at in vain.
_MAX_EXAMINED_RUNS = 1000


def gaps_of(run: Run, cutoff: int) -> list[Unknown]:
    details: dict[str, str] = {}
    for gap in run.gaps_before(cutoff):
        details.setdefault(gap.reason, gap.detail)
    return [Unknown(run.key.name, reason, detail, run.key.owner) for reason, detail in details.items()]


def pruned_days(catalog: Catalog, since: int = 0) -> list[Unknown]:
    if catalog.pruned_until <= since:
        return []
    return [Unknown("", PRUNED, f"the records before {utc_day(catalog.pruned_until)} were pruned")]


def gapped_runs(
    catalog: Catalog, since: int = 0, until: int = terms.LAST_ORDINAL
) -> tuple[list[Unknown], bool]:
    """The latest runs that had a gap in that time, and whether there may be more."""
    unknown = pruned_days(catalog, since)
    seen, listed = set(), 0
    for run in _candidates(catalog, since, until):
        if run.key in seen:
            continue
        seen.add(run.key)
        gaps = gaps_of(run, until) if run.has_activity and (run.cutoff > since or not run.ended) else []
        if (gaps and listed == MAX_UNKNOWN_RUNS) or len(seen) > _MAX_EXAMINED_RUNS:
            return unknown, True
        unknown += gaps
        listed += bool(gaps)
    return unknown, False


def _candidates(catalog: Catalog, since: int, until: int) -> Iterator[Run]:
    snapshot = catalog.snapshot
    # Missing facts leave no record of their own until the run is sealed as incomplete.
    for log in snapshot.logs:
        low = terms.DOUBTFUL + terms.ordinal(sealed_until(snapshot.store, log))
        for _, refs in snapshot.terms(low, terms.DOUBTFUL + b"\xff", descending=True):
            yield from catalog.runs_at([ref for ref in refs if ref.log == log])
    # A gap is indexed by its start, and may stay open for a while.
    low, high = (terms.GAPPED + terms.ordinal(time) for time in (max(0, since - DAY), until))
    owner = terms.tag(catalog.scoped_to) if catalog.scoped_to else b""
    for _, refs in snapshot.terms(low, high, descending=True, containing=owner):
        yield from catalog.runs_at(refs)
