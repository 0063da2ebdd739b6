"""How a line is hashed. Stored hashes depend on this, so it never changes.

hash = BLAKE2b(the line without what formatters change, size 6, personalised "flight-rec/line")
"""

import codecs
import math
import re
import time
import unicodedata
from hashlib import blake2b
from typing import NamedTuple

from flight_recorder_proto.privacy.masking import mask_identifier, needs_masking

HASH_BYTES = 6
WITHHELD = bytes(HASH_BYTES)
"""In place of the hash of a line that holds a secret."""
MAX_TEXT_BYTES = 4 << 20
MAX_JOINED_LINES = 16
"""A formatter splits one line into no more."""
DISTINCTIVE_BYTES = 20
"""Less text than this is the same by chance too often."""

_FORMATTING = b" \t\r\f\v'\"`,;()\\"
_BYTES_THAT_SHOW_BINARY = 8000
# Masking one line cannot be interrupted, so a longer one that may hold a secret counts as holding one.
_LONGEST_MASKED_LINE = 16 << 10
# Composing takes quadratic time over a long row of accents.
_LONGEST_COMPOSED_LINE = 2048
_KEY_BLOCK_EDGE = re.compile(rb"-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY")


class SquashedLine(NamedTuple):
    position: int
    """Among all the lines, from 0."""
    text: bytes
    """Empty if it holds a secret."""

    @property
    def hash(self) -> bytes:
        return hash_text(self.text) if self.text else WITHHELD


def hash_text(squashed: bytes) -> bytes:
    return blake2b(squashed, digest_size=HASH_BYTES, person=b"flight-rec/line").digest()


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[start : start + HASH_BYTES] for start in range(0, len(joined), HASH_BYTES)]


def split_lines(content: bytes) -> list[bytes] | None:
    """Numbered as git numbers them. None for what is binary, or too large."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    if len(content) > MAX_TEXT_BYTES or b"\0" in content[:_BYTES_THAT_SHOW_BINARY]:
        return None
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n") if content else []


def squash(line: bytes) -> bytes:
    if not line.isascii() and len(line) <= _LONGEST_COMPOSED_LINE:
        text = unicodedata.normalize("NFC", line.decode(errors="surrogateescape"))
        line = text.replace("\N{NO-BREAK SPACE}", "").encode(errors="surrogateescape")
    return line.translate(None, _FORMATTING)


def squash_lines(lines: list[bytes], deadline: float = math.inf) -> list[SquashedLine]:
    """Leaves out the lines of which nothing remains. Raises TimeoutError past a `thread_time` deadline."""
    secret = _secret_lines(lines, deadline) if needs_masking(b"\n".join(lines)) else ()
    return [
        SquashedLine(index, b"" if index in secret else text)
        for index, text in enumerate(map(squash, lines))
        if text
    ]


def _secret_lines(lines: list[bytes], deadline: float) -> set[int]:
    found, is_in_key = set(), False
    for index, line in enumerate(lines):
        if is_in_key or (needs_masking(line) and _holds_secret(line, deadline)):
            found.add(index)
        if b"-----" in line and (edges := _KEY_BLOCK_EDGE.findall(line)):
            is_in_key = edges[-1] == b"BEGIN"
    return found


def _holds_secret(line: bytes, deadline: float) -> bool:
    if time.thread_time() > deadline:
        raise TimeoutError
    text = line.decode(errors="replace")
    return len(line) > _LONGEST_MASKED_LINE or mask_identifier(text) != text
