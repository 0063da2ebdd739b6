"""`flight-recorder key`."""

import sys
from typing import Annotated

import typer

from flight_recorder_processor.anchors.witness import load_witness_signer
from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.cli.evidence_options import LogName
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.channel import writer_for
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.own_records import key_history
from flight_recorder_processor.store.snapshot import Snapshot
from flight_recorder_processor.writing.keyring import Keyring, choose_log


def key(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Hand the log to a new key first. Earlier keys still verify it.")
    ] = False,
    witness: Annotated[
        bool, typer.Option("--witness", help="Print the key with which this recorder cosigns other logs.")
    ] = False,
    log: LogName = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Print the log's verifier key, which is public."""
    if rotate + witness + (log is not None) > 1:
        raise BadInput("Give only one of --rotate, --witness and --log.")
    settings = load_config(config, data, store=store)
    if rotate:
        with writer_for(settings) as operate:
            operate("rotate-key")
        print(
            "The key was changed. Give the new one to any witness that is not a Flight Recorder.",
            file=sys.stderr,
        )
    with open_store(settings) as opened:
        if witness:
            keys = [str(load_witness_signer(settings, opened).verifier)]
        else:
            snapshot = Snapshot(opened)
            history = key_history(snapshot, choose_log(snapshot.logs, Keyring(settings.data), log))
            keys = [str(tenure.key) for tenure in history.tenures]
    if as_json:
        print_json({"key": keys[-1], "earlier_keys": keys[:-1]})
    else:
        print(printable(keys[-1]))
