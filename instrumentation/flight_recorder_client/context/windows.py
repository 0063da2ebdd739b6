"""Finds which of many texts a message was made from, after templates, quoting and chunking.

Both sides are squashed to their letters and digits. A text is known by the hashes of its windows, laid
end to end, and a message is probed at every offset. The hashes never leave this process.
"""

import re
import string
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from flight_recorder_client.resources.accesses import Read
from flight_recorder_proto.privacy.digests import encode_text

WINDOW_BYTES = 32
MIN_TEXT_BYTES = 16
"""Anything shorter turns up by chance."""
MIN_WINDOWS = 3
"""What it takes for a part of a text to name it."""
BOILERPLATE_TEXTS = 3
"""A stretch that this many texts share, such as a licence, names none of them."""
MAX_HOLDERS = 8
MAX_SHORT_TEXTS = 256
_PROBED_AT_ONCE = 1 << 16

_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_DROPPED = bytes(code for code in range(128) if not chr(code).isalnum())
# Spaces, dashes and quotes that a clean-up may turn into ASCII.
_TYPOGRAPHY = re.compile(r"[\xa0\u2000-\u206f\u3000\ufeff]")
_CODE_POINT = re.compile(r"\\u((?i:d[89ab][0-9a-f]{2}))\\{1,4}u((?i:d[c-f][0-9a-f]{2}))|\\u([0-9a-fA-F]{4})")
# A quoted string, or what follows a key or a dash in YAML.
_VALUE = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?|^ *+(?:- |[\w-]++: )([^"\n]++)$', re.MULTILINE)
# As `cat -n`, `grep -n` and agents' file viewers put before each line. The line break may be escaped.
_LINE_NUMBER = re.compile(r"(?:\n|\\n) *+L?\d{1,6}+(?:[→│]|\\u2192|(?=[\s:|\\-]))")
MIN_NUMBERED_LINES = 3


def squash(text: str) -> bytes:
    """The same for a text however it is indented, wrapped, or quoted as JSON."""
    if "\\" in text:
        text = _CODE_POINT.sub(_code_point, text).replace("\\n", "").replace("\\r", "").replace("\\t", "")
    if not text.isascii():
        text = _TYPOGRAPHY.sub("", text)
    return encode_text(text).translate(_LOWER, _DROPPED)


def _code_point(escape: re.Match[str]) -> str:
    return bytes.fromhex("".join(escape.groups(""))).decode("utf-16-be", "surrogatepass")


def short_values(document: str) -> list[bytes]:
    """The sentences of a JSON, YAML or TOML document that are too short to be found as a part of it."""
    values = (quoted or bare for quoted, bare in _VALUE.findall(document))
    squashed = (squash(value) for value in values if len(value) >= WINDOW_BYTES and value.split()[1:])
    return [value for value in squashed if WINDOW_BYTES <= len(value) < (MIN_WINDOWS + 1) * WINDOW_BYTES]


class KnownText:
    """What is kept of a text to know it again."""

    __slots__ = ("is_result", "name", "order", "reads", "short", "twins", "values", "windows")

    def __init__(
        self, squashed: bytes, reads: tuple[Read, ...], name: Hashable, order: int, *, is_result: bool
    ) -> None:
        """`name` is shared by the versions of one resource, and `order` is higher for a later one."""
        self.reads, self.name, self.order, self.is_result = reads, name, order, is_result
        self.twins = hash(squashed)
        last = len(squashed) - WINDOW_BYTES
        starts = [*range(0, last, WINDOW_BYTES), last] if last >= 0 else []
        self.windows = array("q", {hash(squashed[start : start + WINDOW_BYTES]) for start in starts})
        self.short = b"" if starts else squashed
        self.values = array("q")
        """The first and the last window of each value that names the text alone."""

    def add_values(self, values: list[bytes]) -> None:
        for value in values:
            self.values.extend((hash(value[:WINDOW_BYTES]), hash(value[-WINDOW_BYTES:])))
        self.windows = array("q", {*self.windows, *self.values})


class WindowIndex:
    def __init__(self) -> None:
        self.holders: dict[int, tuple[KnownText, ...]] = {}
        self.short: set[KnownText] = set()

    def add(self, text: KnownText) -> bool:
        """False if it cannot be looked for."""
        if not text.windows:
            if len(text.short) < MIN_TEXT_BYTES or len(self.short) >= MAX_SHORT_TEXTS:
                return False
            self.short.add(text)
        holders, alone = self.holders, (text,)
        for window in text.windows:
            if (others := holders.setdefault(window, alone)) is not alone:
                # The first stay, as a file read at start-up must outlast every later copy of it.
                holders[window] = (*others[:2], *others[2:][3 - MAX_HOLDERS :], text)
        return True

    def remove(self, text: KnownText) -> None:
        self.short.discard(text)
        for window in text.windows:
            holders = self.holders.pop(window, ())
            if others := tuple(holder for holder in holders if holder is not text):
                self.holders[window] = others


class _Hit(NamedTuple):
    text: KnownText
    blocks: set[int]
    """Where in the message, in units of a window."""
    windows: int
    values: set[int]
    """The blocks in which one of its values begins."""

    @property
    def is_whole(self) -> bool:
        return self.windows == len(self.text.windows)


def find_texts(message: str, indexes: Sequence[WindowIndex], *, with_results: bool) -> list[KnownText]:
    unnumbered, count = _LINE_NUMBER.subn("\n", f"\n{message}")
    # Both ways, since the numbers may be the text's own.
    squashed = squash(message + unnumbered if count >= MIN_NUMBERED_LINES else message)
    offsets = _known_windows(squashed, indexes)
    candidates = {text for index in indexes for window in offsets for text in index.holders.get(window, ())}
    hits = []
    for text in candidates:
        if with_results or not text.is_result:
            found = offsets.keys() & text.windows
            ends = zip(text.values[::2], text.values[1::2], strict=True)
            values = {
                offsets[first] // WINDOW_BYTES for first, last in ends if first in found and last in found
            }
            blocks = {offsets[window] // WINDOW_BYTES for window in found}
            hits.append(_Hit(text, blocks, len(found), values))
    short = [text for index in indexes for text in index.short if text.short in squashed]
    return [*_named_by(hits), *sorted(short, key=lambda text: text.order)]


def _known_windows(squashed: bytes, indexes: Sequence[WindowIndex]) -> dict[int, int]:
    """The offset of each window that some text has."""
    offsets: dict[int, int] = {}
    end = len(squashed) - WINDOW_BYTES + 1 if any(index.holders for index in indexes) else 0
    for first in range(0, end, _PROBED_AT_ONCE):
        starts = range(first, min(first + _PROBED_AT_ONCE, end))
        windows = [hash(squashed[start : start + WINDOW_BYTES]) for start in starts]
        if known := {window for index in indexes for window in filter(index.holders.__contains__, windows)}:
            offsets |= {window: start for start, window in enumerate(windows, first) if window in known}
    return offsets


def _named_by(hits: list[_Hit]) -> Iterable[KnownText]:
    """The best match claims its stretch of the message, and another text is named only for the rest."""
    versions: dict[Hashable, list[_Hit]] = {}
    # Of one resource: the longest version that is wholly there, or else the newest.
    for hit in sorted(hits, key=lambda hit: (hit.is_whole * hit.windows, hit.text.order), reverse=True):
        versions.setdefault(hit.text.name, []).append(hit)
    distinct = {group[0].text.twins: group[0].blocks for group in versions.values()}
    sharing = Counter(block for blocks in distinct.values() for block in blocks)
    claimed: set[int] = set()
    named: set[int] = set()
    for group in sorted(versions.values(), key=lambda group: (-group[0].windows, group[0].text.order)):
        for hit in group:
            own = hit.blocks - claimed
            telling = {block for block in own if sharing[block] < BOILERPLATE_TEXTS}
            is_enough = len(telling) >= MIN_WINDOWS or not telling.isdisjoint(hit.values)
            if hit is group[0]:
                is_half = 2 * len(own) >= len(hit.text.windows)
                is_enough = is_enough or is_half or hit.is_whole or hit.text.twins in named
            if is_enough:
                named.add(hit.text.twins)
                claimed |= hit.blocks
                yield hit.text
