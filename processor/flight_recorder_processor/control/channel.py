"""Runs a change to the log in whichever process is its writer.

A server listens on a loopback port of its own, and leaves that port and a secret in the data folder.
So whoever can read the folder, and could have taken its lock, may ask the server instead.
"""

import hmac
import json
import logging
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pkgutil import resolve_name
from typing import Any, Protocol

from flight_recorder_processor.base.errors import (
    DamagedLog,
    LogInUse,
    RecorderError,
    Refused,
)
from flight_recorder_processor.base.files import write_private_file
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.control.asking import SERVER_FILE, ask, running_server
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.store.opening import refuse_local_log
from flight_recorder_processor.writing.keyring import Keyring
from flight_recorder_processor.writing.recorder import Recorder

logger = logging.getLogger(__name__)

# Each is `function(recorder, **arguments)`, with arguments and a result that JSON can carry.
# One argument may be bytes: `payload`.
OPERATIONS = {
    "import": "ingest.importing:import_batch",
    "rotate-key": "control.writer_operations:rotate_key",
    "rebuild-indexes": "control.writer_operations:rebuild_indexes",
    "write-faults": "control.writer_operations:write_faults",
    "forget": "retention.forgetting:forget",
    "prune": "retention.pruning:prune",
    "respond": "findings.responding:respond_as_operator",
    "create-token": "access.token_changes:create_token",
    "revoke-token": "access.token_changes:revoke_token",
    "sign-in-link": "access.authentication:make_sign_in_link",
}

# How long to wait for a writer that is starting, stopping, or another short command.
_WAIT_SECONDS = 15
_JOINED = (
    "{} is now a node of that store, with a log and a signing key of its own. Its records are forwarded "
    "once `serve` runs on it, or by `flight-recorder destinations finish`."
)


class Operate(Protocol):
    """Runs an operation, by name, in the log's writer."""

    def __call__(self, operation: str, /, **arguments: Any) -> Any: ...


@contextmanager
def writer_for(config: Config, *, create: bool = False) -> Iterator[Operate]:
    """Yields a function that runs operations: here under the lock, or in the server that holds it."""
    is_joining = config.store is not None and not _is_node(config)
    if is_joining and not create:
        raise Refused(
            f"A change is recorded in a node's own log, and {config.data} is not a node's data folder. "
            "Run this on a node, or name its folder with --data."
        )
    deadline = time.monotonic() + _WAIT_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                operate: Operate = partial(
                    _operate, stack.enter_context(open_recorder(config, create=create))
                )
                break
            except LogInUse:
                if server := running_server(config.data):
                    operate = partial(ask, server)
                    break
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
        if is_joining:
            print(_JOINED.format(config.data), file=sys.stderr)
        yield operate


def _is_node(config: Config) -> bool:
    # Before any server on that folder is asked, since it would change its own store instead.
    refuse_local_log(config)
    keyring = Keyring(config.data)
    return bool(keyring.pending() or keyring.current())


@contextmanager
def serving_operations(
    recorder: Recorder, announcement: Mapping[str, object], own: Mapping[str, Callable[..., Any]]
) -> Iterator[None]:
    """`own` has the operations that a server does in its own way."""
    secret = secrets.token_urlsafe(32)
    file = recorder.config.data / SERVER_FILE

    def operate(operation: str, /, **arguments: Any) -> Any:
        if operation in own:
            return own[operation](**arguments)
        return announcement["pid"] if operation == "ping" else _operate(recorder, operation, **arguments)

    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(operate, secret)) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="control", daemon=True).start()
        try:
            control = {"control_port": server.server_port, "control_secret": secret}
            write_private_file(file, json.dumps({**announcement, **control}).encode())
            yield
        finally:
            file.unlink(missing_ok=True)
            server.shutdown()


def _operate(recorder: Recorder, operation: str, /, **arguments: Any) -> Any:
    return resolve_name(f"flight_recorder_processor.{OPERATIONS[operation]}")(recorder, **arguments)


def _handler(operate: Callable[..., Any], secret: str) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), secret.encode()):
                self._answer(401, {"error": f"The secret in {SERVER_FILE} is not this server's."})
                return
            text, newline, payload = self.rfile.read(int(self.headers["Content-Length"])).partition(b"\n")
            try:
                answer = operate(
                    self.path[1:], **json.loads(text), **({"payload": payload} if newline else {})
                )
            except RecorderError as error:
                self._answer(
                    error.http_status, {"error": str(error), "damaged": isinstance(error, DamagedLog)}
                )
            except Exception:
                logger.exception("%s failed", self.path[1:])
                self._answer(500, {"error": "The running recorder failed to do this; its log says why."})
            else:
                self._answer(200, answer)

        def _answer(self, status: int, answer: object) -> None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    return Handler
