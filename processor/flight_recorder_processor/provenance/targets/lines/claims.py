"""Chooses among the writes that could each have added a line."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from flight_recorder_processor.base.times import SECOND
from flight_recorder_processor.provenance.answers import LineEvidence
from flight_recorder_processor.provenance.influence.appends import RunWrite
from flight_recorder_processor.provenance.questions import HashedLine
from flight_recorder_processor.provenance.runs.changes import cutoff_after
from flight_recorder_processor.provenance.targets.lines.matching import HunkMatch, is_distinctive
from flight_recorder_processor.records.index_terms import LAST_ORDINAL, start_of
from flight_recorder_processor.store.stored import Stored

_CLAIMS_A_LINE = 8
# Git keeps whole seconds, and the committer's clock need not be the agent's.
_COMMIT_TIME_SLACK = 2 * SECOND


def latest_write_before(committed: int | None) -> int:
    return committed * SECOND + _COMMIT_TIME_SLACK if committed else LAST_ORDINAL


def is_older(line: HashedLine, stored: Stored) -> bool:
    """Whether git had the line before the record's call began."""
    return start_of(stored.record) > latest_write_before(line.committed)


@dataclass(eq=False, slots=True)
class Claimant:
    stored: Stored
    write: int
    """Which of the record's writes."""
    evidence: LineEvidence
    size: int
    """Of all its hunks."""

    @property
    def ended(self) -> int:
        return cutoff_after(self.stored.record)

    def overlaps(self, other: "Claimant") -> bool:
        return start_of(self.stored.record) < other.ended and start_of(other.stored.record) < self.ended


class LineAuthor(NamedTuple):
    write: RunWrite
    evidence: LineEvidence
    rivals: tuple[RunWrite, ...] = ()
    """Other runs' writes at the same time, that the line is as likely to be from."""


class _Claim(NamedTuple):
    rank: tuple[int, int, int]
    by: Claimant


class LineClaims:
    def __init__(self, lines: list[HashedLine], resolve: Callable[[Claimant], RunWrite | None]) -> None:
        """`resolve` loads a claimant's run, and gives None if that shows that it is no write of its own."""
        self._lines, self._resolve = lines, resolve
        self._claims: dict[int, list[_Claim]] = defaultdict(list)
        self.wanted = {line.number: line for line in lines if line.hashes and line.is_asked}
        """The asked lines that have a hash, and those that an asked line without one depends on."""
        self._neighbours = _neighbours(lines)
        self.wanted |= {each.number: each for pair in self._neighbours.values() for each in pair if each}

    def add(self, claimant: Claimant, match: HunkMatch) -> None:
        tier = ("moved", "rewritten", "lines").index(claimant.evidence)
        # Of those that wrote a whole file again, the first to have the line is the one that brought it in.
        time = -claimant.ended if claimant.evidence == "rewritten" else claimant.ended
        for line in match.added:
            # A write that may only have kept or copied the line must have come before its commit.
            may_be_its = claimant.evidence == "lines" or not is_older(line, claimant.stored)
            if line.number in self.wanted and may_be_its:
                # What could be anywhere belongs to the write that matches furthest around it.
                fit = 0 if is_distinctive(line) or claimant.evidence == "rewritten" else match.length
                claims = self._claims[line.number]
                claims.append(_Claim((tier, fit, time), claimant))
                claims.sort(key=lambda claim: claim.rank, reverse=True)
                del claims[_CLAIMS_A_LINE:]

    def unclaimed(self) -> list[HashedLine]:
        return [line for number, line in self.wanted.items() if number not in self._claims]

    def are_settled(self) -> bool:
        """Whether no earlier write could have a better claim to any line."""
        return all(
            is_distinctive(line) and (author := self._author(line)) and author.evidence == "lines"
            for line in self.wanted.values()
        )

    def authors(self) -> dict[int, LineAuthor]:
        """Of the asked lines, by number."""
        known = {number: author for number, line in self.wanted.items() if (author := self._author(line))}
        authors = {number: author for number, author in known.items() if self.wanted[number].is_asked}
        for line in self._lines:
            if line.number in self._neighbours:
                above, below = (each and known.get(each.number) for each in self._neighbours[line.number])
                # Punctuation alone ends the line above. A blank line must lie within one run's text.
                if above and (line.length or (below and below.write[0] is above.write[0])):
                    authors[line.number] = LineAuthor(above.write, "adjacent")
        return authors

    def _author(self, line: HashedLine) -> LineAuthor | None:
        claims = self._claims.get(line.number, [])
        best = next((claim for claim in claims if self._resolve(claim.by)), None)
        if best is None:
            return None
        # A call's lines are those that came while it ran, so one that overlaps another has that one's too.
        at_once = [
            (claim.by, write)
            for claim in claims
            if (claim is best or (claim.by.evidence == best.by.evidence and claim.by.overlaps(best.by)))
            and (write := self._resolve(claim.by))
        ]
        chosen, write = min(at_once, key=lambda each: each[0].size)
        rivals = (other for by, other in at_once if by.size == chosen.size and other[0] is not write[0])
        return LineAuthor(write, chosen.evidence if line.length else "adjacent", tuple(rivals))


def _neighbours(lines: list[HashedLine]) -> dict[int, list[HashedLine | None]]:
    """For each asked line with no hash, the nearest line with one above it, and below it."""
    found: dict[int, list[HashedLine | None]] = defaultdict(list)
    for ordered in (lines, lines[::-1]):
        nearest = None
        for line in ordered:
            if line.hashes:
                nearest = line
            elif line.is_asked:
                found[line.number].append(nearest)
    return dict(found)
