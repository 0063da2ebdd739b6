"""A thread that serves agents' connections by itself: it reads, commits and answers, with no hand-over.

The application decides everything. A connection comes here only after the application has accepted its
headers, and stays only while it repeats them, its token holds and its facts are recorded. Any other request
is left unread, and the connection goes back to the event loop, where the application answers it.
"""

import logging
import queue
import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from flight_recorder_processor.access.authentication import Authenticator
from flight_recorder_processor.ingest.fact_queue import GROUP_BYTES, SMALL_BYTES, FactRequest
from flight_recorder_processor.ingest.intake import Intake
from flight_recorder_processor.server.fact_messages import MAX_HEAD_BYTES, Headers, format_answer, parse_whole

logger = logging.getLogger(__name__)

# Longer than the usual load balancer's, so that a sender never writes to a connection as we close it.
KEEP_ALIVE_SECONDS = 75
_SWEEP_SECONDS = 5


@dataclass(eq=False)
class KnownConnection:
    peer: socket.socket
    headers: Headers
    """Those that the application accepted, apart from the length."""
    answer_headers: Sequence[tuple[bytes, bytes]]
    give_back: Callable[[socket.socket], None]
    used_at: float = field(default_factory=time.monotonic)


class FactThread:
    def __init__(self, intake: Intake, authenticator: Authenticator) -> None:
        self._intake, self._authenticator = intake, authenticator
        self._most_bytes = min(SMALL_BYTES, intake.limits.request_bytes)
        self._arriving: queue.SimpleQueue[KnownConnection] = queue.SimpleQueue()
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._serve, name="fact-connections", daemon=True)
        self._is_closing = False

    def would_serve(self, headers: Headers, body: bytes) -> bool:
        return not self._is_closing and self._request_of(headers, body) is not None

    def adopt(self, connection: KnownConnection) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._arriving.put(connection)
        self._ring()

    def close(self) -> None:
        """It answers what it is committing. Senders of anything later try again."""
        self._is_closing = True
        self._ring()
        if self._thread.is_alive():
            self._thread.join()
        self._take_arrivals()
        for connection in self._connections():
            self._drop(connection)
        for each in (self._selector, self._bell, self._ringer):
            each.close()

    def _ring(self) -> None:
        with suppress(BlockingIOError):
            self._ringer.send(b".")

    def _serve(self) -> None:
        swept_at = time.monotonic()
        while not self._is_closing:
            ready = [key.data for key, _ in self._selector.select(_SWEEP_SECONDS)]
            if None in ready:
                ready.remove(None)
                self._bell.recv(4096)
                self._take_arrivals()
            try:
                while ready:
                    self._commit(self._take_group(ready))
            except Exception:
                logger.exception(
                    "The facts thread failed, and closes its connections. Senders will try again."
                )
                for connection in self._connections():
                    self._drop(connection)
            if (now := time.monotonic()) - swept_at > _SWEEP_SECONDS:
                swept_at = now
                for connection in self._connections():
                    if now - connection.used_at > KEEP_ALIVE_SECONDS:
                        self._drop(connection)

    def _take_arrivals(self) -> None:
        while not self._arriving.empty():
            connection = self._arriving.get()
            self._selector.register(connection.peer, selectors.EVENT_READ, connection)

    def _take_group(self, ready: list[KnownConnection]) -> list[tuple[KnownConnection, FactRequest, int]]:
        """The requests for one commit, which are still unread, each with its whole length."""
        group, size = [], 0
        while ready and size < GROUP_BYTES:
            connection, data = ready.pop(), b""
            with suppress(OSError):
                data = connection.peer.recv(MAX_HEAD_BYTES + SMALL_BYTES, socket.MSG_PEEK)
            whole = parse_whole(data)
            if whole and whole[0] == connection.headers and (request := self._request_of(*whole)):
                group.append((connection, request, len(data)))
                size += len(data)
            elif data:
                self._give_back(connection)
            else:
                self._drop(connection)
        return group

    def _request_of(self, headers: Headers, body: bytes) -> FactRequest | None:
        if len(body) > self._most_bytes or b"content-encoding" in headers:
            return None
        arrived = time.perf_counter()
        caller = self._authenticator.recheck_sender(headers.get(b"authorization"))
        return FactRequest(caller, body, arrived) if caller else None

    def _commit(self, group: list[tuple[KnownConnection, FactRequest, int]]) -> None:
        answers = self._intake.accept_together([request for _, request, _ in group])
        for (connection, _, length), answer in zip(group, answers, strict=True):
            if isinstance(answer, Exception):
                # The application meets the same fault and says so. Whatever was stored is a duplicate.
                self._give_back(connection)
                continue
            data, is_done = format_answer(200, connection.answer_headers, answer.SerializeToString()), False
            with suppress(OSError):
                is_done = len(connection.peer.recv(length)) == length and connection.peer.send(data) == len(
                    data
                )
            connection.used_at = time.monotonic()
            if not is_done:  # it has gone, or does not read its answers
                self._drop(connection)

    def _connections(self) -> list[KnownConnection]:
        return [key.data for key in self._selector.get_map().values() if key.data]

    def _give_back(self, connection: KnownConnection) -> None:
        self._selector.unregister(connection.peer)
        connection.give_back(connection.peer)

    def _drop(self, connection: KnownConnection) -> None:
        self._selector.unregister(connection.peer)
        connection.peer.close()
