"""What `check` returns, as `answers` has it for the other queries."""

from typing import Literal

from msgspec import Struct, field

from flight_recorder_processor.provenance.answers import (
    Actor,
    Answer,
    Evidence,
    ExplainedCommit,
    Gate,
    PresentFile,
    Source,
    Taint,
    Unknown,
    Write,
)

MISSING_HISTORY, SCOPED_TOKEN, LOST_RECORDS = "missing_history", "scoped_token", "lost_records"
DECIDING_GAPS = (MISSING_HISTORY, SCOPED_TOKEN, LOST_RECORDS)
"""With one of these reasons in `unknown`, commits that break no rule still do not pass."""
SUSPECTED = "suspect_may_have_written"
"""This one passes, but is shown as a warning."""


class CheckFinding(Struct, kw_only=True):
    """A rule that one run breaks in one file of one commit."""

    rule: str
    severity: str
    commit: str
    run: str
    owner: str
    path: str | None
    """None if it is about the commit's message, or the commit changes no file."""
    sources: list[str]
    secrets: list[str]
    lines: list[int] | None = None
    """Those that the run added, as the commit has the file. None if they cannot be told from the rest."""
    still_in: PresentFile | None = None
    """Where they are in the range's last commit. Filled in on the caller's machine."""


class CheckedRun(Actor, kw_only=True):
    evidence: Evidence
    commits: list[str]
    gates: list[Gate]
    taint: Taint
    flags: list[str]
    writes: list[Write]


class BranchCheck(Answer, kw_only=True):
    target: str
    ok: bool = False
    verdict: Literal["passed", "failed", "undecided"] = "undecided"
    rules: list[str]
    findings: list[CheckFinding] = field(default_factory=list)
    reviewed: list[CheckFinding] = field(default_factory=list)
    """What would be findings, had nobody vouched for the run or the version."""
    commits: list[ExplainedCommit] = field(default_factory=list)
    runs: list[CheckedRun] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    complete: bool = True
    unknown: list[Unknown] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cut: list[str] = field(default_factory=list)

    def settle(self) -> None:
        """Works out the verdict from the findings and the gaps."""
        is_undecided = any(each.reason in DECIDING_GAPS for each in self.unknown)
        self.verdict = "failed" if self.findings else "undecided" if is_undecided else "passed"
        self.ok, self.complete = self.verdict == "passed", not self.unknown and not self.cut


class SignedLog(Struct, kw_only=True):
    log: str
    size: int | None
    """None if the caller may not know."""
    signed_size: int
    """How many of its records `checkpoint` covers."""
    checkpoint: str


class SignedLogs(Answer, kw_only=True):
    logs: list[SignedLog]
