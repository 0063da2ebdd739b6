from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.evidence_options import print_exactly
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import EXIT_HIDDEN_BY_GAPS, Everything, Repo, chosen_form
from flight_recorder_processor.cli.trees import ALERT, CAUTION, GOOD, QUIET, STRONG, line
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import Source
from flight_recorder_processor.provenance.check_answers import (
    DECIDING_GAPS,
    SUSPECTED,
    BranchCheck,
    CheckFinding,
)
from flight_recorder_processor.provenance.questions import CHECK_RULES, DEFAULT_CHECK_RULES
from flight_recorder_processor.reports import check_words
from flight_recorder_processor.reports.check_comment import check_comment
from flight_recorder_processor.reports.markdown import gap_lines, who
from flight_recorder_processor.reports.sarif import to_sarif

_EXIT_CODES = {"passed": 0, "failed": 1, "undecided": EXIT_HIDDEN_BY_GAPS}
_STYLES = {"passed": GOOD, "failed": ALERT, "undecided": CAUTION}
_SHOWN = 10


def check(
    revisions: Annotated[
        str | None,
        typer.Argument(
            metavar="[RANGE]", help="A range, a branch or a commit. Default: what the default branch lacks."
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RULE,...",
            help=f"Any of {', '.join(CHECK_RULES)}. Default: {', '.join(DEFAULT_CHECK_RULES)}.",
        ),
    ] = None,
    repo: Repo = None,
    everything: Everything = False,
    form: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="text, json, markdown or sarif.")
    ] = "text",
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Judge a branch's commits by the runs behind them.

    Exits with 1 if a rule fails, and with 5 if missing history, a scoped token or lost records leave it open.
    """
    chosen = chosen_form(form, as_json, ("text", "json", "markdown", "sarif"))
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.check(revisions, fail_on=fail_on, repo=repo)
    if chosen == "text":
        _show(answer, most=None if everything else _SHOWN)
    elif chosen == "markdown":
        print_exactly(check_comment(answer))
    else:
        print_json(to_sarif(answer) if chosen == "sarif" else answer)
    raise typer.Exit(_EXIT_CODES[answer.verdict])


def _show(answer: BranchCheck, *, most: int | None) -> None:
    deciding = [each for each in answer.unknown if each.reason in DECIDING_GAPS]
    suspected = [each for each in answer.unknown if each.reason == SUSPECTED]
    gaps = gap_lines(check_words.other_gaps(answer), 3, str)
    sources = (each for each in answer.sources if each.external or each.suspect or each.reviewed)
    parts = {
        "finding": [_finding(answer, group, ALERT) for group in check_words.by_cause(answer.findings)],
        "open": [line((text, CAUTION)) for text in gap_lines(deciding, 3, str)],
        "warning": [line((text, CAUTION)) for text in gap_lines(suspected, 3, str)],
        "reviewed": [_finding(answer, group, GOOD) for group in check_words.by_cause(answer.reviewed)],
        "run": [line(who(run, str), check_words.work(run, str), gap=" ") for run in answer.runs],
        "source": [*map(_source, sources)],
        "gap": [line((text, QUIET)) for text in gaps + ["there are more"] * bool(answer.cut)],
        "note": [line((note, QUIET)) for note in answer.notes],
    }
    rows = []
    for title, texts in parts.items():
        rows += [[line((f"  {title}", QUIET)), text] for text in texts[:most]]
        if most and len(texts) > most:
            rows.append(
                [Text(), line((f"… and {counted(len(texts) - most, 'other')} (--all lists them)", QUIET))]
            )
    verdict = line(
        (f"{answer.verdict.upper()}:", _STYLES[answer.verdict]),
        (f"{answer.target}:", STRONG),
        check_words.summary(answer),
        gap=" ",
    )
    table: list[RenderableType] = [trees.table(rows)] if rows else []
    trees.show(verdict, *table)


def _finding(answer: BranchCheck, group: list[CheckFinding], style: str) -> Text:
    cause, places = check_words.cause(answer, group[0], str), check_words.places(group, str)
    return line((f"{group[0].rule}:", style), f"{places}: {cause}", gap=" ")


def _source(source: Source) -> Text:
    return line(
        source.path,
        ("SUSPECT" if source.suspect else None, ALERT),
        ("suspect, but reviewed" if source.reviewed else None, GOOD),
        (" → ".join(source.via), QUIET),
    )
