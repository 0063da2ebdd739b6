"""What the run index holds of a run: where influence enters and leaves it, and what has reached it.

Runs are not tied pair by pair, since all the readers of one file may hang on all of its writers. A run puts
out on a *channel* (a content, a name, a conversation) and others take in from it. A *mark*, such as
`external`, passes from an outlet to an inlet by the one rule in `arrival`, in both directions of a search.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from hashlib import blake2b
from operator import attrgetter
from typing import TypeVar, cast

from msgspec import Struct

from flight_recorder_processor.provenance.answers import Via
from flight_recorder_processor.provenance.runs.membership import RunKey
from flight_recorder_processor.records.index_terms import LAST_ORDINAL
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary.gap_scopes import GapScope

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")

Marks = dict[str, int]
"""Each with the time from which it is held. They are EXTERNAL, the sensitivities, and suspects."""

EXTERNAL = "external"
AMONG_OWN = "."
"""Before a mark's name: it came through the runs of one owner alone, so that owner may be told of it."""
SUSPECT = "!"
"""Before the time at which a suspect was marked. Whoever's runs it came through, the run's owner is told."""

# To go through so many outlets or inlets costs less time and memory than to group them.
_FEW = 32

ID_BYTES = 10
WHOLE_RUN = -1
"""In place of a write's position."""

# The first byte of a channel. Those of contents and names are their index terms'.
CONTENT, HASHED_NAME, UNHASHED_NAME, TRIVIAL_CONTENT = b"c", b"w", b"x", b"y"
APPENDS, TURNS, CHILDREN = b"a", b"v", b"s"
DIRECT = b"r"
"""A run's id follows. It stands for the inlets that name one of that run's outlets."""


def run_id(key: RunKey) -> bytes:
    return blake2b(f"{len(key.owner)}:{key.owner}{key.name}".encode(), digest_size=ID_BYTES).digest()


def suspect_mark(marked_at: int) -> str:
    return f"{SUSPECT}{marked_at:x}"


def suspect_of(mark: str) -> int:
    """0 for a mark of taint."""
    return int(mark[len(SUSPECT) :], 16) if mark.startswith(SUSPECT) else 0


def is_covered(mark: str, reviewed_at: int) -> bool:
    """A review covers all taint, and the suspects that were marked before it."""
    return reviewed_at > 0 and suspect_of(mark) < reviewed_at


class Outlet(Struct, array_like=True, frozen=True, gc=False):
    channel: bytes
    began: int
    cutoff: int = LAST_ORDINAL
    """What reached the run before this time goes out."""
    write: int = WHOLE_RUN
    """Its position among the run's writes."""
    repo: int = 0
    identity: int = 0
    """Tags of where it was written. 0 may be anywhere."""
    is_carried: bool = False
    replaced: int = 0
    """The tag of the path, if the write kept nothing of what was there."""

    @property
    def position(self) -> int:
        """Where it stands in its channel."""
        return self.cutoff if self.channel[:1] == APPENDS else self.began


EVERYTHING = Outlet(b"", 0)
"""All that a run holds, for its children and for the next turn of its conversation."""


class Inlet(Struct, array_like=True, frozen=True, gc=False):
    channel: bytes
    via: Via
    time: int
    until: int
    """What went out by this time comes in."""
    repo: int = 0
    identity: int = 0
    moves: bool = False
    """A commit or a rename takes in the write that it moves, and not what that kept."""
    outlet: Outlet | None = None
    """For a DIRECT channel."""
    vouched_at: int = 0
    """When the version that comes in was reviewed."""

    def fits(self, repo: int, identity: int, *, is_carried: bool, is_kept: bool) -> bool:
        return (
            (self.repo == repo or not self.repo or not repo)
            and (self.identity == identity or not self.identity or not identity)
            and not (is_kept and self.moves)
            and not (is_carried and self.via == "kept")
        )

    def takes(self, outlet: Outlet, part: int) -> bool:
        """Of an outlet of its channel, from one part of that run."""
        if self.outlet is not None and self.outlet != outlet:
            return False
        return outlet.began <= self.until and self.fits(
            outlet.repo, outlet.identity, is_carried=outlet.is_carried, is_kept=part != WHOLE_RUN
        )


def departure(outlet: Outlet, held_since: int) -> int | None:
    return max(outlet.began, held_since) if held_since < outlet.cutoff else None


def arrival(inlet: Inlet, departed: int) -> int | None:
    return max(inlet.time, departed) if departed <= inlet.until else None


class Part(Struct, array_like=True, gc=False):
    """A run, or the earlier text that one of its appends kept. The run has not read that text."""

    inlets: list[Inlet] = []
    marks: Marks = {}


class SourceRead(Struct, array_like=True, frozen=True, gc=False):
    time: int
    path: str
    repo: str
    external: bool
    suspects: tuple[str, ...] = ()
    """Their marks."""


class RunReview(Struct, array_like=True, frozen=True, gc=False):
    made: int
    until: int
    is_whole: bool
    """Whether the run has read and done nothing since."""


