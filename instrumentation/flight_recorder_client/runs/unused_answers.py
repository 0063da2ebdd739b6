"""A program may keep a model's answer and act on it after its run: it writes a summary, say, or commits.

Nothing shows which answers such work used, so it is given what lay behind each one that it could have.
"""

from collections.abc import Hashable, Iterator
from typing import TypeVar

from flight_recorder_client.resources.accesses import Read

K = TypeVar("K", bound=Hashable)

MAX_INPUTS = 500
MAX_ANSWERS_APART = 32


class RunInputs:
    """What one run has read, and its encoded gaps, within a bound."""

    def __init__(self, user: str = "") -> None:
        self.reads: dict[Read, None] = {}
        self.gaps: dict[bytes, None] = {}
        self.is_whole = True
        self.user, self.trace_id = user, b""

    def add(self, kept: dict[K, None], item: K) -> None:
        if len(kept) < MAX_INPUTS:
            kept[item] = None
        elif item not in kept:
            self.is_whole = False

    def absorb(self, other: "RunInputs") -> None:
        self.is_whole &= other.is_whole and other.user == self.user
        if other.user == self.user:
            for read in other.reads.copy():
                self.add(self.reads, read)
            for gap in other.gaps.copy():
                self.add(self.gaps, gap)


class UnusedAnswers:
    """The runs that have asked a model since the program last acted. The oldest are merged into one."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._recent: dict[RunInputs, None] = {}
        self._older: RunInputs | None = None

    def add(self, inputs: RunInputs) -> None:
        self._recent[inputs] = None
        if len(self._recent) > MAX_ANSWERS_APART:
            oldest = next(iter(self._recent.copy()))
            older = self._older = self._older or RunInputs(oldest.user)
            older.absorb(oldest)
            self._recent.pop(oldest, None)

    def take(self, trace_id: bytes) -> Iterator[RunInputs]:
        """Work inside a trace, as a server's is, used only the answers in that trace."""
        if not trace_id and (older := self._older):
            self._older = None
            yield older
        for inputs in self._recent.copy():
            if trace_id in (b"", inputs.trace_id):
                self._recent.pop(inputs, None)
                yield inputs


# For the run of the process, and for the one that gathers tool calls outside any run.
for_process, for_ambient = UnusedAnswers(), UnusedAnswers()
