"""Cuts a response's body into events, wherever the network happened to cut it."""

import base64
import codecs
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from flight_recorder_proto.model_apis.fields import field

_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n)){2}")
_EVENT_STARTS = (b"data:", b"event:", b"id:", b"retry:", b":", codecs.BOM_UTF8)
# AWS's event stream: the lengths of the frame and of its headers, and a checksum of those.
_AWS_PRELUDE = struct.Struct(">III")
_AWS_CHECKSUM_BYTES = 4


class Framer:
    """Takes server-sent events, JSON lines, AWS's event stream, and plain JSON, which is one event.

    Any other text is given back as it comes, so that a stream of bare words is not held up.
    """

    def __init__(self, content_type: str) -> None:
        self._is_aws = "amazon.eventstream" in content_type
        self._is_lines = "ndjson" in content_type
        self._buffer = bytearray()
        self._is_text = False

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, object]]:
        """Each event that is now whole: its bytes, and its JSON value or None."""
        self._buffer += chunk
        while length := self._next_length():
            frame = bytes(self._buffer[:length])
            del self._buffer[:length]
            yield frame, self._value(frame)

    def finish(self) -> tuple[bytes, object]:
        """What is left at the end of the body."""
        rest = bytes(self._buffer)
        self._buffer.clear()
        return rest, self._value(rest)

    def _next_length(self) -> int:
        buffer = self._buffer
        if self._is_aws:
            length: int = _AWS_PRELUDE.unpack_from(buffer)[0] if len(buffer) >= _AWS_PRELUDE.size else 0
            return length if length <= len(buffer) else 0
        if self._is_lines:
            return buffer.find(b"\n") + 1
        if not self._is_text and _is_json(buffer):
            # JSON lines, under any other label.
            line = buffer[: buffer.find(b"\n") + 1]
            return len(line) if line.rstrip().endswith(b"}") and self._value(bytes(line)) else 0
        start = _start_of(buffer)
        if not any(start.startswith(known) or known.startswith(start) for known in _EVENT_STARTS):
            self._is_text = True
            return buffer.find(b"\n") + 1 or len(buffer)
        end = _BLANK_LINE.search(buffer)
        return end.end() if end else 0

    def _value(self, frame: bytes) -> object:
        with suppress(ValueError, TypeError, RecursionError, struct.error):
            if self._is_aws:
                start = _AWS_PRELUDE.size + _AWS_PRELUDE.unpack_from(frame)[1]
                value = json.loads(frame[start:-_AWS_CHECKSUM_BYTES])
                # InvokeModel wraps the model's own events.
                return json.loads(base64.b64decode(inner)) if (inner := field(value, "bytes")) else value
            if _is_json(frame):
                return json.loads(frame)
            lines = frame.removeprefix(codecs.BOM_UTF8).splitlines()
            return json.loads(b"\n".join(line[5:] for line in lines if line.startswith(b"data:")))
        return None


def _is_json(body: bytes | bytearray) -> bool:
    """By its start, since servers label streams carelessly."""
    return _start_of(body).startswith((b"{", b"["))


def _start_of(body: bytes | bytearray) -> bytes:
    return bytes(body[:256]).removeprefix(codecs.BOM_UTF8).lstrip()
