"""The grammar of a cell: numbers, dates and times of day, as people write them.

A value that could mean two things is refused. This module does not load pyarrow.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from rxtrading.core.errors import InputError
from rxtrading.core.time import HOUR, MINUTE, SECOND, parse_fraction, parse_offset

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = (".", ",")

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(([1-9]\d{{0,2}}([{other}' \xa0\u202f]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d{1,3})?"
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(r"(^|(?<=^-))[$€£¥₹]\s?|\s?[$€£¥₹]$")
_MULTIPLE = re.compile(r"(.*\d)\s?([KkMB])")
_POWERS = {"K": 3, "k": 3, "M": 6, "B": 9}
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: at for at, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]+)[-/., ]+(\d\d?|[a-z]+)[-/., ]+(\d{1,4})"
    r"|(\d{4})(\d\d)(\d\d)|(\d\d)([a-z]{3})(\d{4})"
)
_MIDNIGHT = re.compile(r"[T ]00?:00(:00(\.0+)?)?$")

# Arrow runs the public patterns on whole columns, so they must suit RE2 as well as `re`.
DATE_AND_CLOCK = r"(?s)^(?P<date>.*?)[-T_, ]*(?P<clock>\d\d?:\d.*)?$"
_OFFSET = r"[-+][01]\d(?::?[0-5]\d)?"
OFFSET_AT_END = rf"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?:utc|gmt)? ?(?P<offset>z|{_OFFSET})$"
BARE_CLOCK = r"^\d{1,9}(\.\d+)?$"
"""A time of day with no colons, such as 153000, or a count since midnight."""
_CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?"
_TIME_OF_DAY = re.compile(rf"{_CLOCK} ?([ap]m)? ?(z|utc|gmt)?(?: ?({_OFFSET}))?")
_CLOCK_IN_ANY_ZONE = re.compile(rf"{_CLOCK}( ?[A-Za-z+-][\w/:+-]*)?")
_ZONELESS = re.compile(rf"([T ]{_CLOCK}|\d{{4}}-\d\d-\d\d)$")


class Ambiguous(InputError):
    """A value with two readings. It needs an option, so it is never skipped as a bad row."""


def quoted(value: object) -> str:
    """Return a cell as an error shows it: short, and with no control characters."""
    text = str(value)
    return repr(text) if len(text) <= 60 else f"{text[:60]!r}..."


def loosely(name: str) -> str:
    """Return a name without its letter case, spacing, letter width or final period.

    >>> loosely("Health  Care.") == loosely("ｈｅａｌｔｈ care")
    True
    """
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def is_missing(text: str) -> bool:
    """Return whether a cell stands for a missing number or date, as `n/a` does."""
    return text.lower() in _MISSING


def parse_decimal(text: str, decimal: str | None = ".") -> Decimal | None:
    """Return a finite number, or `None` for an empty cell or one such as `n/a`.

    `decimal` is the decimal mark, or `None` where the file does not show which it is.

    >>> parse_decimal("1.234,50", ","), parse_decimal("12,5", None)
    (Decimal('1234.50'), Decimal('12.5'))
    """
    if is_missing(text):
        return None
    digits = _CURRENCY.sub("", text)
    readings = {
        mark: Decimal(re.sub(rf"[^-+\deE{mark}]", "", digits).replace(mark, "."))
        for mark in DECIMAL_MARKS
        if _NUMBER[mark].fullmatch(digits)
    }
    if not readings:
        raise InputError(f"{quoted(text)} is not a number")
    if decimal in readings:
        return readings[decimal]
    if decimal is not None:
        raise InputError(
            f"{quoted(text)} is not a number with {decimal!r} as its decimal mark (see decimal=)"
        )
    if len(set(readings.values())) > 1:
        raise Ambiguous(
            f"{quoted(text)} could have a decimal mark or a thousands separator: "
            "name the decimal mark with decimal='.' or decimal=','"
        )
    return readings.popitem()[1]


def parse_number(text: str, decimal: str | None = ".") -> float:
    """Return a cell as a float, which is NaN if it is missing, and may be infinite."""
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return float(text)
    number = parse_decimal(text, decimal)
    return math.nan if number is None else float(number)


def parse_size(text: str, decimal: str | None = ".") -> float:
    """Return a volume as a float. It may be given in thousands, millions or billions.

    >>> parse_size("935.17K"), parse_size("1,43M", ",")
    (935170.0, 1430000.0)
    """
    match = _MULTIPLE.fullmatch(text)
    if match and (number := parse_decimal(match[1], decimal)) is not None:
        return float(number.scaleb(_POWERS[match[2]]))
    return parse_number(text, decimal)


def parse_amount(text: str, decimal: str | None = ".") -> Decimal | None:
    """Return a number from accounts, where a loss may be in brackets or end with its sign.

    >>> {parse_amount(text) for text in ("(0.75)", "0.75-", "\\N{MINUS SIGN}0.75")}
    {Decimal('-0.75')}
    """
    return parse_decimal(re.sub(r"^\((.+)\)$|^(.+)-$|^\u2212(.+)", r"-\1\2\3", text), decimal)


def find_decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """Return the decimal mark that a table's first cells show, or `None` if they leave it open."""
    marked = {cell.strip("$€£¥₹ KkMB") for cell in cells if "." in cell or "," in cell}
    point, comma = ({cell for cell in marked if _NUMBER[mark].fullmatch(cell)} for mark in ".,")
    if point != comma:
        return "." if point > comma else "," if comma > point else None
    return None if delimiter == ";" or any("," in cell for cell in comma) else "."


