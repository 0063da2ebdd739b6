"""Reads one HTTP answer.

`http.client` takes a tenth of an intent's wait to parse headers, so the recorder's own form of success is
recognised directly. Anything else, such as an error or a proxy's answer, is left to it.
"""

import http.client
import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

MAX_ANSWER_BYTES = 16 << 20

_FIRST_READ_BYTES = 8192
_OWN_SUCCESS = re.compile(
    rb"HTTP/1\.1 200 OK\r\n(?:date: [ -~]*\r\n)?content-length: (\d{1,3})\r\ncontent-type: ([!-~]+)\r\n"
    rb"x-content-type-options: nosniff\r\n\r\n"
)

Receive = Callable[[int], bytes]


class HttpResponse(NamedTuple):
    status: int
    content_type: str
    body: bytes


def read_answer(receive: Receive) -> tuple[HttpResponse, bool]:
    """The answer, and whether its connection can be used again. Raises OSError or HTTPException."""
    received = receive(_FIRST_READ_BYTES)
    if head := _OWN_SUCCESS.match(received):
        end = head.end() + int(head[1])
        if len(received) < end:
            received += receive(end - len(received))
        if len(received) == end:
            return HttpResponse(200, head[2].decode(), received[head.end() :]), True
    source: Any = _Incoming(received, receive)
    with http.client.HTTPResponse(source) as response:
        response.begin()
        body = response.read(MAX_ANSWER_BYTES)
        if response.length and len(body) < MAX_ANSWER_BYTES:  # the recorder died while it answered
            raise http.client.IncompleteRead(body)
        answer = HttpResponse(response.status, response.getheader("Content-Type", ""), body)
        return answer, response.isclosed() and not response.will_close


class _Incoming(io.RawIOBase):
    """What has been received, and then the rest."""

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
