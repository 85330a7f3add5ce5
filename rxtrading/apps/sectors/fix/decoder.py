"""The decoder of new orders in FIX text, which may come in any pieces and among other text."""

import re
from functools import lru_cache
from typing import NamedTuple

from rxtrading.apps.sectors.fix.values import TAGS, BadMessage, Values, orders_of
from rxtrading.apps.sectors.records import Order
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.core.streams.scope import Scope, log

_MAX_WARNINGS = 3
_MAX_LAYOUTS, _MAX_LAYOUT_FIELDS = 6, 100

_FIELD = re.compile(rf"\x01({'|'.join(TAGS)})=([^\x01]*)")
_LENGTH = re.compile(r"\x019=(\d{1,9})\x01")
_MESSAGE = "\u0100"  # stands for a message between two gaps; Latin-1 has no such character
_OTHER_LINE = re.compile(rf"\n[ \t\r]*+[^\n{_MESSAGE}]++(?=\n)")

# A regex for a gap (group 1) followed by an order, and the numbers of the groups of `TAGS`.
_Layout = tuple[re.Pattern[str], tuple[int, ...]]

_SOH = "\x01"
_VERSION = r"8=FIXT?\.\d\.\d(?:SP\d)?+"
_CHECKSUM = r"10=(?:\d{3}|\d{0,2}(?=\D))"
_LONGEST_BEGIN = len("8=FIXT.5.0SP2" + "separate" + "35=")
BEGIN = re.compile(rf"({_VERSION})([^=]{{1,8}}?)(?:(?<!\d)|(?<=01))(?=9=|35=)")
"""A message's first field and its separator, which ends in a digit only as SOH's code, 01."""
_UNFINISHED_BEGIN = re.compile(rf"{_VERSION}[^=]{{0,10}}\Z")

# The tags that give the length of the next field, in FIX 4.2 to 5.0 SP2.
_LENGTH_TAGS = frozenset(
    map(str, [90, 93, 95, 212, *range(348, 365, 2), 445, 618, 621])
) | frozenset(map(str, [1184, 1277, 1280, 1282, 1397, 1401, 1403, 1468]))


class _Message(NamedTuple):
    """The extent and the fields of one message in the text."""

    end: int
    """Where to go on reading."""
    fields: str | None = None
    """The text between the first field and the checksum, less raw data. `None` if cut short."""
    checksum_at: int = 0


class FixDecoder:
    """The decoder of one file or connection. It counts what it drops in the run's health."""

    def __init__(self, scope: Scope, origin: str, check: bool = False) -> None:
        self.messages = 0
        self.line = 0
        self.pending = "\n"
        """The text that is not decoded yet. The initial line break starts line 1."""
        self._health, self._origin, self._check = scope.health, origin, check
        self._layouts: list[_Layout] = []

    def feed(self, data: bytes) -> list[Order]:
        """Return the orders that `data` completes."""
        # Latin-1 keeps one character a byte, as lengths and checksums need.
        return self._decode(self.pending + data.decode("latin-1"), final=False)

    def finish(self) -> list[Order]:
        """Return the orders that the end of the input completes."""
        return self._decode(self.pending + "\n", final=True)

    def _decode(self, text: str, final: bool) -> list[Order]:
        values: list[str] = []
        starts, gaps, at = [], [], 0
        while True:
            # A sender repeats its few layouts of an order, and a regex for each is the fast path.
            for layout, groups in self._layouts:
                if found := layout.match(text, at):
                    values += found.group(*groups)
                    starts.append(found.end(1))
                    gaps.append(found[1])
                    at = found.end()
                    break
            else:
                begin = BEGIN.search(text, at)
                if not begin or not (message := _find_message(text, begin.end(1), begin[2], final)):
                    break
                gaps.append(text[at : begin.start()])
                at = message.end
                if of_order := self._order_values(begin, message):
                    values += of_order
                    starts.append(begin.start())
        self.messages += len(gaps)
        orders = self._orders(values, starts, text) if values else []

        if not begin and not final:
            begin = _UNFINISHED_BEGIN.search(text, max(at, len(text) - _LONGEST_BEGIN))
        unfinished = begin.start() if begin else len(text)
        gaps.append(text[at:unfinished])
        if other_lines := len(_OTHER_LINE.findall(_MESSAGE.join(gaps))):
            self._health.drops["not FIX"] += other_lines
        self.pending = _unfinished_line(gaps[-1]) + text[unfinished:]
        self.line += text.count("\n") - self.pending.count("\n")
        return orders

    def _order_values(self, begin: re.Match[str], message: _Message) -> Values | None:
        """Return the values of `TAGS` if the message is an order, and remember its layout."""
        try:
            if message.fields is None:
                raise BadMessage("incomplete", "a message ends without a checksum (10)")
            if self._check:
                _verify(begin, message)
            body = message.fields.replace(begin[2], _SOH) + _SOH
            if not body.startswith("\x0135=D\x01", body.find("\x0135=")):
                self._health.counts["other messages"] += 1
                return None
            found = _FIELD.findall(body)
            fields = dict(found)
            if len(fields) < len(found):
                raise BadMessage("bad order", "an order has a field twice")
        except BadMessage as fault:
            self._drop(fault, begin.string, begin.start())
            return None
        if len(self._layouts) < _MAX_LAYOUTS and not self._check:
            layout = _layout_of(body, begin[2])
            if layout and layout not in self._layouts:
                self._layouts.append(layout)
        return [fields.get(tag, "") for tag in TAGS]

    def _orders(self, values: Values, starts: list[int], text: str) -> list[Order]:
        try:
            return orders_of(values)
        except BadMessage:
            orders = []
            for at, start in zip(range(0, len(values), len(TAGS)), starts, strict=True):
                try:
                    orders += orders_of(values[at : at + len(TAGS)])
                except BadMessage as fault:
                    self._drop(fault, text, start)
            return orders

    def _drop(self, fault: BadMessage, text: str, at: int) -> None:
        reason, what = fault.args
        self._health.drops[reason] += 1
        if self._health.drops[reason] <= _MAX_WARNINGS:
            line = self.line + text.count("\n", 0, at)
            log.warning("%s, line %d: %s; it is left out", self._origin, line, what)


