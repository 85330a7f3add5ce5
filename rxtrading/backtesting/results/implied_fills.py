"""The fills that rows imply by themselves, as when they are read back from a file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.totals import NO_REASON
from rxtrading.backtesting.simulation.fills import FILL, RETURNED
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.joining import floats_of, times_of
from rxtrading.core.streams.scope import log
from rxtrading.core.time import format_time

_ROUNDING = 1e-9  # of a holding's value


def implied_fills(rows: Columns, chosen: NDArray[np.bool_], timezone: str | None) -> NDArray[Any]:
    """Return the fills of the `chosen` of these sorted rows. Refuse a row that has had several."""
    units, prices, closes = (floats_of(rows, name) for name in ("units", "fill_price", "close"))
    costs, pnls, earlier = floats_of(rows, "cost"), floats_of(rows, "pnl"), earlier_rows(rows)
    has_fill, is_first = ~np.isnan(prices), earlier < 0
    # What was held before a symbol's first row is not told: it is taken to be what needs no fill.
    before = np.where(is_first, np.where(has_fill, 0, units), units[earlier])
    at = np.where(has_fill, prices, closes)
    late = units * (closes - at)
    unexplained = abs(pnls - (before * (at - closes[earlier]) + late - costs))
    is_return = ~is_first & ~has_fill & (before == 0) & (units == 0) & (pnls != 0)

    # Borrowing is charged in the pnl alone. The rows with no fill show at what rate.
    ends = times_of(rows, "end")
    borrowed = abs(before * closes[earlier]) * (ends - ends[earlier])
    is_quiet = ~is_first & ~has_fill & (borrowed > 0)
    rate = np.max(unexplained[is_quiet] / borrowed[is_quiet], initial=0)
    allowed = 2 * rate * borrowed + _ROUNDING * (abs(before) + abs(units)) * abs(at)
    is_wrong = (has_fill == (units == before)) | (has_fill & (unexplained > allowed))
    if (is_wrong := is_wrong & chosen & ~is_first).any():
        raise _refusal(rows, int(is_wrong.argmax()), timezone)
    is_entry = (units != 0) & (abs(pnls - late + costs) <= _ROUNDING * abs(units * at))
    if count := np.count_nonzero(chosen & is_first & has_fill & ~is_entry):
        log.warning(
            "trades that a symbol's first row ends or resizes are not listed, since it does not "
            "show their units. Their pnl counts. Such rows: %d",
            count,
        )

    found = np.flatnonzero(chosen & ((units != before) | is_return))
    fills = np.zeros(len(found), FILL)
    fills["row"], fills["slot"], fills["has_bar"] = found, rows.codes[found], True
    fills["price"], fills["before"], fills["units"] = at[found], before[found], units[found]
    fills["cost"], fills["pnl"] = costs[found], (pnls - late)[found]
    fills["reason"] = np.where(is_return[found], RETURNED, NO_REASON)
    opens = floats_of(rows, "open")[found] if "open" in rows.arrays else np.nan
    fills["at_close"] = _are_at_close(fills, opens, closes[found])
    return _with_reversals_split(fills)


def earlier_rows(rows: Columns) -> NDArray[np.int64]:
    """Return for each row the one before it of its symbol, or -1."""
    by_symbol, earlier = np.argsort(rows.codes, kind="stable"), np.full(len(rows), -1)
    earlier[by_symbol[1:]] = np.where(np.diff(rows.codes[by_symbol]) == 0, by_symbol[:-1], -1)
    return earlier


def _are_at_close(fills: NDArray[Any], opens: Floats | float, closes: Floats) -> Any:
    """Tell by the prices. Where a bar closed at its open, the strategy's other orders decide."""
    at_open, at_close = fills["price"] == opens, fills["price"] == closes
    is_order = fills["units"] != 0
    fills_at_close = at_close[is_order].all() and not at_open[is_order].all()
    return at_close & (fills_at_close | ~at_open)


def _with_reversals_split(fills: NDArray[Any]) -> NDArray[Any]:
    """Make an exit and an entry of each fill that passes 0. They share its cost by their units."""
    reverses = np.sign(fills["before"]) * np.sign(fills["units"]) < 0
    whole, fills = fills[reverses], fills.repeat(1 + reverses)
    exits = np.flatnonzero(reverses) + np.arange(len(whole))
    entry_costs = whole["cost"] * whole["units"] / (whole["units"] - whole["before"])
    fills["units"][exits] = fills["before"][exits + 1] = 0
    fills["cost"][exits], fills["cost"][exits + 1] = whole["cost"] - entry_costs, entry_costs
    fills["pnl"][exits] += entry_costs
    return fills


def _refusal(rows: Columns, row: int, timezone: str | None) -> InputError:
    symbol, start = rows.symbols.names[rows.codes[row]], int(times_of(rows, "start")[row])
    return InputError(
        f"performance cannot tell the trades in the row of {symbol!r} from "
        f"{format_time(start, timezone)}: one fill does not explain its units and pnl. A row shows "
        "only its bar's last fill, so where a bar has several, or rows are missing, give "
        "performance the pipeline that has the backtest or portfolio in it"
    )
