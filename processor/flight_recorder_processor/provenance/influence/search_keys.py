"""The keys by which `runs --search` finds any part of a run's names and claims.

Every fourth place in that text starts a piece, and each piece is a key. Wherever the sought text stands, one
of its first four bytes is at such a place. So four lookups find it, with a quarter of the keys.
"""

from collections.abc import Iterator
from itertools import islice

from flight_recorder_processor.provenance.influence.rows import PAST_EVERY_KEY, Rows
from flight_recorder_processor.provenance.influence.summaries import ID_BYTES, Summary

SEARCHED_BYTES = 480
"""A run with more text is tried on every search."""
FEW_KEYS = 200
"""A lookup that gives more does not narrow a search."""

_PIECES = b"S"
_STRIDE, _PIECE_BYTES, _GROUP_BYTES = 4, 8, 2
_POSITION_BYTES = 8 + ID_BYTES


def searched_text(summary: Summary) -> bytes:
    texts = dict.fromkeys([summary.name, summary.principal, summary.user, *summary.searchable])
    return "\0".join(filter(None, texts)).casefold().encode()


def piece_keys(text: bytes, position: bytes) -> Iterator[tuple[bytes, bytes]]:
    for start in range(0, len(text) - _GROUP_BYTES + 1, _STRIDE):
        piece = text[start : start + _PIECE_BYTES].ljust(_PIECE_BYTES, b"\0")
        yield _PIECES + piece[:_GROUP_BYTES], piece[_GROUP_BYTES:] + position


def positions_holding(rows: Rows, sought: bytes) -> set[bytes] | None:
    """Of the runs that may hold it. None if it is too short, or too common, for the pieces to tell."""
    if len(sought) < _STRIDE - 1 + _GROUP_BYTES:
        return None
    positions: set[bytes] = set()
    for offset in range(_STRIDE):
        # From the end, where ids and sentences differ most, but with the whole pieces first.
        starts = range(offset, len(sought) - _GROUP_BYTES + 1, _STRIDE)[::-1]
        pieces = sorted((sought[start : start + _PIECE_BYTES] for start in starts), key=len, reverse=True)
        keys = next((keys for piece in pieces if len(keys := _starting(rows, piece)) <= FEW_KEYS), None)
        if keys is None:
            return None
        positions.update(key[-_POSITION_BYTES:] for key in keys)
    return positions


def _starting(rows: Rows, piece: bytes) -> list[bytes]:
    rest = piece[_GROUP_BYTES:]
    return list(islice(rows.scan(_PIECES + piece[:_GROUP_BYTES], rest, rest + PAST_EVERY_KEY), FEW_KEYS + 1))
