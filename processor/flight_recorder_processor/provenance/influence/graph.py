"""The run index as summaries and channels. Its rows, by the first byte of their keys:

    R run id                      the summary
    C channel                     the channel
    O channel, position, run id   the run has an outlet there, and the channel has others
    I channel, until, run id      the run has an inlet there
    L label, start, run id, ...   the run is listed under that label (see `labels`)
    S piece of text, start, run id  the run's names or claims have it (see `search_keys`)
    G kind of gap, ..., run id    the run has such a gap

They are a function of the records alone, whatever the order in which those were taken in.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import msgspec

from flight_recorder_processor.base.budgets import Budget
from flight_recorder_processor.base.errors import DamagedLog
from flight_recorder_processor.provenance.influence.labels import listing_keys
from flight_recorder_processor.provenance.influence.rows import PAST_EVERY_KEY, Rows
from flight_recorder_processor.provenance.influence.summaries import (
    DIRECT,
    ID_BYTES,
    TURNS,
    Channel,
    GapKind,
    Inlet,
    Outlet,
    Summary,
)
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, ordinal

RUNS, _CHANNELS, _OUTLETS, _INLETS = b"R", b"C", b"O", b"I"

# A long walk comes back to each run a few times. Stored, a summary takes an eighth of the memory.
_DECODED_RUNS, _STORED_BYTES, _CHANNELS_KEPT = 1000, 64_000_000, 20_000
_BYTES_A_ROW = 120
_TURNS_AT_A_TIME = 150
_Row = TypeVar("_Row")
_encode = msgspec.msgpack.Encoder().encode
_SUMMARY, _CHANNEL = msgspec.msgpack.Decoder(Summary), msgspec.msgpack.Decoder(Channel)


class InfluenceGraph:
    """It holds every owner's runs. What is changed in place must be passed to `touch`, and then flushed."""

    def __init__(self, rows: Rows, budget: Budget) -> None:
        self.rows, self.budget = rows, budget
        self._runs: dict[bytes, Summary | None] = {}
        self._stored_runs: dict[bytes, bytes | None] = {}
        self._stored_bytes = 0
        self._channels: dict[bytes, Channel | None] = {}
        self._listings: dict[bytes, set[tuple[bytes, bytes]]] = {}
        """For each changed run, its listing keys as they are in the rows."""
        self._channels_existed: dict[bytes, bool] = {}

    def run(self, run: bytes) -> Summary | None:
        if run not in self._runs:
            if run not in self._stored_runs:
                self.fetch_runs([run])
            if len(self._runs) > _DECODED_RUNS and not self._listings:
                self._runs = {}
            value = self._stored_runs[run]
            self._runs[run] = None if value is None else read_summary(value)
        return self._runs[run]

    def channel(self, name: bytes) -> Channel | None:
        if name not in self._channels:
            self.fetch_channels([name])
        return self._channels[name]

    def has_any_channel(self, names: list[bytes]) -> bool:
        """Most reads are of what no run wrote, so this is asked far more often than `channel`."""
        try:
            return any(map(self._channels.__getitem__, names))
        except KeyError:
            return any(map(self.channel, names))

    def fetch_runs(self, runs: Iterable[bytes]) -> None:
        """Looks up in one query what is about to be asked for one by one."""
        if self._stored_bytes > _STORED_BYTES:
            self.budget.hold(-self._stored_bytes)
            self._stored_runs, self._stored_bytes = {}, 0
        if wanted := [run for run in runs if run not in self._stored_runs]:
            found = self.rows.get([RUNS + run for run in wanted])
            self._stored_runs.update((run, found.get(RUNS + run)) for run in wanted)
            size = _BYTES_A_ROW * len(found) + sum(map(len, found.values()))
            self._stored_bytes += size
            self.budget.hold(size)

    def fetch_channels(self, names: Iterable[bytes]) -> None:
        if len(self._channels) > _CHANNELS_KEPT and not self._listings:
            self._channels = {}
        if wanted := set(names).difference(self._channels):
            self._channels |= dict.fromkeys(wanted)
            for key, value in self.rows.get([_CHANNELS + name for name in wanted]).items():
                self._channels[key[1:]] = _decoded(_CHANNEL, value)

    def fetch_feeding(self, inlets: Sequence[Inlet]) -> None:
        names = [inlet.channel for inlet in inlets if inlet.outlet is None]
        self.fetch_channels(names)
        runs = [channel.runs_xor for name in names if (channel := self.channel(name)) and channel.count == 1]
        self.fetch_runs([*runs, *(inlet.channel[len(DIRECT) :] for inlet in inlets if inlet.outlet)])

    def fetch_earlier_turns(self, wanted: bytes, later: Summary) -> None:
        """A turn names only the one before it, so a conversation would otherwise be read turn by turn."""
        for outlet in () if wanted in self._stored_runs else later.outlets:
            if outlet.channel[:1] == TURNS:
                keys = self.rows.scan(
                    _OUTLETS + outlet.channel, high=ordinal(outlet.position), descending=True
                )
                self.fetch_runs([key[8:] for key in islice(keys, _TURNS_AT_A_TIME)])

    def outlets(
        self, name: bytes, low: int = 0, high: int = LAST_ORDINAL, *, descending: bool = False
    ) -> Iterator[tuple[bytes, Summary, Outlet]]:
        """Those of a channel whose positions are from `low` to `high`, with their runs."""
        channel = self.channel(name)
        if channel is None or not channel.count or channel.earliest > high or low > high:
            return
        keys: Iterable[bytes]
        if channel.count == 1:
            keys = [ordinal(channel.earliest) + channel.runs_xor] if channel.earliest >= low else []
        else:
            keys = self.rows.scan(
                _OUTLETS + name, ordinal(low), ordinal(high) + PAST_EVERY_KEY, descending=descending
            )
        for key in keys:
            run, position = key[8:], int.from_bytes(key[:8])
            if summary := self.run(run):
                yield from ((run, summary, outlet) for outlet in summary.outlets_on(name, position))

    def feeding(self, inlet: Inlet) -> Iterator[tuple[bytes, Summary, Outlet]]:
        """The outlets that an inlet may take from, latest first."""
        if inlet.outlet is None:
            yield from self.outlets(inlet.channel, 0, inlet.until, descending=True)
        elif summary := self.run(inlet.channel[len(DIRECT) :]):
            yield inlet.channel[len(DIRECT) :], summary, inlet.outlet

    def readers(self, ranges: Sequence[tuple[bytes, int, int]]) -> list[tuple[bytes, bytes]]:
        """Each channel, and a run with an inlet on it whose `until` is from a low time to a high one."""
        scans = [(_INLETS + name, ordinal(low), ordinal(high) + PAST_EVERY_KEY) for name, low, high in ranges]
        return [(key[1 : -8 - ID_BYTES], key[-ID_BYTES:]) for key in self.rows.scan_many(scans)]

    def touch(self, run: bytes) -> None:
        """Call it before a change."""
        if run not in self._listings:
            self._listings[run] = listing_keys(run, self.run(run))

    def touch_channel(self, name: bytes) -> Channel:
        channel = self.channel(name)
        self._channels_existed.setdefault(name, channel is not None)
        channel = self._channels[name] = channel or Channel()
        return channel

    def put(self, run: bytes, summary: Summary | None) -> None:
        """Its outlets and inlets can be found at once. The marks of its channels are left as they are."""
        self.touch(run)
        old, self._runs[run] = self._runs[run], summary
        self.rows.change_keys(_inlet_keys(run, old), _inlet_keys(run, summary))
        before, after = _places(old), _places(summary)
        for name, position in before - after:
            self._remove_outlet(name, position, run)
        for name, position in after - before:
            self._add_outlet(name, position, run)

    def _add_outlet(self, name: bytes, position: int, run: bytes) -> None:
        channel = self.touch_channel(name)
        if channel.count:
            keys = [
                ordinal(position) + run,
                *[ordinal(channel.earliest) + channel.runs_xor] * (channel.count == 1),
            ]
            self.rows.change_keys(set(), {(_OUTLETS + name, key) for key in keys})
        channel.count, channel.earliest = channel.count + 1, min(channel.earliest, position)
        channel.runs_xor = _xor(channel.runs_xor, run)

    def _remove_outlet(self, name: bytes, position: int, run: bytes) -> None:
        channel, group = self.touch_channel(name), _OUTLETS + name
        channel.count, channel.runs_xor = channel.count - 1, _xor(channel.runs_xor, run)
        channel.earliest = LAST_ORDINAL
        if channel.count:
            self.rows.change_keys({(group, ordinal(position) + run)}, set())
            first = next(self.rows.scan(group), None)
            if first is None:
                raise _damaged()
            channel.earliest = int.from_bytes(first[:8])
            if channel.count == 1:
                self.rows.change_keys({(group, first)}, set())

    def flush(self) -> dict[bytes, Summary | None]:
        """Turns the changes into rows. Returns the runs that were touched."""
        for name, existed in self._channels_existed.items():
            channel = self.touch_channel(name)
            for front in channel.fronts:
                front.marks = dict(sorted(front.marks.items()))
            channel.fronts.sort(key=lambda front: msgspec.structs.astuple(front)[:-1])
            self.rows.put(_CHANNELS + name, _encode(channel) if channel.count else None, existed=existed)
            self._channels[name] = channel if channel.count else None
        touched = {run: self._runs[run] for run in self._listings}
        for run, summary in touched.items():
            value = zlib.compress(_encode(summary), 1, -zlib.MAX_WBITS) if summary else None
            self.rows.put(RUNS + run, value, existed=bool(self._listings[run]))
            self._stored_runs.pop(run, None)
            self.rows.change_keys(self._listings[run], listing_keys(run, summary))
        self._listings, self._channels_existed = {}, {}
        return touched


