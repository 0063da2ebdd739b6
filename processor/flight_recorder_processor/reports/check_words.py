"""What `check` says, in each of its formats. `quote` makes recorded text safe for the one at hand."""

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.provenance.answers import Unknown
from flight_recorder_processor.provenance.check_answers import (
    DECIDING_GAPS,
    SUSPECTED,
    BranchCheck,
    CheckedRun,
    CheckFinding,
)
from flight_recorder_processor.provenance.rules.wording import CHECK_MEANINGS
from flight_recorder_processor.reports.markdown import Quote, some, who

_NAMED = 3


def summary(answer: BranchCheck) -> str:
    if not answer.commits:
        return "no commits to judge"
    recorded = [run for run in answer.runs if run.evidence != "trailer"]
    names = {run.run for run in recorded}
    others = sum(names.isdisjoint(commit.runs) for commit in answer.commits)
    parts = [counted(len(answer.commits), "commit"), f"{counted(len(recorded), 'run')} behind the change"]
    if not recorded:
        return f"{parts[0]}, with no recorded run behind the change"
    return ", ".join(parts + [f"{counted(others, 'commit')} with no recorded run"] * bool(others))


def other_gaps(answer: BranchCheck) -> list[Unknown]:
    """Those that neither decide nor warn."""
    return [each for each in answer.unknown if each.reason not in (*DECIDING_GAPS, SUSPECTED)]


def by_cause(findings: list[CheckFinding]) -> list[list[CheckFinding]]:
    """Those that differ only in their files and commits are told as one."""
    groups: dict[tuple[str, ...], list[CheckFinding]] = {}
    for each in findings:
        groups.setdefault((each.rule, each.owner, each.run, *each.sources, *each.secrets), []).append(each)
    return list(groups.values())


def cause(answer: BranchCheck, finding: CheckFinding, quote: Quote) -> str:
    run = next(each for each in answer.runs if (each.owner, each.run) == (finding.owner, finding.run))
    sources = f": {some(finding.sources, _NAMED, quote)}" * bool(finding.sources)
    secrets = f"; the secret is {some(finding.secrets, _NAMED, quote)}" * bool(finding.secrets)
    return f"{who(run, quote)} {CHECK_MEANINGS[finding.rule]}{sources}{secrets}"


def places(findings: list[CheckFinding], quote: Quote) -> str:
    commits = some((each.commit[:10] for each in findings), _NAMED, quote)
    paths = some(filter(None, map(_place, findings)), _NAMED, quote)
    return f"{paths}, from {commits}" if paths else f"the commit {commits}"


def approval(run: CheckedRun, quote: Quote) -> str:
    allowed = [gate for gate in run.gates if gate.effect == "allow"]
    if people := [gate.by for gate in allowed if gate.by]:
        return f"approved by {some(people, _NAMED, quote)}"
    return "approved, but not by anyone named" if allowed else "no recorded approval"


def work(run: CheckedRun, quote: Quote) -> str:
    if run.evidence == "trailer":
        return "is only named in a commit message"
    paths = some((write.path for write in run.writes), _NAMED, quote)
    return f"{'changed ' + paths if paths else 'committed'}; {approval(run, quote)}"


def _place(finding: CheckFinding) -> str | None:
    now = finding.still_in
    return f"{now.path}:{now.lines[0]}" if finding.path and now and now.lines else finding.path
