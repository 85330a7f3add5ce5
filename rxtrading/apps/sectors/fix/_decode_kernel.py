"""The kernel that finds FIX messages among other text, and reads the fields of new orders.

Logs have wrong lengths and checksums, so a message is delimited by its first and last fields. Only
the length of raw data is trusted, since that may hold anything, even a whole message. `data` has
`PADDING` zeros after `size`, so that looking ahead needs no check.
"""

from typing import Any

import numpy as np

from rxtrading.core.system.short_runs import record_of

PADDING = 64
LONGEST_BEGIN = len("8=FIXT.5.0SP2" + "separate" + "35=")
_TAGS = (55, 11, 49, 115, 167, 461, 38, 60, 43, 35)
_SYMBOL, _ID, _SENDER, _, _, _CFI_CODE, _SHARES, _TIME, _MARK, _TYPE = range(len(_TAGS))
SPANS = 2 * len(_TAGS)
_PLACES = np.full(1500, -1, np.int8)
_PLACES[list(_TAGS)] = range(len(_TAGS))
# The tags that give the length of the next field, in FIX 4.2 to 5.0 SP2.
_OF_A_LENGTH = -2
_PLACES[[90, 93, 95, 212, *range(348, 365, 2), 445, 618, 621]] = _OF_A_LENGTH
_PLACES[[1184, 1277, 1280, 1282, 1397, 1401, 1403, 1468]] = _OF_A_LENGTH

MESSAGE = record_of(
    *("start", "verdict", "terms", "is_copy"),
    *("date", "time", "stamp", "stamp_end", "shares", "quantity", "quantity_end"),
)
"""`date` is the `stamp`'s digits, and `time` nanoseconds of that day. What is not plain is -1."""
ORDER, OTHER, INCOMPLETE, WRONG_LENGTH, FIELD_TWICE, _UNSEEN, WRONG_CHECKSUM = range(7)
"""The verdicts. To the last, the right checksum is added."""

_SOH, _TAB, _NEWLINE, _RETURN, _SPACE, _DASH, _DOT, _ZERO, _COLON, _EQUALS = b"\x01\t\n\r -.0:="
_ONE, _THREE, _FIVE, _EIGHT, _NINE, _D, _F, _I, _P, _S, _T, _X, _Y = b"13589DFIPSTXY"


def decode(
    data: Any, size: int, is_final: bool, check: bool, longest: int,
    messages: Any, names: Any, terms: Any, spans: Any,
) -> tuple[int, int, int, int, int, int]:  # fmt: skip
    """Fill in `messages`, `names` and `terms`. `spans` is scratch space.

    `names` has each order's symbol and id. `terms` has its sender, client, security type and CFI
    code, unless they are those of the order before. Each of these values ends in SOH.

    Return how much of those three is used, the number of other lines, where the last gap between
    messages starts, and where a message starts that needs more data.
    """
    count = named = last_terms = termed = kinds = other_lines = gap = at = size - size
    is_whole_line = has_text = False
    while at < size:
        byte = _byte(data, at)
        if byte == _EIGHT:
            first, width = _beginning(data, at, size)
            if width < 0 and not is_final:
                break
            if width > 0:
                verdict, checksum, end = _delimit(
                    data, size, first, width, longest, is_final, spans
                )
                if verdict == _UNSEEN:
                    break
                if check and verdict != INCOMPLETE:
                    verdict = _verify(data, at, first, width, checksum, end) or verdict
                message = messages[count]
                message.start, message.verdict = at, verdict
                if verdict == ORDER:
                    _read_order(data, spans, message)
                    named = _copy_values(data, spans, _SYMBOL, _ID, names, named)
                    after = _copy_values(data, spans, _SENDER, _CFI_CODE, terms, termed)
                    if not _repeats(terms, last_terms, termed, after):
                        last_terms, termed, kinds = termed, after, kinds + 1
                    message.terms = kinds - 1
                count, gap, at, is_whole_line = count + 1, end, end, False
                continue
        if byte == _NEWLINE:
            other_lines += is_whole_line and has_text
            is_whole_line, has_text = True, False
        else:
            has_text |= byte != _SPACE and byte != _TAB and byte != _RETURN
        at += 1
    return count, named, termed, other_lines, gap, at


def _byte(data: Any, at: int) -> Any:
    return data[at & 0x7FFFFFFF]  # the mask spares numba its check for a negative index