def parse_date(text: str, date_order: str | None = None) -> date:
    """Return a date. `date_order` (`dmy`, `mdy` or `ymd`) settles one that has two readings.

    >>> {parse_date(text) for text in ("13-MAY-2012", "20120513", "2012-05-13", "5/13/2012")}
    {datetime.date(2012, 5, 13)}
    """
    parts, readings = _readings(text)
    if not readings:
        raise InputError(f"{quoted(text)} is not a date")
    if date_order in readings:
        return readings[date_order]
    if date_order and len(parts[0]) < 4 and all(map(str.isdigit, parts)):
        raise InputError(f"{quoted(text)} is not a date in the order {date_order}")
    if len(set(readings.values())) > 1:
        orders = " or ".join(f"date_order={order!r}" for order in readings)
        raise Ambiguous(
            f"the date {quoted(text)} could be {' or '.join(map(str, readings.values()))}: "
            f"say which with {orders}"
        )
    return readings.popitem()[1]


def find_date_order(dates: Iterable[str]) -> str | None:
    """Return the order of the first numeric date that has only one, such as 24/03/2021."""
    for parts, readings in map(_readings, dates):
        if len(readings) == 1 and len(parts[0]) < 4 and all(map(str.isdigit, parts)):
            return next(iter(readings))
    return None


def without_midnight(text: str) -> str:
    """Return a date without the time 00:00, which a workbook gives to every date."""
    return _MIDNIGHT.sub("", text)


def _readings(text: str) -> tuple[list[str], dict[str, date]]:
    """Return a date's three parts, and what it means in each order that is possible."""
    match = _DATE.fullmatch(without_midnight(text).lower())
    parts = [part for part in match.groups() if part] if match else []
    return parts, {order: day for order in DATE_ORDERS if parts and (day := _date(parts, order))}


def _date(parts: list[str], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2 or (len(month) > 2 and month.isdigit()):
        return None
    try:
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        return date(century + int(year), _MONTH.get(month) or int(month), int(day))
    except ValueError:
        return None


def parse_time_of_day(text: str) -> tuple[int, int | None]:
    """Return the nanoseconds since local midnight, and the offset from UTC if the text has one.

    >>> parse_time_of_day("12:00:01.5 AM"), parse_time_of_day("01:00+01:00") == (HOUR, HOUR)
    ((1500000000, None), True)
    """
    match = _TIME_OF_DAY.fullmatch(text.lower())
    if not match and (zone := re.fullmatch(_CLOCK + r"(?: [AP]M)? (?P<name>[A-Z]{3,4})", text)):
        raise Ambiguous(f"has the zone {zone['name']!r}: give its full name with timezone=")
    if not match or (match[5] and int(match[1]) > 12):
        raise InputError(f"{quoted(text)} is not a time of day")
    hour, minute, second, fraction, half, utc, offset = match.groups("")
    time = (int(hour) % 12 + 12 * (half == "pm") if half else int(hour)) * HOUR
    time += int(minute) * MINUTE + int(second or 0) * SECOND + parse_fraction(fraction)
    return time, parse_offset(offset or "Z") if utc or offset else None


def split_date_and_clock(text: str) -> tuple[str, str]:
    """Return the date in a cell, and the time of day after it, which may be empty.

    >>> split_date_and_clock("13 May 2012, 9:30"), split_date_and_clock("2012-05-13")
    (('13 May 2012', '9:30'), ('2012-05-13', ''))
    """
    found = re.match(DATE_AND_CLOCK, text)
    return (found["date"], found["clock"]) if found and all(found.groups()) else (text, "")


def is_zoneless(text: str) -> bool:
    """Return whether a text is an ISO date, or ends with a time of day that has no zone."""
    return bool(_ZONELESS.search(text))


def are_clock_times(values: Iterable[object]) -> bool:
    """Return whether there are values, and each is a time of day, as text or `datetime.time`.

    >>> are_clock_times(["9:30", None, "4:00:00 PM"]), are_clock_times(["2:1", "3:2"])
    (True, False)
    """
    cells = [str(value) for value in values if value is not None]
    return bool(cells) and all(map(_CLOCK_IN_ANY_ZONE.fullmatch, cells))
