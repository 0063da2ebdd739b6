"""Which run a record belongs to. That is a conclusion, because spans arrive in any order."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from flight_recorder_processor.records.index_terms import is_activity
from flight_recorder_processor.store.stored import Stored
from flight_recorder_proto.record_pb2 import KIND_SPAN, Record

_TRACE_RUN = re.compile(r"run_([0-9a-f]{32})")


class RunKey(NamedTuple):
    """Two owners may use one name."""

    owner: str
    name: str


def trace_run_name(trace_id: bytes) -> str:
    return "run_" + trace_id.hex()


def trace_named_by(run: str) -> bytes | None:
    match = _TRACE_RUN.fullmatch(run)
    return bytes.fromhex(match[1]) if match else None


class Trace:
    """One owner's records of one trace. Those that claim no run are placed by the ones that do."""

    def __init__(self, trace_id: bytes, records: Iterable[Stored]) -> None:
        self._parents: dict[bytes, bytes] = {}
        self._runs_by_span: dict[bytes, str] = {}
        claimed, unclaimed = set(), []
        for stored in records:
            record = stored.record
            run = record.run
            if not run:
                unclaimed.append(stored)
            elif is_activity(record):
                claimed.add(run)
                # Other facts may arise in a span that encloses many runs.
                if record.span_id and (record.kind == KIND_SPAN or record.call.tool):
                    self._runs_by_span.setdefault(record.span_id, run)
        self.claimed, self.unclaimed = claimed, unclaimed
        self._otherwise = next(iter(claimed)) if len(claimed) == 1 else trace_run_name(trace_id)
        self._is_shared = len(claimed) > 1
        self.members: dict[str, list[Stored]] = {}
        """The unclaimed records of each run."""
        if self._is_shared:
            spans = (stored.record for stored in unclaimed if stored.record.kind == KIND_SPAN)
            self._parents = {span.span_id: span.parent_span_id for span in spans}
            for stored in unclaimed:
                self.members.setdefault(self.run_of(stored.record), []).append(stored)
        elif unclaimed:
            self.members[self._otherwise] = unclaimed

    def run_of(self, record: Record) -> str:
        """The run of its nearest claimed ancestor, else the trace's only run, else the trace's own."""
        if not self._is_shared:
            return self._otherwise
        visited: set[bytes] = set()
        span_id = record.span_id
        while span_id and span_id not in self._runs_by_span and span_id not in visited:
            visited.add(span_id)
            span_id = self._parents.get(span_id, b"")
        run = self._runs_by_span.get(span_id, self._otherwise)
        self._runs_by_span.update(dict.fromkeys(visited, run))
        return run
