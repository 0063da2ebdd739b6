import os
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import httpx
import typer

from flight_recorder_processor.callers import OPERATOR
from flight_recorder_processor.cli.options import ConfigFile, Data, StoreUrl, Token, Url
from flight_recorder_processor.config import load_config
from flight_recorder_processor.errors import BadInput, Unavailable, error_from_status
from flight_recorder_processor.export import exporting
from flight_recorder_processor.export.selection import Selection
from flight_recorder_processor.settings import check_url
from flight_recorder_processor.store.opening import open_store

# The recorder may read the whole log before its first line.
_TIMEOUT = httpx.Timeout(3600, connect=10)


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
        return _write(_download(url, token, query))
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


def _download(url: str, token: str | None, query: dict[str, list[str]]) -> Iterator[bytes]:
    try:
        check_url(url, ("http", "https"))
    except ValueError as error:
        raise BadInput(f"--url: {error}.") from None
    token = (token or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise BadInput("The token has characters that no token has.")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    address = f"{url.rstrip('/')}/api/v1/export"
    # A proxy would see a token that travels without TLS.
    client = httpx.Client(headers=headers, timeout=_TIMEOUT, trust_env=url.lower().startswith("https:"))
    try:
        with client, client.stream("GET", address, params=query) as reply:
            if reply.status_code != 200 or "flight-recorder" not in reply.headers.get(
                "Content-Disposition", ""
            ):
                reply.read()
                raise _refusal(url, reply)
            yield from reply.iter_bytes()
    except httpx.HTTPError as error:
        raise Unavailable(f"The export from {url} failed, and any output is incomplete: {error}.") from None


def _refusal(url: str, reply: httpx.Response) -> Exception:
    try:
        return error_from_status(reply.status_code, str(reply.json()["error"]))
    except (ValueError, KeyError, TypeError):
        return Unavailable(f"{url} answered {reply.status_code}, but not as a Flight Recorder does.")
