"""The simulator's state, as records that compiled code works on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.limits import MAX_TIME

NEVER = -(2**63)
ROUNDING = 1e-12
"""The share of a sum up to which it counts as 0. The simulator and the stats must agree on ruin."""
_NAN = float("nan")

# What is kept of each symbol from bar to bar, with its first value.
_KEPT_OF_SYMBOL: dict[str, Any] = {
    "target": 0.0,  # the position at the latest close
    "order": _NAN,  # the position that waits to be filled, if any
    "filled": 0.0,  # the position at which the units were bought
    "units": 0.0,
    "mark": 0.0,  # the price up to which pnl has been booked
    "earned": 0.0,  # the sum of its pnl
    "end": NEVER,
    "valued": 0,  # whether any bar has had a position
    "bars_held": 0,
    # The terms that the latest close gave an order. `cost_bps` is the latest that had a value.
    "size": _NAN,
    "cost_bps": 0.0,
    "stop_distance": _NAN,
    "take_distance": _NAN,
    "trail_distance": _NAN,
    "entry_level": _NAN,
    "lacks_terms": 0,
    "is_read": 0,  # whether those terms may still make an order
    # The open trade.
    "entry_price": _NAN,
    "stop": _NAN,
    "take": _NAN,
    "trail": _NAN,
    "trails_by": _NAN,
    "stopped_side": 0.0,  # the sign of a stopped trade, while the position still has that sign
    "session_end": MAX_TIME,
    "period": NEVER,
    "date": NEVER,
    "owed": 0.0,  # borrowing charges that its next row will book
    "delisted_units": 0.0,
}
# What holds only during one bar. `row` is -1 for a symbol with no bar in this window.
_OF_THE_BAR: dict[str, Any] = {
    **dict.fromkeys(("open", "high", "low", "close", "fill_price"), _NAN),
    **dict.fromkeys(("cost", "pnl", "added", "price"), 0.0),
    **dict.fromkeys(("slot", "holds_end", "is_due"), 0),
    "row": -1,
}
# What is kept of the one account of a portfolio.
_KEPT_OF_BOOK: dict[str, Any] = {
    "equity": 0.0,
    "peak": 0.0,
    "is_ruined": 0,
    **dict.fromkeys(("start", "time", "date", "period"), NEVER),  # of the latest window
}
# The strategy's options, and where the simulator stands within a burst.
_OF_THE_RUN: dict[str, Any] = {
    **dict.fromkeys(("max_gross", "lot", "borrow_rate", "bad_value"), 0.0),
    **dict.fromkeys(("is_shared", "by_windows", "fills_at_close", "rebalances", "has_levels"), 0),
    **dict.fromkeys(("entry_side", "term_count", "forward_fills", "refuses_gaps", "blocks"), 0),
    **dict.fromkeys(("has_feedback", "may_coast", "is_daily", "window_count"), 0),
    **dict.fromkeys(("window", "last_row", "is_exposed", "at_close", "fill_count"), 0),
    **dict.fromkeys(("late_exits", "put_off", "placed", "fault", "bad_row", "bad_slot"), 0),
}


def _first_record(values: dict[str, Any]) -> NDArray[Any]:
    kinds = [(name, "f8" if type(value) is float else "i8") for name, value in values.items()]
    return np.array([tuple(values.values())], kinds)


_ACCOUNT = _first_record(_KEPT_OF_SYMBOL | _OF_THE_BAR)
_BOOK = _first_record(_KEPT_OF_BOOK | _OF_THE_RUN)
ACCOUNT, BOOK = _ACCOUNT.dtype, _BOOK.dtype


class Accounts:
    """An account for each symbol, by its code, and the book that they all share."""

    def __init__(self, **options: Any) -> None:
        self.of_symbols, self.books = _ACCOUNT[:0], _BOOK.copy()
        self.book = self.books[0]
        for name, value in options.items():
            self.book[name] = value

    def grow(self, symbol_count: int) -> None:
        if symbol_count > (known := len(self.of_symbols)):
            added = _ACCOUNT.repeat(max(symbol_count - known, known))
            added["slot"] = np.arange(known, known + len(added))
            self.of_symbols = np.concatenate([self.of_symbols, added]) if known else added

    def holding(self) -> list[int]:
        """Return the slots that hold units, or owe charges for them."""
        units, owed = self.of_symbols["units"], self.of_symbols["owed"]
        return np.flatnonzero((units != 0) | (owed != 0)).tolist()

    def keep(self, slots: NDArray[Any]) -> None:
        self.of_symbols = self.of_symbols[slots[slots < len(self.of_symbols)]]
        self.of_symbols["slot"] = np.arange(len(self.of_symbols))

    def save(self, symbol_count: int) -> dict[str, Any]:
        self.grow(symbol_count)
        return {
            "accounts": {name: self.of_symbols[name][:symbol_count] for name in _KEPT_OF_SYMBOL},
            "book": {name: self.book[name].item() for name in _KEPT_OF_BOOK},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.grow(len(state["accounts"]["end"]))
        for name, values in state["accounts"].items():
            self.of_symbols[name][: len(values)] = values
        for name, value in state["book"].items():
            self.book[name] = value
