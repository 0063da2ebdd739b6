"""`flight-recorder checkpoint`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from flight_recorder_processor.anchors.timestamps import write_timestamps
from flight_recorder_processor.cli.evidence_options import LogName, print_exactly
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.writing.checkpoints import current_checkpoint
from flight_recorder_processor.writing.keyring import Keyring, choose_log


def checkpoint(
    timestamps: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each timestamped checkpoint and its token here."),
    ] = None,
    log: LogName = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Print a signed checkpoint of the whole log. Keep it elsewhere, for `verify --checkpoint`."""
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        chosen = choose_log(opened.records.logs(), Keyring(settings.data), log)
        size = opened.records.size(chosen)
        claim = current_checkpoint(opened, chosen, settings.data)
        if timestamps:
            count = write_timestamps(opened, chosen, timestamps)
            print(f"Timestamps written to {timestamps}: {count}.", file=sys.stderr)
    if claim.size < size:
        print(f"The signing key is not here, so this covers {claim.size} of {size} records.", file=sys.stderr)
    if as_json:
        root = f"sha256:{claim.checkpoint.root.hex()}"
        print_json({"checkpoint": str(claim.note), "log": chosen.origin, "size": claim.size, "root": root})
    else:
        print_exactly(str(claim.note))