def _unfinished_line(gap: str) -> str:
    """Return enough of the last line to count it, and to find a message that begins in it."""
    _, newline, line = gap.rpartition("\n")
    return newline + line[-_LONGEST_BEGIN:]


def _verify(begin: re.Match[str], message: _Message) -> None:
    text = begin.string
    body = text[begin.end(1) : message.checksum_at].replace(begin[2], _SOH)
    stated = _LENGTH.match(body)
    if not stated or int(stated[1]) != len(body) - stated.end():
        raise BadMessage("wrong length", "a message's BodyLength (9) is wrong")
    checksum = f"{sum((begin[1] + body).encode('latin-1')) % 256:03}"
    if text[message.checksum_at : message.end] != f"10={checksum}":
        raise BadMessage("wrong checksum", f"a message's CheckSum (10) should be {checksum}")


def _layout_of(body: str, separator: str) -> _Layout | None:
    """Return a regex for orders with the same tags in the same order, if they are plain."""
    tags = [field.partition("=")[0] for field in body[1:-1].split(_SOH, _MAX_LAYOUT_FIELDS)]
    plain = len(tags) <= _MAX_LAYOUT_FIELDS and all(
        len(tag) < 9 and tag.isdecimal() and tag != "10" and tag not in _LENGTH_TAGS for tag in tags
    )
    # With a second 9 or 35, an order that was cut short could match together with the next.
    if not plain or "9" in tags[1:] or tags.count("35") > 1:
        return None
    value = f"[^{re.escape(_SOH + separator[0])}]{{0,9999}}+"
    values = {"35": "D"} | {tag: f"(?P<tag{tag}>{value})" for tag in TAGS}
    fields = [_VERSION, *(f"{tag}={values.get(tag, value)}" for tag in tags), _CHECKSUM]
    gap = "((?:[^8]++|8(?!=FIX))*+)"
    pattern = re.compile(f"{gap}{re.escape(separator).join(fields)}(?P<absent>)")
    absent = pattern.groupindex["absent"]
    return pattern, tuple(pattern.groupindex.get(f"tag{tag}", absent) for tag in TAGS)


def _find_message(text: str, start: int, separator: str, final: bool) -> _Message | None:
    """Return the message whose first separator is at `start`, or `None` if more text is needed.

    Logs have wrong lengths and checksums, so a message is delimited by its first and last fields.
    Only the length of raw data is trusted, since that may hold anything, even a whole message.
    """
    limit = start + MAX_LINE_BYTES
    may_go_on = not final and len(text) < limit
    kept, at = [], start
    while mark := _marks(separator).search(text, at, limit):
        if mark["checksum"]:
            kept.append(text[start : mark.start()])
            return _Message(mark.end(), "".join(kept), mark.start("checksum"))
        if not mark["length"]:  # the next message
            return _Message(mark.start())
        at, length = mark.end(), int(mark["length"])
        if at + length < limit:
            wire = text[at : at + (length + 1) * len(separator)].replace(separator, _SOH)
            unseen = wire[length : length + 1] != _SOH and len(wire) < length + len(separator)
            if unseen and may_go_on:
                return None
            if (end := _end_of_data(text, at, wire, length, separator)) is not None:
                kept.append(text[start:at])
                start = at = end
    if may_go_on:
        return None
    return _Message(len(text) if len(text) < limit else limit - _LONGEST_BEGIN)


def _end_of_data(text: str, at: int, wire: str, length: int, separator: str) -> int | None:
    """Return where raw data of `length` bytes ends in the text, if a separator follows it."""
    for line_end in ("\n", "\r\n"):  # a log's line ends have all been made `\n`
        data = wire.replace("\n", line_end)[:length].replace(line_end, "\n")
        end = at + len(data) + data.count(_SOH) * (len(separator) - 1)
        if text.startswith(separator, end):
            return end
    return None


@lru_cache(maxsize=16)
def _marks(separator: str) -> re.Pattern[str]:
    between, tags = re.escape(separator), "|".join(sorted(_LENGTH_TAGS))
    raw_data = rf"(?:{tags})=(?P<length>\d{{1,9}}){between}\d{{1,9}}="
    return re.compile(f"{between}(?:(?P<checksum>{_CHECKSUM})|{raw_data})|{BEGIN.pattern}")
