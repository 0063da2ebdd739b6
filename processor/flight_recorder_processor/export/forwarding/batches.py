"""Cuts the log into batches for a sender, and finds the record at fault when one is refused."""

from collections import deque
from collections.abc import Iterator

from flight_recorder_processor.config.destinations import NetworkDestination
from flight_recorder_processor.export.formats.outgoing import prepare
from flight_recorder_processor.export.forwarding.interface import (
    DestinationSender,
    EncodedItem,
    Hold,
    PartialRefusal,
    Progress,
    Rejected,
    TooBig,
)
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_RECORDS_PER_READ = 2048
_BATCHES_PER_READ = 4
# After a refusal for size the limit halves, and then creeps back, in case the destination's was raised.
_REGROWTH = 1.01


class Batches:
    """Delivers a log to one destination in batches, halving one that is refused."""

    def __init__(
        self, store: Store, log: Log, settings: NetworkDestination, sender: DestinationSender
    ) -> None:
        self._store = store
        self._log = log
        self._settings = settings
        self._sender = sender
        self._limit: float = settings.max_batch_bytes
        self._waiting: deque[list[EncodedItem]] = deque()
        """What is left to send of the records [_position, _read_to)."""
        self._position = self._read_to = 0

    def advance(self, position: int, size: int) -> Progress:
        if position != self._position or not self._waiting:
            self._read(position, size)
        try:
            refusals = self._send_first() if self._waiting else []
        except Hold:
            # Text may be erased during an outage, and must not be sent from memory after it.
            if self._settings.erasable:
                self._waiting.clear()
            raise
        self._position = min((batch[0].seq for batch in self._waiting), default=self._read_to)
        return Progress(self._position, refusals)

    def close(self) -> None:
        self._sender.close()

    def _read(self, position: int, size: int) -> None:
        self._waiting.clear()
        snapshot = Snapshot(self._store)
        end = min(size, position + _RECORDS_PER_READ)
        kinds = self._settings.kind_numbers
        lanes: dict[str, list[EncodedItem]] = {}
        total = 0
        for stored in snapshot.scan(self._log, position, end):
            # One alert stands for all the findings that it sums up.
            if (kinds is None or stored.record.kind in kinds) and not stored.record.finding.summed_up_in:
                for item in self._sender.encode(prepare(snapshot, stored, erasable=self._settings.erasable)):
                    lanes.setdefault(item.lane, []).append(item)
                    total += len(item.data)
            if total >= _BATCHES_PER_READ * self._settings.max_batch_bytes:
                end = stored.seq + 1
                break
        self._waiting.extend(batch for items in lanes.values() for batch in _cut(items, self._limit))
        self._position, self._read_to = position, end

    def _send_first(self) -> list[PartialRefusal]:
        batch = self._waiting[0]
        try:
            refusals = self._sender.send(batch)
        except Rejected as error:
            if len(batch) > 1:
                if isinstance(error, TooBig):
                    self._limit = min(self._limit, sum(len(item.data) for item in batch) / 2)
                self._waiting.popleft()
                self._waiting.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                return []
            self._check_that_it_takes_anything()
            self._limit = self._settings.max_batch_bytes
            refusals = [PartialRefusal(batch, 1, str(error))]
        self._waiting.popleft()
        self._limit = min(self._limit * _REGROWTH, self._settings.max_batch_bytes)
        return refusals

    def _check_that_it_takes_anything(self) -> None:
        # A wrong address can answer 400 to everything, which must not set the whole log aside.
        try:
            self._sender.send([])
        except Rejected as error:
            raise Hold(f"{error} It refuses an empty request too, so check its address.") from None


def _cut(items: list[EncodedItem], limit: float) -> Iterator[list[EncodedItem]]:
    batch: list[EncodedItem] = []
    envelopes: set[bytes] = set()
    size = 0
    for item in items:
        cost = len(item.data) + (0 if item.envelope in envelopes else len(item.envelope))
        if batch and size + cost > limit:
            yield batch
            batch, envelopes, size, cost = [], set(), 0, len(item.data) + len(item.envelope)
        batch.append(item)
        envelopes.add(item.envelope)
        size += cost
    yield batch
