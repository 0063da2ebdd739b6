"""What the query commands share: their options, their formats and their exit codes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from flight_recorder_processor.base.errors import BadInput, NotFound
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.provenance.answers import Explanation, Impact
from flight_recorder_processor.provenance.queries.mermaid import to_mermaid

EXIT_HIDDEN_BY_GAPS = 5

Repo = Annotated[
    Path | None,
    typer.Option(
        "--repo", metavar="DIR", help="Look for files and commits here. Default: the current folder."
    ),
]
Format = Annotated[str, typer.Option("--format", metavar="FORMAT", help="tree, json or mermaid.")]
Since = Annotated[
    str | None, typer.Option("--since", metavar="TIME", help="From this date, time or age (such as 12h).")
]
Until = Annotated[str | None, typer.Option("--until", metavar="TIME", help="Up to, and not including, this.")]
Cursor = Annotated[
    str | None, typer.Option("--cursor", metavar="NEXT", help="Go on from an earlier answer's `next`.")
]
Owner = Annotated[str | None, typer.Option("--owner", metavar="USER", help="Whose records.")]
Everything = Annotated[bool, typer.Option("--all", help="List everything, rather than summarise long lists.")]

_Lineage = TypeVar("_Lineage", Explanation, Impact)


def chosen_form(name: str, as_json: bool, forms: Sequence[str] = ("tree", "json", "mermaid")) -> str:
    """The first of `forms` is the default."""
    if as_json and name not in (forms[0], "json"):
        raise BadInput(f"--json cannot go with --format {name}.")
    if name not in forms:
        raise BadInput(f"{name!r} is not a format. Choose {', '.join(forms[:-1])} or {forms[-1]}.")
    return "json" if as_json else name


def finish(answer: _Lineage, form: str, show: Callable[[_Lineage], None]) -> None:
    """Prints the answer, and exits with 3 or 5 if it holds no run."""
    if form == "json":
        print_json(answer)
    elif form == "mermaid" and answer.runs:
        print(to_mermaid(answer.graph))
    else:
        show(answer)
    if not answer.runs and not (isinstance(answer, Impact) and answer.totals.runs):
        raise typer.Exit(NotFound.exit_code if answer.complete else EXIT_HIDDEN_BY_GAPS)
