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

_HEAD_BYTES = 512
_LENGTH_BYTES = 4
_MAX_VARINT_BYTES = 10
# Field 1 of a request, which is all that a request has. It is also a line feed.
_RESOURCE_TAG = b"\n"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_REQUEST_START = re.compile(r'\s*\{\s*"resource_?(?:spans|logs|metrics)"', re.IGNORECASE)
# Where `cat` joined two files that do not end in a line break. No JSON document can hold either form.
_SEAM = re.compile(rf"(\}})[ \t\ufeff]*+(?={_REQUEST_START.pattern}|\{{\s*$)", re.IGNORECASE)
_RESOURCES_OPEN = re.compile(r'\s*(?:\{\s*)?("resource_?(?:spans|logs|metrics)")\s*:\s*\[', re.IGNORECASE)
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
    if text_start in ("{", "[", "") or (b"{" in head and not _CONTROL_BYTE.search(head)):
        return _read_json(file, encoding, limit)
    problem = "This is not OTLP in protobuf, JSON or JSON Lines, plain or compressed with gzip or zstd."
    return iter([Document(b"", False, problem=problem)])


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
        # Counting brackets is slow, and a request that begins and ends on one line needs none.
        if not (number == self._first and is_request and line.rstrip().endswith("}")):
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
