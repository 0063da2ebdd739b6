"""Whether a file that a process opened reached the model: its name or its text is in the call's result."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property

from flight_recorder_client.resources.descriptors import descriptor_of
from flight_recorder_client.resources.file_hashes import status_of

MAX_RESULT_BYTES = 4 << 20
MAX_FILE_BYTES = 1 << 20
# A shorter line could be any file's, so it counts only with all the rest of its file.
MIN_LINE_BYTES = 12
_MAX_DEPTH = 5
# It is quicker to search a file for each of so many lines than to split it into its own.
_FEW_LINES = 10

_NAME = re.compile(rb"[^\s:;,'\"`()\[\]<>=|]+")
# What `cat -n`, `grep -n`, `grep -r` and a diff put before a line.
_LINE_PREFIX = re.compile(rb"\s*(?:[^\s:]+:)?\d+[:\t-]|[^\s:]+:|[+<>-]")


class ShownText:
    """The text in a call's result. It is kept in memory only, until the call has ended."""

    def __init__(self, result: object) -> None:
        self._result = result

    def has_name(self, path: str) -> bool:
        """By its whole path, or by any ending of it."""
        encoded = os.fsencode(path)
        name = os.path.basename(encoded)
        if not _NAME.fullmatch(name):
            return name in self._text
        if name not in self._last_names:
            return False
        parts = encoded.split(b"/")
        return any(b"/".join(parts[start:]) in self._names for start in range(len(parts)))

    def has_text(self, path: str, *, is_secret: bool = False) -> bool:
        if not self._lines:
            return False
        start = _start_of(path)
        if len(self._lines) <= _FEW_LINES and not (is_secret or any(map(start.__contains__, self._lines))):
            return False
        lines = set(map(bytes.strip, start.splitlines())) - {b""}
        common = lines & self._lines
        if common and (common == lines or max(map(len, common)) >= MIN_LINE_BYTES):
            return True
        values = (line.split(b"=", 1)[-1].strip(b"\"' ") for line in lines)
        return is_secret and any(len(value) >= MIN_LINE_BYTES and value in self._text for value in values)

    @cached_property
    def _text(self) -> bytes:
        return b"\n".join(_texts_in(self._result, _MAX_DEPTH))[:MAX_RESULT_BYTES]

    @cached_property
    def _names(self) -> set[bytes]:
        return {name.rstrip(b".").removeprefix(b"./") for name in _NAME.findall(self._text)}

    @cached_property
    def _last_names(self) -> set[bytes]:
        return {name.rpartition(b"/")[2] for name in self._names}

    @cached_property
    def _lines(self) -> set[bytes]:
        lines = set(self._text.splitlines())
        lines |= {line[found.end() :] for line in lines if (found := _LINE_PREFIX.match(line))}
        return set(map(bytes.strip, lines)) - {b""}


def _texts_in(value: object, depth: int) -> Iterator[bytes]:
    if isinstance(value, str):
        yield value.encode(errors="replace")
    elif isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif depth:
        if not isinstance(value, Mapping | list | tuple):
            value = getattr(value, "__dict__", {})
        for part in list(value.values() if isinstance(value, Mapping) else value):
            yield from _texts_in(part, depth - 1)


def _start_of(path: str) -> bytes:
    status = status_of(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return b""
    try:
        with descriptor_of(path, status) as descriptor:
            return os.pread(descriptor, min(status.st_size, MAX_FILE_BYTES), 0)
    except OSError:
        return b""
