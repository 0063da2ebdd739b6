"""`flight-recorder bundle`."""

from pathlib import Path
from typing import Annotated

import typer

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.cli.evidence_options import print_exactly
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.evidence.bundle import DOES_NOT_PROVE, make_bundle
from flight_recorder_processor.evidence.input_files import read_checkpoints
from flight_recorder_processor.provenance.targets.people import recorded_owner
from flight_recorder_processor.store.digest_keys import digest_key_if_there
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot


def bundle(
    run: Annotated[str, typer.Argument(metavar="RUN")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    owner: Annotated[
        str | None, typer.Option(metavar="USER", help="Whose, if several have such a run.")
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Let the bundle be compared with this earlier checkpoint. May repeat."
        ),
    ] = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    as_json: Json = False,
) -> None:
    """Write a run's records and their proof to one file, which verifies offline."""
    if as_json and not output:
        raise BadInput("--json describes a file that was written. Name it with -o.")
    earlier = [claim for path in checkpoint or () for claim in read_checkpoints(path)]
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        snapshot = Snapshot(opened)
        owner = recorded_owner(snapshot, owner, digest_key_if_there(settings, opened))
        made = make_bundle(snapshot, settings.data, run, owner, earlier)
    if output is None or str(output) == "-":
        print_exactly(made.content.decode())
        return
    _write(output, made.content)
    if as_json:
        print_json(
            {"run": run, "file": str(output), "records": made.records, "does_not_prove": DOES_NOT_PROVE}
        )
    else:
        print(printable(f"Wrote {counted(made.records, 'record')} of {run} to {output}."))
        keys = (
            "`flight-recorder key --log ORIGIN`, for each log," if opened.shared else "`flight-recorder key`"
        )
        print(f"Hand over the output of {keys} by another way. Then, on any machine:")
        print(printable(f"  flight-recorder verify {output} --key VKEY"))


def _write(output: Path, content: bytes) -> None:
    try:
        # A device or a pipe must be written to, not replaced.
        if output.exists() and not output.is_file():
            output.write_bytes(content)
        else:
            write_private_file(output.resolve(), content)
    except OSError as error:
        raise BadInput(f"{output} cannot be written: {error.strerror}.") from None
