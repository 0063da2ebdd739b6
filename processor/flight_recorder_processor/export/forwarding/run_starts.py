"""Finds the fact that opened a record's run, which gives the run its service and its span."""

from itertools import groupby, islice
from operator import itemgetter

from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.records.index_terms import run_term, trace_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Ref
from flight_recorder_proto.record_pb2 import KIND_RUN_START, Record

_REMEMBERED = 4096
# Facts are sent before spans, so a run's start is among its first records in a log.
_FIRST_RECORDS = 64

_Key = tuple[str, str, bytes]


class RunStarts:
    def __init__(self) -> None:
        self._found: dict[_Key, Record] = {}
        self._missing: set[_Key] = set()
        self._missing_as_of: object = None

    def of(self, outgoing: Outgoing) -> Record | None:
        """Its run's first start in its trace, else in any trace. With no run, its trace's first start."""
        record, snapshot = outgoing.stored.record, outgoing.snapshot
        key = record.owner, record.run, record.trace_id
        if key in self._found:
            return self._found[key]
        if self._missing_as_of is not snapshot.sizes:
            self._missing, self._missing_as_of = set(), snapshot.sizes
        if key in self._missing or not (start := _look_up(snapshot, record)):
            self._missing.add(key)
            return None
        if len(self._found) >= _REMEMBERED:
            del self._found[next(iter(self._found))]
        self._found[key] = start
        return start


def _look_up(snapshot: Snapshot, record: Record) -> Record | None:
    in_trace = snapshot.refs(trace_term(record.trace_id)) if record.trace_id else []
    if not record.run:
        return _first_start(snapshot, in_trace, record)
    in_run = snapshot.refs(run_term(record.run))
    in_both = sorted(set(in_run).intersection(in_trace))
    return _first_start(snapshot, in_both, record) or _first_start(snapshot, in_run, record)


def _first_start(snapshot: Snapshot, refs: list[Ref], of: Record) -> Record | None:
    starts = []
    for _, in_log in groupby(refs, itemgetter(0)):
        for ref in islice(in_log, _FIRST_RECORDS):
            record = next((stored.record for stored in snapshot.load([ref])), Record())
            if (record.kind, record.owner) == (KIND_RUN_START, of.owner) and of.run in ("", record.run):
                starts.append(record)
                break
    return min(starts, key=lambda start: start.time_unix_nano, default=None)
