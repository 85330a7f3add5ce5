"""New orders out of FIX text, however it is cut into pieces and whatever stands between them."""

import re

from rxtrading.apps.sectors.fix.framing import (
    BEGIN,
    CHECKSUM,
    LENGTH_TAGS,
    LONGEST_BEGIN,
    SOH,
    UNFINISHED_BEGIN,
    VERSION,
    Frame,
    frame,
)
from rxtrading.apps.sectors.fix.values import TAGS, Unusable, Values, orders_of
from rxtrading.apps.sectors.orders import Order
from rxtrading.core.streams.scope import Scope, log

_WARNINGS = 3
_MAX_LAYOUTS, _MAX_LAYOUT_FIELDS = 6, 100

_FIELD = re.compile(rf"\x01({'|'.join(TAGS)})=([^\x01]*)")
_LENGTH = re.compile(r"\x019=(\d{1,9})\x01")
_MESSAGE = "\u0100"  # stands for a message between two gaps; Latin-1 has no such character
_OTHER_LINE = re.compile(rf"\n[ \t\r]*+[^\n{_MESSAGE}]++(?=\n)")

# It matches a gap, as group 1, and then an order. With it go the groups that hold `TAGS`.
_Layout = tuple[re.Pattern[str], tuple[int, ...]]


class FixDecoder:
    """Decodes one file or connection. What it leaves out is counted in the run's health."""

    def __init__(self, scope: Scope, origin: str, check: bool = False) -> None:
        self.messages = 0
        self.line = 0
        self.pending = "\n"
        """Text that waits for more. The made-up line break starts line 1."""
        self._health, self._origin, self._check = scope.health, origin, check
        self._layouts: list[_Layout] = []

    def feed(self, data: bytes) -> list[Order]:
        """The orders that `data` completes."""
        # Latin-1 keeps one character a byte, as lengths and checksums need.
        return self._decode(self.pending + data.decode("latin-1"), final=False)

    def finish(self) -> list[Order]:
        """The orders that the end of the input completes."""
        return self._decode(self.pending + "\n", final=True)

    def _decode(self, text: str, final: bool) -> list[Order]:
        values: list[str] = []
        starts, gaps, at = [], [], 0
        while True:
            # A sender repeats its few layouts of an order, and those are read quickest.
            for layout, groups in self._layouts:
                if found := layout.match(text, at):
                    values += found.group(*groups)
                    starts.append(found.end(1))
                    gaps.append(found[1])
                    at = found.end()
                    break
            else:
                begin = BEGIN.search(text, at)
                if not begin or not (message := frame(text, begin.end(1), begin[2], final)):
                    break
                gaps.append(text[at : begin.start()])
                at = message.end
                if of_order := self._search(begin, message):
                    values += of_order
                    starts.append(begin.start())
        self.messages += len(gaps)
        orders = self._orders(values, starts, text) if values else []

        if not begin and not final:
            begin = UNFINISHED_BEGIN.search(text, max(at, len(text) - LONGEST_BEGIN))
        unfinished = begin.start() if begin else len(text)
        gaps.append(text[at:unfinished])
        if other_lines := len(_OTHER_LINE.findall(_MESSAGE.join(gaps))):
            self._health.drops["not FIX"] += other_lines
        self.pending = _unfinished_line(gaps[-1]) + text[unfinished:]
        self.line += text.count("\n") - self.pending.count("\n")
        return orders

    def _search(self, begin: re.Match[str], message: Frame) -> Values | None:
        """The values of `TAGS`, if this is an order. Its layout is remembered."""
        try:
            if message.fields is None:
                raise Unusable("incomplete", "a message ends without a checksum (10)")
            if self._check:
                _verify(begin, message)
            body = message.fields.replace(begin[2], SOH) + SOH
            if not body.startswith("\x0135=D\x01", body.find("\x0135=")):
                self._health.counts["other messages"] += 1
                return None
            found = _FIELD.findall(body)
            fields = dict(found)
            if len(fields) < len(found):
                raise Unusable("bad order", "an order has a field twice")
        except Unusable as fault:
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
        except Unusable:
            orders = []
            for at, start in zip(range(0, len(values), len(TAGS)), starts, strict=True):
                try:
                    orders += orders_of(values[at : at + len(TAGS)])
                except Unusable as fault:
                    self._drop(fault, text, start)
            return orders

    def _drop(self, fault: Unusable, text: str, at: int) -> None:
        reason, what = fault.args
        self._health.drops[reason] += 1
        if self._health.drops[reason] <= _WARNINGS:
            line = self.line + text.count("\n", 0, at)
            log.warning("%s, line %d: %s; it is left out", self._origin, line, what)


def _unfinished_line(gap: str) -> str:
    """Enough of the last line to count it, and to find a message that begins in it."""
    _, newline, line = gap.rpartition("\n")
    return newline + line[-LONGEST_BEGIN:]


def _verify(begin: re.Match[str], message: Frame) -> None:
    text = begin.string
    body = text[begin.end(1) : message.checksum_at].replace(begin[2], SOH)
    stated = _LENGTH.match(body)
    if not stated or int(stated[1]) != len(body) - stated.end():
        raise Unusable("wrong length", "a message's BodyLength (9) is wrong")
    checksum = f"{sum((begin[1] + body).encode('latin-1')) % 256:03}"
    if text[message.checksum_at : message.end] != f"10={checksum}":
        raise Unusable("wrong checksum", f"a message's CheckSum (10) should be {checksum}")


def _layout_of(body: str, separator: str) -> _Layout | None:
    """What matches the orders that have this one's tags in this order, if they are plain."""
    tags = [field.partition("=")[0] for field in body[1:-1].split(SOH, _MAX_LAYOUT_FIELDS)]
    plain = len(tags) <= _MAX_LAYOUT_FIELDS and all(
        len(tag) < 9 and tag.isdecimal() and tag != "10" and tag not in LENGTH_TAGS for tag in tags
    )
    # With a second 9 or 35, an order that was cut short could match together with the next.
    if not plain or "9" in tags[1:] or tags.count("35") > 1:
        return None
    value = f"[^{re.escape(SOH + separator[0])}]{{0,9999}}+"
    values = {"35": "D"} | {tag: f"(?P<tag{tag}>{value})" for tag in TAGS}
    fields = [VERSION, *(f"{tag}={values.get(tag, value)}" for tag in tags), CHECKSUM]
    gap = "((?:[^8]++|8(?!=FIX))*+)"
    pattern = re.compile(f"{gap}{re.escape(separator).join(fields)}(?P<absent>)")
    absent = pattern.groupindex["absent"]
    return pattern, tuple(pattern.groupindex.get(f"tag{tag}", absent) for tag in TAGS)