def _inlet_keys(run: bytes, summary: Summary | None) -> set[tuple[bytes, bytes]]:
    inlets = summary.inlets() if summary else ()
    return {(_INLETS + inlet.channel, ordinal(inlet.until) + run) for _, inlet in inlets}


def _places(summary: Summary | None) -> set[tuple[bytes, int]]:
    return {(outlet.channel, outlet.position) for outlet in summary.outlets} if summary else set()


def _xor(first: bytes, second: bytes) -> bytes:
    return (int.from_bytes(first) ^ int.from_bytes(second)).to_bytes(ID_BYTES)


def read_summary(value: bytes) -> Summary:
    """Raises DamagedLog."""
    try:
        return _decoded(_SUMMARY, zlib.decompress(value, -zlib.MAX_WBITS))
    except (zlib.error, TypeError):
        raise _damaged() from None


def read_gap_kind(value: bytes) -> GapKind:
    """Raises DamagedLog."""
    return _decoded(msgspec.msgpack.Decoder(GapKind), value)


def _decoded(decoder: "msgspec.msgpack.Decoder[_Row]", value: bytes) -> _Row:
    try:
        return decoder.decode(value)
    except (msgspec.DecodeError, TypeError):
        raise _damaged() from None


def _damaged() -> DamagedLog:
    return DamagedLog("A row of the run index cannot be read. Run `flight-recorder reindex`.")
