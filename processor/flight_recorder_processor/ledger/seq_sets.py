"""Sets of record numbers."""

from collections.abc import Iterator, Sequence

_CHUNK = 4096


def ranges_of(bounds: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The half-open ranges in a `SeqRanges.bounds`."""
    return zip(bounds[::2], bounds[1::2], strict=False)


class SeqSet:
    """One bit for each record, and none for a long stretch without members."""

    def __init__(self) -> None:
        self._chunks: dict[int, int] = {}

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self._chunks.values())

    def add(self, start: int, end: int) -> None:
        while start < end:
            chunk, offset = divmod(start, _CHUNK)
            count = min(end - start, _CHUNK - offset)
            self._chunks[chunk] = self._chunks.get(chunk, 0) | ((1 << count) - 1) << offset
            start += count

    def without(self, other: "SeqSet") -> Iterator[int]:
        """The members that `other` lacks, in order."""
        for chunk in sorted(self._chunks):
            bits = self._chunks[chunk] & ~other._chunks.get(chunk, 0)
            while bits:
                yield chunk * _CHUNK + (bits & -bits).bit_length() - 1
                bits &= bits - 1
