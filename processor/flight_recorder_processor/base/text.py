"""Text for people: numbers in sentences, and recorded text made safe to print."""

from collections.abc import Iterable
from itertools import groupby


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def line_ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers, which must ascend."""
    stretches = (list(each) for _, each in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return [(stretch[0][1], stretch[-1][1]) for stretch in stretches]


def printable(text: str) -> str:
    """Spells out control and direction-changing characters, newlines included."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
