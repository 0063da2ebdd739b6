import sys
from typing import Annotated

import typer

from flight_recorder_processor.callers import OPERATOR
from flight_recorder_processor.cli.options import ConfigFile, Data, StoreUrl
from flight_recorder_processor.config import load_config
from flight_recorder_processor.export import exporting
from flight_recorder_processor.export.selection import Selection
from flight_recorder_processor.store.opening import open_store


def export(
    format: Annotated[str, typer.Option("--format", metavar="FORMAT", help="jsonl.")] = "jsonl",
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this run.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="From this date, time or age (such as 12h).")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Up to, and not including, this.")] = None,
    kind: Annotated[
        list[str] | None, typer.Option("--kind", metavar="KIND", help="Only this kind. May be repeated.")
    ] = None,
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
) -> None:
    """Write records to standard output."""
    selection = Selection.parse(run, since, until, kind or [])
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        sys.stdout.buffer.writelines(exporting.export(settings, opened, OPERATOR, selection, format))
