"""Orders as columns, from what the kernel has read of their fields."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rxtrading.apps.sectors.records import Order, SenderFor
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import parse_time

MAX_SHARES = 10**15

# The standard's types that trade in shares or say nothing, then what brokers write for them.
_SHARE_TYPES = {"CS", "PS", "DR", "ETF", "MF", "NONE", "?", "ADR", "EQ", "EQUITY", "STK"}
_SHARE_CATEGORIES = ("", "E", "C", "X")  # a CFI code's first letter: equity, fund or unknown
_DECIMAL = re.compile(r"\d+\.?\d*|\.\d+")
_NO_DATE = 1  # which is no midnight


class BadMessage(NamedTuple):
    """A message to drop: where it starts, the reason to count it under, and what is wrong."""

    start: int
    reason: str
    what: str


def orders_of(
    messages: Any,
    names: bytes,
    terms: bytes,
    data: bytes,
    symbols: Symbols,
    faults: list[BadMessage],
) -> Columns:
    """Return the sound orders among the kernel's `messages`, and add the others to `faults`."""

    def text_of(field: str, row: int) -> str:
        return data[messages[field][row] : messages[f"{field}_end"][row]].decode("latin-1")

    (tickers, ids), (senders, clients, types, codes) = _columns(names, 2), _columns(terms, 4)
    wrong: dict[int, tuple[str, str]] = {}  # by row. Of several faults, the last is told
    shares = messages["shares"].copy()
    if len(odd := np.flatnonzero(shares < 0)):
        shares = shares.astype(object)
        for row in odd.tolist():
            shares[row] = _shares(quantity := text_of("quantity", row))
            if shares[row] is None:
                wrong[row] = _bad_field("OrderQty (38)", quantity)
    if not all(0 < len(each) <= MAX_SYMBOL_LENGTH for each in set(tickers)):
        for row, ticker in enumerate(tickers):
            if not 0 < len(ticker) <= MAX_SYMBOL_LENGTH:
                wrong[row], tickers[row] = _bad_field("Symbol (55)", ticker), ""
    dates, places = np.unique(messages["date"], return_inverse=True)
    midnights = np.array(list(map(_midnight, dates.tolist())))[places]
    for row in np.flatnonzero(midnights == _NO_DATE).tolist():
        wrong[row] = _bad_field("TransactTime (60)", text_of("stamp", row))
    if any(refusals := list(map(_not_in_shares, types, codes))):
        for row, refusal in enumerate(map(refusals.__getitem__, messages["terms"].tolist())):
            if refusal:
                wrong[row] = "not shares", refusal
    if not names.isascii():
        tickers = [each.encode("latin-1").decode(errors="replace") for each in tickers]
    arrays = {
        "time": midnights + messages["time"],
        "shares": shares,
        "sender": _objects(list(map(_sender, senders, clients)))[messages["terms"]],
        "id": _objects(ids),
        "possible_duplicate": messages["is_copy"] > 0,
    }
    orders = Columns(Order, symbols, symbols.encode(tickers), arrays)
    faults += (BadMessage(int(messages["start"][row]), *fault) for row, fault in wrong.items())
    return orders.take(np.delete(np.arange(len(orders)), list(wrong))) if wrong else orders


def _columns(texts: bytes, count: int) -> list[list[str]]:
    values = texts.decode("latin-1").split("\x01")  # Latin-1 keeps one character a byte
    return [values[at:-1:count] for at in range(count)]


def _objects(values: list[Any]) -> Any:
    return np.fromiter(values, object, len(values))


@lru_cache(maxsize=1024)
def _not_in_shares(kind: str, code: str) -> str | None:
    if kind and kind.upper() not in _SHARE_TYPES:
        return f"an order's SecurityType (167) is {kind[:40]!r}"
    if not kind and code[:1].upper() not in _SHARE_CATEGORIES:  # FIX 4.3 marks options only so
        return f"an order's CFICode (461) is {code[:40]!r}"
    return None


@lru_cache(maxsize=1024)
def _sender(sender: str, client: str) -> str:
    return SenderFor(sender, client) if client else sender


@lru_cache(maxsize=1024)
def _midnight(date: int) -> int:
    try:
        return parse_time(f"{date:08}T00:00") if date >= 0 else _NO_DATE
    except InputError:
        return _NO_DATE


def _shares(text: str) -> float | None:
    """Parse a quantity. A whole number stays an `int`, so that totals are exact."""
    if len(text) < 40 and _DECIMAL.fullmatch(text) and (shares := float(text)) <= MAX_SHARES:
        return int(shares) if shares.is_integer() else shares
    return None


def _bad_field(field: str, text: str) -> tuple[str, str]:
    fault = f"an order's {field} is {text[:40]!r}" if text else f"an order has no {field}"
    return "bad order", fault
