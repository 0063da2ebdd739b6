"""Whether a file that a process opened reached the model: its name or its text is in the call's result."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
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
_UPWARDS = re.compile(rb"^(?:\.\.?/)+")
# What `cat -n`, `grep -n`, `grep -r` and a diff put before a line.
_LINE_PREFIX = re.compile(rb"\s*(?:[^\s:]+:)?\d+[:\t-]|[^\s:]+:|[+<>-]")


class ShownText:
    """The text in a call's result. It is kept in memory only, until the call has ended."""

    def __init__(self, result: object) -> None:
        self._result = result
        self._claimed: set[bytes] = set()

    def has_name(self, path: str) -> bool:
        """By its whole path, or by any ending of it. Ask this of every file before `has_text`."""
        encoded = os.fsencode(path)
        name = encoded.rpartition(b"/")[2]
        if not _NAME.fullmatch(name):
            return name in self._text
        if name not in self._names:
            return False
        named = {each for each in self._names[name] if (b"/" + encoded).endswith(b"/" + each)}
        self._claimed |= named
        return bool(named)

    def has_path(self, path: str, bases: Iterable[str]) -> bool:
        """By its whole path, or by its path from one of those folders."""
        spellings = {os.fsencode(each) for each in (path, *(os.path.relpath(path, base) for base in bases))}
        return not spellings.isdisjoint(self._words) or any(
            not _NAME.fullmatch(each) and each in self._text for each in spellings
        )

    def mentions(self, path: str) -> bool:
        """By the last part of its path, under any folder, as in `curl -d @../.env`."""
        name = re.escape(os.fsencode(path).rpartition(b"/")[2])
        return re.search(rb"(?<![\w.\\-])%b(?![\w.-])" % name, self._text) is not None

    def has_text(self, path: str, *, is_secret: bool = False) -> bool:
        if not (self._text if is_secret else self._lines):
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
    def _words(self) -> set[bytes]:
        return set(map(os.path.normpath, _NAME.findall(self._text)))

    @cached_property
    def _names(self) -> dict[bytes, set[bytes]]:
        """By their last part."""
        names: dict[bytes, set[bytes]] = {}
        for word in set(_NAME.findall(self._text)):
            name = _plain(word)
            names.setdefault(name.rpartition(b"/")[2], set()).add(name)
        return names

    @cached_property
    def _lines(self) -> set[bytes]:
        # A line that a search put a file's name before is that file's, so no other need be read for it.
        lines = {
            line
            for line in self._text.splitlines()
            if b":" not in line or _plain(line.partition(b":")[0]) not in self._claimed
        }
        lines |= {line[found.end() :] for line in lines if (found := _LINE_PREFIX.match(line))}
        return set(map(bytes.strip, lines)) - {b""}


def _plain(name: bytes) -> bytes:
    return _UPWARDS.sub(b"", name.rstrip(b"."))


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
