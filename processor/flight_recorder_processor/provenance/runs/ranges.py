"""Which parts of a resource several reads covered."""

from collections.abc import Iterable

from flight_recorder_proto.record_pb2 import Range

_NO_END = 1 << 64


def merge_ranges(*reads: Iterable[Range]) -> list[Range]:
    """The union of what several reads covered, sorted. Each argument is the ranges of one read.

    A read with no ranges covered everything, and so does the empty list that is then returned.
    """
    spans: list[tuple[Range.Unit, int, int]] = []
    for ranges in reads:
        own = [(part.unit, part.start, part.end if part.HasField("end") else _NO_END) for part in ranges]
        if not own:
            return []
        spans += own
    merged: list[tuple[Range.Unit, int, int]] = []
    for unit, start, end in sorted(spans):
        # Lines are inclusive, so 1-4 and 5-9 touch.
        if merged and merged[-1][0] == unit and start <= merged[-1][2] + (unit == Range.UNIT_LINE):
            merged[-1] = (unit, merged[-1][1], max(merged[-1][2], end))
        else:
            merged.append((unit, start, end))
    if any(end == _NO_END and start <= (unit == Range.UNIT_LINE) for unit, start, end in merged):
        return []
    return [Range(unit=unit, start=start, end=None if end == _NO_END else end) for unit, start, end in merged]
