"""The simulator's compiled loop, which takes each window through the steps of a bar in order.

In a portfolio a window is all symbols' bars of one time, in alphabetical order, so that sums do
not depend on how they arrived. In a backtest each bar is a window of its own.
"""

from typing import Any

import numpy as np
from numba import from_dtype, types

from rxtrading.backtesting.simulation._orders_kernel import (
    earn,
    fail,
    fill,
    increase,
    level_at_open,
    level_within_bar,
    log,
    make_order,
    mark,
    nearer_stop,
    read_position,
    reduce_or_ask,
    stop_out,
)
from rxtrading.backtesting.simulation.accounts import ACCOUNT, BOOK, NEVER, ROUNDING
from rxtrading.backtesting.simulation.faults import NO_PNL, OPEN_IN_THE_PAST, OUT_OF_ORDER
from rxtrading.backtesting.simulation.fills import (
    DELISTED,
    FILL,
    RETURNED,
    RUIN,
    SESSION_CLOSE,
    SIGNAL,
)
from rxtrading.core.system.callbacks import call
from rxtrading.core.system.compiled import kernel, subroutine

# Renews the cache when the imports change: 0bed67e69a7f

DONE, NEEDS_ROOM = -1, -2
MOST_FILLS_OF_A_BAR = 8
_DELISTED_AFTER = 10  # weekdays


@subroutine
def _at(column: Any, row: int) -> Any:
    """Return a row of a column. One of length 1 is a constant."""
    return column[row] if len(column) > 1 else column[0]


@subroutine
def _has_open(account: Any) -> bool:
    """Return whether units can be valued at the open. Vendors write 0 for one that they lack."""
    return 0 < account.open < np.inf  # type: ignore[no-any-return]


@subroutine
def _weekdays_through(date: int) -> int:
    weeks, day = divmod(date + 3, 7)  # 1970 began on a Thursday
    return 5 * weeks + min(day + 1, 5)


@subroutine
def _exposure(accounts: Any, alphabet: Any) -> tuple[float, float]:
    """Return the value of all longs, and that of all shorts."""
    longs = shorts = 0.0
    for slot in alphabet:
        value = accounts[slot].units * accounts[slot].mark
        longs, shorts = longs + max(value, 0.0), shorts - min(value, 0.0)
    return longs, shorts


@subroutine
def _charge_borrowing(accounts: Any, alphabet: Any, book: Any, time: int) -> None:
    """Charge for the time since the last window. The longs share the charge on negative cash."""
    rate = book.borrow_rate * (time - book.time)
    longs, shorts = _exposure(accounts, alphabet)
    borrowed = longs - shorts - book.equity
    share = borrowed / longs if longs and borrowed > ROUNDING * longs else 0.0
    for slot in alphabet:
        value = accounts[slot].units * accounts[slot].mark
        accounts[slot].owed += rate * (value * share if value > 0 else -value)


@subroutine
def _pay_owed(account: Any, book: Any) -> None:
    earn(account, book, -account.owed)
    account.owed = 0.0


@subroutine
def _close_out(account: Any, book: Any, fills: Any, reason: int) -> None:
    """End any trade and any order at the latest price, whether or not the symbol has a bar."""
    account.order, account.is_read = np.nan, False
    if account.units:
        if account.row < 0:
            account.pnl = 0.0
            _pay_owed(account, book)
        fill(account, book, fills, 0.0, account.mark, reason)


@subroutine
def _delist(accounts: Any, alphabet: Any, book: Any, fills: Any, date: int) -> None:
    """Close the symbols that have missed ten weekdays. Today is not yet over for short bars."""
    missed, whole = (date, date) if book.is_daily else (book.date, date - 1)
    for slot in alphabet:
        account = accounts[slot]
        if not account.units or account.date >= missed:
            continue
        if _weekdays_through(whole) - _weekdays_through(account.date) >= _DELISTED_AFTER:
            account.delisted_units = account.units
            _close_out(account, book, fills, DELISTED)


@subroutine
def _has_just_lost_all(book: Any) -> bool:
    """Return whether the equity has come to 0, or to the rounding that its sums have left."""
    book.peak = max(book.peak, book.equity)
    return book.equity <= ROUNDING * book.peak and not book.is_ruined


@subroutine
def _ruin(accounts: Any, alphabet: Any, book: Any, fills: Any) -> None:
    book.is_ruined = True
    for slot in alphabet:
        _close_out(accounts[slot], book, fills, RUIN)


@subroutine
def _catch_up(account: Any, book: Any, fills: Any, session_end: int, period: int) -> None:
    """Do what is due since the symbol's last bar: charges, a return, a new session or period."""
    _pay_owed(account, book)
    if account.delisted_units:
        units = account.delisted_units
        price = account.open if _has_open(account) else account.close
        earn(account, book, units * (price - account.mark))
        account.mark, account.delisted_units = price, 0.0
        log(account, book, fills, units, 0.0, RETURNED)
    if session_end != account.session_end:
        account.session_end, account.holds_end, account.stopped_side = session_end, True, 0.0
        account.order, account.is_read = np.nan, False
        if account.units:
            book.at_close = book.fills_at_close and not _has_open(account)
            price = account.close if book.at_close else account.open
            fill(account, book, fills, 0.0, price, SESSION_CLOSE)
            book.at_close, book.late_exits = False, book.late_exits + 1
    if period != account.period:
        if book.fills_at_close:
            account.is_due = account.period != NEVER or period != book.period
        elif account.is_read:
            make_order(account, book)
        account.period = period


