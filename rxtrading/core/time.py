"""Times and durations. Both are integers of nanoseconds; a time counts from 1970 in UTC."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from datetime import timezone as fixed_offset
from decimal import Decimal
from numbers import Integral
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_DURATION_DAYS, MAX_TIME, MIN_TIME

MICROSECOND = 10**3
MILLISECOND = 10**6
SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

Duration = str | timedelta

# Fields with these names hold times in any record, and are written as such.
TIME_FIELDS = frozenset({"time", "start", "end"})

_UNITS = {
    "d": DAY,
    "h": HOUR,
    "min": MINUTE,
    "s": SECOND,
    "ms": MILLISECOND,
    "us": MICROSECOND,
    "ns": 1,
}
_OFFSET = re.compile(r"([-+])([01]\d):([0-5]\d)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_YEAR_1990, _YEAR_2100 = 7305 * DAY, 47482 * DAY


def parse_duration(value: Duration, name: str = "window", *, allow_zero: bool = False) -> int:
    """Nanoseconds in `value`. `name` is the parameter that an error blames.

    >>> parse_duration("700ms"), parse_duration(timedelta(seconds=2))
    (700000000, 2000000000)
    """
    match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]+)", value) if isinstance(value, str) else None
    if isinstance(value, timedelta):
        length = value // timedelta(microseconds=1) * MICROSECOND
    elif match and match[2] in _UNITS:
        length = int(Decimal(match[1]) * _UNITS[match[2]])
    else:
        raise ParameterError(
            f"{name} must be a duration such as 700ms, 30s, 5min, 1h or 1d, not {value!r}"
        )
    if length < 0 or (length == 0 and not allow_zero):
        raise ParameterError(f"{name} must be longer than zero, not {value!r}")
    if length > MAX_DURATION_DAYS * DAY:
        raise ParameterError(f"{name} must be at most {MAX_DURATION_DAYS} days, not {value!r}")
    return length


def format_duration(length: int) -> str:
    """The shortest text that `parse_duration` reads back as `length`."""
    unit = next(unit for unit, size in _UNITS.items() if length % size == 0)
    return f"{length // _UNITS[unit]}{unit}"


def parse_zone(name: str | None) -> tzinfo | None:
    """The IANA zone of that name, or a fixed offset such as `+05:30`, as frames may have.

    `None` stays `None`: UTC, written with no offset.
    """
    if name is None:
        return None
    if isinstance(name, str) and (offset := _OFFSET.fullmatch(name)):
        length = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return fixed_offset(-length if offset[1] == "-" else length)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ParameterError(
            f"unknown time zone {name!r}: use a name such as America/New_York"
        ) from None


def format_offset(offset: int) -> str:
    """The name of the zone that is always so far ahead of UTC.

    >>> format_offset(-210 * MINUTE)
    '-03:30'
    """
    hours, minutes = divmod(abs(int(offset)) // MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def parse_time(value: int | str | datetime, timezone: str | None = None) -> int:
    """A time in nanoseconds. One with no zone of its own is read in `timezone`, or else UTC.

    >>> parse_time("1970-01-01T00:00:01.000000002")
    1000000002
    """
    if isinstance(value, Integral):
        time = int(value)
    else:
        try:
            moment = datetime.fromisoformat(value) if isinstance(value, str) else value
            if not isinstance(moment, datetime):
                raise TypeError
            aware = moment if moment.tzinfo else moment.replace(tzinfo=parse_zone(timezone) or UTC)
            time = (aware - _EPOCH) // timedelta(microseconds=1) * MICROSECOND
        except ParameterError:
            raise
        except (ValueError, TypeError):
            raise InputError(
                f"{value!r} is not a time: give whole nanoseconds, a datetime or ISO 8601 text"
            ) from None
        time += _nanoseconds(value)
    if not MIN_TIME <= time < MAX_TIME:
        raise _out_of_range(value)
    return time


def _out_of_range(value: object) -> InputError:
    return InputError(f"the time {value!r} is outside the years 1700 to 2249")


def _nanoseconds(value: object) -> int:
    """The part of a time that is too fine for `datetime`."""
    if isinstance(value, str):
        digits = re.search(r"[.,]\d{6}(\d{1,3})", value)
        return int(digits[1].ljust(3, "0")) if digits else 0
    return getattr(value, "nanosecond", 0)


def day_number(day: date) -> int:
    """Days since 1970. Times `DAY`, it is the date's midnight."""
    return day.toordinal() - _EPOCH_DAY


def date_of(time: int) -> date:
    return date.fromordinal(_EPOCH_DAY + time // DAY)


def format_time(time: int, timezone: str | None = None) -> str:
    """ISO 8601 with 3, 6 or 9 decimals, and an offset when there is a `timezone`.

    >>> format_time(1_500_000_000), format_time(0, "America/New_York")
    ('1970-01-01T00:00:01.500', '1969-12-31T19:00:00.000-05:00')
    """
    seconds, fraction = divmod(int(time), SECOND)
    zone = parse_zone(timezone)
    try:
        moment = _EPOCH + timedelta(seconds=seconds)
        text = moment.astimezone(zone).isoformat() if zone else moment.isoformat()[:19]
    except OverflowError:
        raise _out_of_range(time) from None
    decimals = f"{fraction:09}".removesuffix("000").removesuffix("000")
    return f"{text[:19]}.{decimals}{text[19:]}"


def mistaken_unit(time: int) -> str | None:
    """The unit in which a time in early 1970 would be one of 1990 to 2099.

    Whole seconds, and whole milliseconds near zero, are taken as meant: examples count from zero.

    >>> mistaken_unit(1616578200250), mistaken_unit(20 * MINUTE)
    ('milliseconds', None)
    """
    for name, size, round_step in (
        ("seconds", SECOND, MILLISECOND),
        ("milliseconds", MILLISECOND, SECOND),
        ("microseconds", MICROSECOND, SECOND),
    ):
        if time % round_step and _YEAR_1990 <= time * size < _YEAR_2100:
            return name
    return None
