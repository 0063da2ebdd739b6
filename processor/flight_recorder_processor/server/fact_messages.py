"""The bytes of a facts request that arrives whole and plain, as an agent's does, and of its answer."""

import re
from collections.abc import Iterable
from http.client import responses

from flight_recorder_processor.web.routes.otlp import FACTS_PATH

MAX_HEAD_BYTES = 4096

_HEAD = re.compile(rb"POST %b HTTP/1\.1\r\n((?:[A-Za-z-]+: [ -~]+\r\n)+)\r\n" % FACTS_PATH.encode())
# These change how a request is framed or answered.
_NOT_PLAIN = frozenset({b"transfer-encoding", b"expect", b"upgrade"})

Headers = dict[bytes, bytes]


def parse_whole(data: bytes) -> tuple[Headers, bytes] | None:
    """If `data` is one request that can be read in only one way: its headers but the length, and its body."""
    if not (head := _HEAD.match(data, 0, MAX_HEAD_BYTES)):
        return None
    lines = [line.partition(b":") for line in head[1].splitlines()]
    headers, body = {name.lower(): value.strip() for name, _, value in lines}, data[head.end() :]
    is_plain = (
        len(headers) == len(lines)
        and b"host" in headers
        and headers.pop(b"content-length", None) == b"%d" % len(body)
        and headers.get(b"connection", b"keep-alive") == b"keep-alive"
        and _NOT_PLAIN.isdisjoint(headers)
    )
    return (headers, body) if is_plain else None


def format_answer(status: int, headers: Iterable[tuple[bytes, bytes]], body: bytes) -> bytes:
    head = b"".join([b"%b: %b\r\n" % header for header in headers if header[0] != b"content-length"])
    line = b"HTTP/1.1 %d %b" % (status, responses[status].encode())
    return b"%b\r\ncontent-length: %d\r\n%b\r\n%b" % (line, len(body), head, body)
