"""Finds runs through the index, and remembers them for the length of one query."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain
from operator import attrgetter

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.base.times import parse_time
from flight_recorder_processor.ledger.day_names import date_of
from flight_recorder_processor.privacy.digest_key import PSEUDONYM_PREFIX
from flight_recorder_processor.provenance.runs.calls import last_read_time
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.membership import RunKey, Trace, trace_named_by
from flight_recorder_processor.provenance.runs.responses import Responses, responses_in
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.records.index_terms import (
    HASHED_READ,
    LAST_ORDINAL,
    kind_term,
    may_be_read,
    ordinal,
    reads_since,
    run_term,
    trace_term,
    write_name_prefixes,
)
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref, Stored, make_ref
from flight_recorder_processor.store.tables.database import chunks
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_FINDING, KIND_PRUNE, KIND_REVIEW, Access

Postings = Iterable[tuple[bytes, list[Ref]]]

# They name a run without being part of it, and may outlive it.
_ABOUT_A_RUN = KIND_REVIEW, KIND_FINDING

# Parsed, and with what a run makes of it.
_BYTES_A_RECORD = 2500
_BYTES_WORTH_KEEPING = 40_000_000


class RunCatalog:
    """Everything here is limited to what the snapshot's caller may see."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.bytes_held = 0
        self._records: dict[Ref, Stored | None] = {}
        self._traces: dict[tuple[str, bytes], Trace] = {}
        self._runs: dict[RunKey, RecordedRun] = {}
        self._unwritten_until: dict[bytes, int] = {}

    @cached_property
    def scoped_to(self) -> str | None:
        return self.snapshot.caller.owner if self.snapshot.scoped else None

    @cached_property
    def pruned_until(self) -> int:
        """The midnight before which records were dropped, or 0. A prune concerns every owner."""
        prunes = self.snapshot.view(OPERATOR).load(self.snapshot.refs(kind_term(KIND_PRUNE)))
        return max((parse_time(date_of(stored.record.prune.before_day), 0) for stored in prunes), default=0)

    @cached_property
    def responses(self) -> Responses:
        """Everyone's: show a scoped caller only those that concern its runs."""
        return responses_in(self.snapshot)

    def load(self, refs: list[Ref]) -> list[Stored]:
        with suppress(KeyError):
            return [*filter(None, map(self._records.__getitem__, refs))]
        if wanted := [ref for ref in refs if ref not in self._records]:
            loaded = self._counted(self.snapshot.load(wanted))
            if len(loaded) == len(wanted):
                self._records.update(zip(wanted, loaded, strict=True))
            else:
                self._records.update(dict.fromkeys(wanted) | {stored.ref: stored for stored in loaded})
        return [stored for ref in refs if (stored := self._records[ref])]

    def load_range(self, log: Log, start: int, end: int) -> list[Stored]:
        loaded = self._counted(list(self.snapshot.scan(log, start, end)))
        self._records.update((make_ref(stored[:2]), stored) for stored in loaded)
        return loaded

    def release(self) -> None:
        """Lets go of all that it has loaded. Runs and writes are then no longer the same objects."""
        self._records, self._traces, self._runs = {}, {}, {}
        self.snapshot.budget.hold(-self.bytes_held)
        self.bytes_held = 0

    def release_if_full(self) -> None:
        if self.bytes_held > _BYTES_WORTH_KEEPING:
            self.release()

    def _counted(self, loaded: list[Stored]) -> list[Stored]:
        size = _BYTES_A_RECORD * len(loaded) + 3 * sum(map(len, map(attrgetter("raw"), loaded)))
        self.bytes_held += size
        self.snapshot.budget.hold(size)
        return loaded

    def find(self, *terms: bytes) -> list[Stored]:
        return self.load(self.snapshot.refs(*terms))

    def trace(self, owner: str, trace_id: bytes) -> Trace:
        if (owner, trace_id) not in self._traces:
            records = [stored for stored in self.find(trace_term(trace_id)) if stored.record.owner == owner]
            self._traces[owner, trace_id] = Trace(trace_id, records)
        return self._traces[owner, trace_id]

    def run(self, key: RunKey) -> RecordedRun:
        """It has no records if there is no such run."""
        if key not in self._runs:
            records = [
                stored
                for stored in self.find(run_term(key.name))
                if stored.record.run == key.name
                and stored.record.owner == key.owner
                and stored.record.kind not in _ABOUT_A_RUN
            ]
            for trace_id in {stored.record.trace_id for stored in records} | {trace_named_by(key.name)}:
                if trace_id:
                    records += self.trace(key.owner, trace_id).members.get(key.name, ())
            records.sort(key=attrgetter("record.time_unix_nano", "seq"))
            self._runs[key] = RecordedRun(key, records, self.pruned_until)
        return self._runs[key]

    def key_of(self, stored: Stored) -> RunKey | None:
        record = stored.record
        if record.run:
            return RunKey(record.owner, record.run)
        if not record.trace_id:
            return None
        return RunKey(record.owner, self.trace(record.owner, record.trace_id).run_of(record))

    def runs_at(self, refs: list[Ref]) -> Iterator[RecordedRun]:
        seen = set()
        for ref in refs:
            for stored in self.load([ref]):
                if (key := self.key_of(stored)) and key not in seen:
                    seen.add(key)
                    yield self.run(key)

    def runs_near(self, stored: Stored) -> list[RecordedRun]:
        """For a term that sums up a segment, where one unstamped span stands for all those of its trace."""
        record = stored.record
        names = [record.run] if record.run else self.trace(record.owner, record.trace_id).members
        return [self.run(RunKey(record.owner, name)) for name in names]

    def runs_named(self, name: str) -> list[RecordedRun]:
        """One for each owner who used the name."""
        trace_id = trace_named_by(name)
        records = self.find(run_term(name), *([trace_term(trace_id)] if trace_id else []))
        runs = (
            self.run(RunKey(owner, name)) for owner in sorted({stored.record.owner for stored in records})
        )
        return [run for run in runs if run.records]

    def records_about(self, name: str) -> list[Stored]:
        """The findings and reviews of every run of that name."""
        found = self.find(run_term(name))
        return [each for each in found if each.record.run == name and each.record.kind in _ABOUT_A_RUN]

    def only_run(self, name: str, owner: str | None = None) -> RecordedRun:
        """Raises NotFound, or BadInput if the name alone does not say whose run is meant."""
        runs = [run for run in self.runs_named(name) if owner in (None, run.key.owner)]
        if not runs:
            whose = f" among the records of {owner or self.scoped_to}" if owner or self.scoped_to else ""
            pruned = " It may have been pruned." if self.pruned_until else ""
            raise NotFound(f"There is no run {name!r}{whose}. `flight-recorder runs` lists them.{pruned}")
        if len(runs) > 1:
            owners = ", ".join(run.key.owner for run in runs)
            raise BadInput(f"Several owners have a run {name!r}: {owners}. Choose one with --owner.")
        return runs[0]

    def reads_like(self, access: Access, since: int) -> Iterator[tuple[RecordedRun, RecordedRead]]:
        """The hashed reads of its name that may be in its repository, and that late."""
        repos = [access.repo, ""] if access.repo else []
        for term, refs in self.snapshot.terms(*reads_since(HASHED_READ, access.path, since)):
            if not may_be_read(term, repos, since):
                continue
            records = (stored for some in chunks(refs) for stored in self.snapshot.load(some))
            late = [stored.ref for stored in records if last_read_time(stored.record) >= since]
            for run in self.runs_at(late[::-1]):
                yield from ((run, read) for read in run.reads_by_term.get(term, ()))

    def writes_like(self, access: Access, until: int) -> Iterator[tuple[RecordedRun, Written]]:
        """The hashed writes of its name, in any repository that it may be in, latest first."""
        repos = [access.repo] if access.repo else []
        return self.writes_under(write_name_prefixes([access.path], repos, hashed=[True]), until)

    def writes_under(
        self, prefixes: Iterable[bytes], until: int = LAST_ORDINAL
    ) -> Iterator[tuple[RecordedRun, Written]]:
        """Streams the writes that began no later than `until`, latest first."""
        scans = [scan for prefix in prefixes if (scan := self._written(prefix, until))]
        for term, refs in heapq.merge(*scans, key=lambda each: each[0][-8:], reverse=True) if scans else ():
            for run in self.runs_at(refs[::-1]):
                yield from ((run, written) for written in run.writes_by_term.get(term, ()))

    def _written(self, prefix: bytes, until: int) -> Postings | None:
        # Runs read the same files over and over, and no run ever wrote most of them.
        if until < self._unwritten_until.get(prefix, 0):
            return None
        scan = self.snapshot.terms(prefix + ordinal(0), prefix + ordinal(until) + b"\0", descending=True)
        if first := next(scan, None):
            return chain([first], scan)
        self._unwritten_until[prefix] = until + 1
        return None

    def person(self, name: str, records: Iterable[Stored]) -> str | None:
        """The name behind a pseudonym, if one of the records still has it and the caller may see it."""
        if name.startswith(PSEUDONYM_PREFIX):
            naming = [
                stored
                for stored in records
                if stored.record.erasable_commitment
                and name
                in (
                    stored.record.provenance.on_behalf_of,
                    stored.record.provenance.principal,
                    stored.record.decision.by,
                )
            ]
            for some in (naming[:1], naming[1:]):
                for erasable in self.snapshot.erasable(some).values():
                    for text in erasable.names:
                        if text.key == name:
                            return text.value
        return name or None
