"""Times as people and JSON see them: RFC 3339, in UTC."""

from datetime import UTC, date, datetime, timedelta

from flight_recorder_processor.base.errors import BadInput

SECOND = 1_000_000_000
DAY = 86_400 * SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": SECOND, "m": 60 * SECOND, "h": 3600 * SECOND, "d": DAY, "w": 7 * DAY}


def format_time(unix_nano: int) -> str:
    seconds, nanoseconds = divmod(unix_nano, SECOND)
    return f"{EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09d}Z"


def utc_day(unix_nano: int) -> str:
    return (EPOCH + timedelta(days=unix_nano // DAY)).date().isoformat()


def parse_day(text: str) -> str:
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise BadInput(f"{text!r} is not a date. Write it as YYYY-MM-DD.") from None


def parse_duration(text: str) -> int | None:
    """Nanoseconds in a text such as `90s`, `15m`, `12h`, `7d` or `2w`; None for any other text."""
    count, unit = text[:-1], text[-1:]
    return int(count) * _UNITS[unit] if unit in _UNITS and count.isdecimal() and len(count) < 10 else None


def parse_time(text: str, now_unix_nano: int) -> int:
    """Reads a date, an RFC 3339 time (UTC if it names no zone), or an age such as `12h`."""
    text = text.strip()
    age = parse_duration(text)
    if age is not None:
        return max(0, now_unix_nano - age)
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise BadInput(
            f"{text!r} is not a time. Write 2026-12-01, 2026-12-01T16:02:45Z, or an age such as 12h or 7d."
        ) from None
    moment = moment.replace(microsecond=0, tzinfo=moment.tzinfo or UTC)
    return max(0, (moment - EPOCH) // timedelta(seconds=1) * SECOND + _nanoseconds(text))


def _nanoseconds(text: str) -> int:
    # datetime stops at microseconds, but the times that we print must read back exactly.
    fraction = text.replace(",", ".").partition(".")[2]
    digits = fraction[: len(fraction) - len(fraction.lstrip("0123456789"))]
    return int(digits[:9].ljust(9, "0"))