@subroutine
def _fill_orders(slots: Any, accounts: Any, alphabet: Any, book: Any, fills: Any) -> None:
    """Fill a window's orders: first what they sell off, then as much of the rest as fits."""
    stake, asked, factor = book.equity if book.is_shared else 1.0, 0.0, 1.0
    for slot in slots:
        if not np.isnan(accounts[slot].order):
            asked += reduce_or_ask(accounts[slot], book, fills, stake)
    if book.is_shared and asked:
        longs, shorts = _exposure(accounts, alphabet)
        room = book.max_gross * book.equity - (longs + shorts)
        factor = room / asked if asked > room + ROUNDING * stake else 1.0
    for slot in slots:
        if not np.isnan(accounts[slot].order):
            increase(accounts[slot], book, fills, factor)
            accounts[slot].order = np.nan


@subroutine
def _coast(columns: Any, accounts: Any, book: Any, results: Any, levels: Any) -> None:
    """Pass quickly over the bars that make no order and no fill, as most of a backtest's do."""
    slots, ends, opens, highs, lows, closes, positions = columns
    row, count, has_levels = np.uint64(book.window), np.uint64(book.window_count), book.has_levels
    is_quiet = True
    while is_quiet and row < count:
        slot, first = slots[row], row
        account = accounts[slot]
        if not (account.valued and (account.target == account.filled or account.stopped_side)):
            break
        # Along a symbol's rows, these stay in registers.
        target, units, checks_levels = (
            account.target,
            account.units,
            has_levels != 0 and account.units != 0,
        )
        price, end, earned = account.mark, account.end, account.earned
        while row < count and slots[row] == slot:
            pnl = units * (closes[row] - price)
            is_quiet = _at(positions, row) == target and ends[row] > end and np.isfinite(pnl)
            if is_quiet and checks_levels:
                account.open, account.high, account.low = opens[row], highs[row], lows[row]
                levels[0, row], levels[1, row] = nearer_stop(account), account.take
                is_quiet = (
                    not np.isnan(account.open + account.high + account.low)
                    and level_at_open(account, book) == SIGNAL
                    and level_within_bar(account, book)[0] == SIGNAL
                )
            if not is_quiet:
                break
            price, end, earned = closes[row], ends[row], earned + pnl
            results[0, row], results[1, row], results[2, row] = target, units, np.nan
            results[3, row], results[4, row] = 0.0, pnl + 0.0
            row += np.uint64(1)
        account.mark, account.end, account.earned = price, end, earned
        account.bars_held += np.int64(row - first) * (units != 0)
    book.window = row


