"""`findings`, `suspect` and `review`."""

from typing import Annotated

import typer

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import Cursor, Owner, Repo
from flight_recorder_processor.cli.trees import QUIET, line
from flight_recorder_processor.control.responder import Responder
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.finding_answers import Finding, FindingPage, Suspects
from flight_recorder_processor.provenance.rules.wording import MEANINGS

suspect = typer.Typer(
    help="Mark sources as bad, so that the runs they reach are found.", rich_markup_mode=None
)

_Source = Annotated[
    str, typer.Argument(metavar="TARGET", help="A URL, a host, a prefix, a path or sha256:HEX.")
]
_Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It can be erased later.")]
_STYLES = {"critical": "bold red", "high": "bold red", "medium": "yellow"}


def findings(
    everything: Annotated[bool, typer.Option("--all", help="Closed ones too.")] = False,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most this many.")] = 100,
    cursor: Cursor = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List the runs that need a look, newest first."""
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        page = investigator.findings(all=everything, run=run, limit=limit, cursor=cursor)
    if as_json:
        print_json(page)
        return
    for finding in page.findings:
        _show_finding(finding)
    trees.show(line(_closing_words(page)), *trees.scope_note(page))


def _show_finding(finding: Finding) -> None:
    is_open = finding.state == "open"
    review = finding.review
    details = [
        *(("source", source) for source in finding.sources),
        ("secret", finding.secret),
        ("then", finding.action),
        ("who", " for ".join(filter(None, [finding.principal, finding.on_behalf_of]))),
        ("review", review and ": ".join(filter(None, [review.by, review.note]))),
    ]
    trees.show(
        line(
            (finding.severity, _STYLES.get(finding.severity, "") if is_open else QUIET),
            f"{finding.run} {MEANINGS.get(finding.rule, finding.rule)}",
            (finding.rule, QUIET),
            (trees.short_time(finding.time), QUIET),
            *[(finding.state.replace("_", " "), "green")] * (not is_open),
        ),
        *(line((f"  {name:<6}", QUIET), text) for name, text in details if text),
    )


def _closing_words(page: FindingPage) -> str:
    if not page.open:
        return "No finding is open."
    more = " Raise --limit for older ones." if page.next else ""
    return (
        f"{counted(page.open, 'open finding')}.{more} Once a run is found sound: flight-recorder review RUN"
    )


@suspect.command()
def add(
    target: _Source,
    reason: _Reason = None,
    repo: Repo = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Flag every run that a source has reached, or will."""
    with Responder(data, config=config, store=store, url=url, token=token) as responder:
        answer = responder.add_suspect(target, reason, repo)
    if as_json:
        print_json(answer)
        return
    [added] = answer.suspects
    reach = (
        f" It has reached {counted(added.runs, 'run')}: see flight-recorder findings" if added.runs else ""
    )
    trees.show(line(f"{added.target} is suspect.{reach}"), *(line((note, QUIET)) for note in answer.notes))


@suspect.command("list")
def list_(
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List the suspects, newest first."""
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.suspects()
    if as_json:
        print_json(answer)
    elif answer.suspects:
        _show_suspects(answer)
    else:
        trees.show(
            line("No suspect has reached a run of yours." if answer.scoped_to else "Nothing is suspect.")
        )


def _show_suspects(answer: Suspects) -> None:
    rows = [[line((title, QUIET)) for title in ("MARKED", "BY", "RUNS", "TARGET", "REASON")]]
    for each in answer.suspects:
        cells = trees.short_time(each.time), each.by, f"{each.runs:,}", each.target, each.reason
        rows.append([*map(line, cells)])
    trees.show(trees.table(rows), *trees.scope_note(answer))


@suspect.command()
def remove(
    target: _Source,
    reason: _Reason = None,
    repo: Repo = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Take a suspect back. Its flags go, and its findings close."""
    with Responder(data, config=config, store=store, url=url, token=token) as responder:
        answer = responder.remove_suspect(target, reason, repo)
    if as_json:
        print_json(answer)
    else:
        trees.show(line(f"{answer.suspects[0].target} is no longer suspect."))


def review(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A run, a file as it is now, or sha256:HEX.")
    ],
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What you checked. It can be erased later.")
    ] = None,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take the review back.")] = False,
    owner: Owner = None,
    repo: Repo = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Vouch for a run, or for one version of a file."""
    with Responder(data, config=config, store=store, url=url, token=token) as responder:
        made = responder.review(target, note, repo, owner=owner, withdraw=withdraw)
    what = made.run or (f"this version of {made.path}" if made.path else made.sha256)
    if as_json:
        print_json(made)
    elif withdraw:
        trees.show(line(f"The review of {what} is withdrawn."))
    else:
        trees.show(line(f"{made.by} vouched for {what}. Taint and the present suspects stop there."))
