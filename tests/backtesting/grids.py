"""What the tests of `sweep`, `walk_forward` and `heat_map` share."""

import numpy as np
import pandas as pd

from rxtrading.backtesting.search import grid_stage
from rxtrading.io.market.order import external_sort


def market(seed=0, days=120):
    """Synthetic weekdays, symbol by symbol. C is suspended for a month, and D is delisted."""
    rng, dates, frames = np.random.default_rng(seed), pd.bdate_range("2024-01-01", periods=days), []
    for symbol, missing in {"A": [], "B": [7], "C": range(40, 62), "D": range(75, days)}.items():
        opens, closes = (50 * np.exp(rng.normal(0, 0.01, 2 * days).cumsum())).reshape(-1, 2).T
        prices = {"open": opens, "high": np.maximum(opens, closes) * 1.002}
        prices |= {"low": np.minimum(opens, closes) * 0.998, "close": closes}
        frames.append(pd.DataFrame({"symbol": symbol, "date": dates, **prices}).drop(missing))
    return pd.concat(frames, ignore_index=True)


def in_small_parts(monkeypatch):
    """Have a few bars take the ways of very many."""
    for name, value in {"_VALUES_AT_ONCE": 1, "_FEWEST_BARS_AT_ONCE": 23}.items():
        monkeypatch.setattr(grid_stage, name, value)
    monkeypatch.setattr(grid_stage, "_BARS_A_WRITE", 17)
    for name, value in {"RUN_ROWS": 64, "STEP_ROWS": 40, "_PAGE_ROWS": 8}.items():
        monkeypatch.setattr(external_sort, name, value)


def stats_of(row, prefix=""):
    named = {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}
    return {name: None if pd.isna(value) else value for name, value in named.items()}
