"""A run's outlets and inlets, from its records. This is where the edges between runs are defined.

Run B is downstream of run A when B read or committed what A wrote, when B read a later version that kept
it, when B read from an MCP server what A may have put there, when B is the next turn of A's conversation,
or when one started the other.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from msgspec.structs import replace

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.answers import Via
from flight_recorder_processor.provenance.influence.graph import InfluenceGraph
from flight_recorder_processor.provenance.influence.server_links import server_inlets, server_outlets
from flight_recorder_processor.provenance.influence.summaries import (
    APPENDS,
    CHILDREN,
    CONTENT,
    DIRECT,
    EVERYTHING,
    HASHED_NAME,
    TRIVIAL_CONTENT,
    TURNS,
    UNHASHED_NAME,
    WHOLE_RUN,
    Inlet,
    Outlet,
    run_id,
)
from flight_recorder_processor.provenance.runs.changes import Written
from flight_recorder_processor.provenance.runs.identity import is_trivial, telling_hashes
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.provenance.runs.responses import Responses
from flight_recorder_processor.provenance.runs.run import RecordedRead, RecordedRun
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, tag
from flight_recorder_proto.record_pb2 import Access

LATEST = LAST_ORDINAL - 1
"""No cut-off is later than the last possible time, and nothing must hide by claiming it."""

# So many of the latest writes of one content are looked at for one that replaced the file.
_REPLACING_CANDIDATES = 50
# Appends that took longer have a channel of their own, so that a search among the others can end.
_QUICK_APPEND = 10 * SECOND
_QUICK, _SLOW = b"q", b"s"


def content_channel(digest: bytes) -> bytes:
    return CONTENT + digest[:8]


def outlets_of(run: RecordedRun) -> list[Outlet]:
    outlets = [outlet for position, each in enumerate(run.writes) for outlet in _written(position, each)]
    outlets += _unnamed_server_writes(run)
    started = min(run.started, LATEST)
    if turns := _turns(run):
        outlets.append(Outlet(turns, started))
    if parent := parent_of(run):
        outlets.append(Outlet(_children(parent), started))
    return outlets


def parent_of(run: RecordedRun) -> RunKey | None:
    name = run.claims.parent_run
    return None if name in ("", run.key.name) else RunKey(run.key.owner, name)


class Linker:
    """Finds a run's inlets, once every outlet is in the graph. One that takes in nothing is left out."""

    def __init__(self, run: RecordedRun, responses: Responses) -> None:
        self._run, self._id, self._responses = run, run_id(run.key), responses
        self._reads = [(read, *_channels_read(read.access)) for read in run.reads]
        self._others = [*self._of_writes(), (WHOLE_RUN, Inlet(_children(run.key), "child", 0, LATEST))]
        self._others += (
            (
                WHOLE_RUN,
                Inlet(
                    channel,
                    via,
                    min(read.time, LATEST),
                    min(read.until, LATEST),
                    vouched_at=responses.version_vouched_at(read.access),
                ),
            )
            for read in run.reads
            if read.access.server
            for channel, via in server_inlets(read.access)
        )

    def channels(self) -> set[bytes]:
        names = {name for _, contents, by_name in self._reads for name in (*contents, *by_name)}
        return names.union(inlet.channel for _, inlet in self._others)

    def inlets(self, graph: InfluenceGraph, outlets: list[Outlet]) -> dict[int, list[Inlet]]:
        """By part."""
        found = [(WHOLE_RUN, inlet) for inlet in self._of_relatives(graph)]
        for read, contents, by_name in self._reads:
            if graph.has_any_channel(contents + by_name):
                found += ((WHOLE_RUN, inlet) for inlet in self._of_read(graph, read, contents, by_name))
        found += (item for item in self._others if _is_fed(graph, item[1]))
        found += (
            (own.write, inlet)
            for own in outlets
            if own.channel[:1] == APPENDS
            for inlet in self._of_overlaps(graph, own)
        )
        parts: dict[int, list[Inlet]] = {WHOLE_RUN: []}
        for part, inlet in dict.fromkeys(found):
            parts.setdefault(part, []).append(inlet)
        return parts

    def _of_relatives(self, graph: InfluenceGraph) -> Iterator[Inlet]:
        started = min(self._run.started, LATEST)
        if parent := parent_of(self._run):
            yield Inlet(DIRECT + run_id(parent), "parent", started, started, outlet=EVERYTHING)
        if turns := _turns(self._run):
            for earlier in nearest(graph.outlets(turns, 0, started - 1, descending=True)):
                yield Inlet(DIRECT + earlier, "conversation", started, LATEST, outlet=EVERYTHING)

    def _of_read(
        self, graph: InfluenceGraph, read: RecordedRead, contents: list[bytes], by_name: list[bytes]
    ) -> Iterator[Inlet]:
        time, until, place = min(read.time, LATEST), min(read.until, LATEST), _place(read.access)
        vouched_at = self._responses.version_vouched_at(read.access)
        inlets = [Inlet(name, "content", time, until, vouched_at=vouched_at) for name in contents]
        yield from (inlet for inlet in inlets if _is_fed(graph, inlet))
        weak = [Inlet(name, "resource", time, until, *place, vouched_at=vouched_at) for name in by_name]
        if not (weak := [inlet for inlet in weak if _is_fed(graph, inlet)]):
            return
        # Writes of unknown content matter only if they came after the last one that is known to match.
        if replaced := self._replaced_at(graph, read.access, contents, weak[0]):
            for inlet in weak:
                yield from self._direct(graph.outlets(inlet.channel, replaced, until), inlet)
        else:
            yield from weak

    def _replaced_at(self, graph: InfluenceGraph, access: Access, contents: list[bytes], read: Inlet) -> int:
        """Only the owner's own writes count, or another's could take runs out of the owner's answers."""
        path, times = _tag(access.path), [0]
        for name in contents:
            latest = graph.outlets(name, 0, read.until, descending=True)
            own = (outlet for _, summary, outlet in latest if summary.owner == self._run.key.owner)
            for outlet in islice(own, _REPLACING_CANDIDATES):
                if outlet.replaced == path and read.takes(outlet, WHOLE_RUN):
                    times.append(outlet.began)
                    break
        return max(times)

    def _of_writes(self) -> Iterator[tuple[int, Inlet]]:
        for position, written in enumerate(self._run.writes):
            access, last = written.access, max(written.cutoff - 1, 0)
            began = min(written.began, last)
            if written.is_carried and access.sha256 not in self._run.hashes_written:
                via: Via = "commit" if written.change.commit else "content"
                repo, vouched_at = _tag(access.repo), self._responses.version_vouched_at(access)
                for name in map(content_channel, sorted(telling_hashes(access))):
                    yield WHOLE_RUN, Inlet(name, via, last, last, repo, moves=True, vouched_at=vouched_at)
            if written.kept and not is_trivial(written.kept):
                name, vouched_at = content_channel(written.kept), self._responses.vouched_at(written.kept)
                yield position, Inlet(name, "kept", began, last, vouched_at=vouched_at)

    def _of_overlaps(self, graph: InfluenceGraph, own: Outlet) -> Iterator[Inlet]:
        """Appends that overlap in time each miss the other's hash, and the file keeps both."""
        last = max(own.cutoff - 1, 0)
        inlet = Inlet(own.channel, "kept", min(own.began, last), last, own.repo, own.identity)
        for run, _, outlet in appends_around(graph, own):
            if (run, outlet) != (self._id, own) and inlet.takes(outlet, WHOLE_RUN):
                yield Inlet(DIRECT + run, "kept", inlet.time, last, outlet=outlet)

    def _direct(self, outlets: Iterable[tuple[bytes, object, Outlet]], inlet: Inlet) -> Iterator[Inlet]:
        for run, _, outlet in outlets:
            if run != self._id and inlet.takes(outlet, WHOLE_RUN):
                yield replace(inlet, channel=DIRECT + run, repo=0, identity=0, outlet=outlet)