def _is_digit(data: Any, at: int) -> Any:
    return _ZERO <= _byte(data, at) <= _NINE


def _number(data: Any, at: int, end: int) -> tuple[int, int]:
    """Return the value of the digits from `at` up to `end` at most, and where they stop."""
    value = 0
    while at < end and _is_digit(data, at):
        value, at = 10 * value + _byte(data, at) - _ZERO, at + 1
    return value, at


def _is_again(data: Any, at: int, first: int, width: int, end: int) -> bool:
    """Return whether the bytes at `first`, such as a separator, are also at `at`."""
    if at + width > end:
        return False
    same = 0
    while same < width and _byte(data, at + same) == _byte(data, first + same):
        same += 1
    return same == width


def _beginning(data: Any, at: int, end: int) -> tuple[int, int]:
    """Return the place and the width of the separator after a first field such as `8=FIX.4.4`.

    The width is 0 if no message begins here, and -1 if the data ends too soon to tell. A separator
    ends in a digit only as SOH's code, 01.
    """
    if not (data[at + 1] == _EQUALS and data[at + 2] == _F):
        return 0, 0
    first = at + 5 + (data[at + 5] == _T)
    if not (data[at + 3] == _I and data[at + 4] == _X and data[first] == data[first + 2] == _DOT):
        return 0, 0
    if not (_is_digit(data, first + 1) and _is_digit(data, first + 3)):
        return 0, 0
    first += 4
    first += 3 * (data[first] == _S and data[first + 1] == _P and _is_digit(data, first + 2))
    equals = first
    while equals < min(first + 11, end) and data[equals] != _EQUALS:
        equals += 1
    if equals >= end:
        return first, -(end <= first + 10)
    tag = equals - 1
    if data[tag] != _NINE:
        tag = tag - 1 if data[tag - 1] == _THREE and data[tag] == _FIVE else first
    ends_well = not _is_digit(data, tag - 1) or (data[tag - 2] == _ZERO and data[tag - 1] == _ONE)
    return first, tag - first if data[
        equals
    ] == _EQUALS and 0 < tag - first <= 8 and ends_well else 0


def _delimit(
    data: Any, size: int, first: int, width: int, longest: int, is_final: bool, spans: Any
) -> tuple[int, int, int]:
    """Note in `spans` where a message's values are. Return its verdict, checksum and end."""
    limit, may_go_on = min(first + longest, size), not is_final and size < first + longest
    for each in range(len(spans)):
        spans[each] = -1
    at, opener, place, is_repeated = first, _byte(data, first), -1, False
    while at < limit:
        byte = _byte(data, at)
        is_separator = byte == opener and _is_again(data, at, first, width, limit)
        if not is_separator and byte != _SOH:
            if byte == _EIGHT and _beginning(data, at, limit)[1] > 0:
                return INCOMPLETE, 0, at
            at += 1
            continue
        if place >= 0:
            spans[2 * place + 1] = at
        field = at + width if is_separator else at + 1
        tag, value = _tag(data, field, limit)
        at = max(field, value - 2)  # the tag may end in the 8 of another message
        if is_separator and tag == 10:
            end = _number(data, value, min(value + 3, limit))[1]
            if end == value + 3 or end < limit:
                return _verdict(data, spans, is_repeated), field, end
        if is_separator and tag < len(_PLACES) and _PLACES[tag] == _OF_A_LENGTH:
            length, field = _number(data, value, min(value + 9, limit))
            after = _number(data, field + width, min(field + width + 9, limit))[1]
            has_data = field + width < after < limit and data[after] == _EQUALS
            if value < field and has_data and _is_again(data, field, first, width, limit):
                tag, at = _tag(data, field + width, limit)[0], after + 1
                if at + length < first + longest:
                    end = _end_of_data(data, size, at, length, first, width, False)
                    if may_go_on and end + width > size:
                        return _UNSEEN, 0, 0
                    if not _is_again(data, end, first, width, size):
                        end = _end_of_data(data, size, at, length, first, width, True)
                    at = end if _is_again(data, end, first, width, size) else at
                value = at
        place = _PLACES[tag] if tag < len(_PLACES) else -1
        if place >= 0 and spans[2 * place] >= 0:
            is_repeated, place = is_repeated or place != _TYPE, -1
        if place >= 0:
            spans[2 * place] = value
    end = size if size < first + longest else limit - LONGEST_BEGIN
    return _UNSEEN if may_go_on else INCOMPLETE, 0, end


