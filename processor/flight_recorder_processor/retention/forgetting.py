"""Erases erasable values. The erasure is recorded and signed first, so the chain still verifies."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from google.protobuf.message import DecodeError

from flight_recorder_processor.base.errors import NotFound
from flight_recorder_processor.ledger.seq_sets import ranges_of
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX, DigestKey
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.retention.outside_copies import unreached
from flight_recorder_processor.store.owed_scrubs import scrub_if_owed
from flight_recorder_processor.store.own_records import end_of_days_before, own_records
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_processor.writing.recorder import Recorder
from flight_recorder_proto.privacy.masking import is_email
from flight_recorder_proto.record_pb2 import KIND_ERASURE, KIND_REVIEW, Erasable, Erasure, Record, SeqRanges

Selector = Literal["run", "owner", "subject", "before"]

# A command and the schedule may come at the same time.
RETENTION_LOCK = threading.RLock()
# For each log, the seq up to which its erasures have been carried out.
_FINISHED = "erasures-finished"
_BOUNDS_PER_RECORD = 100_000


@dataclass
class _Selection:
    """The erasable values that one `forget` is to erase."""

    value: str
    """As the chain may hold it."""
    bounds: dict[Log, list[int]] = field(default_factory=dict)
    count: int = 0

    def add_values(
        self, snapshot: Snapshot, log: Log, end: int, matches: Callable[[Ref, bytes], bool]
    ) -> None:
        """A range runs on over records without a value, so that there are few."""
        bounds = self.bounds.setdefault(log, [])
        adjoins = False
        for seq, data in snapshot.store.erasable.scan(log, 0, end):
            selected = matches(Ref(log, seq), data)
            if selected:
                if adjoins:
                    bounds[-1] = seq + 1
                else:
                    bounds += seq, seq + 1
                self.count += 1
            adjoins = selected


def forget(recorder: Recorder, selector: Selector, value: str, dry_run: bool = False) -> dict[str, Any]:
    """Reaches every log in the store. Raises NotFound if no record has that run, owner or subject."""
    with RETENTION_LOCK:
        finish_erasures(recorder)
        selection = _select(Snapshot(recorder.store), recorder.digest_key, selector, value)
        seqs = [] if dry_run else list(_announce(recorder, selector, selection))
        finish_erasures(recorder)
    return {"erased": selection.count, "erasure_records": seqs, "not_reached": unreached(recorder, "forget")}


def finish_erasures(recorder: Recorder) -> None:
    """Carries out what the log's erasure records announce, also after a crash."""
    store, log = recorder.store, recorder.writer.log
    with RETENTION_LOCK:
        scrub_if_owed(store, log)
        finished = int(store.state.get(_FINISHED, log.origin) or 0)
        pending = own_records(Snapshot(store), log, KIND_ERASURE, start=finished)
        if not pending:
            return
        recorder.writer.checkpoint()
        for stored in pending:
            for ranges in stored.record.erasure.erased:
                store.erasable.delete_ranges(Log.named(ranges.log), list(ranges_of(ranges.bounds)))
        store.erasable.scrub()
        store.state.put(_FINISHED, log.origin, b"%d" % (pending[-1].seq + 1))


def _announce(recorder: Recorder, selector: Selector, selection: _Selection) -> Iterator[int]:
    for log, bounds in selection.bounds.items():
        for part in chunks(bounds, _BOUNDS_PER_RECORD):
            erased = [SeqRanges(log=log.origin, bounds=part)]
            erasure = Erasure(selector=selector, value=selection.value, erased=erased)
            yield recorder.writer.append_own(Record(kind=KIND_ERASURE, erasure=erasure)).seq


def _select(snapshot: Snapshot, key: DigestKey, selector: Selector, value: str) -> _Selection:
    if selector == "before":
        selection = _Selection(value)
        for log in snapshot.logs:
            selection.add_values(
                snapshot, log, end_of_days_before(snapshot, log, value), lambda ref, data: True
            )
        return selection
    chained, matches = (
        _in_run(snapshot, value) if selector == "run" else _Person(snapshot, key, value).select(selector)
    )
    selection = _Selection(chained)
    for log, size in snapshot.sizes.items():
        selection.add_values(snapshot, log, size, matches)
    return selection


