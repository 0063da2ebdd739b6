from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.provenance.runs.ranges import merge_ranges
from flight_recorder_proto.record_pb2 import Range


def test_a_whole_read_covers_every_range():
    assert merge_ranges([Range(start=3, end=4)], []) == []
    assert merge_ranges([Range(start=1, end=4)], [Range(start=5)]) == []


@given(
    st.sampled_from(Range.Unit.values()),
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 5)), min_size=1),
)
def test_merged_ranges_cover_the_same_and_never_touch(unit, pairs):
    def covered(ranges):
        return {n for part in ranges for n in range(part.start, part.end + (unit == Range.UNIT_LINE))}

    ranges = [Range(unit=unit, start=start, end=start + length) for start, length in pairs]
    merged = merge_ranges(*([part] for part in ranges))
    assert covered(merged) == covered(ranges)
    assert len(merged) == sum(n - 1 not in covered(ranges) for n in covered(ranges))
