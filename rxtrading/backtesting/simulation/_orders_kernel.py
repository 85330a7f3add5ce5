"""The compiled rules for one symbol: when an order is made, at which price it fills, and stops.

Each is written for a long. Multiplied by `side`, which is -1 for a short, it serves both.
"""

from typing import Any

import numpy as np

from rxtrading.backtesting.simulation.accounts import ROUNDING
from rxtrading.backtesting.simulation.faults import (
    BAD_COST,
    BAD_FILL_PRICE,
    BAD_SIZE,
    BAD_STOP,
    BAD_TAKE,
    BAD_TRAIL,
    INFINITE_POSITION,
    NO_RANGE,
    TOO_MANY_UNITS,
    UNCLEAR_POSITION,
)
from rxtrading.backtesting.simulation.fills import DELISTED, RUIN, SIGNAL, STOP, TAKE, TRAIL
from rxtrading.core.system.compiled import subroutine

_LEAST_FACTOR = 0.1  # a smaller part of an order is not worth having


@subroutine
def fail(account: Any, book: Any, fault: int, value: float) -> None:
    """Note the first fault of a window. The simulator stops at that window's end."""
    if not book.fault:
        book.fault, book.bad_value = fault, value
        book.bad_row, book.bad_slot = account.row, account.slot


@subroutine
def earn(account: Any, book: Any, amount: float) -> None:
    account.pnl += amount
    account.earned += amount
    book.equity += amount


@subroutine
def mark(account: Any, book: Any, price: float) -> None:
    earn(account, book, account.units * (price - account.mark))
    account.mark = price


@subroutine
def log(account: Any, book: Any, fills: Any, before: float, cost: float, reason: int) -> None:
    """Write down a change from the units `before`, at the price that they are marked at."""
    entry = fills[book.fill_count]
    entry.has_bar, entry.slot = account.row >= 0, account.slot
    entry.row = account.row if entry.has_bar else book.last_row
    entry.price, entry.before, entry.units = account.mark, before, account.units
    entry.cost, entry.pnl, entry.reason = cost, account.pnl, reason
    entry.at_close, entry.scaled = book.at_close, False
    book.fill_count += 1


@subroutine
def fill(account: Any, book: Any, fills: Any, units: float, price: float, reason: int) -> None:
    if not (0 < price < np.inf or reason == DELISTED or reason == RUIN):  # noqa: SIM109
        fail(account, book, BAD_FILL_PRICE, price)
    if not 0 <= account.cost_bps < np.inf:
        fail(account, book, BAD_COST, account.cost_bps)
    before = account.units
    cost = abs((units - before) * price) * account.cost_bps / 10_000
    mark(account, book, price)
    earn(account, book, -cost)
    account.units, account.fill_price = units + 0.0, price
    account.cost += cost
    log(account, book, fills, before, cost, reason)
    if units == 0:
        account.filled, account.bars_held = 0.0, 0
        account.entry_price = account.stop = account.take = account.trail = np.nan


@subroutine
def read_position(account: Any, book: Any, position: float) -> None:
    if np.isinf(position):
        fail(account, book, INFINITE_POSITION, position)
    if not np.isnan(position):
        # The middle one of demeaned values may miss 0 by rounding, and is no trade.
        account.target, account.valued = position if abs(position) > ROUNDING else 0.0, True
    elif book.refuses_gaps and account.valued:
        fail(account, book, UNCLEAR_POSITION, position)
    elif not book.forward_fills:
        account.target = 0.0
    if account.target * account.stopped_side <= 0:
        account.stopped_side = 0.0


@subroutine
def make_order(account: Any, book: Any) -> None:
    """Order the position of the latest close, as far as its terms have values."""
    wanted = 0.0 if account.stopped_side or book.is_ruined else account.target
    is_filled = abs(wanted - account.filled) <= ROUNDING * abs(wanted)
    if is_filled and not (wanted and book.rebalances):
        return
    is_entry = np.sign(wanted) != np.sign(account.units)
    if wanted == 0 or (is_entry and account.lacks_terms):
        account.order = 0.0 if account.units else np.nan
    elif not np.isnan(account.size):
        account.order = wanted
        if not 0 <= account.size < np.inf:
            fail(account, book, BAD_SIZE, account.size)
        if is_entry and book.has_levels:
            for fault, distance in (
                (BAD_STOP, account.stop_distance),
                (BAD_TAKE, account.take_distance),
                (BAD_TRAIL, account.trail_distance),
            ):
                if distance <= 0 or distance == np.inf:
                    fail(account, book, fault, distance)
    if not (0 <= account.cost_bps < np.inf or np.isnan(account.order)):
        fail(account, book, BAD_COST, account.cost_bps)


