"""Text for people: numbers in sentences, and recorded text made safe to print."""

import re
from collections.abc import Iterable
from itertools import groupby

# Spaces that can be seen, emoji newer than Python's tables, and joiners within emoji and joined scripts.
_JOINED = r"[\u0600-\u0dff\u2190-\u2bff\ufe0f\U0001f000-\U0001faff]"
_HARMLESS = re.compile(
    rf"[\xa0\u2002-\u2009\u202f\u3000\U0001f000-\U0001faff]|(?<={_JOINED})[\u200c\u200d](?={_JOINED})"
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def line_ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers, which must ascend."""
    stretches = (list(each) for _, each in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [(stretch[0][1], stretch[-1][1]) for stretch in stretches]


def printable(text: str) -> str:
    """Spells out what could deceive: control, invisible and direction-changing characters, and newlines."""
    if text.isprintable():
        return text
    harmless = {found.start() for found in _HARMLESS.finditer(text)}
    return "".join(
        character if character.isprintable() or at in harmless else ascii(character)[1:-1]
        for at, character in enumerate(text)
    )
