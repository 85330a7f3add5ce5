"""Which way each statistic is better, for choosing among combinations and colouring them."""

HIGHER_IS_BETTER = {
    **dict.fromkeys(("pnl", "total_return", "sharpe", "sortino", "cagr", "calmar", "alpha"), 0.0),
    "win_rate": 0.5,
    "profit_factor": 1.0,
}
"""Each has the value that parts good from bad."""
LOWER_IS_BETTER = ("max_drawdown", "volatility", "costs", "turnover")


def direction_of(stat: str) -> int:
    """Return 1 if more of a stat is better, -1 if less is, and 0 if neither is."""
    return (stat in HIGHER_IS_BETTER) - (stat in LOWER_IS_BETTER)
