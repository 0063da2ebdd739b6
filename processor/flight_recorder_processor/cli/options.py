"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DIR", help="The data folder. Default: FLIGHT_RECORDER_DATA, or your own."
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A TOML file. Default: config.toml in the data folder."),
]
StoreUrl = Annotated[
    str | None, typer.Option("--store", metavar="URL", help="A postgresql:// store, in place of SQLite.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="Ask this recorder, not the data folder.")
]
Token = Annotated[
    str | None,
    typer.Option("--token", metavar="TOKEN", envvar="FLIGHT_RECORDER_TOKEN", help="The token for --url."),
]
