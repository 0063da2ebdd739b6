"""Splits a file of OTLP into its requests, telling its form by content. It holds one request at a time."""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from flight_recorder_processor.errors import BadInput
from flight_recorder_processor.ingest.compression import (
    DAMAGED,
    GZIP_MAGIC,
    ZSTD_MAGIC,
    decompress,
    decompressing,
    read_up_to,
)
from flight_recorder_proto.text_files import detect_encoding

_HEAD_BYTES = 512
_LENGTH_BYTES = 4
_MAX_VARINT_BYTES = 10
# Field 1 of a request, which is all that a request has. It is also a line feed.
_RESOURCE_TAG = b"\n"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_REQUEST_START = re.compile(r'\s*\{\s*"resource_?(?:spans|logs|metrics)"', re.IGNORECASE)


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
    encoding = detect_encoding(head)
    first_message = head[_LENGTH_BYTES:]
    text_start = head.decode(encoding, "replace").lstrip()[:1]
    if head.startswith(_RESOURCE_TAG) and encoding == "utf-8-sig" and _CONTROL_BYTE.search(head):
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
    return f"One request is over {limit:,} bytes. Split it, or raise limits.request_bytes."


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
    """One document a line, or each over many lines. A broken line does not swallow those after it."""
    text = io.TextIOWrapper(file, encoding, "surrogateescape" if encoding == "utf-8-sig" else "replace")
    lines: list[str] = []
    first = size = depth = 0

    def document() -> Document:
        if size > limit:
            return Document(b"", True, first, problem=_over(limit))
        return Document("".join(lines).rstrip().encode("utf-8", "surrogateescape"), True, first)

    for number, line in enumerate(_lines(text, limit), 1):
        is_request = _REQUEST_START.match(line) is not None
        if size and is_request and not lines[0].lstrip().startswith("["):
            yield document()
            size = 0
        if not size:
            if not line.strip():
                continue
            lines, first, depth = [], number, 0
        if size <= limit:
            lines.append(line)
        size += len(line)
        # Counting brackets is slow, and a request that begins and ends on one line needs none.
        if not (number == first and is_request and line.rstrip().endswith("}")):
            bare = _STRING.sub("", line)
            depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        if depth <= 0:
            yield document()
            size = 0
    if size:
        yield document()


def _lines(text: IO[str], limit: int) -> Iterator[str]:
    """A line over the limit is cut just past it. Joined files have a byte-order mark in mid-text."""
    while line := text.readline(limit + 1):
        rest = line
        while len(rest) > limit and not rest.endswith("\n"):
            rest = text.readline(limit + 1)
        yield line.removeprefix("\ufeff")
