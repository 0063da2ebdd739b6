"""Which records an export holds."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import format_time, parse_time, utc_day
from flight_recorder_processor.provenance.runs.catalog import RunCatalog
from flight_recorder_processor.records.index_terms import kind_term
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.stored import Stored
from flight_recorder_processor.store.tables.records import Log
from flight_recorder_proto.record_pb2 import KIND_DAY_SEAL
from flight_recorder_proto.vocabulary.kinds import KINDS_BY_NAME, kind_name


@dataclass(frozen=True)
class Selection:
    run: str | None = None
    since: int | None = None
    until: int | None = None
    """[since, until), by the recorder's clock."""
    kinds: frozenset[int] = frozenset()

    @classmethod
    def parse(cls, run: str | None, since: str | None, until: str | None, kinds: list[str]) -> Self:
        """Raises BadInput."""
        now = time.time_ns()
        start, end = (None if text is None else parse_time(text, now) for text in (since, until))
        if start is not None and end is not None and start >= end:
            raise BadInput(f"since ({format_time(start)}) must be before until ({format_time(end)}).")
        if unknown := [name for name in kinds if name not in KINDS_BY_NAME]:
            raise BadInput(f"{unknown[0]!r} is not a kind. The kinds are {', '.join(KINDS_BY_NAME)}.")
        return cls(run, start, end, frozenset(KINDS_BY_NAME[name] for name in kinds))

    def stated(self) -> dict[str, str]:
        stated = {
            "run": self.run,
            "since": None if self.since is None else format_time(self.since),
            "until": None if self.until is None else format_time(self.until),
            "kinds": ",".join(map(kind_name, sorted(self.kinds))) or None,
        }
        return {key: value for key, value in stated.items() if value is not None}


class Selected:
    """A selection, applied to one snapshot. Raises NotFound for an unknown run."""

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot = snapshot
        self.selection = selection
        self._of_run = None if selection.run is None else _records_of_run(snapshot, selection.run)

    def records(self, log: Log, start: int = 0) -> Iterator[Stored]:
        """Streams in seq order."""
        since, until, kinds = self.selection.since, self.selection.until, self.selection.kinds
        for stored in self._candidates(log, start):
            moment = stored.record.time_unix_nano
            in_time = (since is None or moment >= since) and (until is None or moment < until)
            if in_time and (not kinds or stored.record.kind in kinds):
                yield stored

    def _candidates(self, log: Log, start: int) -> Iterator[Stored]:
        if self._of_run is not None:
            return (stored for stored in self._of_run if stored.log == log and stored.seq >= start)
        return self.snapshot.scan(log, max(start, self._first_possible_seq(log)))

    def _first_possible_seq(self, log: Log) -> int:
        # No record is in a day earlier than its time. After a clock stepped back one can be in a later
        # day, so the end of the log cannot be skipped likewise.
        if self.selection.since is None:
            return 0
        day = utc_day(min(self.selection.since, time.time_ns()))
        seals = Snapshot(self.snapshot.store).find(kind_term(KIND_DAY_SEAL))
        return max((s.seq for s in seals if s.log == log and s.record.day_seal.day < day), default=0)


def _records_of_run(snapshot: Snapshot, name: str) -> list[Stored]:
    """The records of every run of that name whose owner is visible."""
    catalog = RunCatalog(snapshot)
    runs = catalog.runs_named(name) or [catalog.only_run(name)]
    records = [*catalog.records_about(name), *(stored for run in runs for stored in run.records)]
    return sorted(records, key=lambda stored: stored.ref)
