from typing import Annotated, cast, get_args

import typer

from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import Cursor, Owner, Since, Until
from flight_recorder_processor.cli.trees import QUIET, line
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import RunPage
from flight_recorder_processor.provenance.questions import Flag, TaintFilter


def runs(
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most this many.")] = 20,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Part of the name, principal, user, agent or purpose.")
    ] = None,
    principal: Annotated[str | None, typer.Option(metavar="NAME", help="Only this principal's.")] = None,
    user: Annotated[
        str | None,
        typer.Option("--user", "--on-behalf-of", metavar="USER", help="Only on behalf of this person."),
    ] = None,
    taint: Annotated[
        str | None,
        typer.Option(
            "--taint", metavar="TAINT", help="external, none, or at least internal, private or secret."
        ),
    ] = None,
    flag: Annotated[
        str | None,
        typer.Option(
            "--flag",
            metavar="FLAG",
            help=f"One of {', '.join(get_args(Flag))}.",
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    owner: Owner = None,
    cursor: Cursor = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """List runs, newest first."""
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        page = investigator.runs(
            limit=limit,
            cursor=cursor,
            search=search,
            principal=principal,
            user=user,
            owner=owner,
            since=since,
            until=until,
            taint=cast(TaintFilter | None, taint),
            flag=cast(Flag | None, flag),
        )
    if as_json:
        print_json(page)
    elif page.runs:
        _show(page)
    elif any((search, principal, user, owner, since, until, taint, flag, cursor)):
        trees.show(line("No run passes those filters."), *trees.scope_note(page))
    else:
        trees.show(
            line("No runs yet. Record one with: flight-recorder run -- python agent.py"),
            *trees.scope_note(page),
        )


def _show(page: RunPage) -> None:
    has_owners = len({run.owner for run in page.runs}) > 1
    titles = ["STARTED", "RUN", *["OWNER"] * has_owners, "WHO", "READS", "WRITES", "NOTES", "PURPOSE"]
    rows = [[line((title, QUIET)) for title in titles]]
    for run in page.runs:
        cells = [
            trees.short_time(run.started),
            run.run,
            *[run.owner] * has_owners,
            trees.who(run),
            f"{run.reads:,}",
            f"{run.writes:,}",
        ]
        notes = line(*trees.taint_parts(run.taint), *trees.flag_parts(run.flags), gap=" ")
        rows.append([*map(line, cells), notes, line(run.purpose)])
    more = [line(("There are older runs: raise --limit, or use --until.", QUIET))] if page.next else []
    trees.show(trees.table(rows), *more, *trees.scope_note(page))
