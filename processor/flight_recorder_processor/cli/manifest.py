from typing import Annotated

import typer
from rich.tree import Tree

from flight_recorder_processor.base.text import counted
from flight_recorder_processor.cli import trees
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl, Token, Url
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.cli.query_options import Everything, Owner
from flight_recorder_processor.cli.trees import QUIET, STRONG, line
from flight_recorder_processor.investigation.investigator import Investigator


def manifest(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, or an rm_ id for its reads up to a moment.")
    ],
    owner: Owner = None,
    everything: Everything = False,
    as_json: Json = False,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show what a run read."""
    with Investigator(data, config=config, store=store, url=url, token=token) as investigator:
        found = investigator.manifest(run, owner=owner)
    if as_json:
        print_json(found)
        return
    title = line(
        (found.run, STRONG),
        f"{counted(len(found.entries), 'read')} as of {trees.short_time(found.as_of)}",
        trees.completeness(found.complete),
    )
    tree = Tree(title, guide_style=QUIET)
    trees.add_manifest(tree, found, everything=everything)
    seal = f"sealed by seq:{found.seal.seq}" if found.seal else None
    trees.show(tree, line((found.id, QUIET), (seal, QUIET)), *trees.scope_note(found))
