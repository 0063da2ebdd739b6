"""Assert on what your agent read, with no recorder running.

Run the agent inside `with capture() as recording:`, then look at `recording.read_paths`.
"""

import json
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from unittest import mock

from flight_recorder import _api
from flight_recorder._context.observing import forget_stop
from flight_recorder._context.run_scope import forget_ambient_runs
from flight_recorder._instrumentor import instrumentor
from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.config.current import use_configuration
from flight_recorder_client.config.settings import PREFIX
from flight_recorder_client.runs.sender import sender
from flight_recorder_client.transport.delivery import EVENTS_PATH, PROTOBUF
from flight_recorder_client.transport.http import LONG_OUTAGE_SECONDS
from flight_recorder_proto.record_pb2 import (
    KIND_INTENT,
    KIND_OUTCOME,
    Access,
    Fact,
    FactBatch,
    FactReceipts,
    Gap,
    Origin,
    Record,
)

__all__ = ["Entry", "Recording", "capture"]

# Generous, so that a busy test machine is not taken for a recorder that is down.
_TIMEOUT_SECONDS = 60


class Entry(NamedTuple):
    """A resource that was read or changed."""

    path: str
    """Relative to `repo` if there is one; else a path, a masked URL or a URI."""
    repo: str
    sha256: str
    """`sha256:HEX`, or empty."""
    ranges: tuple[tuple[int, int | None], ...]
    origin: str
    external: bool
    run: str


class Recording:
    """What was recorded so far. It can be read inside the `with` block and after it."""

    def __init__(self) -> None:
        self.available = True
        """Set it to False to see what your agent does while the recorder is down."""
        self._facts: dict[tuple[bytes, int], Fact] = {}
        self._is_open = True

    @property
    def facts(self) -> list[Fact]:
        """Everything, as the messages of record.proto."""
        if self._is_open and self.available:
            sender.flush(_TIMEOUT_SECONDS)
        return list(self._facts.copy().values())

    @property
    def reads(self) -> list[Entry]:
        return list(
            dict.fromkeys(_entry(read, record) for record in self._records() for read in record.reads)
        )

    @property
    def writes(self) -> list[Entry]:
        """Removals and renames included."""
        return [_entry(write, record) for record in self._records(KIND_OUTCOME) for write in record.writes]

    @property
    def read_paths(self) -> set[str]:
        return {entry.path for entry in self.reads}

    @property
    def written_paths(self) -> set[str]:
        return {entry.path for entry in self.writes}

    @property
    def intents(self) -> list[str]:
        """The name of each consequential call, refused ones included."""
        return [record.call.tool for record in self._records(KIND_INTENT)]

    @property
    def gaps(self) -> set[str]:
        """Why the reads may be incomplete, such as "subprocess"."""
        reasons = (Gap.Reason.Name(gap.reason) for record in self._records() for gap in record.gaps)
        return {reason.removeprefix("REASON_").lower() for reason in reasons}

    def _records(self, kind: int | None = None) -> list[Record]:
        return [fact.record for fact in self.facts if kind in (None, fact.record.kind)]

    def _receive(self, body: bytes) -> bytes:
        answer = FactReceipts()
        for fact in FactBatch.FromString(body).facts:
            fact_id = fact.record.fact_id
            self._facts.setdefault((fact_id.stream, fact_id.counter), fact)
            answer.receipts.add(fact_id=fact_id, log="testing", hash=bytes(32))
        return answer.SerializeToString()


@contextmanager
def capture() -> Iterator[Recording]:
    """Instruments this process, and sends its facts, and its children's, to a stand-in on loopback.

    FLIGHT_RECORDER_CONFIG and FLIGHT_RECORDER_INTENT apply as usual. Use one capture at a time.
    """
    recording = Recording()
    with ExitStack() as stack:
        variables = {
            PREFIX + "URL": stack.enter_context(_stand_in(recording)),
            PREFIX + "SPOOL": stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)),
            PREFIX + "INTENT_TIMEOUT": str(_TIMEOUT_SECONDS),
        }
        stack.enter_context(mock.patch.dict(os.environ, variables))
        forget_ambient_runs()
        stack.callback(use_configuration, use_configuration(None))
        if not instrumentor().is_instrumented_by_opentelemetry:
            stack.callback(forget_stop)
            stack.callback(_api.uninstrument)
        stack.callback(_close, recording)
        _api.instrument()
        yield recording


def _close(recording: Recording) -> None:
    recording.available, recording._is_open = True, False
    forget_ambient_runs()
    sender.flush(_TIMEOUT_SECONDS)


@contextmanager
def _stand_in(recording: Recording) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not recording.available:
                # So that an intent is refused at once, and not after _TIMEOUT_SECONDS.
                self.send_response(503)
                self.send_header("Retry-After", str(LONG_OUTAGE_SECONDS))
                return self.end_headers()
            is_event = self.path == EVENTS_PATH
            answer = (
                json.dumps({"id": "testing", "duplicate": False}).encode()
                if is_event
                else recording._receive(body)
            )
            self.send_response(201 if is_event else 200)
            self.send_header("Content-Type", "application/json" if is_event else PROTOBUF)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)
            return None

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        with own_work:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _entry(access: Access, record: Record) -> Entry:
    return Entry(
        path=access.path,
        repo=access.repo,
        sha256=f"sha256:{access.sha256.hex()}" if access.sha256 else "",
        ranges=tuple((part.start, part.end if part.HasField("end") else None) for part in access.ranges),
        origin=Origin.Name(access.origin).removeprefix("ORIGIN_").lower(),
        external=access.external,
        run=record.run,
    )
