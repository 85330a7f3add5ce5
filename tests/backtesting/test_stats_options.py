"""The days of a backtest: their dates, and how many make a year."""

import numpy as np
import pandas as pd
import pytest

from rxtrading import backtest, bars, performance, read_bars, sweep
from tests.backtesting.plain_backtest import source
from tests.support import collect


def synthetic(times):
    closes = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, len(times)).cumsum())
    return pd.DataFrame({"time": times, **dict.fromkeys(["open", "high", "low", "close"], closes)})


def dates(freq, count=70, **options):
    return pd.date_range("2024-01-01", periods=count, freq=freq, **options)


@pytest.mark.parametrize(
    ("times", "window", "expected"),
    [
        (dates("B"), None, 252),
        (dates("D"), None, 365),
        (dates("D", 13)[3:], None, 365),
        (dates("D").delete([8, 30]), None, 365),
        (dates(pd.offsets.CustomBusinessDay(weekmask="1111110")), None, 312),
        (dates("6h", 200), None, 365),
        (dates("W-MON"), None, 52),
        (dates("MS"), None, 12),
        (dates("B"), "1w", 52),
        (dates("B"), "2w", 26),
        (dates("MS"), "3mo", 4),
        (dates("D"), "3d", 365 / 3),
        (dates("B"), "3d", 365 / 3),  # each window of three days has a weekday
    ],
)
def test_a_year_has_as_many_days_as_the_bars_show(times, window, expected):
    given = read_bars(synthetic(times)).pipe(*[bars(window)] if window else [])
    for each in given, source(collect(given)):  # the second does not tell its width
        result = performance(each.pipe(backtest(1)))
        assert result.stats["days_per_year"] == pytest.approx(expected)
        sharpe = result.returns.mean() / result.returns.std() * expected**0.5
        assert result.stats["sharpe"] == pytest.approx(sharpe)
    assert sweep(given, lambda x: x, {"x": [1]}).sharpe[0] == pytest.approx(sharpe)
    assert performance(given.pipe(backtest(1)), days_per_year=9).stats["days_per_year"] == 9


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/New_York"])
@pytest.mark.parametrize("clock", ["0h", "9h30min", "16h"])
def test_daily_bars_keep_their_own_dates(zone, clock):
    frame = synthetic((dates("B") + pd.Timedelta(clock)).tz_localize(zone))
    result = performance(read_bars(frame).pipe(backtest(1, fill="close")))
    expected = frame.close.pct_change().fillna(0).set_axis(dates("B"))
    assert list(result.returns.index) == list(expected.index)
    assert list(result.returns) == pytest.approx(list(expected))
    assert list(result.equity.time) == list(dates("B", tz=zone))
    assert [*result.trades.start, *result.trades.end] == list(dates("B", tz=zone)[[0, -1]])


@pytest.mark.parametrize("window", ["1h", "1d"])
def test_a_session_over_midnight_is_one_day(window):
    hours = pd.date_range("2024-01-07 18:00", "2024-01-12 16:00", freq="h", tz="America/New_York")
    given = read_bars(synthetic(hours)).pipe(bars(window, hours="18:00-17:00"))
    result = performance(given.pipe(backtest(1)))
    assert list(result.returns.index) == list(pd.date_range("2024-01-08", "2024-01-12"))
    assert result.stats["days_per_year"] == 252
    assert result.equity.time[0].day == {"1h": 7, "1d": 8}[window]
