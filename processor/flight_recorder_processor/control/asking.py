"""Asks the server that runs on a data folder. Probes do so often, so this imports nothing of the server."""

import http.client
import json
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from flight_recorder_processor.base.errors import DamagedLog, RecorderError, Unavailable, error_from_status

SERVER_FILE = "server.json"


def running_server(data: Path) -> dict[str, Any] | None:
    """What the server on this folder announced (`http`, `grpc`, `pid`), if one answers."""
    try:
        server: dict[str, Any] = json.loads((data / SERVER_FILE).read_bytes())
        return server if ask(server, "ping", timeout=2) == server["pid"] else None
    except (OSError, ValueError, KeyError, TypeError, RecorderError):
        return None


def write_faults(server: Mapping[str, Any], timeout: float) -> str:
    """Why the running server would refuse a write, or nothing. Raises RecorderError."""
    return str(ask(server, "write-faults", timeout=timeout))


def ask(server: Mapping[str, Any], operation: str, /, timeout: float | None = None, **arguments: Any) -> Any:
    payload = arguments.pop("payload", None)
    body = json.dumps(arguments).encode() + (b"" if payload is None else b"\n" + payload)
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", server["control_port"], timeout)) as connection:
            connection.request("POST", f"/{operation}", body, {"Authorization": server["control_secret"]})
            response = connection.getresponse()
            answer = json.loads(response.read())
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unavailable(f"The running recorder did not answer: {error}. Try again.") from None
    if response.status == 200:
        return answer
    if answer.get("damaged"):
        raise DamagedLog(answer["error"])
    raise error_from_status(response.status, answer["error"])