def _simulate(
    slots: Any,
    starts: Any,
    ends: Any,
    opens: Any,
    highs: Any,
    lows: Any,
    closes: Any,
    session_ends: Any,
    bounds: Any,
    dates: Any,
    times: Any,
    periods: Any,
    positions: Any,
    sizes: Any,
    costs: Any,
    stops: Any,
    takes: Any,
    trails: Any,
    entry_levels: Any,
    alphabet: Any,
    accounts: Any,
    books: Any,
    results: Any,
    levels: Any,
    exposed: Any,
    fills: Any,
    loop: int,
    loop_arguments: int,
    loop_rows: Any,
) -> int:
    """Go on from `book.window`, until the windows are `DONE` or one has a `book.fault`.

    It also returns when `fills` `NEEDS_ROOM`, and with a row's number when the strategy's values
    from there to the end of its window are for Python to compute. Call it again after either.
    """
    book, coasted = books[0], (slots, ends, opens, highs, lows, closes, positions)
    while book.window < book.window_count:
        if book.may_coast:
            _coast(coasted, accounts, book, results, levels)
            if book.window == book.window_count:
                break
        window = book.window
        # With unsigned rows and slots, numba need not allow for indices from the end.
        first = np.uint64(bounds[window] if book.by_windows else window)
        last = np.uint64(bounds[window + 1] if book.by_windows else window + 1)
        if not book.is_exposed:
            if book.fill_count + MOST_FILLS_OF_A_BAR * (last - first) + len(alphabet) > len(fills):
                return NEEDS_ROOM
            book.last_row, book.at_close, has_orders = last - 1, False, False
            date, period = _at(dates, window), _at(periods, window)
            if book.borrow_rate and book.time != NEVER:
                _charge_borrowing(accounts, alphabet, book, times[window])

            # The open ends the trades whose levels it has passed.
            for row in range(first, last):
                account = accounts[slots[row]]
                account.row, account.pnl, account.cost, account.fill_price = row, 0.0, 0.0, np.nan
                if ends[row] < account.end or starts[row] < ends[row] == account.end:
                    fail(account, book, OUT_OF_ORDER, np.nan)
                    return DONE
                account.open, account.close, account.end = _at(opens, row), closes[row], ends[row]
                account.high, account.low, account.date = _at(highs, row), _at(lows, row), date
                session_end = _at(session_ends, row)
                is_new = session_end != account.session_end or period != account.period
                if is_new or account.owed or account.delisted_units:
                    _catch_up(account, book, fills, session_end, period)
                if book.has_levels:
                    levels[0, row], levels[1, row] = nearer_stop(account), account.take
                    reason = level_at_open(account, book) if account.units else SIGNAL
                    if reason != SIGNAL:
                        stop_out(account, book, fills, account.open, reason)
                if book.is_shared and not book.fills_at_close and _has_open(account):
                    mark(account, book, account.open)
                    if starts[row] < book.start and not np.isnan(account.order):
                        fail(account, book, OPEN_IN_THE_PAST, np.nan)
                has_orders |= not np.isnan(account.order)

            # The waiting orders fill.
            if book.is_shared and not book.fills_at_close and _has_just_lost_all(book):
                _ruin(accounts, alphabet, book, fills)
            if has_orders:
                _fill_orders(slots[first:last], accounts, alphabet, book, fills)

            # The bar reaches a level, or else raises the trail, and then closes.
            for row in range(first, last):
                account, book.at_close = accounts[slots[row]], False
                if book.has_levels and account.units:
                    levels[0, row], levels[1, row] = nearer_stop(account), account.take
                    reason, price = level_within_bar(account, book)
                    if reason != SIGNAL:
                        stop_out(account, book, fills, price, reason)
                book.at_close = True
                mark(account, book, account.close)
                if not np.isfinite(account.pnl):
                    fail(account, book, NO_PNL, account.close)
                if account.end >= account.session_end:
                    account.holds_end = True
                    _close_out(account, book, fills, SESSION_CLOSE)
                account.bars_held += account.units != 0
            if book.fault:
                return DONE
            if book.is_shared:
                if date != book.date:
                    _delist(accounts, alphabet, book, fills, date)
                if _has_just_lost_all(book):
                    _ruin(accounts, alphabet, book, fills)
                book.time, book.date, book.period = times[window], date, period
                if not book.is_daily:  # daily bars go by their dates, however they are stamped
                    book.start = max(book.start, starts[first])

            # The strategy sees the accounts.
            if book.has_feedback:
                for row in range(first, last):
                    account = accounts[slots[row]]
                    exposed[0, row], exposed[1, row] = account.units, account.entry_price
                    exposed[2, row], exposed[3, row] = account.bars_held, book.equity
                    exposed[4, row] = account.holds_end
                loop_rows[0], loop_rows[1] = first, last
                reached = call(loop, loop_arguments) if loop else loop_rows[0]
                if reached < loop_rows[1]:
                    book.is_exposed = True
                    return reached  # type: ignore[no-any-return]

        # The close is read.
        book.is_exposed = has_orders = False
        for row in range(first, last):
            account, cost_bps = accounts[slots[row]], _at(costs, row)
            read_position(account, book, _at(positions, row))
            if not np.isnan(cost_bps):
                account.cost_bps = cost_bps
            if book.rebalances or account.target != account.filled:
                terms = (
                    _at(sizes, row),
                    _at(stops, row),
                    _at(takes, row),
                    _at(trails, row),
                    _at(entry_levels, row),
                )
                account.size, account.stop_distance, account.take_distance = terms[:3]
                account.trail_distance, account.entry_level = terms[3:]
                known = 0 + (cost_bps == cost_bps)
                for term in terms:
                    known += term == term
                account.lacks_terms, account.is_read = known < book.term_count, True
                if account.end < account.session_end and (account.is_due or not book.rebalances):
                    make_order(account, book)
                    has_orders |= not np.isnan(account.order)
        if has_orders and book.fills_at_close:
            _fill_orders(slots[first:last], accounts, alphabet, book, fills)
        if book.fault:
            return DONE

        for row in range(first, last):
            account = accounts[slots[row]]
            results[0, row], results[1, row] = account.target, account.units
            results[2, row], results[3, row] = account.fill_price, account.cost
            results[4, row] = account.pnl + 0.0
            if book.is_shared:
                results[5, row] = book.equity
            account.row, account.holds_end, account.is_due = -1, False, False
        book.window += 1
    return DONE


def _read_only(kind: Any, count: int) -> list[Any]:
    return [types.Array(kind, 1, "C", readonly=True)] * count


# With its types stated, columns that are read-only and those that are not share one compilation.
simulate = kernel(
    _simulate,
    types.int64(
        *_read_only(types.uint32, 1),
        *_read_only(types.int64, 2),
        *_read_only(types.float64, 4),
        *_read_only(types.int64, 5),
        *_read_only(types.float64, 7),
        *_read_only(types.int64, 1),
        *(from_dtype(record)[::1] for record in (ACCOUNT, BOOK)),
        *[types.float64[:, ::1]] * 3,
        from_dtype(FILL)[::1],
        *[types.int64] * 2,
        types.int64[::1],
    ),
)
