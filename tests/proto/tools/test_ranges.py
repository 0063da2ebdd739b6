import pytest

from flight_recorder_proto.record_pb2 import Range
from flight_recorder_proto.tools.ranges import plain_key, ranges_in

LINE, BYTE = Range.UNIT_LINE, Range.UNIT_BYTE


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"max_lines": 10}, (LINE, 1, 10)),
        ({"head": "3"}, (LINE, 1, 3)),
        ({"firstLine": 4.0, "last-line": 6}, (LINE, 4, 6)),
        ({"start_line": 4, "limit": 2}, (LINE, 4, 5)),
        ({"line_range": (2, -1)}, (LINE, 2, None)),
        ({"start_line": 2, "max_bytes": 4096}, (LINE, 2, None)),
        ({"offset": 2, "limit": 3, "length": 80}, (LINE, 2, 4)),
        ({"offset": 8, "length": 4}, (BYTE, 8, 12)),
        ({"max_bytes": 64}, (BYTE, 0, 64)),
        ({"start_byte": 5}, (BYTE, 5, None)),
        ({"end_byte": 5}, (BYTE, 0, 5)),
    ],
)
def test_a_range_is_read_from_its_usual_names(arguments, expected):
    [found] = ranges_in({plain_key(key): value for key, value in ({"path": "a"} | arguments).items()})
    assert (found.unit, found.start, found.end if found.HasField("end") else None) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        {"length": 200},
        {"offset": 1},
        {"startline": 9, "endline": 2},
        {"startbyte": 9, "endbyte": 2},
        *({"limit": value} for value in (True, -1, float("nan"), 1 << 70, "9" * 5000, "ten", object())),
    ],
)
def test_what_is_no_clear_range_counts_as_the_whole_file(arguments):
    assert ranges_in({"path": "a"} | arguments) == []
