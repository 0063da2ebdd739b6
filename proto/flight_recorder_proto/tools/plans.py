"""What the planner returns. Nothing in it is masked, and some of it is content."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from flight_recorder_proto.privacy.digests import encode_text
from flight_recorder_proto.record_pb2 import Access, Gap, Range
from flight_recorder_proto.tools.rules import Action


class Edit(NamedTuple):
    old: str
    new: str


@dataclass(slots=True)
class PlannedRead:
    name: str
    """A path, a URL or a URI."""
    ranges: Sequence[Range] = ()
    external: bool = False
    """By what the tool does. A rule, or trust in the source, may say otherwise."""
    is_answer: bool = False
    """It stands for the tool's own answer, of which only a keyed digest is kept."""


@dataclass(slots=True)
class PlannedWrite:
    name: str
    change: Access.Change = Access.CHANGE_WRITE
    renamed_from: str = ""
    content: str | bytes | None = None
    is_whole: bool = False
    """The content is all that the resource then holds."""
    edits: Sequence[Edit] = ()
    """The text that it replaces and the text that it puts there, where the arguments give both."""
    unhashed: str = ""

    def describe(self, access: Access) -> None:
        """Sets all but the names, which each side masks for itself."""
        access.change, access.unhashed = self.change, self.unhashed
        if self.content is None:
            return
        data = encode_text(self.content) if isinstance(self.content, str) else self.content
        if self.is_whole:
            access.sha256, access.size = sha256(data).digest(), len(data)
        else:
            access.result_sha256 = sha256(data).digest()


@dataclass(slots=True)
class Plan:
    action: Action | None = None
    """Of this call, which may differ from its tool's: an editor's `view` reads."""
    reads: list[PlannedRead] = field(default_factory=list)
    writes: list[PlannedWrite] = field(default_factory=list)
    gaps: list[Gap.Reason] = field(default_factory=list)
    query: str | None = None
    """Of a search or a recall; or the id that an open was given in place of a path."""

    @property
    def searches(self) -> bool:
        return self.action in ("search", "recall")
