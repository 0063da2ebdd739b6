"""Seals a run's manifest once the run has ended or gone idle, and again after later reads.

The index names each run's last record, so the sealer reads only runs that are due. Sealing a run
twice adds nothing, so the stored cursor may lag: after a restart, the work from it on is done again.
"""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.base.cpu_turns import in_turn
from flight_recorder_processor.base.jobs import Job
from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.provenance.runs.manifests import current_seal
from flight_recorder_processor.provenance.runs.membership import RunKey, trace_run_name
from flight_recorder_processor.provenance.runs.run import RecordedRun
from flight_recorder_processor.records.entries import NewRecord
from flight_recorder_processor.records.index_terms import (
    ACTIVE,
    is_activity,
    kind_term,
    ordinal,
    run_term,
    trace_term,
)
from flight_recorder_processor.sealing.cursor import save_sealed_until, sealed_until
from flight_recorder_processor.sealing.seals import plain_seal, seal_of
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref, Stored
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.record_pb2 import KIND_PRUNE, Record

_INTERVAL_SECONDS = 0.5
_RUNS_PER_STEP = 64
# A longer tail is left to the indexer, or its terms would be worked out twice.
_LONGEST_TAIL = 256


def jobs(recorder: Recorder) -> list[Job]:
    return [Job("manifests", in_turn(Sealer(recorder).step), _INTERVAL_SECONDS)]


class Sealer:
    def __init__(self, recorder: Recorder) -> None:
        self._store, self._writer = recorder.store, recorder.writer
        self._settle = int(recorder.config.manifests.settle_seconds * SECOND)
        self._idle = int(recorder.config.manifests.idle_seconds * SECOND)
        self._cursor = self._position = min(sealed_until(self._store, self._writer.log), self._writer.size)
        self._waiting: dict[RunKey, tuple[int, int, int]] = {}
        """For each run that may yet go on: a seq of it, its last arrival, and how long to wait from then."""
        self._unseen: dict[NewRecord, int] = {}
        """The seq of each new seal that a snapshot without its tail may not show yet."""

    def step(self) -> bool:
        """Returns True if more runs are due."""
        now = self._writer.clock()
        if self._position >= self._writer.size and not _idle_runs(self._waiting, now):
            return False
        snapshot, now = self._snapshot(now)
        settled, position, has_more = self._settled(snapshot, now)
        plain, others = _seal_plain_runs(snapshot, [each for each in settled if not _goes_on(snapshot, each)])
        entries = [NewRecord(seal.SerializeToString(), key.owner) for key, seal in plain.items()]
        waiting = {key: value for key, value in self._waiting.items() if key not in plain}
        idle = _idle_runs(waiting, now)
        for run, seq in _runs(snapshot, others, dict(islice(idle.items(), _RUNS_PER_STEP))):
            waiting.pop(run.key, None)
            arrived, wait = _last_arrival(run), self._settle if run.ended else self._idle
            if not arrived or current_seal(run):
                continue
            if _has_passed(arrived, wait, now):
                entries.append(NewRecord(seal_of(run).SerializeToString(), run.key.owner))
            else:
                waiting[run.key] = seq, arrived, wait
        self._append(entries, snapshot)
        self._position, self._waiting = position, waiting
        self._save_cursor()
        return has_more or len(idle) > _RUNS_PER_STEP

    def _append(self, seals: list[NewRecord], snapshot: Snapshot) -> None:
        seen_until = snapshot.sizes[self._writer.log]
        self._unseen = {seal: seq for seal, seq in self._unseen.items() if seq >= seen_until}
        if seals := [seal for seal in seals if seal not in self._unseen]:
            self._unseen.update(zip(seals, [each.seq for each in self._writer.append(seals)], strict=True))

    def _snapshot(self, now: int) -> tuple[Snapshot, int]:
        """The log without a long tail, and the time by which to tell whether its runs have gone quiet."""
        snapshot, left_out = self._without_long_tail()
        # Indexing any sooner than this would make small segments, which cost more.
        if left_out and _has_passed(left_out, self._settle, now):
            self._writer.indexer.index_segment()
            snapshot, left_out = self._without_long_tail()
        is_recent = left_out and not _has_passed(left_out, self._settle, now)
        return snapshot, min(now, left_out) if is_recent else now

    def _without_long_tail(self) -> tuple[Snapshot, int]:
        """A snapshot, and when the first record that it leaves out arrived, or 0."""
        log, snapshot = self._writer.log, Snapshot(self._store)
        indexed_size = snapshot.indexed_size(log)
        if snapshot.sizes[log] - indexed_size <= _LONGEST_TAIL:
            return snapshot, 0
        first = snapshot.load([Ref(log, indexed_size)])
        snapshot.sizes[log] = indexed_size
        return snapshot, first[0].record.time_unix_nano if first else 0

    def _settled(self, snapshot: Snapshot, now: int) -> tuple[list[Stored], int, bool]:
        """The runs' last records that are old enough, the seq to go on from, and whether more are."""
        log = self._writer.log
        size = snapshot.sizes[log]
        found: list[Stored] = []
        for _, refs in snapshot.terms(ACTIVE + ordinal(self._position), ACTIVE + ordinal(size)):
            for stored in snapshot.load([ref for ref in refs if ref.log == log]):
                is_settled = _has_passed(stored.record.time_unix_nano, self._settle, now)
                if not is_settled or len(found) >= _RUNS_PER_STEP:
                    return found, stored.seq, is_settled
                found.append(stored)
        return found, max(size, self._position), False

    def _save_cursor(self) -> None:
        cursor = min([self._position, *(seq for seq, _, _ in self._waiting.values())])
        if cursor != self._cursor:
            save_sealed_until(self._store, self._writer.log, cursor)
            self._cursor = cursor


