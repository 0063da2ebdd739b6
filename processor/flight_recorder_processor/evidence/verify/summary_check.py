"""Compares the run index with one made afresh from the records, since a changed row could clear a run."""

from collections.abc import Iterator
from contextlib import closing
from itertools import zip_longest

from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.ledger.findings import Findings, Problem
from flight_recorder_processor.provenance.influence.graph import RUNS, read_summary
from flight_recorder_processor.provenance.influence.index import Summariser, is_ahead, read_head
from flight_recorder_processor.provenance.influence.rows import PAST_EVERY_KEY
from flight_recorder_processor.store.own_records import announced_until
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.sqlite.scratch import ScratchDatabase
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.schema import INDEX_TABLES
from flight_recorder_processor.store.tables.summaries import HEAD, SummaryReader, SummaryTable


def check_summaries(store: Store, findings: Findings) -> None:
    """Checks the run index. Call it only once the records and their terms have been found sound."""
    with store.summaries.frozen() as stored:
        head, snapshot = read_head(stored)[1], Snapshot(store)
        # Queries do without such an index.
        if head is None or is_ahead(head, snapshot):
            return
        if any(head.pruned.get(log.origin, 0) < announced_until(snapshot, log) for log in snapshot.logs):
            findings.warnings.append("The run index was not checked, because a prune has not reached it yet.")
            return
        with closing(ScratchDatabase(INDEX_TABLES)) as database:
            fresh = SummaryTable(database)
            Summariser(store, fresh).catch_up({log: head.covered.get(log.origin, 0) for log in snapshot.logs})
            differing = _first_difference(stored, fresh)
    if differing is not None:
        reason = f"the run index differs from what the records show{differing}. Run `flight-recorder reindex`"
        findings.add(Problem(None, reason, "index"))


def _first_difference(stored: SummaryReader, fresh: SummaryReader) -> str | None:
    try:
        for ours, theirs in zip_longest(_rows(stored), _rows(fresh), fillvalue=(b"", b"")):
            # Another version of zlib may pack the same summary otherwise.
            is_summary = ours[0] == theirs[0] and ours[0].startswith(RUNS)
            if ours != theirs and not (is_summary and read_summary(ours[1]) == read_summary(theirs[1])):
                return f" of {read_summary(theirs[1]).name}" if is_summary else ""
    except DamagedLog:
        return ""
    return None


def _rows(table: SummaryReader) -> Iterator[tuple[bytes, bytes]]:
    return (row for row in table.scan(b"", PAST_EVERY_KEY) if row[0] != HEAD)
