"""`flight-recorder mcp`."""

import os
import sys
from typing import Annotated

import typer

from flight_recorder_client.proxying.relay import Relay
from flight_recorder_processor.base.errors import BadInput


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Starts a stdio MCP server.")],
    name: Annotated[
        str, typer.Option(help="The server's name in records. By default, the one that it gives itself.")
    ] = "",
) -> None:
    """Stand in front of a stdio MCP server, and record what its client reads and does there."""
    try:
        relay = Relay(command, name.strip())
    except OSError as error:
        raise BadInput(f"Cannot run {command[0]}: {error.strerror or error}.") from None
    code = relay.run()
    sys.stderr.flush()
    # A thread may be waiting for a client that has not closed its end.
    os._exit(code)
