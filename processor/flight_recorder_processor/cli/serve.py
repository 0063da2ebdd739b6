from functools import partial
from typing import Annotated

import typer

from flight_recorder_processor.base.logs import start_logging
from flight_recorder_processor.cli.options import ConfigFile, Data, StoreUrl
from flight_recorder_processor.config.loading import load_config


def serve(
    data: Data = None,
    config: ConfigFile = None,
    store: StoreUrl = None,
    grpc: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For OTLP/gRPC. Default: 127.0.0.1:4317.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="For OTLP/HTTP, facts and the console. Default: 127.0.0.1:4318."
        ),
    ] = None,
    forward: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Forward as OTLP to http(s):// or grpc(s)://. May be repeated."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Processes that filter telemetry; 0 for none. Default: one, once much has come."
        ),
    ] = None,
) -> None:
    """Run the recorder."""
    # Imported here, so that `--help` does not wait for gRPC and the web server.
    from flight_recorder_processor.export.forwarding.operations import with_forwards
    from flight_recorder_processor.server import serve as server

    settings = load_config(config, data, store=store, grpc=grpc, http=http, workers=workers)
    settings = with_forwards(settings, forward or [])
    start_logging(settings.log_format, settings.log_level)
    server.serve(settings, partial(print, flush=True))
