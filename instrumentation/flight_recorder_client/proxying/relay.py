"""The server's process, and the lines that pass between it and the client. Each goes on byte for byte."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from flight_recorder_client.base.harmless import own_work
from flight_recorder_client.proxying.connection import Connection
from flight_recorder_client.runs.sender import sender

# A child of the server may keep its output open after it has gone.
_DRAIN_SECONDS = 2.0


class Relay:
    def __init__(self, command: list[str], name: str) -> None:
        """Raises OSError if the server cannot be started."""
        with own_work:
            self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._connection = Connection(command, name)
        self._to_client = threading.Lock()
        self._silent_since = time.monotonic()
        """Infinite while an answer is being passed on."""

    def run(self) -> int:
        """Returns the server's exit code, as a shell gives it, once every fact is sent or spooled."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._server.send_signal(number))
        answers = threading.Thread(target=self._pass_answers, daemon=True)
        answers.start()
        threading.Thread(target=self._pass_requests, daemon=True).start()
        code = self._server.wait()
        self._silent_since = max(self._silent_since, time.monotonic())
        while answers.is_alive() and time.monotonic() - self._silent_since < _DRAIN_SECONDS:
            answers.join(_DRAIN_SECONDS)
        with self._to_client:
            self._connection.close()
        sender.finish()
        return code if code >= 0 else 128 - code

    def _pass_requests(self) -> None:
        """In order, so a cancellation cannot overtake the call that waits for its receipt."""
        assert self._server.stdin
        with suppress(OSError), self._server.stdin as server:
            for line in _lines(sys.stdin.fileno()):
                onward, refusal = self._connection.from_client(line)
                self._answer(refusal)
                _write(server.fileno(), onward)

    def _pass_answers(self) -> None:
        assert self._server.stdout
        for line in _lines(self._server.stdout.fileno()):
            self._silent_since = math.inf
            # First, so that whatever the client does next comes after this read in the record.
            self._connection.from_server(line)
            self._answer(line)
            self._silent_since = time.monotonic()

    def _answer(self, line: bytes) -> None:
        if line:
            # With the client gone, the server's answers are still the outcomes of its calls.
            with self._to_client, suppress(OSError):
                _write(sys.stdout.fileno(), line)


def _lines(descriptor: int) -> Iterator[bytes]:
    # Not sys.stdin's own buffer, whose lock a blocked thread would hold as the interpreter exits.
    with open(descriptor, "rb", closefd=False) as stream:
        yield from stream


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
