"""Lists the suspects that stand, and describes the records of suspects and reviews."""

from flight_recorder_processor.base.callers import Caller
from flight_recorder_processor.base.times import format_time
from flight_recorder_processor.provenance.finding_answers import Review, Suspect, Suspects
from flight_recorder_processor.provenance.influence.index import RunIndex, open_index
from flight_recorder_processor.provenance.influence.labels import label_group
from flight_recorder_processor.provenance.influence.summaries import ID_BYTES, suspect_mark
from flight_recorder_processor.provenance.runs.describe import record_id
from flight_recorder_processor.provenance.runs.identity import format_hash
from flight_recorder_processor.records.index_terms import tag
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored


def list_suspects(snapshot: Snapshot) -> Suspects:
    """Newest first. A scoped caller gets only those that reached its own runs."""
    with open_index(snapshot) as index:
        listed = []
        for marked_at, stored in reversed(index.catalog.responses.suspects.items()):
            if (runs := runs_reached(index, marked_at)) or not index.scoped:
                listed.append(describe_suspect(snapshot, stored, runs))
        return Suspects(scoped_to=index.catalog.scoped_to, suspects=listed)


def runs_reached(index: RunIndex, marked_at: int) -> int:
    owner, mark = index.catalog.scoped_to, suspect_mark(marked_at)
    keys = index.graph.rows.scan(label_group(mark), containing=tag(owner) if owner else b"")
    if owner is None:
        return sum(1 for _ in keys)
    summaries = (index.graph.run(key[8 : 8 + ID_BYTES]) for key in keys)
    return sum(1 for summary in summaries if summary and index.sees(summary))


def suspect_id(marked_at: int) -> str:
    return f"su_{marked_at:x}"


def describe_suspect(snapshot: Snapshot, stored: Stored, runs: int | None) -> Suspect:
    suspect = stored.record.suspect
    by, reason = (None, None) if snapshot.scoped else _who_and_why(snapshot, stored)
    return Suspect(
        id=suspect_id(suspect.marked_unix_nano),
        target=suspect.target,
        repos=sorted({repo for pattern in suspect.patterns for repo in pattern.repos if repo}),
        reason=reason,
        by=by,
        time=format_time(stored.record.time_unix_nano),
        runs=runs,
        record=record_id(stored),
    )


def describe_review(snapshot: Snapshot, stored: Stored) -> Review:
    record = stored.record
    by, note = _who_and_why(snapshot, stored)
    return Review(
        run=record.run or None,
        sha256=format_hash(record.review.sha256),
        path=record.review.path or None,
        note=note,
        by=by,
        time=format_time(record.time_unix_nano),
        withdrawn=record.review.withdrawn,
        record=record_id(stored),
    )


def _who_and_why(snapshot: Snapshot, stored: Stored) -> tuple[str | None, str | None]:
    """These are written for the others who respond, so whoever sees the record sees them."""
    who = stored.record.provenance.principal
    text = snapshot.view(Caller("read", stored.record.owner)).erasable([stored]).get(stored.ref)
    if text is None:
        return who or None, None
    return next((name.value for name in text.names if name.key == who), who) or None, text.summary or None
