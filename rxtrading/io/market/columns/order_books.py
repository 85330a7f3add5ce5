"""Refusing tables of an order book's levels, whose rows have prices but are not trades."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.timetable import Times
from rxtrading.io.tables.arrays import Mask, texts, to_numpy
from rxtrading.io.tables.cells import quoted
from rxtrading.io.tables.header import key_of

Floats = NDArray[np.float64]

# Tardis' book, Binance's depth files, and Binance's depth messages.
_HEADERS = (("is_snapshot", "side"), ("first_update_id", "last_update_id"), ("bids", "asks"))
_DEPTH_MESSAGE = {"U", "u", "b", "a"}
_BID, _ASK = {"bid", "bids"}, {"ask", "asks", "offer"}
_BUY, _SELL = {*_BID, "b", "buy"}, {*_ASK, "a", "s", "sell"}
_ADVICE = "which has no trades: read a file of trades, or one of best bids and asks"


def check_names(names: Sequence[str]) -> None:
    """Refuse the header of a vendor's order book."""
    keys = set(map(key_of, names))
    is_known = any(keys.issuperset(map(key_of, signs)) for signs in _HEADERS)
    if is_known or _DEPTH_MESSAGE.issubset(names):
        raise InputError(f"these are the levels of an order book, {_ADVICE}")


def check_values(
    columns: Mapping[str, pa.Array],
    symbols: pa.Array | None,
    times: Times,
    prices: Floats,
    sizes: Floats | None,
) -> None:
    """Refuse a table in which some column gives the side of a book, and not that of a trade."""
    owners = np.zeros(len(times), np.int32)
    if symbols is not None:
        owners = to_numpy(symbols.dictionary_encode().indices, np.int32, -1)
    for name, column in columns.items():
        if column.type != pa.string() and not pa.types.is_integer(column.type):
            continue
        text = pc.utf8_lower(column.cast(pa.string()))
        words = set(text.drop_null().unique().to_pylist())
        if words & _BID and words & _ASK and (trades := words & {"trade", "last"}):
            trade = column.filter(pc.is_in(text, value_set=texts([*trades])))[0].as_py()
            raise InputError(
                f"{quoted(name)} shows bids and asks among the trades: write a layout with "
                f"`only = {{ {name!r} = [{trade!r}] }}`, and name its file with layout="
            )
        if len(words) == 2 and _is_a_book(text, words, owners, times, prices, sizes):
            raise InputError(
                f"{quoted(name)} shows the sides of an order book, {_ADVICE}. "
                f"If the rows are trades, say ignore={name!r}"
            )


def _is_a_book(
    text: pa.Array,
    words: set[str],
    owners: NDArray[np.int32],
    times: Times,
    prices: Floats,
    sizes: Floats | None,
) -> bool:
    are_sides = bool(words & _BUY and words & _SELL)
    are_bids_and_asks = bool(words & _BID and words & _ASK)
    if are_sides and sizes is not None and 0.02 <= np.mean(sizes == 0) < 1:
        return True  # a level is taken away by a size of 0, which no trade has
    known = np.isfinite(prices)
    for word in words & _BUY if are_sides else words:
        is_bid = to_numpy(pc.is_in(text, value_set=texts([word])), bool)[known]
        share, depth = _ladders(owners[known], times[known], prices[known], is_bid)
        if are_bids_and_asks:
            levels = np.unique(np.stack([owners[known], is_bid, prices[known]]), axis=1)
            at_once = np.zeros(levels.shape[1], np.int64)
            stay_apart, deepest = _ladders(levels[0], at_once, levels[2], levels[1] > 0)
            return share >= 0.5 or (stay_apart == 1 and deepest >= 4)
        if share >= 0.8 and depth >= 4 and (are_sides or known.sum() >= 20):
            return True
    return False


def _ladders(
    owners: NDArray[np.generic], times: Times, prices: Floats, is_bid: Mask
) -> tuple[float, int]:
    """Return the share of rows that are in ladders, and the length of the longest ladder.

    A ladder is a symbol's rows of one time, each at its own price, with bids below the asks.
    """
    if not len(prices):
        return 0, 0
    order = np.lexsort((prices, times, owners))
    is_bid, is_new = is_bid[order], (np.diff(owners[order]) != 0) | (np.diff(times[order]) != 0)
    group = np.cumsum(np.append(0, is_new))
    rises = ~is_new & is_bid[:-1] & ~is_bid[1:]
    breaks = ~is_new & ((np.diff(prices[order]) == 0) | (~is_bid[:-1] & is_bid[1:]))
    lengths = np.bincount(group)[np.setdiff1d(group[1:][rises], group[1:][breaks])]
    return float(lengths.sum() / len(prices)), int(lengths.max(initial=0))
