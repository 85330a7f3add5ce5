"""Which column holds a table's symbols: one of a usual name, or one whose values behave so."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SYMBOL_NAMES = ("symbol", "ticker", "sym", "ric", "instrument", "sym_root")

_NO, _MAYBE, _SURE = range(3)
_LIKELY_NAME = re.compile(
    r"(?i)(.*(symbol|ticker).*|isin|cusip|permno|sec|security|instrument|contract|stock|asset"
    r"|pair|product|ts|)[\W_]*(id|code|name)?"
)
_SIDES = {"buy", "sell", "b", "s", "bid", "ask", "offer", "true", "false", "0", "1", "-1"}
# Steps in the logarithm of the price: more than a spread, and more than a market moves at once.
_APART, _LEAP = 0.003, 0.2
_MOST_SIDES, _WIDEST_TICK = 3, 0.11


class SymbolColumns(NamedTuple):
    """The columns that behave as symbols. If it is `sure`, there is one, and it can be used."""

    names: list[str]
    sure: bool


def symbol_columns(
    columns: Mapping[str, NDArray[Any]],
    times: NDArray[np.int64] | None,
    prices: NDArray[np.float64],
    *,
    bars: bool = False,
) -> SymbolColumns:
    """Find the columns in which each value has its own level of prices, or one row at each time.

    Args:
        columns: Text or numbers, by name. The rows may be in any order.
        times: The rows' times, or `None` to take the rows as they stand.
        bars: Whether a symbol can have only one row at a time.

    >>> columns = {"code": np.array([7203, 6758] * 4), "side": np.array(["buy", "sell"] * 4)}
    >>> symbol_columns(columns, None, np.array([25, 130, 26, 131, 25, 132, 24, 131.0]))
    SymbolColumns(names=['code'], sure=True)
    """
    times = np.arange(len(prices)) if times is None else times
    order = np.argsort(times, kind="stable")
    order = order[np.isfinite(prices[order]) & (prices[order] != 0)]
    times, levels = times[order], np.log(np.abs(prices[order]))
    verdicts = {}
    for name, labels in columns.items():
        verdicts[name] = _verdict(labels[order], times, levels, bars)
        # A few rows show little, so a name such as `isin` counts as one step of evidence.
        if _is_likely(name) and len(set(map(str, labels[order]))) > 1:
            verdicts[name] = min(verdicts[name] + 1, _SURE)
    best = max([_MAYBE, *verdicts.values()])
    names = [name for name, verdict in verdicts.items() if verdict == best]
    return SymbolColumns(names, best == _SURE and len(names) == 1)


def _is_likely(name: str) -> bool:
    return name.lower() not in ("", "id", "ts", "sec") and bool(_LIKELY_NAME.fullmatch(name))


def _verdict(
    labels: NDArray[Any], times: NDArray[np.int64], levels: NDArray[np.float64], bars: bool
) -> int:
    """The rows are in time order."""
    is_text = labels.dtype.kind in "OUS"
    if not (is_text or labels.dtype.kind in "iuf") or len(labels) < 2:
        return _NO
    if labels.dtype.kind == "f":
        if not (np.abs(labels) < 2**53).all() or (labels % 1).any():
            return _NO
        labels = labels.astype(np.int64)
    names, codes = np.unique(labels.astype(str) if is_text else labels, return_inverse=True)
    is_few = len(names) <= _MOST_SIDES
    if len(names) < 2 or (is_few and {str(it).lower() for it in names} <= _SIDES):
        return _NO
    _, slots, counts = np.unique(times, return_inverse=True, return_counts=True)
    rows, shared = len(codes), float(np.mean(counts[slots] > 1))
    if len(names) == rows:  # ids, unless the table has one row for each of its symbols
        leaps = np.mean(np.abs(np.diff(levels)) > _LEAP) > 0.5
        counts_on = abs(np.sign(np.diff(codes)).sum()) == rows - 1
        counts_on &= not all(str(name).isalpha() for name in names)
        is_a_list = len(counts) == 1 and (leaps or (bars and is_text))
        return _MAYBE if is_a_list or (leaps and not counts_on) else _NO
    if bars and not shared and not (np.abs(np.diff(levels)) > _LEAP).any():
        return _NO  # one series, whose label may well go by its price
    own_levels = (
        _NO if is_few and not bars and _bounces(codes, levels) else _own_levels(codes, levels)
    )
    one_each = shared >= 0.5 and len(np.unique(slots * len(names) + codes)) >= 0.99 * rows
    if one_each and 3 * len(names) <= 2 * rows:
        if own_levels or (bars and is_text):
            return _SURE
        if bars or (rows > 4 and rows >= 0.9 * len(counts) * len(names)):
            return _MAYBE
    return own_levels


def _bounces(codes: NDArray[np.intp], levels: NDArray[np.float64]) -> bool:
    """Whether the labels lie a tick or two apart, as the buys and sells of a cheap stock do."""
    prices = np.exp(levels)
    tick = np.diff(np.unique(prices)).min(initial=np.inf)
    spread = np.median(np.abs(np.diff(prices))[np.diff(codes) != 0])
    return bool(tick < _WIDEST_TICK and spread < 2.5 * tick)


def _own_levels(codes: NDArray[np.intp], levels: NDArray[np.float64]) -> int:
    """Whether, where the label changes, the price goes back to where that label left it."""
    order = np.argsort(codes, kind="stable")
    again = np.diff(codes[order]) == 0
    own = np.full(len(codes), np.nan)
    own[order[1:][again]] = np.abs(np.diff(levels[order]))[again]
    changes = np.flatnonzero(np.diff(codes)) + 1
    steps, returns = np.abs(levels[changes] - levels[changes - 1]), ~np.isnan(own[changes])
    usual = np.nanmedian(own)
    bounds = np.where(returns, np.maximum(4 * own[changes], _APART), max(4 * usual, _LEAP))
    apart = steps > bounds
    if returns.sum() >= 4 and 2 * returns.sum() > len(changes):
        apart = apart[returns]  # a label's first row has no level to go back to
        spread = _LEAP if codes.max() < _MOST_SIDES else 10 * _APART  # sides may be so far apart
        is_steady = np.nanquantile(own, 0.95) < _LEAP and np.median(steps) > spread
        if apart.mean() >= 0.9 and is_steady:
            return _SURE
    leap_back = returns.sum() > 1 and (steps > np.fmax(own[changes], _LEAP)).all()
    return _MAYBE if leap_back or apart.mean() > 0.6 else _NO
