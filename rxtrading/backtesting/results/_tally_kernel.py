"""The compiled kernel that folds a strategy's rows and fills, in time order, into totals."""

from typing import Any

import numpy as np
from numba import from_dtype, types

from rxtrading.backtesting.results.totals import DAY_ENDS, NO_REASON, TOTALS, TRADE
from rxtrading.backtesting.simulation.accounts import ROUNDING
from rxtrading.backtesting.simulation.fills import FILL, RETURNED, RUIN
from rxtrading.core.system.compiled import kernel, subroutine

# Renews the cache when the imports change: ffd9ae925ef7


@subroutine
def _open(trade: Any, row: int, units: float, price: float, at_close: bool) -> None:
    trade.pnl = trade.costs = trade.absolute_pnl = 0.0
    trade.first, trade.units, trade.entry_price = row, units, price
    trade.enters_at_close, trade.number, trade.reason = at_close, -1, NO_REASON


@subroutine
def _count(trade: Any, total: Any, closed: Any, sign: int) -> None:
    """Add a closed trade to the totals, or with a `sign` of -1 take it out again."""
    if abs(trade.pnl) <= ROUNDING * trade.absolute_pnl:
        trade.pnl = 0.0
    total.wins += sign * (trade.pnl > 0)
    total.losses += sign * (trade.pnl < 0)
    total.won = total.won + sign * max(trade.pnl, 0.0) if total.wins else 0.0
    total.lost = total.lost - sign * min(trade.pnl, 0.0) if total.losses else 0.0
    if trade.number < len(closed):
        closed[trade.number] = trade


@subroutine
def _close(trade: Any, total: Any, closed: Any) -> None:
    trade.number = total.trades
    total.trades += 1
    _count(trade, total, closed, 1)


@subroutine
def _bridge(trade: Any, total: Any, closed: Any, row: int, units: float) -> None:
    """Come to `units` by fills that the rows lack, as where they begin within a trade."""
    if trade.held:
        trade.exit_price, trade.exits_at_close = np.nan, True
        _close(trade, total, closed)
    if units:
        _open(trade, row, units, np.nan, False)


@subroutine
def _book_fill(trade: Any, total: Any, closed: Any, row: int, fill: Any, booked: float) -> None:
    """Book a fill, and what its row earned since it had `booked` that much."""
    is_amended = fill.reason == RETURNED and trade.number >= 0
    if is_amended:
        _count(trade, total, closed, -1)
    elif fill.before == 0:
        _open(trade, row, fill.units, fill.price, fill.at_close)
    trade.pnl += fill.pnl - booked
    trade.absolute_pnl += abs(fill.pnl) + abs(booked)
    if is_amended:
        _count(trade, total, closed, 1)
    if fill.reason == RETURNED:
        return
    trade.costs += fill.cost
    total.traded += abs((fill.units - fill.before) * fill.price)
    total.scaled_orders += fill.scaled
    total.ruined |= fill.reason == RUIN
    if fill.units == 0:
        trade.last, trade.exit_price, trade.exits_at_close = row, fill.price, fill.at_close
        trade.reason = fill.reason
        _close(trade, total, closed)


@subroutine
def _pair_with_benchmark(total: Any, equity: float) -> None:
    """Take both returns since the last day on which the benchmark had a price."""
    if total.paired_price > 0:
        own, other = equity / total.paired_equity - 1, total.quote / total.paired_price - 1
        total.pairs += 1
        total.paired_days += total.days - total.paired_day
        step = other - total.other_mean
        total.own_mean += (own - total.own_mean) / total.pairs
        total.other_mean += step / total.pairs
        total.other_squares += step * (other - total.other_mean)
        total.products += step * (own - total.own_mean)
    total.paired_price, total.paired_equity, total.paired_day = total.quote, equity, total.days


@subroutine
def _end_day(total: Any, equity: float) -> None:
    total.days += 1
    total.equities += equity
    if total.yesterday <= ROUNDING * total.daily_peak:
        total.lacks_returns = True
    elif not total.lacks_returns:
        change = equity / total.yesterday - 1
        # With Welford's method, equal returns have a deviation of exactly 0.
        step = change - total.mean
        total.mean += step / total.days
        total.squares += step * (change - total.mean)
        total.downside += min(change, 0.0) ** 2
        total.daily_peak = max(total.daily_peak, equity)
        total.daily_drawdown = max(total.daily_drawdown, 1 - equity / total.daily_peak)
        if total.quote > 0:
            _pair_with_benchmark(total, equity)
    total.yesterday, total.quote, total.is_mid_day = equity, 0.0, False


@subroutine
def _end_drawdown(total: Any, peak: float, trough: float) -> None:
    if trough < peak and peak > 0:
        total.max_drawdown = max(total.max_drawdown, (peak - trough) / peak)