class Act(Struct, array_like=True, gc=False):
    cutoff: int
    commit: str
    files: list[int]
    """A number for each."""
    vouched_at: int = 0
    """When all that it wrote had been reviewed."""


class GapKind(Struct, array_like=True, frozen=True, order=True, gc=False):
    """What a gap could hide, as a `GapScope` has it."""

    kind: int
    within: str
    folder: str
    hides_writes: bool
    has_ended: bool
    """Whether its run has. If not, the gap is open to this day."""

    @property
    def scope(self) -> GapScope:
        return GapScope(cast(Gap.Scope, self.kind), self.within, self.folder)


class Summary(Struct, array_like=True, dict=True):
    owner: str
    name: str
    started: int
    cutoff: int
    first_arrival: int
    traces: list[bytes]
    """These two tell what a prune may change."""
    principal: str
    user: str
    searchable: list[str]
    flags: list[str]
    """Those that its own records show."""
    gaps: list[tuple[GapKind, int]]
    """Each with the time of the first."""
    own: Marks
    sources: list[SourceRead]
    acts: list[Act]
    last_act: int
    """The cut-off of the last one that was not refused."""
    outlets: list[Outlet]
    parts: dict[int, Part]
    """By WHOLE_RUN, and by the position of each append."""
    kept: dict[int, Marks] = {}
    """As `own`, for the appends."""
    review: RunReview | None = None

    @property
    def key(self) -> RunKey:
        return RunKey(self.owner, self.name)

    def parts_behind(self, outlet: Outlet) -> tuple[int, ...]:
        is_append = outlet.write != WHOLE_RUN and outlet.write in self.parts
        return (WHOLE_RUN, outlet.write) if is_append else (WHOLE_RUN,)

    def outlets_of(self, part: int) -> list[Outlet]:
        if part == WHOLE_RUN:
            return self.outlets
        if len(self.outlets) <= _FEW:
            return [outlet for outlet in self.outlets if outlet.write == part]
        return self._by_write.get(part, [])

    def outlets_on(self, channel: bytes, position: int) -> list[Outlet]:
        if len(self.outlets) <= _FEW:
            return [each for each in self.outlets if each.channel == channel and each.position == position]
        return self._by_place.get((channel, position), [])

    def inlets(self) -> Iterator[tuple[int, Inlet]]:
        return ((number, inlet) for number, part in self.parts.items() for inlet in part.inlets)

    def inlets_on(self, channel: bytes) -> list[tuple[int, Inlet]]:
        parts = self.parts
        if len(parts) <= _FEW and len(parts[WHOLE_RUN].inlets) <= _FEW:
            return [(n, each) for n, part in parts.items() for each in part.inlets if each.channel == channel]
        return self._inlets_by_channel.get(channel, [])

    def commit_of(self, write: int) -> str:
        for act in self.acts:
            if (write := write - len(act.files)) < 0:
                return act.commit
        return ""

    def own_marks(self, part: int) -> Marks:
        return self.own if part == WHOLE_RUN else self.kept.get(part, {})

    def stops(self, mark: str, cutoff: int, part: int = WHOLE_RUN) -> bool:
        """Whether the run's review covers the mark that far. Text that it only kept is not its own."""
        review = self.review
        if review is None or part != WHOLE_RUN:
            return False
        return is_covered(mark, review.made) and (review.is_whole or cutoff <= review.until)

    def departures(self, outlet: Outlet, part: int) -> Marks:
        marks = self.parts[part].marks.items()
        gone = {mark: time for mark, since in marks if (time := departure(outlet, since)) is not None}
        if self.review is None:
            return gone
        return {mark: time for mark, time in gone.items() if not self.stops(mark, outlet.cutoff, part)}

    @cached_property
    def _by_place(self) -> dict[tuple[bytes, int], list[Outlet]]:
        return _grouped(self.outlets, attrgetter("channel", "position"))

    @cached_property
    def _inlets_by_channel(self) -> dict[bytes, list[tuple[int, Inlet]]]:
        return _grouped(self.inlets(), lambda item: item[1].channel)

    @cached_property
    def _by_write(self) -> dict[int, list[Outlet]]:
        return _grouped(self.outlets, attrgetter("write"))


def _grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Front(Struct, array_like=True, gc=False):
    """The earliest departure of each mark from the outlets of a channel that no inlet can tell apart."""

    owner: str
    repo: int
    identity: int
    is_carried: bool
    is_kept: bool
    marks: Marks


class Channel(Struct, array_like=True, gc=False):
    """Enough to tell what an inlet takes in, however many outlets there are."""

    count: int = 0
    """Of its outlets. Those of one run at one position count as one."""
    earliest: int = LAST_ORDINAL
    """The lowest position of an outlet."""
    runs_xor: bytes = bytes(ID_BYTES)
    """Of the outlets' run ids. Most channels have one outlet, and this is then its run."""
    fronts: list[Front] = []
