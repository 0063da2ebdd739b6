"""The run index: kept up beside the log, and brought up to the moment, in memory, by whoever asks."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.errors import TooLarge, Unavailable
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.progress import ProgressLog
from flight_recorder_processor.base.times import DAY, SECOND, utc_day
from flight_recorder_processor.provenance.influence.graph import RUNS, InfluenceGraph, read_summary
from flight_recorder_processor.provenance.influence.rows import PAST_EVERY_KEY, Rows
from flight_recorder_processor.provenance.influence.summaries import Summary, run_id
from flight_recorder_processor.provenance.influence.suspicion import runs_responded_to
from flight_recorder_processor.provenance.influence.updating import Update, runs_sharing, runs_touched_by
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.store.own_records import dates_before, finished_until
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.stored import Ref
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.store.tables.summaries import HEAD, SummaryReader, SummaryTable

logger = logging.getLogger(__name__)

# Raise this when a summary of the same records would differ: an index made by other rules is then rebuilt.
SUMMARY_VERSION = 8

_RECORDS_PER_STEP = 2048
_INTERVAL_SECONDS = 0.25
# A run is read whole each time that it goes on. So with little to do, a step waits this many times its cost.
_REST = 10
_LONGEST_REST_SECONDS = 10
# After this long, records that no node has indexed are summarised all the same: theirs may be down.
_UNINDEXED_WAIT = 30 * SECOND
# The jobs stand still for a prune, but no longer than this: it may have crashed.
_PRUNE_WAIT = 600 * SECOND

Listener = Callable[[InfluenceGraph, RunCatalog, Mapping[bytes, Summary | None]], None]
"""Hears of the runs whose records, inlets or marks changed, before that is stored: so at least once."""


class IndexHead(msgspec.Struct):
    version: int = SUMMARY_VERSION
    covered: dict[str, int] = {}
    """How many records of each log have been summarised."""
    pruned: dict[str, int] = {}
    """For each log, the seq before which no summary rests on a record any more."""
    latest_taken: int = 0
    held_until: int = 0
    """A prune's one long step would never be stored between the jobs' short ones."""
    nonce: bytes = b""
    """New at every change, so that a node can tell that another came first."""

    def renewed(self) -> bytes:
        return msgspec.msgpack.encode(msgspec.structs.replace(self, nonce=secrets.token_bytes(8)))


class RunIndex(NamedTuple):
    """For one query. Summaries are anyone's: show or count only those that pass `sees`."""

    catalog: RunCatalog
    graph: InfluenceGraph

    @property
    def scoped(self) -> bool:
        return self.catalog.snapshot.scoped

    def sees(self, summary: Summary) -> bool:
        return self.catalog.scoped_to in (None, summary.owner)

    def summary(self, key: RunKey) -> Summary | None:
        return self.graph.run(run_id(key))


@contextmanager
def open_index(snapshot: Snapshot) -> Iterator[RunIndex]:
    """It covers at least the snapshot's records, and its catalog exactly those that it covers."""
    with snapshot.store.summaries.frozen() as stored:
        head = read_head(stored)[1]
        if head and is_ahead(head, snapshot):
            snapshot = Snapshot(snapshot.store, snapshot.caller, snapshot.budget)
        is_usable = head is not None and not is_ahead(head, snapshot)
        graph = InfluenceGraph(Rows(stored if is_usable else None, snapshot.budget), snapshot.budget)
        head = head if head and is_usable else IndexHead()
        try:
            while advance(graph, head, snapshot, snapshot.sizes):
                graph.flush()
        except TooLarge:
            raise Unavailable("The run index is still being built. Try again in a while.") from None
        yield RunIndex(RunCatalog(snapshot), graph)


def read_head(stored: SummaryReader) -> tuple[bytes | None, IndexHead | None]:
    """As it is stored, and what it says, unless that cannot be used."""
    value = stored.get([HEAD]).get(HEAD)
    with suppress(msgspec.DecodeError, TypeError):
        if value and (head := msgspec.msgpack.decode(value, type=IndexHead)).version == SUMMARY_VERSION:
            return value, head
    return value, None


