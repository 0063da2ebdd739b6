"""JSON-RPC, one message or one batch to a line."""

import json
from typing import Any

Message = dict[str, Any]
Params = dict[str, Any]


def parse(line: bytes) -> tuple[Any, list[Message]]:
    """As leniently as a server might, so that no call can reach it unseen. Other lines have no messages."""
    try:
        document = json.loads(line.decode("utf-8-sig", "replace"), strict=False, parse_int=_integer)
    except (ValueError, RecursionError):
        return None, []
    return document, [each for each in _as_list(document) if isinstance(each, dict)]


def object_at(holder: Params, key: str) -> Params:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def refusal(request: Message, reason: str) -> Message:
    """A tool's error and not the protocol's, so that the model is told."""
    result: Params = {"content": [{"type": "text", "text": reason}], "isError": True}
    if "io.modelcontextprotocol/protocolVersion" in object_at(object_at(request, "params"), "_meta"):
        result["resultType"] = "complete"
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def without(document: Any, refused: list[Message], answers: list[Message]) -> tuple[bytes, bytes]:
    """The line of what is left of a batch, and the line of the answers."""
    if not isinstance(document, list):
        return b"", b"".join(map(_line, answers))
    rest = [each for each in document if all(each is not message for message in refused)]
    return _line(rest), _line(answers)


def _integer(text: str) -> int | float:
    """Python refuses to read an integer of thousands of digits."""
    return int(text) if len(text) < 1000 else float(text)


def _as_list(document: Any) -> list[Any]:
    return document if isinstance(document, list) else [document]


def _line(document: Any) -> bytes:
    return json.dumps(document).encode() + b"\n" if document else b""
