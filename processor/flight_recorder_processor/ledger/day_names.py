"""What day seals call their days, also after the recorder's clock was wrong.

Each day's name must sort after the last one's. It is the date, unless the clock has come back from a later
one. Then that name is kept in front, as in `2027-12-31+2027-01-01`, until the calendar overtakes it.
"""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from itertools import islice, takewhile

_JOINT = "+"


def date_of(name: str) -> str:
    return name.rpartition(_JOINT)[2]


def days_between(earlier: str, later: str) -> int:
    return (date.fromisoformat(date_of(later)) - date.fromisoformat(date_of(earlier))).days


def next_name(open_day: str, today: str) -> str | None:
    """None while the open day goes on. It does so after a small step back over midnight, too."""
    if today == date_of(open_day) or days_between(open_day, today) == -1:
        return None
    return name_after(open_day, today)


def name_after(earlier: str, day: str) -> str:
    """The shortest name of a date that sorts after another name."""
    dates = earlier.split(_JOINT)
    names = (_JOINT.join([*dates[:kept], day]) for kept in range(len(dates) + 1))
    return next(name for name in names if name > earlier)


def believed_dates(names: Sequence[str]) -> list[str]:
    """For each of a log's days, a date by which it had ended. They never go down.

    When the clock goes back, either reading may be the wrong one. The earlier reading is believed only once
    it has outlasted the days that it contradicts, since a date that is too early would get them deleted.
    """
    dates = [*map(date_of, names)]
    believed: list[str] = []
    for position, day in enumerate(dates):
        if believed and day < believed[-1]:
            ahead = len(believed) - bisect_right(believed, day)
            is_step_back = day < dates[position - 1]
            since = [*takewhile(believed[-1].__gt__, islice(dates, position, None))] if is_step_back else []
            if len(since) > ahead and days_between(day, since[-1]) > ahead:
                believed[-ahead:] = [day] * ahead
        believed.append(max([day, *believed[-1:]]))
    return believed