def advance(
    graph: InfluenceGraph, head: IndexHead, snapshot: Snapshot, sizes: Mapping[Log, int]
) -> RunCatalog | None:
    """Takes in the next stretch of records, and moves the head. None if there was none."""
    waiting = [
        Ref(log, seq) for log, size in sizes.items() if (seq := head.covered.get(log.origin, 0)) < size
    ]
    if not waiting:
        return None
    # The oldest first, because records that come late cost more.
    log, start = min(waiting, key=lambda ref: _arrival(snapshot, ref))
    end = head.covered[log.origin] = min(sizes[log], start + _RECORDS_PER_STEP)
    catalog = _covered_catalog(snapshot, head)
    records = catalog.load_range(log, start, end)
    touched = runs_touched_by(catalog, records)
    _apply(graph, head, catalog, touched)
    # One suspect may have been read by any number of runs, whose records must not all be held at once.
    for keys in chunks(sorted(runs_responded_to(catalog, records) - touched)):
        _apply(graph, head, catalog, set(keys))
        catalog.release()
    catalog.release()
    return catalog


class Summariser:
    """Any node may run one. Where two take the same step, the second one's is thrown away."""

    def __init__(self, store: Store, table: SummaryTable | None = None) -> None:
        self._store, self._table = store, table or store.summaries
        self.listeners: list[Listener] = []
        self._rested_at = 0.0
        self._progress: ProgressLog | None = None

    def job(self) -> Job:
        return Job("summaries", self._step_when_rested, _INTERVAL_SECONDS)

    def catch_up(self, sizes: Mapping[Log, int] | None = None, seconds: float = math.inf) -> None:
        """Raises Unavailable after `seconds`. The steps that it finished are kept."""
        snapshot = Snapshot(self._store, budget=Budget(seconds))
        sizes = sizes or snapshot.sizes
        while self._step(snapshot, sizes):
            pass

    def restart(self) -> None:
        """Drops the index. Queries work it out for themselves until it has caught up."""
        pruned = {log.origin: finished_until(self._store, log) for log in self._store.records.logs()}
        self._table.restart(IndexHead(pruned=pruned).renewed())

    def drop_pruned(self, log: Log, end: int) -> None:
        """Summarises again the runs that may have lost records, now that those before `end` are gone."""
        while True:
            value, head = read_head(self._table)
            snapshot = Snapshot(self._store)
            if value is None or head is None or is_ahead(head, snapshot):
                self.restart()
                continue
            if head.held_until < time.time_ns():
                head.held_until = time.time_ns() + _PRUNE_WAIT
                self._table.commit(value, {HEAD: head.renewed()}, [])
                continue
            graph, catalog = self._graph(snapshot), _covered_catalog(snapshot, head)
            rows = self._table.scan(RUNS, RUNS + PAST_EVERY_KEY)
            summaries = (read_summary(row) for _, row in rows)
            keys: set[RunKey] = set()
            dates = dates_before(snapshot, log, end)
            for each in summaries:
                if each.first_arrival < catalog.pruned_until + DAY or utc_day(each.first_arrival) in dates:
                    keys.update([each.key], *(runs_sharing(catalog, each.owner, one) for one in each.traces))
            head.pruned[log.origin], head.held_until = end, 0
            _apply(graph, head, catalog, keys)
            if self._commit(graph, catalog, value, head):
                return

    def _step_when_rested(self) -> bool:
        if time.monotonic() < self._rested_at:
            return False
        snapshot, began = Snapshot(self._store), time.thread_time()
        sizes = {log: _due(snapshot, log) for log in snapshot.logs}
        head = read_head(self._table)[1] or IndexHead()
        if 0 < head.held_until - time.time_ns() <= _PRUNE_WAIT:
            return False
        for log in snapshot.logs if head.covered else ():
            # A node of an earlier release prunes without a word to this index.
            if (end := finished_until(self._store, log)) > head.pruned.get(log.origin, 0):
                self.drop_pruned(log, end)
        # Any lookup in the whole snapshot would work out the terms of the records that are left.
        snapshot = snapshot.view(
            OPERATOR,
            {
                log: max(size, min(head.covered.get(log.origin, 0), snapshot.sizes[log]))
                for log, size in sizes.items()
            },
        )
        waiting = sum(max(0, size - head.covered.get(log.origin, 0)) for log, size in sizes.items())
        if self._progress:
            self._progress.report(waiting)
        elif waiting > _RECORDS_PER_STEP and not head.covered:
            self._progress = ProgressLog("Building the run index", waiting, "Queries are slow meanwhile.")
        if waiting and in_turn(self._step)(snapshot, sizes) and waiting > _RECORDS_PER_STEP:
            return True
        if self._progress:
            self._progress.finish()
            self._progress = None
        self._rested_at = time.monotonic() + min(_REST * (time.thread_time() - began), _LONGEST_REST_SECONDS)
        return False

    def _step(self, snapshot: Snapshot, sizes: Mapping[Log, int]) -> bool:
        """Returns False if there was nothing to do."""
        value, head = read_head(self._table)
        if value is None or head is None or is_ahead(head, snapshot):
            # Another node is ahead of our snapshot only until we take a new one.
            if head and not is_ahead(head, Snapshot(self._store)):
                return False
            if value:
                logger.info("The run index was made by other rules or from other records, and is rebuilt.")
            self.restart()
            return True
        graph = self._graph(snapshot)
        if catalog := advance(graph, head, snapshot, sizes):
            self._commit(graph, catalog, value, head)
        return catalog is not None

    def _graph(self, snapshot: Snapshot) -> InfluenceGraph:
        return InfluenceGraph(Rows(self._table, snapshot.budget), snapshot.budget)

    def _commit(self, graph: InfluenceGraph, catalog: RunCatalog, value: bytes, head: IndexHead) -> bool:
        changed = graph.flush()
        # What was read while another node stored its step may be torn, and nobody must hear of it.
        if self.listeners and read_head(self._table)[0] == value:
            for listener in self.listeners:
                listener(graph, catalog, changed)
        return self._table.commit(
            value, graph.rows.added | {HEAD: head.renewed()}, sorted(graph.rows.dropped)
        )


