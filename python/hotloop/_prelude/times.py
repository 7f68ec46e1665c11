"""The calendar of `datetime64`, and the functions that only times have.

The calendar is the Gregorian one, at any distance from today. It repeats after 400 years, an *era*.
Here a year starts in March, so that the leap day is its last.
"""

from __future__ import annotations

from hotloop._prelude import Value, elementwise, implements
from hotloop._prelude.arguments import is_time
from hotloop._prelude.intrinsics import type_of, unsupported

_DAYS_IN_ERA = 146_097
#: From March of the year 0 to January of 1970.
_MONTHS_TO_EPOCH, _DAYS_TO_EPOCH = 1970 * 12 - 2, 719_468


def _days_before(year: int) -> int:
    """In an era, whose years count from 0."""
    return 365 * year + year // 4 - year // 100


@implements("datetime64._first_day")
def first_day(months: int) -> int:
    """The day on which a month starts. Both count from January 1970."""
    years, month = divmod(months + _MONTHS_TO_EPOCH, 12)
    era, year = divmod(years, 400)
    # From March on, each five months have 153 days.
    return era * _DAYS_IN_ERA + _days_before(year) + (153 * month + 2) // 5 - _DAYS_TO_EPOCH


@implements("datetime64._month")
def month_of(days: int) -> int:
    """The month in which a day lies."""
    era, day = divmod(days + _DAYS_TO_EPOCH, _DAYS_IN_ERA)
    leap_days = day // 1460 - day // 36_524 + day // (_DAYS_IN_ERA - 1)
    year = (day - leap_days) // 365
    month = (5 * (day - _days_before(year)) + 2) // 153
    return 12 * (400 * era + year) + month - _MONTHS_TO_EPOCH


@elementwise("numpy.isnat")
def isnat(x: Value) -> Value:
    if not is_time(x):
        unsupported(f"isnat takes a datetime64 or a timedelta64, not {type_of(x)}")
    return x != x
