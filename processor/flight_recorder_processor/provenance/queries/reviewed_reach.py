"""Which of the runs that a source reached are at a review, or lie only beyond one."""

from collections.abc import Callable

from flight_recorder_processor.provenance.influence.downstream import DownstreamWalk
from flight_recorder_processor.provenance.influence.index import RunIndex
from flight_recorder_processor.provenance.influence.summaries import (
    EXTERNAL,
    is_covered,
    run_id,
    suspect_mark,
)
from flight_recorder_processor.provenance.rules.judging import is_reviewed
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.targets.sources import SourceSelector


def reviewed_test(
    index: RunIndex, sources: list[SourceSelector], readers: dict[RunKey, int]
) -> Callable[[RunKey], bool]:
    """If the source is a suspect, only the reviews that came after its marking count."""
    catalog, responses = index.catalog, index.catalog.responses
    if not responses.reviews:
        return lambda _: False
    marked_at, versions = 0, {}
    for key in readers:
        reads = [read for read in catalog.run(key).reads if any(s.matches(read.access) for s in sources)]
        marked_at = max(
            [marked_at, *(at for read in reads for at in responses.patterns.of_read(read.access))]
        )
        versions[key] = min((responses.version_vouched_at(read.access) for read in reads), default=0)
        catalog.release_if_full()
    mark = suspect_mark(marked_at) if marked_at else EXTERNAL
    unvouched = {key: time for key, time in readers.items() if not is_covered(mark, versions[key])}
    reached = DownstreamWalk(index, unvouched, None, mark).affected

    def test(key: RunKey) -> bool:
        affected, summary = reached.get(run_id(key)), index.summary(key)
        return affected is None or (summary is not None and is_reviewed(summary, mark, affected.since))

    return test
