"""What a tally keeps, as records that compiled code works on."""

import numpy as np

DAY_ENDS = 2
"""The mark of a day's last row. The last of any other end time has 1, and the rest have 0."""
NO_REASON = 255
"""The reason of a fill that is known only from its row, and of a trade that no fill has ended."""

TOTALS = np.dtype(
    [
        # `absolute_pnl` sums the absolute gains and losses, which bounds the rounding in `pnl`.
        *((name, "f8") for name in ("capital", "pnl", "absolute_pnl", "costs", "traded")),
        # `passing` is the value of the trades that began and ended within the present bars.
        *((name, "f8") for name in ("peak", "max_drawdown", "gross", "passing", "peak_gross")),
        *((name, "i8") for name in ("rows", "bars", "held", "scaled_orders", "ruined")),
        # The closed trades.
        *((name, "f8") for name in ("won", "lost")),
        *((name, "i8") for name in ("trades", "wins", "losses")),
        # The days' returns.
        *((name, "f8") for name in ("yesterday", "equities", "mean", "squares", "downside")),
        *((name, "f8") for name in ("daily_peak", "daily_drawdown")),
        *((name, "i8") for name in ("days", "lacks_returns", "is_mid_day")),
        # Returns paired with the benchmark's. `quote` is its latest price of today, or else 0.
        *((name, "f8") for name in ("quote", "paired_price", "paired_equity")),
        *((name, "f8") for name in ("own_mean", "other_mean", "other_squares", "products")),
        *((name, "i8") for name in ("pairs", "paired_day", "paired_days")),
    ]
)
# A symbol's latest trade. `units` are those of its entry, `held` and `value` those of the latest
# close. `first` and `last` count rows, and `number` the closed trades: it is -1 for any other.
TRADE = np.dtype(
    [
        *((name, "f8") for name in ("held", "value", "pnl", "absolute_pnl", "exit_price")),
        *((name, "i8") for name in ("last", "first", "number")),
        *((name, "f8") for name in ("units", "entry_price", "costs")),
        *((name, "u1") for name in ("reason", "enters_at_close", "exits_at_close")),
    ],
    align=True,
)