def _in_run(snapshot: Snapshot, name: str) -> tuple[str, Callable[[Ref, bytes], bool]]:
    catalog = RunCatalog(snapshot)
    refs = {stored.ref for run in catalog.runs_named(name) for stored in run.records}
    refs.update(stored.ref for stored in catalog.records_about(name))
    if not refs:
        raise NotFound(f"There is no run {name!r}. `flight-recorder runs` lists them.")
    return name, lambda ref, data: ref in refs


class _Person:
    def __init__(self, snapshot: Snapshot, key: DigestKey, name: str) -> None:
        self._snapshot = snapshot
        self._name = name
        self._pseudonym = name if name.startswith(PSEUDONYM_PREFIX) else key.pseudonym(name)
        self._aliases = {name, self._pseudonym}
        self._runs: set[tuple[str, str]] = set()
        self._traces: set[tuple[str, bytes]] = set()
        if is_email(name):
            # Each spelling of an address has a pseudonym of its own.
            for log in snapshot.logs:
                names = (
                    text for _, data in snapshot.store.erasable.scan(log) for text in _parsed(data).names
                )
                self._aliases.update(text.key for text in names if text.value.casefold() == name.casefold())

    def select(self, selector: Selector) -> tuple[str, Callable[[Ref, bytes], bool]]:
        """How the chain names them, and a test for their values."""
        found: set[str] = set()
        for log in self._snapshot.logs:
            for stored in self._snapshot.scan(log):
                record = stored.record
                found |= self._aliases.intersection(
                    [record.owner] if selector == "owner" else _people_in(record)
                )
                # A run is not about the person who reviewed it.
                if record.kind != KIND_REVIEW and (
                    record.provenance.on_behalf_of in self._aliases
                    or record.provenance.principal in self._aliases
                ):
                    self._runs.add((record.owner, record.run))
                    self._traces.add((record.owner, record.trace_id))
        if not found and self._aliases == {self._name, self._pseudonym} and not self._is_in_a_value(selector):
            raise NotFound(f"No record names that {selector}. Write it exactly as it was sent.")
        # An erasure must not put into the chain the very name that it erases.
        chained = self._name if self._name in found else self._pseudonym
        return chained, self._owns if selector == "owner" else self._concerns

    def _is_in_a_value(self, selector: Selector) -> bool:
        values = (data for log in self._snapshot.logs for _, data in self._snapshot.store.erasable.scan(log))
        return selector == "subject" and any(map(self._maps_pseudonym, values))

    def _maps_pseudonym(self, data: bytes) -> bool:
        return any(text.key in self._aliases for text in _parsed(data).names)

    def _owns(self, ref: Ref, data: bytes) -> bool:
        return any(stored.record.owner in self._aliases for stored in self._snapshot.load([ref]))

    def _concerns(self, ref: Ref, data: bytes) -> bool:
        return self._maps_pseudonym(data) or any(self._is_about(s.record) for s in self._snapshot.load([ref]))

    def _is_about(self, record: Record) -> bool:
        # Other instrumentation names the user on a run's root span alone.
        in_run = bool(record.run) and (record.owner, record.run) in self._runs
        in_trace = bool(record.trace_id) and (record.owner, record.trace_id) in self._traces
        inherited = (in_run or in_trace) and not record.provenance.on_behalf_of
        return inherited or not self._aliases.isdisjoint(_people_in(record))


def _people_in(record: Record) -> list[str]:
    claims = record.provenance
    return [record.owner, claims.on_behalf_of, claims.principal, record.decision.by, record.status.actor]


def _parsed(data: bytes) -> Erasable:
    try:
        return Erasable.FromString(data)
    except DecodeError:
        return Erasable()
