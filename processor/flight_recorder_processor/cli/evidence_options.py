"""What the commands for evidence and retention share."""

import sys
from typing import Annotated

import typer

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.text import printable

LogName = Annotated[
    str | None,
    typer.Option("--log", metavar="ORIGIN", help="Which log, in a store of several. Default: this node's."),
]


def print_exactly(text: str) -> None:
    """Signed text is UTF-8 with bare newlines, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def confirm(question: str) -> None:
    """Raises BadInput unless the answer is yes."""
    print(f"{printable(question)} This cannot be undone. [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("Nothing was deleted. Answer y, or give --yes.")
