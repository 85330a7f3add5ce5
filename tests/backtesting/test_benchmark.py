"""`benchmark=`: alpha, beta and the benchmark's own statistics, on synthetic prices."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from rxtrading import InputError, ParameterError, backtest, bars, performance, portfolio, read_bars
from rxtrading.indicators import close, sma
from tests.backtesting.plain_backtest import bar, source
from tests.backtesting.test_orders import days
from tests.support import need

DATES = pd.bdate_range("2026-03-02", periods=90)
STEPS = np.random.default_rng(0).normal(0, 0.01, (2, len(DATES)))
INDEX = pd.Series(100 * np.exp(STEPS[0].cumsum()), DATES)
STOCK = pd.Series(50 * np.exp(STEPS.sum(axis=0).cumsum()), DATES)


def market(zone=None):
    return read_bars(days(zone, A=list(STOCK), INDEX=list(INDEX)))


def against(benchmark, zone=None):
    return performance(market(zone).pipe(portfolio(close > sma(5))), benchmark=benchmark)


def regression(own, other, per_year=252):
    paired = pd.concat([own, other], axis=1, join="inner").dropna()
    beta, excess = np.polyfit(paired.iloc[:, 1], paired.iloc[:, 0], 1)
    return pytest.approx([(1 + excess) ** per_year - 1, beta])


def alpha_beta(result):
    return [result.stats["alpha"], result.stats["beta"]]


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["INDEX", INDEX], ids=["symbol", "series"])
def test_it_equals_empyrical(benchmark):
    need(find_spec("empyrical"), "empyrical-reloaded")
    import empyrical

    result, returns = against(benchmark), INDEX.pct_change()
    assert alpha_beta(result) == pytest.approx(empyrical.alpha_beta(result.returns, returns))
    returns = returns.fillna(0)
    assert result.benchmark_stats == pytest.approx(
        {
            "pnl": 100_000 * empyrical.cum_returns_final(returns),
            "total_return": empyrical.cum_returns_final(returns),
            "sharpe": empyrical.sharpe_ratio(returns),
            "sortino": empyrical.sortino_ratio(returns),
            "max_drawdown": -empyrical.max_drawdown(returns),
            "cagr": empyrical.annual_return(returns),
            "volatility": empyrical.annual_volatility(returns),
            "calmar": empyrical.calmar_ratio(returns),
        }
    )


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_prices_go_by_their_dates_however_those_are_written(zone):
    expected = regression(against(None, zone).returns, INDEX.pct_change())
    for series in (
        INDEX[::-1],
        INDEX.tz_localize("America/Chicago"),
        INDEX.tz_localize("Asia/Tokyo").tz_convert("UTC"),
        INDEX.shift(freq="16h"),
        INDEX.shift(freq="16h").tz_localize("America/New_York"),
        INDEX.set_axis(DATES.date),
        INDEX.set_axis(DATES.strftime("%Y-%m-%d")),
        INDEX.to_period("D"),
        INDEX.resample("D").last(),
        pd.concat([INDEX.shift(freq="10h") * 2, INDEX.shift(freq="15h")]),
    ):
        assert alpha_beta(against(series, zone)) == expected


def test_it_may_begin_earlier_or_later_and_end_early():
    earlier = pd.concat([pd.Series([90.0], [pd.Timestamp("2026-02-27")]), INDEX])
    for series in earlier, INDEX[20:70]:
        result = against(series)
        assert alpha_beta(result) == regression(result.returns, series.pct_change())
        gain = series.iloc[-1] / series.iloc[0] - 1
        assert result.benchmark_stats["total_return"] == pytest.approx(gain)


def test_over_a_gap_both_returns_span_the_gap():
    result = against(weekly := INDEX[::5])
    equity = result.equity.set_index("time").equity[weekly.index]
    assert alpha_beta(result) == regression(equity.pct_change(), weekly.pct_change(), 252 / 5)


@pytest.mark.parametrize("width", ["1d", "1w", "1mo"])
def test_holding_the_benchmark_has_no_alpha_and_a_beta_of_one(width):
    held = read_bars(days(A=list(INDEX))).pipe(bars(width), backtest(1, fill="close"))
    for benchmark in "A", INDEX:
        assert alpha_beta(performance(held, benchmark=benchmark)) == pytest.approx([0, 1], abs=1e-9)


def test_bars_within_the_day_are_compared_at_each_days_end():
    times = pd.date_range("2026-03-02", periods=len(INDEX), freq="4h", tz="Asia/Tokyo")
    frame = pd.DataFrame({"time": times, "close": STOCK.to_numpy()})
    series = INDEX.set_axis(times)
    held = read_bars(frame).pipe(backtest(1, fill="close"))
    result = performance(held, benchmark=series.tz_convert("UTC"))
    returns = series.resample("D").last().tz_localize(None).pct_change()
    assert alpha_beta(result) == regression(result.returns, returns, 365)


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", None])
def test_prices_after_the_session_do_not_count_for_its_day(zone):
    ends = pd.date_range("2026-03-02 01:00", periods=240, freq="h", tz="America/New_York")
    prices = pd.Series(100 + np.random.default_rng(0).normal(size=240).cumsum(), ends, name="close")
    session = read_bars(prices.between_time("10:00", "16:00").to_frame(), label="end")
    benchmark = prices.tz_convert(zone) if zone else prices.tz_localize(None)
    result = performance(session.pipe(portfolio(1, fill="close")), benchmark=benchmark)
    assert (result.stats["alpha"], result.stats["beta"]) == pytest.approx((0, 1))


def test_with_no_benchmark_or_one_that_never_moves_there_is_no_beta():
    assert "beta" not in against(None).stats
    assert against(None).benchmark_stats is None
    assert alpha_beta(against(INDEX * 0 + 5)) == [None, None]
    assert alpha_beta(against(INDEX[:2])) == [None, None]


@pytest.mark.parametrize(
    ("benchmark", "cause"),
    [
        ("SPY", r"'SPY' is not among the symbols of this run \('A', 'INDEX'\)"),
        (INDEX.to_frame(), "a pandas Series of prices by date, .* not DataFrame"),
        (INDEX.reset_index(drop=True), "must be indexed by date"),
        (INDEX.set_axis(["noon"] * len(INDEX)), "must be indexed by date"),
        (INDEX.pct_change(), r"prices above 0, .* give \(1 \+ returns\).cumprod\(\)"),
        (INDEX.map("${}".format), "must hold prices"),
        (INDEX * np.nan, "has no prices"),
        (pd.concat([INDEX, STOCK]), "several prices at 2026-03-02"),
        (INDEX.shift(freq="365D"), "it goes from 2027-03-02 .* the run from 2026-03-02"),
    ],
)
def test_a_wrong_benchmark_is_refused(benchmark, cause):
    with pytest.raises(ParameterError, match=cause):
        against(benchmark)


def test_a_symbol_whose_price_is_not_positive_is_no_benchmark():
    given = source([bar(0, 1, 1), bar(1, 1, -1)])
    with pytest.raises(InputError, match="'A' has a close of -1"):
        performance(given.pipe(backtest(0)), benchmark="A")
