"""`flight-recorder prove`."""

from typing import Annotated

import typer

from flight_recorder_processor.cli.evidence_options import LogName, print_exactly
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.evidence.proving import prove_record
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.writing.keyring import Keyring, choose_log


def prove(
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="The record's number, from 0.")],
    with_record: Annotated[
        bool, typer.Option("--with-record", help="Include the record, so that the proof verifies offline.")
    ] = False,
    log: LogName = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Print a C2SP proof that a record is in the log."""
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        chosen = choose_log(opened.records.logs(), Keyring(settings.data), log)
        proof = prove_record(opened, chosen, seq, settings.data, with_record=with_record)
        leaf = opened.tree(chosen).leaves(seq, seq + 1)[0]
    if as_json:
        print_json({"log": chosen.origin, "seq": seq, "hash": f"sha256:{leaf.hex()}", "proof": str(proof)})
    else:
        print_exactly(str(proof))
