"""The runs whose gaps could hide a match. "Nothing found" is not "safe"."""

import heapq
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.base.times import utc_day
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.influence.graph import read_gap_kind
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.labels import GAP_PLACE_BYTES, GAPS
from flight_recorder_processor.provenance.influence.rows import PAST_EVERY_KEY
from flight_recorder_processor.provenance.influence.summaries import ID_BYTES, GapKind
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.gap_scopes import Chance, Sought, could_hide
from flight_recorder_processor.provenance.runs.gaps import PRUNED
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, ordinal, tag
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

MAX_UNKNOWN_RUNS = 50


class Hideable(NamedTuple):
    """What a query looked for: a read or a write of any of these, in that time."""

    sought: Sequence[Sought] = (Sought(),)
    is_write: bool = False
    since: int = 0
    until: int = LAST_ORDINAL

    def chance(self, scope: GapScope, hides_writes: bool) -> Chance:
        if self.is_write and (not hides_writes or scope.kind in (Gap.SCOPE_NETWORK, Gap.SCOPE_HOST)):
            return Chance.NONE
        return max(could_hide(scope, each) for each in self.sought)


class HidingRuns(NamedTuple):
    unknown: list[Unknown]
    is_cut: bool
    elsewhere: str
    """Sums up the gaps that matter only if a program left its own repository for the target's."""


def gap_of(run: RecordedRun, hidden: Hideable) -> list[Unknown]:
    """Its likeliest, if it has any that could hide that."""
    gaps = [(hidden.chance(gap.scope, gap.hides_writes), gap) for gap in run.gaps_before(hidden.until)]
    best = max(gaps, key=lambda item: item[0], default=None)
    return [Unknown(run.key.name, best[1].reason, best[1].detail, run.key.owner)] if best and best[0] else []


def pruned_days(catalog: RunCatalog, since: int = 0) -> list[Unknown]:
    if catalog.pruned_until <= since:
        return []
    return [Unknown("", PRUNED, f"the records before {utc_day(catalog.pruned_until)} were pruned")]


def hiding_runs(index: RunIndex, hidden: Hideable, listed: Container[bytes]) -> HidingRuns:
    """The likeliest first, and then the latest. `listed` has the ids of the runs to leave out."""
    scans: dict[Chance, list[Iterator[bytes]]] = {chance: [] for chance in Chance}
    repositories = set()
    for encoded, kind in _kinds(index):
        chance = hidden.chance(kind.scope, kind.hides_writes)
        places = _places(index, encoded, kind, hidden, listed)
        if chance > Chance.REMOTE:
            scans[chance].append(places)
        elif chance and next(places, None):
            repositories.add(kind.within)
    elsewhere = (
        f"programs ran unwatched in {counted(len(repositories), 'other work tree')}, "
        "and could have reached this one if it is on the same machine"
    ) * bool(repositories)
    unknown = pruned_days(index.catalog, hidden.since)
    seen: set[bytes] = set()
    for chance in (Chance.DIRECT, Chance.POSSIBLE):
        for place in heapq.merge(*scans[chance], reverse=True):
            if (run := place[-ID_BYTES:]) not in seen and (summary := index.graph.run(run)):
                if len(seen) == MAX_UNKNOWN_RUNS:
                    return HidingRuns(unknown, True, elsewhere)
                seen.add(run)
                unknown += gap_of(index.catalog.run(summary.key), hidden)
                index.catalog.release_if_full()
    return HidingRuns(unknown, False, elsewhere)


def _kinds(index: RunIndex) -> Iterator[tuple[bytes, GapKind]]:
    """Each that any run has, found by skipping from one to the next."""
    low = b""
    while key := next(index.graph.rows.scan(GAPS, low), None):
        encoded = key[:-GAP_PLACE_BYTES]
        yield encoded, read_gap_kind(encoded)
        low = encoded + PAST_EVERY_KEY


def _places(
    index: RunIndex, encoded: bytes, kind: GapKind, hidden: Hideable, listed: Container[bytes]
) -> Iterator[bytes]:
    """Of the runs with such a gap in that time, latest first."""
    owner = index.catalog.scoped_to
    low = encoded + ordinal(hidden.since + 1 if kind.has_ended else 0)
    needle = tag(owner) if owner else b""
    for key in index.graph.rows.scan(GAPS, low, encoded + PAST_EVERY_KEY, descending=True, containing=needle):
        place = key[-GAP_PLACE_BYTES:]
        run, time = place[-ID_BYTES:], int.from_bytes(place[8:16])
        is_wanted = run not in listed and (time < hidden.until or hidden.until >= LAST_ORDINAL)
        if is_wanted and (not owner or ((summary := index.graph.run(run)) and index.sees(summary))):
            yield place
