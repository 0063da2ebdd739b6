"""Turns a file's text into the hashes that a question carries. The text never leaves this machine."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import accumulate, takewhile

from flight_recorder_processor.provenance.questions import HashedLine
from flight_recorder_proto.lines.additions import find_added
from flight_recorder_proto.lines.hashing import (
    DISTINCTIVE_BYTES,
    MAX_JOINED_LINES,
    WITHHELD,
    hash_text,
    split_lines,
    squash,
    squash_lines,
)
from flight_recorder_proto.vocabulary.sensitivity import default_file_sensitivity

# So many lines on each side of an asked one go with it, for a match to start from.
_MARGIN = 40
# Lines are joined up to the length that one had before a formatter split it. In prose that is a paragraph.
_JOINED_CODE_BYTES, _JOINED_PROSE_BYTES = 240, 1500
_PROSE = (".md", ".mdx", ".mdc", ".markdown", ".rst", ".txt")


class TextFile:
    def __init__(self, path: str, lines: list[bytes]) -> None:
        self.lines = lines
        self._squashed = squash_lines(lines)
        self._joined_bytes = _JOINED_PROSE_BYTES if path.lower().endswith(_PROSE) else _JOINED_CODE_BYTES
        if default_file_sensitivity(path) == "secret":
            self._squashed = [line._replace(text=b"") for line in self._squashed]

    @classmethod
    def of(cls, path: str, content: bytes | None) -> "TextFile | None":
        """None for what is missing, binary or too large."""
        lines = None if content is None else split_lines(content)
        return None if lines is None else cls(path, lines)

    def numbers(self) -> range:
        return range(1, len(self.lines) + 1)

    def added_since(self, parents: Iterable["TextFile"]) -> set[int]:
        """The numbers of the lines that are in none of these, apart from formatting."""
        numbers = {line.position + 1 for line in self._squashed}
        for parent in parents:
            is_added, _ = find_added([line.hash for line in parent._squashed], self._squashed)
            numbers -= {
                line.position + 1 for line, new in zip(self._squashed, is_added, strict=True) if not new
            }
        return numbers

    def reformats(self, number: int, earlier: "TextFile") -> bool:
        """Whether the earlier version has that line's text, but not as that line."""
        line = self.lines[number - 1]
        is_there = line.removesuffix(b"\r") in (each.removesuffix(b"\r") for each in earlier.lines)
        return not is_there and squash(line) in b"".join(each.text for each in earlier._squashed)

    def shares_text_with(self, other: "TextFile") -> bool:
        texts = {line.text for line in self._squashed if len(line.text) >= DISTINCTIVE_BYTES}
        return any(line.text in texts for line in other._squashed)

    def hashed(
        self, asked: Collection[int], commit_times: Mapping[bytes, list[int]] | None = None
    ) -> list[HashedLine]:
        """`commit_times` has, for each squashed text, the time of each committed line with it."""
        counts = Counter(line.text for line in self._squashed)
        places = {line.position + 1: at for at, line in enumerate(self._squashed)}

        @cache
        def date_of(text: bytes) -> int:
            times = (commit_times or {}).get(text, ())
            return max(times) if counts[text] <= len(times) else 0

        hashed, done = [], 0
        for middle in sorted(asked):
            for number in range(max(done + 1, middle - _MARGIN), min(len(self.lines), middle + _MARGIN) + 1):
                done = number
                if (at := places.get(number)) is None:
                    length = int(bool(self.lines[number - 1].strip()))
                    hashed.append(HashedLine(number, b"", length, False, number in asked))
                else:
                    text = self._squashed[at].text
                    is_unique = bool(text) and counts[text] == 1
                    joins, committed = self._joins(at), date_of(text)
                    hashed.append(HashedLine(number, joins, len(text), is_unique, number in asked, committed))
        return hashed

    def _joins(self, at: int) -> bytes:
        texts = takewhile(bool, (line.text for line in self._squashed[at : at + MAX_JOINED_LINES]))
        first, *joined = [*accumulate(texts)] or [b""]
        short = takewhile(lambda text: len(text) <= self._joined_bytes, joined)
        return b"".join(map(hash_text, (first, *short))) if first else WITHHELD
