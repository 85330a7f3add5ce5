"""Medians, quantiles and ranks of windows that span many pages, against pandas."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from rxtrading import compute
from rxtrading.indicators import median, moving, percentile, percentrank
from tests.engine import tiers

CHANCE, LENGTH = np.random.default_rng(0), 2500
SERIES = {
    "walk": CHANCE.normal(size=LENGTH).cumsum(),
    "noise": CHANCE.random(LENGTH),
    "ties": CHANCE.integers(0, 4, LENGTH).astype(float),
    "steps": np.arange(LENGTH) // 150 % 5 * 1.0,
    "saw": np.abs(np.arange(LENGTH) % 900 - 450.0),
}


@pytest.mark.parametrize("tier", ["python", "compiled"])
@pytest.mark.parametrize("period", [2, 64, 65, 129, 700])
@pytest.mark.parametrize("name", SERIES)
@pytest.mark.slow
def test_a_window_by_count(name, period, tier):
    prices = SERIES[name]
    window, longer = (pd.Series(prices).rolling(size) for size in (period, period + 1))
    nearest = (-(-30 * period // 100) - 1 + 0.25) / (period - 1)
    pairs = [
        (median(period), window.median()),
        (moving("quantile", period, q=0.9), window.quantile(0.9)),
        (percentile(period, 30), window.quantile(nearest, "lower")),
        (percentile(period, 100), window.max()),
        (moving("rank", period), window.rank()),
        (percentrank(period), (longer.rank("min") - 1) * 100 / period),
    ]
    with tiers.forced(tier):
        for made, expected in pairs:
            np.testing.assert_allclose(
                made.compute(prices), expected, 1e-12, 1e-12, err_msg=repr(made)
            )


@pytest.mark.parametrize("statistic", ["median", "rank"])
@pytest.mark.parametrize("name", SERIES)
def test_a_window_by_time_that_fills_and_empties(name, statistic):
    seconds = np.where(np.arange(LENGTH) % 600 == 599, 450, 1)
    seconds[1800] = 5000
    prices = pd.Series(SERIES[name], pd.to_datetime(seconds.cumsum() + 1_700_000_000, unit="s"))
    with tiers.forced("compiled"):
        found = moving(statistic, "500s").compute(prices)
    np.testing.assert_allclose(found, getattr(prices.rolling("500s"), statistic)(), 1e-12, 1e-12)


@pytest.mark.parametrize("tier", ["python", "compiled"])
@pytest.mark.parametrize("make", [percentile, percentrank, median])
def test_a_long_period_takes_only_the_memory_that_it_fills(make, tier):
    frame = {"symbol": np.arange(11_000) // 11, "close": np.ones(11_000)}
    with tiers.forced(tier):
        make(100_000).compute([1.0])
        tracemalloc.start()
        compute(frame, x=make(100_000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1000 * len(frame["close"])


@pytest.mark.parametrize("name", SERIES)
def test_pages_that_empty_are_used_again(name):
    running, prices = median(300).start(), np.tile(SERIES[name], 12) + np.arange(30_000) // 1000
    for price in prices.tolist():
        running.update(price)
    assert json.dumps(running.save()).count(",") < 7 * 300
