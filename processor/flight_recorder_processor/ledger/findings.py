"""What a verification weighs, and what it finds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from flight_recorder_processor.ledger.checkpoints import Checkpoint
from flight_recorder_processor.ledger.notes import Note, parse_note

MAX_PROBLEMS = 100

Fault = Literal[
    "changed",
    "missing",
    "inserted",
    "reordered",
    "unreadable",
    "truncated",
    "rewritten",
    "vanished",
    "key",
    "signature",
    "seal",
    "prune",
    "tree",
    "manifest",
    "index",
    "erasable",
    "field",
    "proof",
    "anchor",
    "unanchored",
]


@dataclass(frozen=True)
class Problem:
    seq: int | None
    """The first record that it concerns."""
    reason: str
    fault: Fault
    log: str = ""


class SignedCheckpoint(NamedTuple):
    """A checkpoint that a log must agree with, and where it was found."""

    checkpoint: Checkpoint
    note: Note
    source: str
    outside: bool = False
    """Whether it was kept where the log's administrator could not replace it."""
    unix_seconds: int | None = None
    """When someone else saw it, by their own signature or clock."""

    @classmethod
    def parse(cls, text: str, source: str, *, outside: bool = False) -> Self:
        """Checks no signature. Raises MalformedNote."""
        note = parse_note(text)
        return cls(Checkpoint.parse(note.text), note, source, outside)

    @property
    def size(self) -> int:
        return self.checkpoint.size


@dataclass
class Findings:
    """The problems and warnings that a verification has found so far."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What could not be checked. These are not signs of tampering."""
    omitted: int = 0

    def add(self, problem: Problem) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(problem)
        else:
            self.omitted += 1


def name_records(start: int, end: int) -> str:
    return f"record {start}" if end - start <= 1 else f"records {start} to {end - 1}"
