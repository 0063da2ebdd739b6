"""Reads one HTTP answer, through a function that keeps the caller's deadline.

Parsing headers with `http.client` is a fifth of what an intent costs the agent, so the recorder's own form of
success is recognised directly if it comes whole. All else is left to `http.client`.
"""

import http.client
import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_ANSWER_BYTES = 16 << 20

_FIRST_READ_BYTES = 8192
_OWN_SUCCESS = re.compile(
    rb"HTTP/1\.1 200 OK\r\ncontent-length: (\d{1,4})\r\ncontent-type: ([!-~]+)\r\n"
    rb"x-content-type-options: nosniff\r\n\r\n"
)

Receive = Callable[[int], bytes]


class HttpResponse(NamedTuple):
    status: int
    content_type: str
    body: bytes
    retry_after: str = ""


def read_answer(receive: Receive) -> tuple[HttpResponse, bool]:
    """The answer, and whether its connection can be used again. Raises OSError or HTTPException."""
    received = receive(_FIRST_READ_BYTES)
    if (head := _OWN_SUCCESS.match(received)) and len(received) == head.end() + int(head[1]):
        return HttpResponse(200, head[2].decode(), received[head.end() :]), True
    source: Any = _Incoming(received, receive)
    with http.client.HTTPResponse(source) as response:
        response.begin()
        body = response.read(MAX_ANSWER_BYTES)
        if response.length and len(body) < MAX_ANSWER_BYTES:  # the recorder died while it answered
            raise http.client.IncompleteRead(body)
        content_type, retry_after = (response.getheader(name, "") for name in ("Content-Type", "Retry-After"))
        answer = HttpResponse(response.status, content_type, body, retry_after)
        return answer, response.isclosed() and not response.will_close


class _Incoming(io.RawIOBase):
    """The part of a socket that `HTTPResponse` uses."""

    def __init__(self, received: bytes, receive: Receive) -> None:
        self._received = io.BytesIO(received)
        self._receive = receive

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._received.read(len(buffer)) or self._receive(len(buffer))
        buffer[: len(data)] = data
        return len(data)
