"""A compiled parser of plain CSV, as programs write it. It gives up on any other text.

It is over twice as quick as pyarrow, but takes time to load, so only large input uses it.
A function that reads a cell returns its value and its end, which is `_UNUSUAL` if it gives up.
"""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types
from numba.extending import intrinsic

from rxtrading.core.system.compiled import is_compiled, kernel
from rxtrading.io.tables.arrays import to_arrow
from rxtrading.io.tables.header import Header

# The roles that a column can have.
SKIP, NUMBER, TEXT, EPOCH, LOCAL, INSTANT = range(6)

_UNUSUAL = -1
_ISO = re.compile(rb"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z|[-+]\d\d:\d\d)?)?")
_POWERS = 10.0 ** np.arange(19)
_DAYS_IN = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_NEWLINE, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _T, _Z = b"\n #+-.0:TZ"


def is_ready() -> bool:
    """Return whether the parser can start without the seconds that compiling takes."""
    return is_compiled(_parse)


def parse_plain(block: bytes, lines: int, header: Header) -> dict[str, pa.Array] | None:
    """Return a block's columns, with numbers and times typed, or `None` if it is not plain."""
    places, wanted = header.places, header.wanted
    if b'"' in block or b"'" in block or not block.isascii() or header.symbols:
        return None
    first = block[: block.find(b"\n")].split(header.delimiter.encode())
    if len(first) != len(header.names) or len(set(places.values())) < len(places):
        return None

    roles, slots = np.zeros(len(first), np.int64), np.zeros(len(first), np.int64)
    types = {}
    for field, place in places.items():
        roles[place] = NUMBER if field in wanted.numbers else TEXT
        if field in wanted.times and (iso := _ISO.fullmatch(first[place])):
            roles[place] = INSTANT if iso["zone"] else LOCAL
            zone = iso["zone"] and iso["zone"].decode().replace("Z", "UTC")
            types[place] = pa.timestamp("ns", zone)
        elif field in wanted.times and re.fullmatch(rb"[1-9]\d{9,18}", first[place]):
            roles[place] = EPOCH
    are_numbers, are_text, are_times = roles == NUMBER, roles == TEXT, roles > TEXT
    slots[are_numbers] = range(are_numbers.sum())
    slots[are_text] = range(are_text.sum())
    slots[are_times] = range(are_text.sum(), are_text.sum() + are_times.sum())
    numbers = np.empty((are_numbers.sum(), lines))
    integers = np.empty((are_text.sum() + are_times.sum(), lines), np.int64)
    text = np.empty((are_text.sum(), len(block)), np.uint8)
    data = np.frombuffer(block + bytes(32), np.uint8)
    if not _parse(data, ord(header.delimiter), roles, slots, numbers, integers, text):
        return None

    columns = {}
    for field, place in places.items():
        role, slot = roles[place], slots[place]
        if role == NUMBER:
            columns[field] = to_arrow(numbers[slot])
        elif role == TEXT:
            ends = np.concatenate([[0], integers[slot]], dtype=np.int32)
            buffers = [None, pa.py_buffer(ends), pa.py_buffer(text[slot, : ends[-1]].copy())]
            columns[field] = pa.Array.from_buffers(pa.string(), lines, buffers)
        else:
            columns[field] = to_arrow(integers[slot]).view(types.get(place, pa.int64()))
    return columns


@intrinsic  # type: ignore[untyped-decorator]
def _byte(typing: Any, at: Any) -> Any:
    """Return the byte at an address. An array would have its references counted in every call."""

    def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], context.get_value_type(types.CPointer(types.uint8)))
        return builder.zext(builder.load(pointer), args[0].type)

    return types.int64(types.int64), load


@kernel
def _digits(at: int, value: int) -> tuple[int, int]:
    digit = _byte(at) - _ZERO
    while 0 <= digit <= 9:
        value, at = 10 * value + digit, at + 1
        digit = _byte(at) - _ZERO
    return value, at


@kernel
def _pair(at: int) -> Any:
    """Return a number of two digits, or else one that is too large for any part of a time."""
    tens, ones = _byte(at) - _ZERO, _byte(at + 1) - _ZERO
    return 10 * tens + ones if (tens >= 0) & (tens <= 9) & (ones >= 0) & (ones <= 9) else 10_000


