import os
import sys
from collections.abc import Iterable
from contextlib import closing
from typing import Annotated

import typer

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.cli.options import ConfigFile, Data, StoreUrl, Token, Url
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.export import exporting
from flight_recorder_processor.export.formats.selection import Selection
from flight_recorder_processor.investigation.remote import Remote
from flight_recorder_processor.store.opening import open_store


def export(
    format: Annotated[
        str,
        typer.Option("--format", metavar="FORMAT", help="jsonl (which `verify` reads), ocsf, cef or csv."),
    ] = "jsonl",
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
    url: Url = None,
    token: Token = None,
) -> None:
    """Write records to standard output."""
    exporting.check_format(format)
    selection = Selection.parse(run, since, until, kind or [])
    if url:
        query = {"format": [format], "kind": kind or []}
        query |= {key: [value] for key, value in selection.stated().items() if key != "kinds"}
        with closing(Remote(url, token)) as remote:
            return _write(remote.download("/api/v1/export", query))
    settings = load_config(config, data, store=store)
    with open_store(settings) as opened:
        return _write(exporting.export(settings, opened, OPERATOR, selection, format))


def _write(chunks: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would complain again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
