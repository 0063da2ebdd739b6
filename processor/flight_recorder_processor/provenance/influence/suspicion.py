"""Where suspects and reviews enter the run index: the marks that they start, and the runs they touch."""

from collections.abc import Iterable, Iterator

from flight_recorder_processor.provenance.influence.linking import LATEST
from flight_recorder_processor.provenance.influence.summaries import (
    Marks,
    RunReview,
    SourceRead,
    suspect_mark,
)
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.changes import Change
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.patterns import PatternSet, term_prefixes
from flight_recorder_processor.provenance.runs.responses import Responses, reviewed_by
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records import index_terms
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_REVIEW, KIND_SUSPECT, Record


def suspect_reads(run: RecordedRun, responses: Responses) -> Iterator[SourceRead]:
    """Oldest first. A reviewed version is clear of the suspects that were marked before its review."""
    for time, access, _ in run.reads if responses.suspects else ():
        if suspects := responses.patterns.of_read(access):
            vouched = responses.version_vouched_at(access)
            if marks := sorted({suspect_mark(each) for each in suspects if each >= vouched}):
                yield SourceRead(min(time, LATEST), access.path, access.repo, access.external, tuple(marks))


def kept_suspects(run: RecordedRun, responses: Responses) -> dict[int, Marks]:
    """By the position of each append whose earlier text is a suspect content."""
    kept: dict[int, Marks] = {}
    for position, written in enumerate(run.writes if responses.suspects else ()):
        for suspect in responses.patterns.of_content(written.kept):
            if suspect >= responses.vouched_at(written.kept):
                since = max(0, min(written.began, written.cutoff - 1))
                kept.setdefault(position, {})[suspect_mark(suspect)] = since
    return kept


def review_of(run: RecordedRun, responses: Responses) -> RunReview | None:
    if (stored := responses.reviews.get(run.key)) is None:
        return None
    made, until = stored.record.review.made_unix_nano, stored.record.review.until_unix_nano
    goes_on = any(read.time >= until for read in run.reads) or any(
        change.cutoff > until for change in run.changes
    )
    return RunReview(made, until, not goes_on)


def change_vouched_at(change: Change, responses: Responses) -> int:
    """The time by which every version that it wrote had been reviewed, or 0."""
    writes = change.writes if responses.reviews else ()
    return min((responses.write_vouched_at(written) for written in writes), default=0)


def runs_responded_to(catalog: RunCatalog, records: Iterable[Stored]) -> set[RunKey]:
    """The runs whose summaries depend on the suspects and reviews among the records."""
    keys: set[RunKey] = set()
    for record in (stored.record for stored in records):
        if record.kind == KIND_SUSPECT:
            keys.update(_runs_with_suspect(catalog, record))
        elif record.kind == KIND_REVIEW:
            reviewed = reviewed_by(record)
            keys.update([reviewed] if isinstance(reviewed, RunKey) else _runs_with_content(catalog, reviewed))
    return keys


def _runs_with_suspect(catalog: RunCatalog, record: Record) -> Iterator[RunKey]:
    suspect = record.suspect
    is_addition = not (suspect.target or suspect.removed)
    patterns = suspect.patterns[:] if is_addition else catalog.responses.patterns_of(suspect.marked_unix_nano)
    fitting = PatternSet((pattern, True) for pattern in patterns)
    for stored in _records_under(catalog, term_prefixes(patterns)):
        if any(map(fitting.of_read, stored.record.reads)) and (key := catalog.key_of(stored)):
            yield key
    kept = [index_terms.kept_prefix(pattern.sha256) for pattern in patterns if pattern.sha256]
    yield from filter(None, map(catalog.key_of, _records_under(catalog, kept)))


def _runs_with_content(catalog: RunCatalog, sha256: bytes) -> Iterator[RunKey]:
    terms = index_terms.read_hash_term, index_terms.kept_prefix, index_terms.write_hash_prefix
    return filter(None, map(catalog.key_of, _records_under(catalog, [term(sha256) for term in terms])))


def _records_under(catalog: RunCatalog, prefixes: Iterable[bytes]) -> Iterator[Stored]:
    for prefix in prefixes:
        for _, refs in catalog.snapshot.terms(prefix):
            catalog.release_if_full()
            yield from catalog.snapshot.load(refs)
