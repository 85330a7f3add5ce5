"""The example of order flow, against the same sums in pandas."""

import runpy

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT


def by_window(frame, values):
    return values.groupby([frame.symbol, frame.time.dt.floor("10min")]).sum()


def test_the_example_prints_the_imbalance_and_the_spread_that_pandas_gives(capfd):
    runpy.run_path(str(ROOT / "examples" / "order_flow.py"))
    lines = [line.split() for line in capfd.readouterr().out.splitlines() if "T09:" in line]
    shown = [float(line[2]) for part in (lines[:4], lines[4:]) for line in sorted(part)]

    quotes, trades = (
        pd.read_csv(ROOT / "examples" / "data" / "book" / name, parse_dates=["time"])
        for name in ("quotes.csv", "trades.csv")
    )
    now, then = quotes, quotes.groupby("symbol").shift()
    buying = (now.bid >= then.bid) * now.bid_size - (now.bid <= then.bid) * then.bid_size
    selling = (now.ask <= then.ask) * now.ask_size - (now.ask >= then.ask) * then.ask_size
    joined = pd.merge_asof(trades, quotes, on="time", by="symbol", tolerance=pd.Timedelta("1min"))
    joined = joined.dropna()
    paid = 2e4 * np.where(joined.side == "buy", 1, -1)
    paid = paid * (2 * joined.price / (joined.bid + joined.ask) - 1)
    spread = by_window(joined, paid * joined.volume) / by_window(joined, joined.volume)
    assert shown == pytest.approx([*by_window(quotes, buying - selling), *spread], abs=1e-6)
