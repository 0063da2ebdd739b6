from typing import Annotated, cast

import typer
from rich.console import RenderableType
from rich.text import Text

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import Cursor, Owner, Since, Until
from flight_recorder_processor.cli.trees import CAUTION, GOOD, QUIET, STRONG, line
from flight_recorder_processor.investigation.investigator import Investigator
from flight_recorder_processor.provenance.answers import Audit, BlindSpot, Lookup
from flight_recorder_processor.provenance.questions import Operation

_FREQUENT_SHOWN = 10
_LONGEST_QUERY = 100


def audit(
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool's lookups.")] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only this agent's.")] = None,
    operation: Annotated[
        str | None, typer.Option(metavar="KIND", help="In the history, only search, recall or open.")
    ] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="At most this many in each list.")] = 50,
    window: Annotated[
        int, typer.Option(metavar="N", min=1, help="Count this many of the latest lookups.")
    ] = 5000,
    cursor: Cursor = None,
    owner: Owner = None,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show what agents searched for, and what they kept failing to find."""
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        answer = investigator.audit(
            limit=limit,
            cursor=cursor,
            tool=tool,
            agent=agent,
            operation=cast(Operation | None, operation),
            since=since,
            until=until,
            window=window,
            owner=owner,
        )
    if as_json:
        print_json(answer)
    else:
        _show(answer)


def _show(answer: Audit) -> None:
    if not answer.lookups and not answer.history:
        trees.show(
            line(
                f"No searches, recalls or opens of {answer.scoped_to} match, or their queries were not kept."
            )
        )
        return
    frequent = [[line(f"{each.count:,}×"), _query(each.query)] for each in answer.frequent[:_FREQUENT_SHOWN]]
    listed, in_all = len(answer.blind_spots), answer.all_blind_spots
    sections = {
        "Blind spots" + f" ({listed:,} of {in_all:,}; raise --limit)" * (in_all > listed): [
            _blind_spot_row(spot) for spot in answer.blind_spots
        ],
        "Frequent": frequent,
        "History": [_history_row(lookup) for lookup in answer.history],
    }
    shown: list[RenderableType] = []
    for title, rows in sections.items():
        shown += [
            line((title, STRONG)),
            trees.table([[Text(), *row] for row in rows]) if rows else line(("  none", QUIET)),
            "",
        ]
    older = (
        f", back to {trees.short_time(answer.counted_since)}. Raise --window for older ones"
        if answer.counted_since
        else ""
    )
    trees.show(
        *shown, line((f"{counted(answer.lookups, 'lookup')} of {answer.scoped_to} counted{older}.", QUIET))
    )


def _query(text: str, style: str = "") -> Text:
    return line((text if len(text) <= _LONGEST_QUERY else text[:_LONGEST_QUERY] + "…", style))


def _blind_spot_row(spot: BlindSpot) -> list[Text]:
    return [
        line(f"{spot.count:,}× empty"),
        _query(spot.query, "" if spot.resolved else CAUTION),
        line(
            (f"last {trees.short_time(spot.last_empty)}", QUIET),
            ("resolved" if spot.resolved else None, GOOD),
        ),
    ]


def _history_row(lookup: Lookup) -> list[Text]:
    count = lookup.result_count
    result = "failed" if lookup.failed else "result unknown" if count is None else counted(count, "result")
    top = lookup.hits[0].title or lookup.hits[0].id if lookup.hits else None
    return [
        line((trees.short_time(lookup.time), QUIET)),
        line(lookup.tool),
        line((lookup.agent, QUIET)),
        _query(lookup.query),
        line(
            (result, "" if count else CAUTION),
            (lookup.scope and f"in {lookup.scope}", QUIET),
            (top and f"top: {top}", QUIET),
        ),
    ]
