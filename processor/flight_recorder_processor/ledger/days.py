"""Day seals and prunes: whether days follow each other, and whether what is gone was announced."""

from flight_recorder_processor.ledger.findings import name_records
from flight_recorder_proto.record_pb2 import Record


class Days:
    """Checks a log's day seals and prunes. Each method that takes a record returns its fault, if any."""

    def __init__(self) -> None:
        self.complete = True
        """False if some seals are withheld, as in a partial export."""
        self._open_day: str | None = None
        self._open_since = 0
        self._day_ending_at: dict[int, str] = {}
        self._prunes: list[tuple[int, int]] = []
        self._dropped: tuple[int, int] | None = None
        self._dropped_in_day: list[tuple[int, int]] = []

    def seal(self, record: Record) -> str | None:
        seal = record.day_seal
        follows = seal.first_seq == self._open_since and self._open_day in (None, seal.day)
        self._open_day, self._open_since = seal.next_day, record.seq + 1
        self._day_ending_at[record.seq + 1] = seal.day
        if self._dropped:
            self._dropped_in_day.append(self._dropped)
            self._dropped = None
        if self.complete and not follows:
            return f"the seal of {seal.day} does not follow the one before it: a seal is missing"
        return None if seal.day < seal.next_day else f"the seal of {seal.day} does not open a later day"

    def prune(self, record: Record) -> str | None:
        prune = record.prune
        last_day = self._day_ending_at.get(prune.before_seq)
        if self.complete and (last_day is None or last_day >= prune.before_day):
            return f"the prune before {prune.before_day} does not end at the seal of an earlier day"
        self._prunes.append((record.seq, prune.before_seq))
        return None

    def dropped(self, start: int, end: int) -> None:
        """Only the hashes of these records are left."""
        self._dropped = (self._dropped[0] if self._dropped else start, end)

    def pruned_before(self, signed_size: int) -> int:
        """Where the signed prunes end. Anyone could append an unsigned one."""
        return max((before for seq, before in self._prunes if seq < signed_size), default=0)

    def unannounced(self, signed_size: int) -> list[tuple[int, str]]:
        """For each day that lost records without a prune, the first of them and a reason."""
        limit = self.pruned_before(signed_size)
        return [
            (
                start,
                f"only hashes are left of {name_records(start, end)}, or of some of them, "
                "and no signed prune record covers that: they were removed by hand",
            )
            for start, end in [*self._dropped_in_day, *filter(None, [self._dropped])]
            if end > limit
        ]