def _goes_on(snapshot: Snapshot, stored: Stored) -> bool:
    """Whether a named run has a later record, and can wait for its turn. A long run is then read once."""
    record = stored.record
    if not record.run:
        return False
    latest = snapshot.load([ref for ref in snapshot.refs(run_term(record.run)) if ref.log == stored.log][-1:])
    return any(
        later.seq > stored.seq
        and (later.record.owner, later.record.run) == (record.owner, record.run)
        and is_activity(later.record)
        for later in latest
    )


def _seal_plain_runs(snapshot: Snapshot, settled: list[Stored]) -> tuple[dict[RunKey, Record], list[Stored]]:
    """The seals that are quick to make, and the last records of the other runs."""
    latest = {(each.record.owner, each.record.run or each.record.trace_id): each for each in settled}
    traces = [name for _, name in latest if isinstance(name, bytes)]
    runs = [name if isinstance(name, str) else trace_run_name(name) for _, name in latest]
    snapshot.prefetch([*map(trace_term, traces), *map(run_term, runs), kind_term(KIND_PRUNE)])
    pruned_until = RunCatalog(snapshot).pruned_until
    seals, others = {}, []
    for stored in latest.values():
        if seal := plain_seal(snapshot, stored, pruned_until):
            seals[RunKey(stored.record.owner, seal.run)] = seal
        else:
            others.append(stored)
    return seals, others


def _runs(
    snapshot: Snapshot, settled: list[Stored], idle: dict[RunKey, int]
) -> Iterator[tuple[RecordedRun, int]]:
    """Each run once, with a seq of it."""
    shared, seen = RunCatalog(snapshot), set()
    for stored in settled:
        # Named runs may share a trace. Other traces are let go one by one, so their memory is reused.
        catalog = shared if stored.record.run else RunCatalog(snapshot)
        for run in catalog.runs_near(stored):
            if run.key not in seen:
                seen.add(run.key)
                yield run, stored.seq
    yield from ((shared.run(key), seq) for key, seq in idle.items() if key not in seen)


def _idle_runs(waiting: dict[RunKey, tuple[int, int, int]], now: int) -> dict[RunKey, int]:
    return {key: seq for key, (seq, since, wait) in waiting.items() if _has_passed(since, wait, now)}


def _has_passed(since: int, duration: int, now: int) -> bool:
    # A clock that has stepped back must not hold up every later run.
    return abs(now - since) >= duration


def _last_arrival(run: RecordedRun) -> int:
    """When the run's last record arrived, or 0 if the run shows no agent at work."""
    records = (stored.record for stored in reversed(run.records))
    return next((record.time_unix_nano for record in records if is_activity(record)), 0)
