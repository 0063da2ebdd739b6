"""A short cut past uvicorn's parser, for a facts request that arrives whole and plain.

It goes to the same application over the same transport, so access rules, limits and TLS are the same.
Any other request goes to h11. A connection without TLS that repeats itself moves to the facts thread.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from starlette.types import Message
from uvicorn.protocols.http.h11_impl import H11Protocol

from flight_recorder_processor.server.fact_messages import Headers, format_answer, parse_whole
from flight_recorder_processor.server.fact_thread import FactThread, KnownConnection
from flight_recorder_processor.web.routes.otlp import FACTS_PATH


class _Exchange:
    """One request and its answer, with the attributes that uvicorn uses of its own."""

    def __init__(self, headers: Headers, body: bytes) -> None:
        self.response_started = self.response_complete = self.disconnected = False
        self.keep_alive = True
        self.message_event = asyncio.Event()
        self.headers, self.body = headers, body
        self.status = 0
        self.answer_headers: list[tuple[bytes, bytes]] = []
        self._answer = b""

    async def receive(self) -> Message:
        return {"type": "http.request", "body": self.body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.answer_headers = message["status"], message["headers"]
        else:
            self._answer += message.get("body", b"")

    def answer(self) -> bytes:
        closing = [] if self.keep_alive else [(b"connection", b"close")]
        return format_answer(self.status, [*self.answer_headers, *closing], self._answer)


class ShortCutProtocol(H11Protocol):
    def __init__(self, fact_thread: FactThread, **options: Any) -> None:
        super().__init__(**options)
        self._fact_thread = fact_thread
        self._another = partial(ShortCutProtocol, fact_thread, **options)
        self._between_requests = self.conn.their_state
        self._accepted: Headers | None = None
        self._held_back: bytes | None = None
        """While the short cut is answering, what has come since."""

    def data_received(self, data: bytes) -> None:
        if self._held_back is not None:
            self._held_back += data
            self.flow.pause_reading()
        elif self._is_idle() and (request := parse_whole(data)):
            self._unset_keepalive_if_required()
            exchange: Any = _Exchange(*request)
            self.cycle, self._held_back = exchange, b""
            task = self.loop.create_task(self._answer(exchange))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)
        else:
            self._accepted = None
            super().data_received(data)

    def _is_idle(self) -> bool:
        """h11 also holds back a sender that does not read its answers."""
        is_between = self.conn.their_state is self._between_requests and not self.conn.trailing_data[0]
        return is_between and not self.flow.write_paused

    async def _answer(self, exchange: _Exchange) -> None:
        scope = {
            "type": "http",
            "http_version": "1.1",
            "method": "POST",
            "scheme": self.scheme,
            "path": FACTS_PATH,
            "query_string": b"",
            "headers": [*exchange.headers.items()],
            "client": self.client,
            "server": self.server,
        }
        try:
            await self.app(scope, exchange.receive, exchange.send)
            if not self.transport.is_closing():
                self.transport.write(exchange.answer())
            exchange.response_complete = True
        finally:
            if not (exchange.response_complete and exchange.keep_alive):
                self.transport.close()
        if self.transport.is_closing():
            return
        held_back, self._held_back = self._held_back, None
        earlier, self._accepted = self._accepted, exchange.headers if exchange.status == 200 else None
        if held_back:
            self.flow.resume_reading()
            self.data_received(held_back)
        elif earlier and earlier == self._accepted:
            self._move_to_thread(exchange)

    def _move_to_thread(self, accepted: _Exchange) -> None:
        is_movable = self.scheme == "http" and not self.transport.get_write_buffer_size()
        if is_movable and self._fact_thread.would_serve(accepted.headers, accepted.body):
            with suppress(OSError):  # out of descriptors
                own = self.transport.get_extra_info("socket").dup()
                self.transport.abort()
                give_back = partial(_return_to_loop, self.loop, self._another)
                self._fact_thread.adopt(
                    KnownConnection(own, accepted.headers, accepted.answer_headers, give_back)
                )


def _return_to_loop(
    loop: asyncio.AbstractEventLoop, protocol: Callable[[], asyncio.Protocol], connection: socket.socket
) -> None:
    accepting = loop.connect_accepted_socket(protocol, connection)
    try:
        asyncio.run_coroutine_threadsafe(accepting, loop)
    except RuntimeError:  # the server has stopped
        accepting.close()
        connection.close()
