"""What the store remembers of each destination, for each log: its place, its trouble, and what it refused."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.store.store import Store
from flight_recorder_processor.store.tables.records import Log

_CURSORS = "cursors"
_FAILURES = "cursor-failures"
_SET_ASIDE = "set-aside"
# The destinations that each log's server was last started with, `--forward` included.
_IN_USE = "destinations"


class SetAside(NamedTuple):
    """Records that a destination refused for good. They stay in the log, and can be replayed."""

    first_seq: int
    last_seq: int
    refused: int
    """Fewer than the range holds, where a destination did not say which ones it refused."""
    reason: str
    time_unix_nano: int


class Failure(NamedTuple):
    reason: str
    since_unix_nano: int


class Cursor:
    """One destination's place in one log."""

    def __init__(self, store: Store, log: Log, destination: str) -> None:
        self._state = store.state
        self._key = f"{log.origin} {destination}"

    def position(self) -> int | None:
        """The first seq that has not been delivered, or None before the first start."""
        value = self._state.get(_CURSORS, self._key)
        return None if value is None else int(value)

    def advance(self, expected: int | None, position: int) -> bool:
        """False if someone moved it meanwhile: a replay wins over a delivery that was under way."""
        old = None if expected is None else b"%d" % expected
        return self._state.swap(_CURSORS, self._key, old, b"%d" % position)

    def move(self, position: int) -> None:
        """What was set aside from there on is forgotten, since it gets another try."""
        self._state.put(_CURSORS, self._key, b"%d" % position)
        for entry in self.set_aside():
            if entry.first_seq >= position:
                self._state.delete(self._aside_namespace, f"{entry.first_seq:020d}")

    def failure(self) -> Failure | None:
        value = self._state.get(_FAILURES, self._key)
        return msgspec.json.decode(value, type=Failure) if value else None

    def note_failure(self, failure: Failure | None) -> None:
        if failure:
            self._state.put(_FAILURES, self._key, msgspec.json.encode(failure))
        else:
            self._state.delete(_FAILURES, self._key)

    def set_aside(self) -> list[SetAside]:
        values = self._state.items(self._aside_namespace).values()
        return [msgspec.json.decode(value, type=SetAside) for value in values]

    def set_aside_count(self) -> int:
        return sum(entry.refused for entry in self.set_aside())

    def put_aside(self, entry: SetAside) -> None:
        self._state.put(self._aside_namespace, f"{entry.first_seq:020d}", msgspec.json.encode(entry))

    def has_set_aside(self, first_seq: int) -> bool:
        return self._state.get(self._aside_namespace, f"{first_seq:020d}") is not None

    def forget_set_aside(self) -> None:
        for key in self._state.items(self._aside_namespace):
            self._state.delete(self._aside_namespace, key)

    @property
    def _aside_namespace(self) -> str:
        return f"{_SET_ASIDE} {self._key}"


def note_in_use(store: Store, log: Log, names: list[str]) -> None:
    store.state.put(_IN_USE, log.origin, msgspec.json.encode(names))


def positions(config: Config, store: Store, log: Log) -> dict[str, int]:
    """The first undelivered seq of each destination that is configured, or that the log's server has."""
    starts = dict.fromkeys(msgspec.json.decode(store.state.get(_IN_USE, log.origin) or b"[]"), 0)
    for destination in config.destinations:
        starts[destination.label] = store.records.size(log) if destination.start == "now" else 0
    found = {name: Cursor(store, log, name).position() for name in starts}
    return {name: starts[name] if position is None else position for name, position in found.items()}


def first_set_aside(store: Store, log: Log, names: Iterable[str], start: int) -> dict[str, int]:
    """The first seq from `start` on that each of these destinations refused, for those that did."""
    found = {}
    for name in names:
        entries = Cursor(store, log, name).set_aside()
        if firsts := [max(entry.first_seq, start) for entry in entries if entry.last_seq >= start]:
            found[name] = min(firsts)
    return found
