"""Which lines a change added."""

import time
from collections import defaultdict
from difflib import Match, SequenceMatcher
from itertools import groupby

from flight_recorder_proto.lines.hashing import (
    DISTINCTIVE_BYTES,
    WITHHELD,
    SquashedLine,
    split_lines,
    squash,
    squash_lines,
)
from flight_recorder_proto.record_pb2 import AddedLines

MAX_LINES = 50_000
"""Of one change, once the lines that it leaves alone at each end are set aside."""
DIFF_SECONDS = 0.05
"""Of processor time, for one file."""
CALL_SECONDS = 0.5
"""Of processor time, for all the files of one call. The rest get no hashes."""

# One search for the longest match cannot be interrupted, so it compares only so many pairs of lines.
_MAX_PAIRS = 300_000
_MAX_PLACES_OF_A_MOVE = 8


def call_deadline() -> float:
    return time.thread_time() + CALL_SECONDS


def added_lines(before: bytes | None, after: bytes, deadline: float) -> AddedLines | None:
    """`before` is None if it is unknown. Gives None if there are no lines to hash, or no time for them."""
    if time.thread_time() > deadline or (new := split_lines(after)) is None:
        return None
    earlier = None if before is None else split_lines(before)
    old = earlier or []
    # Only its first line shows that the lines of a key are secret. In UTF-16, NULs lie between its letters.
    if old and b"PRIVATE KEY" not in after.replace(b"\0", b""):
        old, new = _without_common_ends(old, new)
    if max(len(old), len(new)) > MAX_LINES:
        return None
    try:
        old_hashes = [line.hash for line in squash_lines(old, deadline)] if old else []
        found = _hunks(old_hashes, squash_lines(new, deadline))
    except TimeoutError:
        return None
    found.maybe_older |= earlier is None
    return found


def find_added(old: list[bytes], new: list[SquashedLine]) -> tuple[list[bool], bool]:
    """For each new line whether it was added, and whether the time sufficed to be sure of that."""
    if not old:
        return [True] * len(new), True
    hashes = [line.hash for line in new]
    start, end = _common_ends(old, hashes)
    old, middle = old[start : len(old) - end], hashes[start : len(hashes) - end]
    is_added, removed, is_sure = [True] * len(middle), list(old), True
    if old and middle:
        matcher = _TimedMatcher(old, middle)
        for old_start, new_start, size in matcher.get_matching_blocks():
            is_added[new_start : new_start + size] = [False] * size
            removed[old_start : old_start + size] = [b""] * size
        _unmark_moved(is_added, middle, [len(line.text) for line in new[start:]], removed)
        is_sure = not matcher.has_given_up
    return [False] * start + is_added + [False] * end, is_sure


class _TimedMatcher(SequenceMatcher[bytes]):
    has_given_up = False
    b2j: dict[bytes, list[int]]

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, old, new, autojunk=False)
        most = max(1, _MAX_PAIRS // len(old))
        self.b2j = {line: places for line, places in self.b2j.items() if len(places) <= most}
        self._deadline = time.thread_time() + DIFF_SECONDS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        self.has_given_up = time.thread_time() > self._deadline
        return Match(alo, blo, 0) if self.has_given_up else super().find_longest_match(alo, ahi, blo, bhi)


def _hunks(old: list[bytes], new: list[SquashedLine]) -> AddedLines:
    is_added, is_sure = find_added(old, new)
    found, start = AddedLines(maybe_older=not is_sure), 0
    for are_added, stretch in groupby(is_added):
        end = start + len(list(stretch))
        if are_added:
            around = [new[at].hash if 0 <= at < len(new) else WITHHELD for at in range(start - 1, end + 1)]
            found.hunks.append(b"".join(around))
        start = end
    return found


def _unmark_moved(is_added: list[bool], new: list[bytes], lengths: list[int], removed: list[bytes]) -> None:
    """Text that the same change removed elsewhere was only moved."""
    places = defaultdict(list)
    for place, line in enumerate(removed):
        places[line].append(place)

    def common_length(at: int, place: int) -> int:
        size, most = 0, min(len(new) - at, len(removed) - place)
        while size < most and is_added[at + size] and new[at + size] == removed[place + size]:
            size += 1
        return size

    for at, line in enumerate(new):
        if is_added[at] and line != WITHHELD and line in places:
            size = max(common_length(at, place) for place in places[line][:_MAX_PLACES_OF_A_MOVE])
            if sum(lengths[at : at + size]) >= DISTINCTIVE_BYTES:
                is_added[at : at + size] = [False] * size


def _common_ends(old: list[bytes], new: list[bytes]) -> tuple[int, int]:
    most = min(len(old), len(new))
    start = next((n for n in range(most) if old[n] != new[n]), most)
    return start, next((n for n in range(most - start) if old[~n] != new[~n]), most - start)


def _without_common_ends(old: list[bytes], new: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """So that an append to a long file hashes only its end. A line of context stays on each side."""
    start, end = _common_ends(old, new)
    start = next((n for n in reversed(range(start)) if squash(new[n])), 0)
    end = next((n for n in reversed(range(end)) if squash(new[~n])), 0)
    return old[start : len(old) - end], new[start : len(new) - end]