@kernel
def _number(at: int) -> tuple[float, int]:
    negative = _byte(at) == _MINUS
    digits, point = _digits(at + negative, 0)
    if point == at + negative:
        return np.nan, _UNUSUAL if negative else at
    end, decimals = point, 0
    if _byte(point) == _POINT:
        digits, end = _digits(point + 1, digits)
        decimals = end - point - 1
    if end - at > 18 or digits >= 2**53:
        return np.nan, _UNUSUAL
    value = digits / _POWERS[decimals]  # both are exact, so this is rounded as the text would be
    return -value if negative else value, end


@kernel
def _epoch(at: int) -> tuple[int, int]:
    value, end = _digits(at, 0)
    return value, end if 10 <= end - at <= 19 and value > 0 and _byte(at) > _ZERO else _UNUSUAL


@kernel
def _offset_before(end: int) -> Any:
    """Return a number that identifies the offset from UTC which ends here."""
    if _byte(end - 1) == _Z:
        return 1
    return (100 * _pair(end - 5) + _pair(end - 2)) * 256 + _byte(end - 6)


@kernel
def _time(at: int, zoned: bool) -> tuple[int, int]:
    year = 100 * _pair(at) + _pair(at + 2)
    month, day = _pair(at + 5), _pair(at + 8)
    if _byte(at + 4) != _MINUS or _byte(at + 7) != _MINUS:
        return 0, _UNUSUAL
    if not (1700 < year < 2249 and 1 <= month <= 12 and day > 0):
        return 0, _UNUSUAL
    if day > _DAYS_IN[month]:
        is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
        if not (is_leap and month == 2 and day == 29):
            return 0, _UNUSUAL
    year, month = (year, month - 3) if month > 2 else (year - 1, month + 9)  # from March on
    day += 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - 719_469
    if _byte(at + 10) != _T and _byte(at + 10) != _SPACE:
        return day * 86_400 * 10**9, _UNUSUAL if zoned else at + 10

    hour, minute, second, fraction = _pair(at + 11), _pair(at + 14), 0, 0
    end = at + 16
    if _byte(end) == _COLON:
        second, end = _pair(end + 1), end + 3
        if _byte(end) == _POINT:
            fraction, end = _digits(end + 1, 0)
            if not 1 <= end - at - 20 <= 9:
                return 0, _UNUSUAL
            fraction *= int(_POWERS[at + 29 - end])
    if _byte(at + 13) != _COLON or hour > 23 or minute > 59 or second > 59:
        return 0, _UNUSUAL
    if zoned and _byte(end) == _Z:
        end += 1
    elif zoned:
        sign = (_byte(end) == _MINUS) - (_byte(end) == _PLUS)
        hours, minutes = _pair(end + 1), _pair(end + 4)
        if not sign or _byte(end + 3) != _COLON or hours > 19 or minutes > 59:
            return 0, _UNUSUAL
        minute, end = minute + sign * (60 * hours + minutes), end + 6
    return (((day * 24 + hour) * 60 + minute) * 60 + second) * 10**9 + fraction, end


@kernel
def _parse(
    data: Any, delimiter: int, roles: Any, slots: Any, numbers: Any, integers: Any, text: Any
) -> bool:
    """Fill each column's slot in `numbers` or `integers`, and return whether the text was plain.

    A column of text goes into `text`, and the ends of its cells into `integers`. `data` must end
    with a line end and 32 zeros, and the slots must have a place for each of its lines.
    """
    at, last = np.int64(data.ctypes.data), len(roles) - 1
    zones = np.zeros(last + 1, np.int64)
    for row in range(numbers.shape[1]):
        if _byte(at) == _HASH:
            return False
        for column in range(last + 1):
            role, slot, end = roles[column], slots[column], at
            if role == NUMBER:
                numbers[slot, row], end = _number(at)
            elif role == EPOCH:
                integers[slot, row], end = _epoch(at)
            elif role >= LOCAL:
                integers[slot, row], end = _time(at, role == INSTANT)
                if role == INSTANT and end != _UNUSUAL:  # a column's type has room for one offset
                    zone = _offset_before(end)
                    if row and zone != zones[column]:
                        return False
                    zones[column] = zone
            else:
                while _byte(end) != delimiter and _byte(end) != _NEWLINE:
                    end += 1
                if role == TEXT:
                    if end == at or min(_byte(at), _byte(end - 1)) <= _SPACE:
                        return False
                    filled = integers[slot, row - 1] if row else 0
                    for offset in range(end - at):
                        text[slot, filled + offset] = _byte(at + offset)
                    integers[slot, row] = filled + end - at
            if end == _UNUSUAL or _byte(end) != (_NEWLINE if column == last else delimiter):
                return False
            at = end + 1
    return True
