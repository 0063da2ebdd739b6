"""`check` as a short comment for a pull request."""

from functools import partial

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.provenance.answers import Source
from flight_recorder_processor.provenance.check_answers import DECIDING_GAPS, SUSPECTED, BranchCheck
from flight_recorder_processor.reports import check_words
from flight_recorder_processor.reports.markdown import code, gap_lines, section, who

# With these bounds, a comment stays within GitHub's 65,536 characters.
_MOST = 8
_quote = partial(code, longest=120)
_TITLES = {"passed": "check passed", "failed": "check failed", "undecided": "check could not decide"}


def check_comment(answer: BranchCheck) -> str:
    findings = [
        f"**{group[0].rule}**: {check_words.cause(answer, group[0], _quote)}. "
        f"In {check_words.places(group, _quote)}."
        for group in check_words.by_cause(answer.findings)
    ]
    reviewed = [
        f"{check_words.cause(answer, group[0], _quote)}." for group in check_words.by_cause(answer.reviewed)
    ]
    deciding = [each for each in answer.unknown if each.reason in DECIDING_GAPS]
    suspected = [each for each in answer.unknown if each.reason == SUSPECTED]
    runs = [f"{who(run, _quote)} {check_words.work(run, _quote)}." for run in answer.runs]
    sources = [_source(each) for each in answer.sources if each.external or each.suspect or each.reviewed]
    blocks = [
        f"### Flight Recorder: {_TITLES[answer.verdict]}",
        f"{_quote(answer.target)}: {check_words.summary(answer)}. Rules: {', '.join(answer.rules)}.",
        *section("**Findings**", findings, _MOST),
        *section(
            "**What could not be judged**", gap_lines(deciding, 2, partial(code, longest=400)), _MOST // 2
        ),
        *section("**A suspect run may be behind it**", gap_lines(suspected, 2, _quote), _MOST // 2),
        *section("**Cleared by a review**", reviewed, _MOST // 2),
        *section("**Runs**", runs, _MOST),
        *section("**Outside sources**", sources, _MOST, otherwise="None is recorded." * bool(runs)),
    ]
    gaps = gap_lines(check_words.other_gaps(answer), 2, _quote)
    if gaps or answer.cut:
        title = f"{counted(len(gaps), 'gap')}{' or more' * bool(answer.cut)} in the records could hide more"
        blocks += [*section(f"<details><summary>{title}</summary>", gaps, _MOST, otherwise="…"), "</details>"]
    return "\n\n".join(blocks) + "\n"


def _source(source: Source) -> str:
    standing = "**suspect**, " if source.suspect else "suspect but reviewed, " * source.reviewed
    reader = f"read by {_quote(source.via[0])}" if len(source.via) > source.depth else "read elsewhere"
    return f"{_quote(source.path)}: {standing}{reader}{', and passed on' * bool(source.depth)}"
