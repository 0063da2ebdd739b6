"""A short cut past uvicorn's parser, for a facts request that arrives whole and plain, as an agent's does.

Parsing and answering with h11 is a third of the time that an intent takes. The request still goes to the same
application over the same transport, so access rules, limits and TLS are the same. Any other goes to h11.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Any

from starlette.types import Message
from uvicorn.protocols.http.h11_impl import H11Protocol

from flight_recorder_processor.web.routes.otlp import FACTS_PATH

_HEAD = re.compile(rb"POST %b HTTP/1\.1\r\n((?:[A-Za-z-]+: [ -~]+\r\n)+)\r\n" % FACTS_PATH.encode())
_MAX_HEAD_BYTES = 4096
# These change how a request is framed or answered.
_NOT_PLAIN = frozenset({b"transfer-encoding", b"expect", b"upgrade"})

_Headers = list[tuple[bytes, bytes]]


def parse_whole(data: bytes) -> tuple[_Headers, bytes] | None:
    """The headers and the body, if `data` is exactly one facts request that can be read in only one way."""
    if not (head := _HEAD.match(data, 0, _MAX_HEAD_BYTES)):
        return None
    lines = [line.partition(b":") for line in head[1].splitlines()]
    headers, body = {name.lower(): value.strip() for name, _, value in lines}, data[head.end() :]
    is_plain = (
        len(headers) == len(lines)
        and b"host" in headers
        and headers.get(b"content-length") == b"%d" % len(body)
        and headers.get(b"connection", b"keep-alive") == b"keep-alive"
        and _NOT_PLAIN.isdisjoint(headers)
    )
    return (list(headers.items()), body) if is_plain else None


class _Exchange:
    """One request and its answer, with the attributes that uvicorn uses of its own."""

    def __init__(self, body: bytes) -> None:
        self.response_started = self.response_complete = self.disconnected = False
        self.keep_alive = True
        self.message_event = asyncio.Event()
        self._body = body
        self._start: Message = {}
        self._answer = b""

    async def receive(self) -> Message:
        return {"type": "http.request", "body": self._body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = message
        else:
            self._answer += message.get("body", b"")

    def answer(self) -> bytes:
        status = HTTPStatus(self._start["status"])
        head = b"".join([b"%b: %b\r\n" % header for header in self._start["headers"]])
        closing = b"" if self.keep_alive else b"connection: close\r\n"
        return b"HTTP/1.1 %d %b\r\n%b%b\r\n%b" % (status, status.phrase.encode(), head, closing, self._answer)


class ShortCutProtocol(H11Protocol):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._between_requests = self.conn.their_state
        self._held_back: bytes | None = None
        """While the short cut is answering, what has come since."""

    def data_received(self, data: bytes) -> None:
        if self._held_back is not None:
            self._held_back += data
            self.flow.pause_reading()
        elif self._is_idle() and (request := parse_whole(data)):
            self._unset_keepalive_if_required()
            exchange: Any = _Exchange(request[1])
            self.cycle, self._held_back = exchange, b""
            task = self.loop.create_task(self._answer(request[0], exchange))
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)
        else:
            super().data_received(data)

    def _is_idle(self) -> bool:
        """h11 also holds back a sender that does not read its answers."""
        is_between = self.conn.their_state is self._between_requests and not self.conn.trailing_data[0]
        return is_between and not self.flow.write_paused

    async def _answer(self, headers: _Headers, exchange: _Exchange) -> None:
        scope = {
            "type": "http",
            "http_version": "1.1",
            "method": "POST",
            "scheme": self.scheme,
            "path": FACTS_PATH,
            "query_string": b"",
            "headers": headers,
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
        held_back, self._held_back = self._held_back, None
        if held_back and not self.transport.is_closing():
            self.flow.resume_reading()
            self.data_received(held_back)
