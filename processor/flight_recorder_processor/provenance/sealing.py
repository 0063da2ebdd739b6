"""Seals a run's manifest once the run has ended or gone idle, and again after later reads.

The index names each run's last record, so the sealer reads only runs that are due. Sealing a run
twice adds nothing, so the stored cursor may lag: after a restart, the work from it on is done again.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from flight_recorder_processor.jobs import Job
from flight_recorder_processor.provenance.catalog import Catalog
from flight_recorder_processor.provenance.manifests import (
    current_seal,
    group_versions,
    records_hash,
)
from flight_recorder_processor.provenance.membership import RunKey
from flight_recorder_processor.provenance.run import Run
from flight_recorder_processor.provenance.sealer_cursor import save_sealed_until, sealed_until
from flight_recorder_processor.recorder import Recorder
from flight_recorder_processor.snapshot import Snapshot
from flight_recorder_processor.stored import Stored
from flight_recorder_processor.terms import ACTIVE, is_activity, ordinal
from flight_recorder_processor.times import SECOND
from flight_recorder_processor.writing.entries import Entry
from flight_recorder_proto.manifest_ids import format_manifest_id
from flight_recorder_proto.record_pb2 import KIND_MANIFEST, ManifestSeal, Record, SeqRanges

_INTERVAL_SECONDS = 0.5
_RUNS_PER_STEP = 64
# A longer tail is left to the indexer, or its terms would be worked out twice.
_LONGEST_TAIL = 256


def jobs(recorder: Recorder) -> list[Job]:
    return [Job("manifests", Sealer(recorder).step, _INTERVAL_SECONDS)]


class Sealer:
    def __init__(self, recorder: Recorder) -> None:
        self._store, self._writer = recorder.store, recorder.writer
        self._settle = int(recorder.config.manifests.settle_seconds * SECOND)
        self._idle = int(recorder.config.manifests.idle_seconds * SECOND)
        self._cursor = self._position = min(sealed_until(self._store, self._writer.log), self._writer.size)
        self._waiting: dict[RunKey, tuple[int, int, int]] = {}
        """For each run that may yet go on: a seq of it, its last arrival, and how long to wait from then."""

    def step(self) -> bool:
        """Returns True if more runs are due."""
        now = self._writer.clock()
        idle = [key for key, (_, since, wait) in self._waiting.items() if _has_passed(since, wait, now)]
        if self._position >= self._writer.size and not idle:
            return False
        catalog = Catalog(self._snapshot())
        settled, position, has_more = self._settled(catalog, now)
        due = {key: self._waiting[key][0] for key in idle[:_RUNS_PER_STEP]} | settled
        waiting = {key: value for key, value in self._waiting.items() if key not in due}
        entries = []
        for key, seq in due.items():
            run = catalog.run(key)
            arrived, wait = _last_arrival(run), self._settle if run.ended else self._idle
            if not arrived or current_seal(run):
                continue
            if _has_passed(arrived, wait, now):
                entries.append(Entry(_seal(run).SerializeToString(), key.owner))
            else:
                waiting[key] = seq, arrived, wait
        if entries:
            self._writer.append(entries)
        self._position, self._waiting = position, waiting
        self._save_cursor()
        return has_more or len(idle) > _RUNS_PER_STEP

    def _snapshot(self) -> Snapshot:
        writer = self._writer
        if writer.size - writer.indexer.indexed_size > _LONGEST_TAIL:
            writer.indexer.index_segment()
        snapshot = Snapshot(self._store)
        indexed_size = writer.indexer.indexed_size
        if snapshot.sizes[writer.log] - indexed_size > _LONGEST_TAIL:
            snapshot.sizes[writer.log] = indexed_size
        return snapshot

    def _settled(self, catalog: Catalog, now: int) -> tuple[dict[RunKey, int], int, bool]:
        """The runs with a record that is old enough, the seq to go on from, and whether more are."""
        log = self._writer.log
        size = catalog.snapshot.sizes[log]
        found: dict[RunKey, int] = {}
        for _, refs in catalog.snapshot.terms(ACTIVE + ordinal(self._position), ACTIVE + ordinal(size)):
            for stored in catalog.load([ref for ref in refs if ref.log == log]):
                is_settled = _has_passed(stored.record.time_unix_nano, self._settle, now)
                if not is_settled or len(found) >= _RUNS_PER_STEP:
                    return found, stored.seq, is_settled
                found.update((run.key, stored.seq) for run in catalog.runs_near(stored))
        return found, max(size, self._position), False

    def _save_cursor(self) -> None:
        cursor = min([self._position, *(seq for seq, _, _ in self._waiting.values())])
        if cursor != self._cursor:
            save_sealed_until(self._store, self._writer.log, cursor)
            self._cursor = cursor


def _has_passed(since: int, duration: int, now: int) -> bool:
    # A clock that has stepped back must not hold up every later run.
    return abs(now - since) >= duration


def _last_arrival(run: Run) -> int:
    """0 if the run shows no agent at work."""
    records = (stored.record for stored in reversed(run.records))
    return next((record.time_unix_nano for record in records if is_activity(record)), 0)


def _seal(run: Run) -> Record:
    fed_by = run.feeding
    return Record(
        kind=KIND_MANIFEST,
        run=run.key.name,
        trace_id=run.trace_ids[0] if run.trace_ids else b"",
        start_time_unix_nano=run.started,
        end_time_unix_nano=run.cutoff,
        provenance=run.claims,
        read_manifest=format_manifest_id(run.key.name, run.cutoff),
        manifest=ManifestSeal(
            entries=len(group_versions(run.reads)),
            records=len(fed_by),
            records_sha256=records_hash(fed_by),
            complete=not run.gaps,
            fed_by=_seq_ranges(fed_by),
        ),
    )


def _seq_ranges(records: Iterable[Stored]) -> Iterator[SeqRanges]:
    for log, in_log in groupby(sorted([stored[:2] for stored in records]), itemgetter(0)):
        bounds: list[int] = []
        for _, seq in in_log:
            if bounds and bounds[-1] == seq:
                bounds[-1] = seq + 1
            else:
                bounds += seq, seq + 1
        yield SeqRanges(log=log.origin, bounds=bounds)
