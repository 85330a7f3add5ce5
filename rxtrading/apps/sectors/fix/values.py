"""Conversion of the text of FIX fields to `Order`s."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

from rxtrading.apps.sectors.records import Order, SenderFor
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.time import SECOND, parse_fraction, parse_time

MAX_SHARES = 10**15
TAGS = ("55", "60", "38", "49", "115", "11", "43", "167", "461")
Values = Sequence[str]
"""The values of `TAGS` for one order after another, in one flat list. An absent field is empty.

A tuple for each order would keep the garbage collector as busy as the decoder.
"""

# The standard's types that trade in shares or say nothing, then what brokers write for them.
_SHARE_TYPES = {"CS", "PS", "DR", "ETF", "MF", "NONE", "?", "ADR", "EQ", "EQUITY", "STK"}
_SHARE_CATEGORIES = ("", "E", "C", "X")  # a CFI code's first letter: equity, fund or unknown
_MINUTE = re.compile(r"\d{8}-([01]\d|2[0-3]):\d\d:")
# A leap second stays in its minute.
_SECONDS = {f"{second:02}": min(second, 59) * SECOND for second in range(61)}
_DECIMAL = re.compile(r"\d+\.?\d*|\.\d+")


class BadMessage(Exception):
    """A message to drop. Its arguments are the reason to count it under, and what is wrong."""


def orders_of(values: Values) -> list[Order]:
    """Convert values to orders, a column at a time for speed. One bad order fails them all."""
    fields = (values[at :: len(TAGS)] for at in range(len(TAGS)))
    symbols, times, shares, senders, clients, ids, marks, types, codes = fields
    if any(types) or any(codes):
        for kind, code in set(zip(types, codes, strict=True)):
            _check_counted_in_shares(kind, code)
    columns = (
        map(_symbol, symbols),
        _times(times),
        map(int if _all_whole(shares) else _shares, shares),
        map(_sender, senders, clients) if any(clients) else senders,
        ids,
        [mark == "Y" for mark in marks],
    )
    return list(map(tuple.__new__, repeat(Order), zip(*columns, strict=True)))


def _check_counted_in_shares(kind: str, code: str) -> None:
    if kind and kind.upper() not in _SHARE_TYPES:
        raise BadMessage("not shares", f"an order's SecurityType (167) is {kind[:40]!r}")
    if not kind and code[:1].upper() not in _SHARE_CATEGORIES:  # FIX 4.3 marks options only so
        raise BadMessage("not shares", f"an order's CFICode (461) is {code[:40]!r}")


@lru_cache(maxsize=1 << 14)
def _symbol(text: str) -> str:
    if not 0 < len(text) <= MAX_SYMBOL_LENGTH:
        raise _bad_field("Symbol (55)", text)
    return text.encode("latin-1").decode(errors="replace")


@lru_cache(maxsize=1024)
def _sender(sender: str, client: str) -> str:
    return SenderFor(sender, client) if client else sender


def _times(times: Sequence[str]) -> list[int]:
    try:  # in three parts, since each repeats far more often than the whole
        return [_minute(t[:15]) + _SECONDS[t[15:17]] + _fraction(t[17:]) for t in times]
    except (KeyError, ValueError, InputError):
        raise _bad_field("TransactTime (60)", times[0]) from None


@lru_cache(maxsize=4096)
def _minute(text: str) -> int:
    if not _MINUTE.fullmatch(text):
        raise ValueError(text)
    return parse_time(f"{text[:8]}T{text[9:14]}")


@lru_cache(maxsize=1024)
def _fraction(text: str) -> int:
    if text and not (text[0] == "." and text[1:].isdecimal()):
        raise ValueError(text)
    return parse_fraction(text[1:])


def _all_whole(texts: Sequence[str]) -> bool:
    return all(texts) and "".join(texts).isdecimal() and max(map(len, texts)) < 16


def _shares(text: str) -> float:
    """Parse a quantity. A whole number stays an `int`, so that totals are exact."""
    if len(text) < 40 and _DECIMAL.fullmatch(text):
        shares = float(text)
        if shares <= MAX_SHARES:
            return int(shares) if shares.is_integer() else shares
    raise _bad_field("OrderQty (38)", text)


def _bad_field(field: str, text: str) -> BadMessage:
    fault = f"an order's {field} is {text[:40]!r}" if text else f"an order has no {field}"
    return BadMessage("bad order", fault)
