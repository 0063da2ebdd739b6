"""The range that a tool's arguments ask for. The agent and the recorder must read it alike."""

from collections.abc import Mapping
from functools import lru_cache

from flight_recorder_proto.record_pb2 import Range

_MAX_NUMBER = 1 << 62
_MAX_DIGITS = 18

_LINE_PAIRS = ("viewrange", "linerange", "lines")
_FIRST_LINES = ("startline", "linestart", "fromline", "firstline", "lineoffset")
_LAST_LINES = ("endline", "lineend", "toline", "lastline")
_LINE_COUNTS = ("limit", "maxlines", "numlines", "nlines", "linecount", "head")
_FIRST_BYTES = ("byteoffset", "startbyte")
_BYTE_COUNTS = ("maxbytes", "numbytes", "bytecount")
_RANGE_KEYS = frozenset(
    {*_LINE_PAIRS, *_FIRST_LINES, *_LAST_LINES, *_LINE_COUNTS, *_FIRST_BYTES, *_BYTE_COUNTS}
    | {"offset", "endbyte"}
)


@lru_cache(maxsize=4096)
def plain_key(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")


def ranges_in(named: Mapping[str, object]) -> list[Range]:
    """Takes arguments by `plain_key`. `offset` counts lines from 1, unless it comes with a length."""
    if len(named) < 2 or _RANGE_KEYS.isdisjoint(named):
        return []
    for pair in map(named.get, _LINE_PAIRS):
        if isinstance(pair, list | tuple) and len(pair) == 2:
            return _lines(*map(_number, pair))
    first, last = _number_under(named, *_FIRST_LINES), _number_under(named, *_LAST_LINES)
    offset, count = _number_under(named, "offset"), _number_under(named, *_LINE_COUNTS)
    if first is None and last is None and (in_bytes := _bytes(named, None if count else offset)) is not None:
        return in_bytes
    first = first or offset or 1
    return _lines(first, first + count - 1 if last is None and count else last)


def _bytes(named: Mapping[str, object], offset: int | None) -> list[Range] | None:
    first, end = _number_under(named, *_FIRST_BYTES), _number_under(named, "endbyte")
    count = _number_under(named, *_BYTE_COUNTS)
    # With no start, a length may as well be that of a summary.
    if first is not None or offset is not None:
        count = count or _number_under(named, "length")
    if first is None and end is None and not count:
        return None
    start = first or offset or 0
    end = start + count if count else end
    return [Range(unit=Range.UNIT_BYTE, start=start, end=end)] if end is None or end > start else []


def _lines(first: int | None, last: int | None) -> list[Range]:
    start = first or 1
    whole_or_backwards = start == 1 if last is None else last < start
    return [] if whole_or_backwards else [Range(unit=Range.UNIT_LINE, start=start, end=last)]


def _number_under(named: Mapping[str, object], *keys: str) -> int | None:
    return next((number for key in keys if (number := _number(named.get(key))) is not None), None)


def _number(value: object) -> int | None:
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) <= _MAX_DIGITS else None
    return int(value) if (type(value) is int or type(value) is float) and 0 <= value < _MAX_NUMBER else None
