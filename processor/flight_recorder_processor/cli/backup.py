"""`flight-recorder backup`."""

from pathlib import Path
from typing import Annotated

import typer

from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.evidence.backup import back_up


def backup(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Make a consistent copy of the data folder, even while the server runs."""
    settings = load_config(config, data, store=store)
    made = back_up(settings, folder)
    if as_json:
        print_json(made)
        return
    print(
        printable(
            f"Copied {counted(made.records, 'record')} to {made.folder}. It holds private keys: keep it safe."
        )
    )
    for absent in made.not_included:
        print(printable(f"Not included: {absent}."))
    store_flag = " --store URL" if settings.store else ""
    print(printable(f"Check it with: flight-recorder verify --data {made.folder}{store_flag}"))
