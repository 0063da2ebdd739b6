"""What commands print. Recorded text is the sender's, so none of it reaches a terminal unescaped."""

import json
import sys

import msgspec

from flight_recorder_processor.base.text import printable


def print_json(document: object) -> None:
    """Takes builtins, dataclasses and Structs. The output is ASCII, so it is safe on any terminal."""
    print(json.dumps(msgspec.to_builtins(document), indent=2).replace("\x7f", "\\u007f"))


def print_error(message: str, exit_code: int, *, as_json: bool) -> None:
    print("error: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    if as_json:
        print_json({"error": message, "exit_code": exit_code})