def _apply(graph: InfluenceGraph, head: IndexHead, catalog: RunCatalog, keys: set[RunKey]) -> None:
    update = Update(graph, catalog, head.latest_taken)
    update.apply(keys)
    head.latest_taken = update.latest_taken


def _covered_catalog(snapshot: Snapshot, head: IndexHead) -> RunCatalog:
    catalog = RunCatalog(
        snapshot.view(OPERATOR, {log: head.covered.get(log.origin, 0) for log in snapshot.logs})
    )
    catalog.pruned_until = RunCatalog(snapshot).pruned_until
    return catalog


def is_ahead(head: IndexHead, snapshot: Snapshot) -> bool:
    sizes = {log.origin: size for log, size in snapshot.sizes.items()}
    return any(size > sizes.get(origin, 0) for origin, size in head.covered.items())


def _arrival(snapshot: Snapshot, ref: Ref) -> int:
    return next((stored.record.time_unix_nano for stored in snapshot.view(OPERATOR).load([ref])), 0)


def _due(snapshot: Snapshot, log: Log) -> int:
    """Records are left until they are indexed, or their terms would be worked out twice."""
    indexed, size = snapshot.indexed_size(log), snapshot.sizes[log]
    is_left = indexed < size and time.time_ns() - _arrival(snapshot, Ref(log, indexed)) < _UNINDEXED_WAIT
    return indexed if is_left else size