def _verdict(data: Any, spans: Any, is_repeated: bool) -> int:
    kind = spans[2 * _TYPE]
    if kind < 0 or spans[2 * _TYPE + 1] != kind + 1 or data[kind] != _D:
        return OTHER
    return FIELD_TWICE if is_repeated else ORDER


def _tag(data: Any, at: int, limit: int) -> tuple[int, int]:
    """Return a field's tag and where its value starts, or else 0 and `at`."""
    tag, equals = _number(data, at, min(at + 4, limit))
    is_tag = equals < limit and _byte(data, equals) == _EQUALS and _byte(data, at) != _ZERO
    return (tag, equals + 1) if is_tag else (0, at)


def _end_of_data(
    data: Any, size: int, at: int, length: int, first: int, width: int, had_crlf: bool
) -> int:
    """Return where raw data ends, in which a separator was one byte.

    A log's line ends have all been made one byte too, though the data may have had two.
    """
    while length > 0 and at < size:
        is_separator = _is_again(data, at, first, width, size)
        length -= 2 if had_crlf and data[at] == _NEWLINE and not is_separator else 1
        at += width if is_separator else 1
    return at


def _verify(data: Any, start: int, first: int, width: int, checksum: int, end: int) -> int:
    """Return what is wrong with a message's length or checksum, or 0."""
    stated, body = _number(data, first + width + 2, first + width + 11)
    is_stated = data[first + width] == _NINE and body > first + width + 2
    if not is_stated or not (data[body] == _SOH or _is_again(data, body, first, width, end)):
        return WRONG_LENGTH
    total, length, at = 0, 0, start
    while at < checksum:
        is_separator = at >= first and _is_again(data, at, first, width, checksum)
        total, length = total + (_SOH if is_separator else data[at]), length + (at > body)
        at += width if is_separator else 1
    if length != stated:
        return WRONG_LENGTH
    is_right = end == checksum + 6 and _number(data, checksum + 3, end)[0] == total % 256
    return 0 if is_right else WRONG_CHECKSUM + total % 256


def _read_order(data: Any, spans: Any, message: Any) -> None:
    _read_time(data, spans[2 * _TIME], spans[2 * _TIME + 1], message)
    start, end = spans[2 * _SHARES], spans[2 * _SHARES + 1]
    shares, at = _number(data, start, min(start + 15, end))
    is_whole = start < at and (at == end or (data[at] == _DOT and end < start + 40))
    for decimal in range(at + 1, end):
        is_whole &= data[decimal] == _ZERO
    message.shares, message.quantity, message.quantity_end = shares if is_whole else -1, start, end
    mark = spans[2 * _MARK]
    message.is_copy = mark >= 0 and spans[2 * _MARK + 1] == mark + 1 and data[mark] == _Y


def _copy_values(data: Any, spans: Any, first: int, last: int, texts: Any, used: int) -> int:
    for place in range(first, last + 1):
        for at in range(spans[2 * place], spans[2 * place + 1]):
            texts[used & 0x7FFFFFFF] = _byte(data, at)
            used += 1
        texts[used] = _SOH
        used += 1
    return used


def _repeats(texts: Any, earlier: int, later: int, end: int) -> bool:
    return later - earlier == end - later and _is_again(texts, later, earlier, end - later, end)


def _read_time(data: Any, start: int, end: int, message: Any) -> None:
    """Read a time such as 20240304-14:30:05.250. A leap second stays in its minute."""
    message.stamp, message.stamp_end, message.date = start, end, -1
    if end - start < 17 or data[start + 8] != _DASH:
        return
    date, after_date = _number(data, start, start + 8)
    hour, after_hour = _number(data, start + 9, start + 11)
    minute, after_minute = _number(data, start + 12, start + 14)
    second, at = _number(data, start + 15, start + 17)
    if after_date + after_hour + after_minute + at != 4 * start + 8 + 11 + 14 + 17:
        return
    if (
        not data[after_hour] == data[after_minute] == _COLON
        or hour > 23
        or minute > 59
        or second > 60
    ):
        return
    if at < end and (data[at] != _DOT or at + 1 == end):
        return
    nanos, unit = 0, 10**9
    for decimal in range(at + 1, end):
        if not _is_digit(data, decimal):
            return
        unit //= 10
        nanos += (data[decimal] - _ZERO) * unit
    message.date, message.time = date, (3600 * hour + 60 * minute + min(second, 59)) * 10**9 + nanos
