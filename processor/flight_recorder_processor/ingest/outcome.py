"""What became of a request's items."""

from collections import Counter
from dataclasses import dataclass, field

from flight_recorder_proto.record_pb2 import KIND_INTENT, Record

_REASONS_SHOWN = 5


@dataclass
class Outcome:
    accepted: int = 0
    duplicates: int = 0
    metric_points: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    """How many items were rejected for each."""

    @property
    def rejected(self) -> int:
        return self.reasons.total()

    def explanation(self) -> str:
        return "; ".join(
            f"{count} rejected: {reason}" for reason, count in self.reasons.most_common(_REASONS_SHOWN)
        )


Notable = tuple[tuple[str, str | bytes], bool, bool, bool]
"""A record's owner and run, and whether it denied, took external input, and wrote."""


def notable_in(record: Record, owner: str) -> Notable | None:
    denied = record.decision.effect == "deny"
    external = record.taint.external or any(read.external for read in record.reads)
    wrote = bool(record.writes) and record.kind != KIND_INTENT
    return (
        ((owner, record.run or record.trace_id), denied, external, wrote)
        if denied or external or wrote
        else None
    )


@dataclass
class Counts:
    """What the metrics are told of some items, in a form that a worker process can send."""

    signal: str
    accepted: int = 0
    duplicates: int = 0
    rejected: int = 0
    metric_points: int = 0
    notables: list[Notable] = field(default_factory=list)

    def add(self, notable: Notable | None, *, is_duplicate: bool) -> None:
        if is_duplicate:
            self.duplicates += 1
            return
        self.accepted += 1
        if notable:
            self.notables.append(notable)
