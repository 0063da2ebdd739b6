"""Reads one HTTP answer with `http.client`, through a function that keeps the caller's deadline."""

import http.client
import io
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_ANSWER_BYTES = 16 << 20

Receive = Callable[[int], bytes]


class HttpResponse(NamedTuple):
    status: int
    content_type: str
    body: bytes
    retry_after: str = ""


def read_answer(receive: Receive) -> tuple[HttpResponse, bool]:
    """The answer, and whether its connection can be used again. Raises OSError or HTTPException."""
    source: Any = _Incoming(receive)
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

    def __init__(self, receive: Receive) -> None:
        self._receive = receive

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._receive(len(buffer))
        buffer[: len(data)] = data
        return len(data)
