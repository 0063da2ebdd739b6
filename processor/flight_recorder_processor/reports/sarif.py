"""`check` as a SARIF 2.1.0 log, which marks the lines in a code host's view of the change."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from urllib.parse import quote

from flight_recorder_processor.base.text import line_ranges
from flight_recorder_processor.provenance.check_answers import (
    DECIDING_GAPS,
    SUSPECTED,
    BranchCheck,
    CheckFinding,
)
from flight_recorder_processor.provenance.rules.wording import CHECK_MEANINGS, CHECK_SEVERITIES
from flight_recorder_processor.reports import check_words
from flight_recorder_processor.reports.markdown import code, gap_lines

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# GitHub ranks alerts by such a score, and takes no more results than this.
_SCORES = {"high": "8.0", "medium": "5.0", "low": "2.0"}
_MAX_RESULTS = 25_000
_RANGES_A_FINDING = 10
_GAP_LEVELS = dict.fromkeys(DECIDING_GAPS, "error") | {SUSPECTED: "warning"}
# Braces would be placeholders (§3.11.5), and brackets links (§3.11.6).
_LITERAL = str.maketrans({"{": "{{", "}": "}}", "[": r"\[", "]": r"\]", "\\": "\\\\"})
# Code hosts show even a plain message as Markdown.
_quote = partial(code, longest=200)

_Object = dict[str, object]


def to_sarif(answer: BranchCheck) -> _Object:
    rules = [
        {
            "id": rule,
            "shortDescription": {"text": f"A run {CHECK_MEANINGS[rule]}"},
            "defaultConfiguration": {"level": "error"},
            "properties": {"tags": ["security"], "security-severity": _SCORES[CHECK_SEVERITIES[rule]]},
        }
        for rule in answer.rules
    ]
    notifications = [
        {"level": _GAP_LEVELS.get(gap.reason, "note"), "message": _message(text)}
        for gap in answer.unknown
        for text in gap_lines([gap], 1)
    ]
    is_whole = all(gap.reason not in DECIDING_GAPS for gap in answer.unknown)
    run = {
        "tool": {
            "driver": {"name": "Flight Recorder", "version": version("otel-flight-recorder"), "rules": rules}
        },
        "invocations": [{"executionSuccessful": is_whole, "toolExecutionNotifications": notifications}],
        "results": [result for each in answer.findings for result in _results(answer, each)][:_MAX_RESULTS],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _results(answer: BranchCheck, finding: CheckFinding) -> Iterator[_Object]:
    """A code host marks only a result's first location, so each stretch of lines is a result."""
    now = finding.still_in
    path = now.path if now else finding.path or "."
    ranges = line_ranges(now.lines) if now and now.lines else []
    if len(ranges) > _RANGES_A_FINDING:
        ranges[_RANGES_A_FINDING - 1 :] = [(ranges[_RANGES_A_FINDING - 1][0], ranges[-1][1])]
    text = f"The run {check_words.cause(answer, finding, _quote)}. Commit {finding.commit[:10]}."
    artifact = {"uri": quote(path.lstrip("/") or "."), "uriBaseId": "%SRCROOT%"}
    regions = [{"region": {"startLine": start, "endLine": end}} for start, end in ranges]
    for region in regions or [{}]:
        yield {
            "ruleId": finding.rule,
            "ruleIndex": answer.rules.index(finding.rule),
            "level": "error",
            "message": _message(text),
            "locations": [{"physicalLocation": {"artifactLocation": artifact, **region}}],
            "properties": {"commit": finding.commit, "run": finding.run, "sources": finding.sources},
        }


def _message(text: str) -> dict[str, str]:
    return {"text": text.translate(_LITERAL)}
