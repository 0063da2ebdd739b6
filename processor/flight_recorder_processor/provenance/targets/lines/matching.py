"""Finds a write's hunks among a file's present lines.

A match starts at a line that the file has only once, and grows up and down for as long as the hashes agree.
Consecutive lines also count as one, which undoes a formatter's splitting.
"""

from collections import Counter
from collections.abc import Container, Iterator
from itertools import pairwise
from typing import NamedTuple

from flight_recorder_processor.privacy.digest_key import DigestKey
from flight_recorder_processor.provenance.questions import HashedLine
from flight_recorder_proto.lines.hashing import DISTINCTIVE_BYTES, MAX_JOINED_LINES, WITHHELD, split_hashes

# Between files, common idioms match too, so it takes a block.
MOVED_LINES, MOVED_BYTES = 3, 80
# Where only one end of a changed stretch is known, it is taken to have grown by no more than this factor.
_GROWTH = 2


class HunkMatch(NamedTuple):
    added: list[HashedLine]
    length: int
    """Of all that matched, with the lines around those that were added."""

    @property
    def is_block(self) -> bool:
        return len(self.added) >= MOVED_LINES and sum(line.length for line in self.added) >= MOVED_BYTES


def is_distinctive(line: HashedLine) -> bool:
    return line.is_unique and line.length >= DISTINCTIVE_BYTES


class PresentLines:
    """Positions count the lines that have a hash. One is left empty wherever the question skips lines."""

    def __init__(self, lines: list[HashedLine], key: DigestKey) -> None:
        self._lines: list[HashedLine | None] = []
        for earlier, line in zip([None, *lines], lines, strict=False):
            if earlier and earlier.number + 1 != line.number:
                self._lines.append(None)
            if line.hashes:
                self._lines.append(line)
        self._ends: dict[tuple[int, bytes], int] = {}
        self._starts: dict[tuple[int, bytes], int] = {}
        self.anchors: dict[bytes, int] = {}
        self.own_hashes: dict[int, bytes] = {}
        """By line number."""
        for start, each in enumerate(self._lines):
            if each:
                self._add(start, each, split_hashes(key.line_hashes(each.hashes)))
        self._counts = Counter(digest for _, digest in self._ends)
        self.anchors = {digest: start for digest, start in self.anchors.items() if self._counts[digest] == 1}
        self._has_top = bool(lines) and lines[0].number == 1

    def _add(self, start: int, first: HashedLine, joins: list[bytes]) -> None:
        self.own_hashes[first.number], is_unique = joins[0], False
        for end, (digest, last) in enumerate(
            zip(joins, self._lines[start : start + len(joins)], strict=False), start + 1
        ):
            if last is None:
                return
            self._ends[start, digest], self._starts[end, digest] = end, start
            is_unique |= last.is_unique
            if is_unique and digest != WITHHELD:
                self.anchors[digest] = start

    def matches(self, hunk: bytes) -> Iterator[HunkMatch]:
        hashes, done = split_hashes(hunk), 0
        if self.anchors.keys().isdisjoint(hashes):
            return
        for at, digest in enumerate(hashes):
            if at >= done and (start := self.anchors.get(digest)) is not None:
                first, bounds = self._grown(hashes, at, start)
                done = first + len(bounds) - 1
                # The first and last hash of a hunk are of lines that the write left alone.
                added = self._between(bounds[first == 0], bounds[-1 - (done == len(hashes))])
                length = sum(line.length for line in self._between(bounds[0], bounds[-1]))
                if added and length >= DISTINCTIVE_BYTES:
                    yield HunkMatch(added, length)

    def hashes_with(self, numbers: Container[int]) -> set[bytes]:
        """A hunk that added one of these lines has one of these hashes: the line's, or that of a join."""
        positions = [at for at, line in enumerate(self._lines) if line and line.number in numbers]
        return {
            digest
            for (start, digest), end in self._ends.items()
            if any(start <= at < end for at in positions)
        }

    def in_place_of(self, hunk: bytes) -> Iterator[HashedLine]:
        """The lines that stand where the hunk had others, which are gone: edited, joined or wrapped anew."""
        hashes = split_hashes(hunk)
        found = [at for at, digest in enumerate(hashes) if digest in self.anchors]
        for above, below in pairwise([-1, *found, len(hashes)]):
            stretch = hashes[max(above + 1, 1) : min(below, len(hashes) - 1)]
            if all(digest == WITHHELD or digest in self._counts for digest in stretch):
                continue
            start = 0 if self._has_top and hashes[0] == WITHHELD else None
            if above >= 0:
                start = self._ends[self.anchors[hashes[above]], hashes[above]]
            end = self.anchors[hashes[below]] if below < len(hashes) else None
            if start is not None and end is not None and 0 <= end - start <= MAX_JOINED_LINES * len(stretch):
                yield from self._between(start, end)
                continue
            reach = _GROWTH * len(stretch)
            yield from () if start is None else self._between(start, start + reach)
            yield from () if end is None else self._between(max(0, end - reach), end)

    def _grown(self, hashes: list[bytes], at: int, start: int) -> tuple[int, list[int]]:
        """The first of the hashes that match, and the positions at which they all start and the last ends."""
        first, bounds = at, [start]
        while first and (earlier := self._starts.get((bounds[-1], hashes[first - 1]))) is not None:
            first -= 1
            bounds.append(earlier)
        bounds.reverse()
        while at < len(hashes) and (end := self._ends.get((bounds[-1], hashes[at]))) is not None:
            at += 1
            bounds.append(end)
        return first, bounds

    def _between(self, start: int, end: int) -> list[HashedLine]:
        return [line for line in self._lines[start:end] if line]
