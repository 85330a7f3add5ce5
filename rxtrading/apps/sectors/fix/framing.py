"""Where a FIX message begins and ends.

Logs have wrong lengths and checksums, so a message is framed by its first and last fields. Only
the length of raw data is believed, since that may hold anything, a whole message included.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from rxtrading.core.limits import MAX_LINE_BYTES

SOH = "\x01"
VERSION = r"8=FIXT?\.\d\.\d(?:SP\d)?+"
CHECKSUM = r"10=(?:\d{3}|\d{0,2}(?=\D))"
LONGEST_BEGIN = len("8=FIXT.5.0SP2" + "separate" + "35=")
BEGIN = re.compile(rf"({VERSION})([^=]{{1,8}}?)(?:(?<!\d)|(?<=01))(?=9=|35=)")
"""A message's first field, and its separator. That ends in no digit, but for SOH's code, 01."""
UNFINISHED_BEGIN = re.compile(rf"{VERSION}[^=]{{0,10}}\Z")

# The tags that give the length of the next field, in FIX 4.2 to 5.0 SP2.
LENGTH_TAGS = frozenset(
    map(str, [90, 93, 95, 212, *range(348, 365, 2), 445, 618, 621])
) | frozenset(map(str, [1184, 1277, 1280, 1282, 1397, 1401, 1403, 1468]))


class Frame(NamedTuple):
    end: int
    """Where to go on reading."""
    fields: str | None = None
    """All between the first field and the checksum, less raw data. `None` if it was cut short."""
    checksum_at: int = 0


def frame(text: str, start: int, separator: str, final: bool) -> Frame | None:
    """The message whose first separator is at `start`, or `None` if more text could change it."""
    limit = start + MAX_LINE_BYTES
    may_go_on = not final and len(text) < limit
    kept, at = [], start
    while mark := _marks(separator).search(text, at, limit):
        if mark["checksum"]:
            kept.append(text[start : mark.start()])
            return Frame(mark.end(), "".join(kept), mark.start("checksum"))
        if not mark["length"]:  # the next message
            return Frame(mark.start())
        at, length = mark.end(), int(mark["length"])
        if at + length < limit:
            wire = text[at : at + (length + 1) * len(separator)].replace(separator, SOH)
            unseen = wire[length : length + 1] != SOH and len(wire) < length + len(separator)
            if unseen and may_go_on:
                return None
            if (end := _end_of_data(text, at, wire, length, separator)) is not None:
                kept.append(text[start:at])
                start = at = end
    if may_go_on:
        return None
    return Frame(len(text) if len(text) < limit else limit - LONGEST_BEGIN)


def _end_of_data(text: str, at: int, wire: str, length: int, separator: str) -> int | None:
    """Where `length` bytes of the wire end in the text, if that is at a separator."""
    for line_end in ("\n", "\r\n"):  # a log's line ends have all been made `\n`
        data = wire.replace("\n", line_end)[:length].replace(line_end, "\n")
        end = at + len(data) + data.count(SOH) * (len(separator) - 1)
        if text.startswith(separator, end):
            return end
    return None


@lru_cache(maxsize=16)
def _marks(separator: str) -> re.Pattern[str]:
    between, tags = re.escape(separator), "|".join(sorted(LENGTH_TAGS))
    raw_data = rf"(?:{tags})=(?P<length>\d{{1,9}}){between}\d{{1,9}}="
    return re.compile(f"{between}(?:(?P<checksum>{CHECKSUM})|{raw_data})|{BEGIN.pattern}")