def appends_around(graph: InfluenceGraph, own: Outlet) -> Iterator[tuple[bytes, object, Outlet]]:
    """Those of the same name that may overlap it in time."""
    name = own.channel[: -len(_QUICK)]
    yield from graph.outlets(name + _QUICK, own.began + 1, own.cutoff + _QUICK_APPEND)
    yield from graph.outlets(name + _SLOW, own.began + 1)


def nearest(outlets: Iterable[tuple[bytes, object, Outlet]]) -> Iterator[bytes]:
    """The run of the first, and those of any that began at the same time."""
    began = None
    for run, _, outlet in outlets:
        if began not in (None, outlet.began):
            return
        began = outlet.began
        yield run


def _is_fed(graph: InfluenceGraph, inlet: Inlet) -> bool:
    channel = graph.channel(inlet.channel)
    return channel is not None and channel.earliest <= inlet.until


def _written(position: int, written: Written) -> Iterator[Outlet]:
    access = written.access
    if access.change == Access.CHANGE_REMOVE:
        return
    hashes, name = telling_hashes(access), _digest(access.path)
    channels = [*map(content_channel, sorted(hashes))]
    channels.append((HASHED_NAME if written.is_hashed else UNHASHED_NAME) + name)
    if written.is_hashed and access.sha256 not in hashes:
        channels.append(_trivial_content(access))
    if written.kept:
        channels.append(
            APPENDS + name + (_SLOW if written.cutoff - written.began > _QUICK_APPEND else _QUICK)
        )
    channels += server_outlets(access)
    began, replaced = min(written.began, LATEST), 0 if written.kept else _tag(access.path)
    shared = began, written.cutoff, position, *_place(access), written.is_carried
    for channel in dict.fromkeys(channels):
        yield Outlet(channel, *shared, replaced * (channel[:1] == CONTENT))


def _unnamed_server_writes(run: RecordedRun) -> Iterator[Outlet]:
    for change in run.changes:
        if not change.writes and change.status in ("ok", "unknown"):
            for channel in server_outlets((change.intent or change.stored).record.subject):
                yield Outlet(channel, min(change.began, LATEST), change.cutoff)


def _channels_read(access: Access) -> tuple[list[bytes], list[bytes]]:
    """Of its content; and of its name, for the writes that a missing hash keeps from being compared."""
    hashes, name = telling_hashes(access), _digest(access.path)
    by_name, sha256 = [UNHASHED_NAME + name], access.sha256
    if not sha256:
        by_name.append(HASHED_NAME + name)
    elif sha256 not in hashes:
        by_name.append(_trivial_content(access))
    return [*map(content_channel, sorted(hashes))], by_name


def _trivial_content(access: Access) -> bytes:
    return TRIVIAL_CONTENT + _digest(access.sha256.hex() + access.path)


def _turns(run: RecordedRun) -> bytes:
    claims = run.claims
    if not claims.conversation.hmac:
        return b""
    return TURNS + _digest(
        ascii((run.key.owner, claims.conversation.hmac, claims.service, claims.on_behalf_of))
    )


def _children(parent: RunKey) -> bytes:
    return CHILDREN + run_id(parent)[:8]


def _place(access: Access) -> tuple[int, int]:
    return _tag(access.repo), _tag(access.identity.hmac.hex())


def _tag(text: str) -> int:
    return max(1, int.from_bytes(tag(text))) if text else 0


@lru_cache(maxsize=16_384)
def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()
