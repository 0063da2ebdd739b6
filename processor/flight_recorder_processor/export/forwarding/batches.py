"""Cuts the log into batches for a sender."""

from collections.abc import Iterator, Sequence

from flight_recorder_processor.config.destinations import NetworkDestination
from flight_recorder_processor.export.formats.outgoing import prepare
from flight_recorder_processor.export.forwarding.backlog import Backlog
from flight_recorder_processor.export.forwarding.interface import (
    DestinationSender,
    EncodedItem,
    Hold,
    PartialRefusal,
    Progress,
    TooBig,
)
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_RECORDS_PER_READ = 2048
_BATCHES_PER_READ = 4
# How far to read past a refused record, for one that the destination might take.
_BATCHES_IN_MEMORY = 16
# After a refusal for size the limit halves, and then creeps back, in case the destination's was raised.
_REGROWTH = 1.01


class Batches:
    """Delivers a log to one destination in batches."""

    def __init__(
        self, store: Store, log: Log, settings: NetworkDestination, sender: DestinationSender
    ) -> None:
        self._store = store
        self._log = log
        self._settings = settings
        self._sender = sender
        self._limit: float = settings.max_batch_bytes
        self._backlog = Backlog()
        """What is left to send of the records [_position, _read_to)."""
        self._position = self._read_to = 0
        self._was_held = False

    def advance(self, position: int, size: int) -> Progress:
        if position != self._position or (self._was_held and self._holds_erased_text()):
            self._backlog = Backlog()
            self._position = self._read_to = position
        self._was_held = False
        if not self._backlog:
            self._read_on(size)
        refusals = None
        while self._backlog and refusals is None:
            while self._backlog.lacks_control and self._read_to < size and self._has_room():
                self._read_on(size)
            must_make_room = self._backlog.lacks_control and self._read_to < size
            try:
                refusals = self._backlog.send_next(self._send, must_make_room=must_make_room)
            except Hold:
                self._was_held = True
                raise
        first = self._backlog.first_seq
        self._position = self._read_to if first is None else first
        return Progress(self._position, refusals or ())

    def close(self) -> None:
        self._sender.close()

    def _read_on(self, size: int) -> None:
        end = min(size, self._read_to + _RECORDS_PER_READ)
        lanes: dict[str, list[EncodedItem]] = {}
        total = 0
        for seq, items in self._encoded(self._read_to, end):
            for item in items:
                lanes.setdefault(item.lane, []).append(item)
                total += len(item.data)
            if total >= _BATCHES_PER_READ * self._settings.max_batch_bytes:
                end = seq + 1
                break
        self._backlog.extend(batch for items in lanes.values() for batch in _cut(items, self._limit))
        self._read_to = end

    def _encoded(self, start: int, end: int) -> Iterator[tuple[int, list[EncodedItem]]]:
        snapshot = Snapshot(self._store)
        kinds, erasable = self._settings.kind_numbers, self._settings.erasable
        for stored in snapshot.scan(self._log, start, end):
            # One alert stands for all the findings that it sums up.
            if (kinds is None or stored.record.kind in kinds) and not stored.record.finding.summed_up_in:
                yield stored.seq, self._sender.encode(prepare(snapshot, stored, erasable=erasable))

    def _has_room(self) -> bool:
        held = sum(len(item.data) for item in self._backlog)
        return held < _BATCHES_IN_MEMORY * self._settings.max_batch_bytes

    def _holds_erased_text(self) -> bool:
        """Text may be erased during an outage, and must not be sent from memory after it."""
        if not self._settings.erasable:
            return False
        held = set(self._backlog)
        for _, items in self._encoded(self._position, self._read_to):
            held.difference_update(items)
        return bool(held)

    def _send(self, items: Sequence[EncodedItem]) -> list[PartialRefusal]:
        most = self._settings.max_batch_bytes
        try:
            refusals = self._sender.send(items)
        except TooBig:
            half = sum(len(item.data) for item in items) / 2
            # One large record is no reason for small batches.
            self._limit = min(self._limit, half) if len(items) > 1 else most
            raise
        self._limit = min(self._limit * _REGROWTH, most)
        return refusals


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
