"""What the queries about findings and suspects return, as `answers` has it for the others."""

from typing import Literal

from msgspec import Struct, field

from flight_recorder_processor.provenance.answers import Answer, RecordId

FindingState = Literal["open", "reviewed", "suspect_removed", "disproved", "pruned"]
"""`disproved`: later records took away what it rested on. `pruned`: the run's records are gone."""


class Suspect(Struct, kw_only=True):
    id: str
    target: str
    repos: list[str]
    """For a path: the repositories in which it counts."""
    reason: str | None
    by: str | None
    time: str
    runs: int | None = None
    """How many it has reached. None while the run index is far behind."""
    record: RecordId


class Suspects(Answer, kw_only=True):
    suspects: list[Suspect]
    notes: list[str] = field(default_factory=list)


class Review(Struct, kw_only=True):
    run: str | None
    sha256: str | None
    path: str | None
    note: str | None
    by: str | None
    time: str
    withdrawn: bool
    record: RecordId


class Finding(Struct, kw_only=True):
    id: str
    rule: str
    severity: str
    run: str
    owner: str
    principal: str | None
    on_behalf_of: str | None
    sources: list[str]
    secret: str | None
    action: str | None
    """The first thing that the run did afterwards, if it has done any."""
    time: str
    link: str
    state: FindingState
    reviewed: bool
    review: Review | None = None
    """Of the run itself. A review upstream, or of what it wrote, closes a finding too."""
    record: RecordId


class FindingPage(Answer, kw_only=True):
    findings: list[Finding]
    open: int
    """How many are open, on any page."""
    next: str | None = None
    """The cursor of the next page."""
