"""Splits a file of OTLP into its requests, telling its form by content. It holds one request at a time."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.ingest.otlp.compression import (
    DAMAGED,
    GZIP_MAGIC,
    ZSTD_MAGIC,
    decompress,
    decompressing,
    read_up_to,
)

NOT_UNDERSTOOD = (
    "This is not OTLP (protobuf, JSON or JSON Lines), JSON from Jaeger or Tempo, or the output of "
    "Python's console exporter, plain or compressed with gzip or zstd."
)

_HEAD_BYTES = 512
_LENGTH_BYTES = 4
_MAX_VARINT_BYTES = 10
# Field 1 of a request, which is all that a request has. It is also a line feed.
_RESOURCE_TAG = b"\n"
# Not ESC, which colours a program's output.
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_RESOURCES = "resource_?(?:spans|logs|metrics)|batches"
# OTLP or Tempo, Jaeger, and a console exporter's span.
_REQUEST_START = re.compile(
    rf'\s*\{{\s*(?:"(?:{_RESOURCES})"|"data":\s*\[|"name":\s*{_STRING.pattern},\s*"context":)', re.IGNORECASE
)
# Where `cat` joined two files that do not end in a line break. No JSON document can hold these forms.
_SEAM = re.compile(r'(\})[ \t\ufeff]*+(?=\{\s*(?:"\w+"\s*:|$))')
_RESOURCES_OPEN = re.compile(rf'\s*(?:\{{\s*)?("(?:{_RESOURCES}|data)")\s*:\s*\[', re.IGNORECASE)
_JSON_START = re.compile(r'\s*(?:\[\s*)?(?:\{\s*(?:"|$)|$)')
_CONSOLE_FIRST_KEYS = ('    "name":', '    "body":')
_CONSOLE_ID = re.compile(rb'"(?:trace|span)_id":\s*"0x')
# Inside a request, and inside its list of resources.
_RESOURCE_DEPTH = 2


class Document(NamedTuple):
    data: bytes
    is_json: bool
    line: int | None = None
    """Where it starts, in a text file."""
    number: int | None = None
    """Which message it is, in a binary file."""
    problem: str = ""
    """Why it could not be read; `data` is then empty."""

    @property
    def is_from_console(self) -> bool:
        return self.is_json and _CONSOLE_ID.search(self.data) is not None

    @property
    def may_be_other_output(self) -> bool:
        """Whether it could be a line that a program printed between the spans of its console exporter."""
        if self.line is None or self.problem or b"\n" in self.data or self.is_from_console:
            return False
        is_cut_short = self.data.startswith(b'{"') and not self.data.endswith(b"}")
        return not is_cut_short and not _REQUEST_START.match(self.data[:_HEAD_BYTES].decode(errors="replace"))


def read_documents(file: io.BufferedReader, limit: int) -> Iterator[Document]:
    """A fault that ends the file early is the last document's `problem`."""
    encoding = _compression(file.peek(_LENGTH_BYTES))
    try:
        yield from _read_plain(decompressing(file, encoding) if encoding else file, limit)
    except DAMAGED:
        yield Document(b"", False, problem=f"The {encoding} data is damaged or cut short.")


def _compression(head: bytes) -> str:
    return "gzip" if head.startswith(GZIP_MAGIC) else "zstd" if head.startswith(ZSTD_MAGIC) else ""


def _read_plain(file: io.BufferedReader, limit: int) -> Iterator[Document]:
    head = file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    encoding = json.detect_encoding(head)
    first_message = head[_LENGTH_BYTES:]
    text_start = head.decode(encoding, "replace").lstrip()[:1]
    if head.startswith(_RESOURCE_TAG) and encoding == "utf-8" and _CONTROL_BYTE.search(head):
        return _read_protobuf(file, limit)
    is_framed = head[:1] < b"\x08" and (
        first_message.startswith((_RESOURCE_TAG, b"{")) or _compression(first_message)
    )
    if is_framed:
        return _read_framed(file, limit)
    if text_start in ("{", "[", "") or encoding != "utf-8" or not _CONTROL_BYTE.search(head):
        return _read_json(file, encoding, limit)
    return iter([Document(b"", False, problem=NOT_UNDERSTOOD)])


def _over(limit: int) -> str:
    return (
        f"One request is over {limit:,} bytes. Split it into several, "
        "or raise limits.request_bytes in a --config file."
    )


def _read_protobuf(file: io.BufferedReader, limit: int) -> Iterator[Document]:
    """One request, or several joined. Each of its resources is a request in itself."""
    number = 0
    while header := file.read(1):
        number += 1
        size = shift = 0
        while (byte := file.read(1)) and len(header) <= _MAX_VARINT_BYTES:
            header += byte
            size, shift = size | (byte[0] & 0x7F) << shift, shift + 7
            if byte[0] < 0x80:
                break
        is_resource = header.startswith(_RESOURCE_TAG) and byte != b""
        data = read_up_to(file, min(size, limit + 1)) if is_resource else b""
        if len(data) > limit or not is_resource or len(data) < size:
            problem = (
                _over(limit) if len(data) > limit else "The protobuf is damaged or cut short from here on."
            )
            yield Document(b"", False, number=number, problem=problem)
            return
        yield Document(header + data, False, number=number)