@subroutine
def _in_lots(units: float, book: Any) -> float:
    return np.trunc(units / book.lot * (1 + ROUNDING)) * book.lot if book.lot else units


@subroutine
def _check_range(account: Any, book: Any) -> None:
    if np.isnan(account.open + account.high + account.low):
        fail(account, book, NO_RANGE, np.nan)


@subroutine
def reduce_or_ask(account: Any, book: Any, fills: Any, stake: float) -> float:
    """Fill what the order sells off. Return the room that the rest of it needs, with its cost.

    That rest is left in `added`, and its price in `price`, which is NaN if the bar misses it.
    """
    order, side = account.order, np.sign(account.order)
    price = account.close if book.at_close else account.open
    account.added = 0.0
    if account.units and side != np.sign(account.units):
        fill(account, book, fills, 0.0, price, SIGNAL)
    if order == 0:
        return 0.0
    is_reached = True
    if book.entry_side and not account.units:
        _check_range(account, book)
        towards = book.entry_side * side  # 1 if the price must rise to the level, else -1
        if towards * (account.entry_level - price) > 0:
            price = account.entry_level
            is_reached = towards * ((account.high if towards > 0 else account.low) - price) >= 0
    if not 0 < price < np.inf:
        if is_reached:
            fail(account, book, BAD_FILL_PRICE, price)
        return 0.0
    wanted = order * account.size * stake / price
    if np.isinf(wanted):
        fail(account, book, TOO_MANY_UNITS, wanted)
    if abs(wanted) > abs(account.units) * (1 + ROUNDING):
        account.added, account.price = wanted - account.units, price if is_reached else np.nan
        room: float = abs(account.added) * price * (1 + book.max_gross * account.cost_bps / 10_000)
        return room
    units = _in_lots(wanted, book)
    if abs(units) < abs(account.units) * (1 - ROUNDING):
        fill(account, book, fills, units, price, SIGNAL)
    account.filled = order if account.units else 0.0
    return 0.0


@subroutine
def increase(account: Any, book: Any, fills: Any, factor: float) -> None:
    """Fill this part of what `reduce_or_ask` left."""
    before, price, side = account.units, account.price, np.sign(account.added)
    if not account.added or np.isnan(price):
        return
    units = _in_lots(before + factor * account.added, book)
    if factor < _LEAST_FACTOR or not units:
        book.put_off += 1
        return
    account.filled = account.order
    book.placed += 1
    if abs(units) <= abs(before):
        return
    fill(account, book, fills, units, price, SIGNAL)
    fills[book.fill_count - 1].scaled = factor < 1
    if before:
        return
    account.entry_price, account.trails_by = price, account.trail_distance
    account.stop = price - side * account.stop_distance
    account.take = price + side * account.take_distance
    account.trail = price - side * account.trail_distance
    if book.entry_side and price != account.open:
        # The far side of the bar may have come before the entry. The close surely came after.
        if book.entry_side * side > 0:
            account.low = account.close
        else:
            account.high = account.close


@subroutine
def nearer_stop(account: Any) -> float:
    """Return the stop or the trail, whichever a falling price would reach first."""
    is_trail = np.isnan(account.stop) or account.units * (account.trail - account.stop) > 0
    return account.trail if is_trail else account.stop  # type: ignore[no-any-return]


@subroutine
def level_at_open(account: Any, book: Any) -> int:
    """Return the reason for which the open ends the trade, or else `SIGNAL`."""
    side, stop = np.sign(account.units), nearer_stop(account)
    if account.order * side <= 0:  # the order ends it anyway
        return SIGNAL
    _check_range(account, book)
    if side * (account.open - stop) <= 0:
        return STOP if stop == account.stop else TRAIL
    return TAKE if side * (account.open - account.take) >= 0 else SIGNAL


@subroutine
def level_within_bar(account: Any, book: Any) -> tuple[int, float]:
    """Return the reason and the price at which the bar ends the trade. Else raise the trail."""
    side, stop = np.sign(account.units), nearer_stop(account)
    worst, best = (account.low, account.high) if side > 0 else (account.high, account.low)
    _check_range(account, book)
    if side * (worst - stop) <= 0:
        return STOP if stop == account.stop else TRAIL, stop
    if side * (best - account.take) >= 0:
        return TAKE, account.take
    raised = best - side * account.trails_by
    if side * (raised - account.trail) > 0:
        account.trail = raised
    return SIGNAL, np.nan


@subroutine
def stop_out(account: Any, book: Any, fills: Any, price: float, reason: int) -> None:
    if book.blocks:
        account.stopped_side = np.sign(account.units)
    fill(account, book, fills, 0.0, price, reason)
    account.order, account.holds_end, account.is_due = np.nan, True, False
