"""The stored rows of the run index, under changes that are not stored yet, or never will be."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.store.tables.summaries import SummaryReader

PAST_EVERY_KEY = b"\xff" * 32

_BYTES_A_ROW = 200


class Rows:
    """A row with a value is only looked up. A bare key is only scanned for, among those of its group."""

    def __init__(self, stored: SummaryReader | None, budget: Budget) -> None:
        self._stored, self._budget = stored, budget
        self.added: dict[bytes, bytes] = {}
        self.dropped: set[bytes] = set()
        """Stored rows that no longer count. Some have been added again."""
        self._groups: dict[bytes, list[bytes]] = {}

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        self._budget.hold()
        # In key order, neighbours share the index's pages.
        unchanged = sorted(set(keys).difference(self.added).difference(self.dropped))
        found = self._stored.get(unchanged) if self._stored else {}
        return found | {key: self.added[key] for key in keys if key in self.added}

    def put(self, key: bytes, value: bytes | None, *, existed: bool) -> None:
        if key in self.added:
            self._budget.hold(-_BYTES_A_ROW - len(self.added.pop(key)))
        elif existed:
            self.dropped.add(key)
        if value is not None:
            self.added[key] = value
            self._budget.hold(_BYTES_A_ROW + len(value))

    def change_keys(self, old: set[tuple[bytes, bytes]], new: set[tuple[bytes, bytes]]) -> None:
        """Each is a group, and the rest of a key."""
        for group, rest in old - new:
            if self.added.pop(group + rest, None) is None:
                self.dropped.add(group + rest)
            else:
                self._groups[group].remove(group + rest)
        for group, rest in new - old:
            self.added[group + rest] = b""
            insort(self._groups.setdefault(group, []), group + rest)
        self._budget.hold(_BYTES_A_ROW * (len(new) - len(old)))

    def scan(
        self,
        group: bytes,
        low: bytes = b"",
        high: bytes = PAST_EVERY_KEY,
        *,
        descending: bool = False,
        containing: bytes = b"",
    ) -> Iterator[bytes]:
        """Streams the rest of each of the group's keys, from `low` up to `high`."""
        self._budget.hold()
        low, high = group + low, group + high
        added = [key for key in self._added_in(group, low, high) if containing in key]
        rows = (
            self._stored.scan(low, high, descending=descending, containing=containing) if self._stored else ()
        )
        keys: Iterable[bytes] = (key for key, _ in rows if key not in self.dropped)
        if added:
            keys = heapq.merge(keys, added[::-1] if descending else added, reverse=descending)
        return (key[len(group) :] for key in keys)

    def scan_many(self, ranges: Sequence[tuple[bytes, bytes, bytes]]) -> list[bytes]:
        """The whole keys, in no order. Each range is a group, a low and a high."""
        self._budget.hold()
        whole = [(group + low, group + high) for group, low, high in ranges]
        keys = [key for key in self._stored.keys_in(whole) if key not in self.dropped] if self._stored else []
        for (group, _, _), (low, high) in zip(ranges, whole, strict=True) if self._groups else ():
            keys += self._added_in(group, low, high)
        return keys

    def _added_in(self, group: bytes, low: bytes, high: bytes) -> list[bytes]:
        keys = self._groups.get(group)
        return keys[bisect_left(keys, low) : bisect_left(keys, high)] if keys else []