@subroutine
def _add_quiet_rows(rows: Any, total: Any, trades: Any, row: Any, until: Any, booked: float) -> Any:
    """Add `row`, whose fills have `booked` that much, and then those with unchanged units.

    Return the next row. The sums stay in registers, and so do a trade's along its symbol's rows.
    """
    slots, closes, units, costs, pnls, marks, quotes, _ = rows
    pnl, absolute_pnl, paid, gross = total.pnl, total.absolute_pnl, total.costs, total.gross
    peak, trough, peak_gross, passing = total.peak, total.peak, total.peak_gross, total.passing
    first, one, is_quiet, mark = row, np.uint64(1), True, marks[row]
    while is_quiet:
        start, slot, held = row, slots[row], units[row]
        trade = trades[slot]
        own_pnl, own_absolute_pnl, value = trade.pnl, trade.absolute_pnl, trade.value
        while True:
            gain, mark, worth = pnls[row], marks[row], abs(held * closes[row])
            pnl, absolute_pnl, paid = pnl + gain, absolute_pnl + abs(gain), paid + costs[row]
            own_pnl += gain - booked
            own_absolute_pnl += abs(gain) + abs(booked)
            gross, value, booked = gross + (worth - value), worth, 0.0
            if mark:
                equity = total.capital + pnl
                if equity > peak:
                    _end_drawdown(total, peak, trough)
                    peak = trough = equity
                # `max` and `min` would take longer, to look for NaN.
                peak_gross = gross + passing if gross + passing > peak_gross else peak_gross
                trough, passing = equity if equity < trough else trough, 0.0
            row += one
            is_quiet = mark != DAY_ENDS and row < until
            if not is_quiet or slots[row] != slot or units[row] != held:
                break
        trade.held, trade.value = held, value
        if held:
            trade.pnl, trade.absolute_pnl = own_pnl, own_absolute_pnl
            trade.last, trade.exit_price = total.rows + np.int64(row - one), closes[row - one]
            total.held += np.int64(row - start)
        is_quiet = is_quiet and units[row] == trades[slots[row]].held
    total.pnl, total.absolute_pnl, total.costs, total.gross = pnl, absolute_pnl, paid, gross
    total.peak, total.peak_gross, total.passing = peak, peak_gross, passing
    _end_drawdown(total, peak, trough)
    for at in range(first, row if len(quotes) else first):
        total.quote = quotes[at] if quotes[at] > 0 else total.quote
    if mark == DAY_ENDS:
        _end_day(total, total.capital + pnl)
    return row


@subroutine
def _add_rows(rows: Any, total: Any, trades: Any, closed: Any) -> None:
    """Add rows to `total`, and copy each trade that closes to `closed` while it has room.

    `quotes` is empty, or has the benchmark's price at those rows that tell it.
    """
    slots, _, units, _, _, marks, _, fills = rows
    # With unsigned rows, numba need not allow for indices from the end.
    row, count, at = np.uint64(0), np.uint64(len(slots)), 0
    next_fill = np.uint64(fills[0].row) if len(fills) else count
    while row < count:
        trade, after, number = trades[slots[row]], units[row], total.rows + np.int64(row)
        before, has_fills, booked = after, row == next_fill, 0.0
        if has_fills:
            before = 0.0 if fills[at].reason == RETURNED else fills[at].before
            total.bars -= not fills[at].has_bar
        if before != trade.held and np.sign(before) != np.sign(trade.held):
            _bridge(trade, total, closed, number, before)
        while row == next_fill:
            _book_fill(trade, total, closed, number, fills[at], booked)
            booked, at = fills[at].pnl, at + 1
            next_fill = np.uint64(fills[at].row) if at < len(fills) else count
        if not after and has_fills and trade.first == number and trade.entry_price > 0:
            total.passing += abs(trade.units * trade.entry_price)  # no close saw it
            total.held += 1
        row = _add_quiet_rows(rows, total, trades, row, min(next_fill, count), booked)
    total.bars += len(slots)
    total.rows += len(slots)
    if len(slots):
        total.is_mid_day = marks[-1] != DAY_ENDS


def _tally(rows: Any, totals: Any, trades: Any, closed: Any) -> None:
    """Add the same rows to each period."""
    for period in range(len(totals)):
        _add_rows(rows, totals[period], trades[period], closed)


def _cut_day(totals: Any) -> None:
    """End the last period's day here, if its bars go on."""
    total = totals[-1]
    if total.is_mid_day:
        if not total.quote:  # the benchmark's next return began before the cut
            total.paired_price = 0.0
        _end_day(total, total.capital + total.pnl)


# With its types stated, columns that are read-only and those that are not share one compilation.
_COLUMNS = types.uint32, *[types.float64] * 4, types.int8, types.float64, from_dtype(FILL)
_ROWS = types.Tuple([types.Array(kind, 1, "C", readonly=True) for kind in _COLUMNS])
_TOTALS, _TRADE = from_dtype(TOTALS), from_dtype(TRADE)
tally = kernel(_tally, types.void(_ROWS, _TOTALS[::1], _TRADE[:, ::1], _TRADE[::1]))
cut_day = kernel(_cut_day, types.void(_TOTALS[::1]))
