import sys
from textwrap import indent
from typing import Annotated

import typer

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import printable
from flight_recorder_processor.cli.options import ConfigFile, Data, Json, StoreUrl
from flight_recorder_processor.cli.output import print_json
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.doctor.check import Check

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    python: Annotated[
        str | None,
        typer.Option(metavar="PROGRAM", help="The Python that your agents run in. Default: this one."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Say what is wrong with this set-up, and the fix. Exits 2 if there is a problem."""
    # Imported here, so that `--help` does not wait for every part of the recorder.
    from flight_recorder_processor.doctor.diagnosis import diagnose

    checks = []
    for check in diagnose(load_config(config, data, store=store), python or sys.executable):
        checks.append(check)
        if not as_json:
            _show(check)
    ok = all(check.level != "problem" for check in checks)
    if as_json:
        print_json({"ok": ok, "checks": checks})
    raise typer.Exit(0 if ok else BadInput.exit_code)


def _show(check: Check) -> None:
    level = typer.style(f"{check.level:<8}", fg=_COLOURS[check.level])
    first, *rest = map(printable, f"{check.name}: {check.detail}\n{check.fix}".rstrip().split("\n"))
    typer.echo(f"{level} {first}")
    if rest:
        typer.echo(indent("\n".join(rest), " " * 9))