def _read_framed(file: io.BufferedReader, limit: int) -> Iterator[Document]:
    """The Collector's file exporter: each request, perhaps compressed, after its length."""
    number = 0
    while header := file.read(_LENGTH_BYTES):
        number += 1
        size = int.from_bytes(header, "big")
        data = read_up_to(file, min(size, limit + 1))
        if len(data) > limit or len(data) < size or len(header) < _LENGTH_BYTES:
            problem = _over(limit) if len(data) > limit else "The file ends in the middle of this message."
            yield Document(b"", False, number=number, problem=problem)
            return
        try:
            data = decompress(data, _compression(data), limit)
        except BadInput as error:
            yield Document(b"", False, number=number, problem=str(error))
        else:
            yield Document(data, data.startswith(b"{"), number=number)


def _read_json(file: IO[bytes], encoding: str, limit: int) -> Iterator[Document]:
    text = io.TextIOWrapper(file, encoding, "replace")
    splitter = _JsonSplitter(limit)
    for number, line in enumerate(_lines(text, limit), 1):
        for part in _unjoined(line) if len(line) <= limit else [line]:
            yield from splitter.add(number, part)
    yield from splitter.finish()


class _JsonSplitter:
    """One document a line, or each over many lines. A broken line does not swallow those after it.

    Pretty-printed JSON is taken apart where that loses nothing: an array into its requests, and a request
    into its resources.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lines: list[str] = []
        self._first = self._size = self._depth = 0
        self._array_line = 0
        self._resources_key = ""

    def add(self, number: int, line: str) -> Iterator[Document]:
        is_request = _REQUEST_START.match(line) is not None
        if self._lines and is_request and not self._lines[0].lstrip().startswith("["):
            yield self._take()
        elif self._has_run_into_console_item(line):
            opening = self._lines.pop()
            yield self._take()
            self._lines, self._first, self._depth = [opening], number - 1, 1
        if not self._lines:
            if line.strip() == ("]" if self._array_line else "["):
                self._array_line = 0 if self._array_line else number
                return
            if not line.strip():
                return
            self._first, self._depth, self._resources_key = number, 0, ""
        if self._size <= self._limit:
            self._lines.append(line)
        self._size += len(line)
        # Counting brackets is slow. A request on one line needs none, nor does a line that is not JSON.
        is_whole = number == self._first and (
            (is_request and line.rstrip().endswith("}")) or not _JSON_START.match(line)
        )
        if not is_whole:
            bare = _STRING.sub("", line)
            self._depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        if self._depth <= 0:
            yield self._take()
        elif self._depth < _RESOURCE_DEPTH:
            self._resources_key = ""
        elif self._depth == _RESOURCE_DEPTH:
            yield from self._between_resources(number, line.rstrip())

    def finish(self) -> Iterator[Document]:
        if self._lines:
            yield self._take()
        elif self._array_line:
            problem = "The array that opens here never closes: the file is cut short."
            yield Document(b"", True, self._array_line, problem=problem)

    def _has_run_into_console_item(self, line: str) -> bool:
        """Whether this is the second line of one, and what came before it was never closed."""
        if len(self._lines) < 2 or self._lines[-1] != "{\n" or not line.startswith(_CONSOLE_FIRST_KEYS):
            return False
        return not _REQUEST_START.match("".join(self._lines[:2]))

    def _between_resources(self, number: int, line: str) -> Iterator[Document]:
        if opening := _RESOURCES_OPEN.fullmatch(line):
            self._resources_key = opening[1]
        elif self._resources_key and line.endswith("},"):
            yield self._take("]}")
            self._lines, self._first = [f"{{{self._resources_key}:["], number + 1

    def _take(self, closing: str = "") -> Document:
        lines, size, self._lines, self._size = self._lines, self._size, [], 0
        if size > self._limit:
            return Document(b"", True, self._first, problem=_over(self._limit))
        text = "".join(lines).rstrip().removesuffix("," if closing or self._array_line else "") + closing
        return Document(text.encode(), True, self._first)


def _unjoined(line: str) -> Iterator[str]:
    start = 0
    for seam in _SEAM.finditer(line):
        yield line[start : seam.end(1)]
        start = seam.end()
    yield line[start:]


def _lines(text: IO[str], limit: int) -> Iterator[str]:
    """A line over the limit is cut just past it. Joined files have a byte-order mark in mid-text."""
    while line := text.readline(limit + 1):
        rest = line
        while len(rest) > limit and not rest.endswith("\n"):
            rest = text.readline(limit + 1)
        yield line.removeprefix("\ufeff")
