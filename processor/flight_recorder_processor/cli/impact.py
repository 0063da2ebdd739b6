from collections import Counter
from functools import partial
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text
from rich.tree import Tree

from flight_recorder_processor.base.text import counted, line_ranges
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.evidence_options import print_exactly
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.query_options import (
    Cursor,
    Everything,
    Repo,
    Since,
    chosen_form,
    finish,
)
from flight_recorder_processor.cli.trees import ALERT, CAUTION, QUIET, STRONG, line
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import AffectedRun, Impact, PresentFile, Version
from flight_recorder_processor.provenance.queries.impact import MAX_KEPT_IN

_RUNS_SHOWN = 25
_RANGES_SHOWN = 8
_LINKS_SHOWN = 2
# Deeper runs are drawn beside their source, so that a long chain stays on the screen.
_DEEPEST_NESTING = 6
_CUTS = {
    "depth": "It reached further than --depth.",
    "commits": "The total of commits is a lower bound: git was searched for this page's runs only.",
    "versions": "More versions were seen than are listed.",
}


def impact(
    target: Annotated[
        str,
        typer.Argument(
            metavar="[TARGET]", show_default=False, help="A URL, a host, a prefix, a path or sha256:HEX."
        ),
    ] = "",
    match: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="In place of TARGET: every source whose name holds this."),
    ] = None,
    repo: Repo = None,
    since: Since = None,
    depth: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="How far to follow it. 0 lists only its readers.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="List at most this many runs.")] = 500,
    cursor: Cursor = None,
    everything: Everything = False,
    form: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="tree, json, mermaid, or markdown for a report.")
    ] = "tree",
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show everything that a source reached.

    Exits with 3 if no run read it, and with 5 if gaps in the records could hide one that did.
    """
    chosen = chosen_form(form, as_json, ("tree", "json", "mermaid", "markdown"))
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.impact(
            target, match=match, repo=repo, since=since, depth=depth, limit=limit, cursor=cursor
        )
        report = chosen == "markdown" and investigator.incident_report(
            answer, repo=repo, everything=everything
        )
    finish(
        answer, chosen, (lambda _: print_exactly(report)) if report else partial(_show, everything=everything)
    )


def _show(answer: Impact, *, everything: bool) -> None:
    tree = Tree(line((answer.target, STRONG), _totals(answer)), guide_style=QUIET)
    trees.add_some(tree, answer.versions, _version_line, everything=everything)
    if answer.users:
        tree.add(line("users:", ", ".join(answer.users), gap=" "))
    branches: dict[tuple[str, str], Tree] = {}
    shown = answer.runs if everything else answer.runs[:_RUNS_SHOWN]
    for run in shown:
        sources = (branches.get((link.owner, link.run)) for link in run.fed_by)
        parent = next(filter(None, sources), tree) if 0 < run.depth <= _DEEPEST_NESTING else tree
        branches[run.owner, run.run] = _add_run(parent, run, everything)
    if len(shown) < len(answer.runs):
        tree.add(line((f"… and {len(answer.runs) - len(shown):,} more runs (--all lists them)", QUIET)))
    trees.add_near_matches(tree, "near matches (--match TEXT searches names)", answer)
    closing: list[RenderableType] = [
        *map(line, answer.notes),
        *(line((_CUTS[cut], CAUTION)) for cut in answer.cut if cut in _CUTS),
    ]
    if answer.next:
        closing.append(
            line((f"The totals count every run. For the next page: --cursor {answer.next}", QUIET))
        )
    if answer.unknown or "unknown" in answer.cut:
        closing.append(
            trees.unknown_tree(answer.unknown, is_cut="unknown" in answer.cut, everything=everything)
        )
    trees.show(tree, *closing, *trees.scope_note(answer))


def _totals(answer: Impact) -> trees.Part:
    if not answer.runs:
        return "no more runs" if answer.totals.runs else "no recorded run read it", CAUTION
    totals = answer.totals
    counts = {
        "run": totals.runs or len(answer.runs),
        "user": len(answer.users),
        "file": totals.files,
        "commit": totals.commits,
        "other action": totals.actions,
    }
    return "reached " + ", ".join(counted(count, noun) for noun, count in counts.items() if count)


def _version_line(version: Version) -> Text:
    times = " to ".join(dict.fromkeys(map(trees.short_time, (version.first_seen, version.last_seen))))
    return line(
        f"seen {times}",
        (version.path, ALERT if version.external else ""),
        ("EXTERNAL" if version.external else None, ALERT),
        (trees.short_hash(version.sha256, version.result_sha256), QUIET),
        (f"by {counted(version.run_count or len(version.runs), 'run')}", QUIET),
    )


def _add_run(tree: Tree, run: AffectedRun, everything: bool) -> Tree:
    branch = tree.add(
        line(
            (run.run, STRONG),
            trees.who(run),
            run.purpose and f'"{run.purpose}"',
            (f"depth {run.depth}", QUIET),
            (None if run.complete else "incomplete", CAUTION),
            ("at or beyond a review" if run.reviewed else None, "green"),
            ("same name only: its folder is unknown" if run.weak and not run.depth else None, CAUTION),
        )
    )
    if run.depth:
        for link in run.fed_by[: None if everything else _LINKS_SHOWN]:
            branch.add(line((f"from {link.run} through {trees.link_text(link)}", QUIET)))
    trees.add_some(branch, run.writes, trees.write_line, everything=everything)
    for path, count in Counter(other.write.path for other in run.kept_in).items():
        changes = counted(count, "later change") + " or more" * (len(run.kept_in) == MAX_KEPT_IN)
        branch.add(line((f"kept in {path} through {changes}", QUIET)))
    trees.add_some(
        branch, run.commits, lambda commit: line((f"commit {commit[:10]}", CAUTION)), everything=everything
    )
    trees.add_some(branch, run.still_in, _present_line, everything=everything)
    trees.add_actions(branch, run.actions, everything=everything)
    return branch


def _present_line(file: PresentFile) -> Text:
    if file.lines is None:
        return line((f"may still be in {file.path}", CAUTION), ("its lines cannot be compared", QUIET))
    ranges = [f"{start}-{end}" if end > start else str(start) for start, end in line_ranges(file.lines)]
    listed = ", ".join(ranges[:_RANGES_SHOWN]) + ", …" * (len(ranges) > _RANGES_SHOWN)
    return line((f"still in {file.path}", ALERT), f"line{'s' * (len(file.lines) > 1)} {listed}")
