"""The same answers as other libraries give, where their rules can be set to ours."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import talib

from rxtrading import backtest, performance, portfolio, read_bars
from rxtrading.indicators import across, atr, roc, sign, sma
from tests.backtesting.peers import by_backtesting_py, by_vectorbt
from tests.backtesting.plain_backtest import WANT, bar, random_bars, source
from tests.plain_loop import DAY
from tests.support import SAMPLE, need

pytestmark = pytest.mark.slow  # the peers take seconds to import


def goog():
    need(find_spec("backtesting"), "backtesting.py")
    from backtesting.test import GOOG

    return GOOG.rename(columns=str.lower).astype(float)


def crossover_targets(frame):
    return np.sign(talib.SMA(frame.close, 10) - talib.SMA(frame.close, 20)).fillna(0).to_numpy()


def synthetic_days():
    """The example's daily bars as a source, and their opens and closes by symbol."""
    folder = SAMPLE.parent / "bars"
    tables = {
        path.stem: pd.read_csv(path, index_col=0, parse_dates=True).rename(columns=str.lower)
        for path in sorted(folder.iterdir())
    }
    table = pd.concat(tables, axis=1).swaplevel(axis=1)
    return read_bars(folder, symbol_from_file=True, merge=True), table.open, table.close


@pytest.mark.parametrize("seed", range(3))
def test_equity_and_trades_equal_those_of_backtesting_py(seed):
    need(find_spec("backtesting"), "backtesting.py")
    rng = np.random.default_rng(seed)
    targets = [0, *rng.choice([-1, 0, 1], 100).repeat(3).tolist()]
    walk = random_bars(seed, 400, "A")
    given = [bar(day, walk[day].open, walk[day].close, want) for day, want in enumerate(targets)]
    frame = pd.DataFrame([each._asdict() for each in given])
    frame.index = pd.to_datetime(frame.start)

    theirs = by_backtesting_py(frame, targets, 1e13, 5, 1e14)
    ours = performance(source(given).pipe(backtest("want", size=1e13, cost_bps=5)), capital=1e14)
    closed, listed = ours.trades.query("status == 'closed'"), theirs["_trades"]
    assert ours.stats["trades"] == len(listed) > 30
    assert list(closed.start) == list(listed.EntryTime)
    assert list(closed.end) == list(listed.ExitTime)
    np.testing.assert_allclose(closed.pnl, listed.PnL, 1e-9)
    np.testing.assert_allclose(ours.equity.equity, theirs["_equity_curve"].Equity, 1e-11)
    assert ours.stats["max_drawdown"] == pytest.approx(-theirs["Max. Drawdown [%]"] / 100)
    assert ours.stats["win_rate"] == pytest.approx(theirs["Win Rate [%]"] / 100)


@pytest.mark.parametrize(("stop", "take"), [(2, None), (2, 4), (3, 2), (1.5, 6)])
def test_stops_and_takes_on_goog_equal_those_of_backtesting_py(stop, take):
    frame = goog()
    ranges = talib.ATR(frame.high, frame.low, frame.close, 14).to_numpy()
    distances = stop * ranges, take and take * ranges
    theirs = by_backtesting_py(frame, crossover_targets(frame), 1e13, 5, 1e14, *distances)
    levels = {"stop": stop * atr(14), "take": take and take * atr(14)}
    strategy = backtest(sign(sma(10) - sma(20)), size=1e13, cost_bps=5, **levels)
    ours = performance(read_bars(frame, symbol_name="GOOG").pipe(strategy), capital=1e14)

    closed, listed = ours.trades.query("status == 'closed'"), theirs["_trades"]
    assert len(closed) == len(listed) > 90
    assert list(closed.start) == list(listed.EntryTime)
    assert list(closed.end) == list(listed.ExitTime)
    np.testing.assert_allclose(closed.entry_price, listed.EntryPrice, 1e-12)
    np.testing.assert_allclose(closed.exit_price, listed.ExitPrice, 1e-12)
    np.testing.assert_allclose(closed.pnl, listed.PnL, 1e-9)
    np.testing.assert_allclose(ours.equity.equity, theirs["_equity_curve"].Equity, 1e-10)
    assert set(closed.reason) == {"signal", "stop"} | ({"take"} if take else set())


def test_gains_on_goog_are_reinvested_as_by_vectorbt():
    need(find_spec("vectorbt"), "vectorbt")
    frame = goog()
    held = pd.Series(crossover_targets(frame) > 0, frame.index, float).shift(fill_value=0)
    weights = held.where(held.diff() != 0).to_frame()
    opens, closes = (frame[name].to_frame(0) for name in ("open", "close"))
    theirs = by_vectorbt(opens, closes, weights, "next_open", 5, 100_000)
    days = read_bars(frame, symbol_name="GOOG", merge=True)
    ours = performance(days.pipe(portfolio(sma(10) > sma(20), cost_bps=5)))
    np.testing.assert_allclose(ours.equity.equity, theirs.value(), 1e-10)
    assert ours.stats["trades"] == theirs.trades.closed.count() > 40


@pytest.mark.parametrize("fill", ["next_open", "close"])
@pytest.mark.parametrize(("period", "in_pandas"), [("1d", "D"), ("1w", "W"), ("1mo", "M")])
@pytest.mark.parametrize(
    ("is_neutral", "size", "cost_bps"), [(False, 1, 0), (False, 0.9, 10), (True, 0.9, 10)]
)
def test_target_weights_give_the_equity_of_vectorbt(
    is_neutral, size, cost_bps, period, in_pandas, fill
):
    """With costs, `size` leaves room: short of cash, it cuts the last order and we cut all."""
    need(find_spec("vectorbt"), "vectorbt")
    days, opens, closes = synthetic_days()
    scores = closes.pct_change(20).rank(axis=1, pct=True)
    scores = scores.sub(scores.mean(axis=1), axis=0) if is_neutral else scores
    weights = size * scores.div(scores.abs().sum(axis=1), axis=0)
    weights = weights.shift(int(fill == "next_open"))
    weights[closes.index.to_period(in_pandas).duplicated()] = np.nan
    theirs = by_vectorbt(opens, closes, weights, fill, cost_bps, 100_000)

    score = across.percentile(roc(20))
    position = across.scale(across.demean(score) if is_neutral else score)
    options = {"size": size, "cost_bps": cost_bps, "rebalance": period, "fill": fill}
    ours = performance(days.pipe(portfolio(position, **options)))
    assert theirs.orders.count() > 100
    np.testing.assert_allclose(ours.equity.equity, theirs.value(), 1e-10)
    assert ours.stats["costs"] == pytest.approx(theirs.orders.fees.sum())


@pytest.mark.parametrize(("seed", "days_per_year"), [(0, 252), (1, 252), (2, 365)])
def test_the_ratios_equal_those_of_empyrical(seed, days_per_year):
    need(find_spec("empyrical"), "empyrical-reloaded")
    import empyrical

    results = source(random_bars(seed, width=DAY)).pipe(backtest(WANT, cost_bps=3))
    ours = performance(results, days_per_year=days_per_year)
    returns = pd.Series([30_000, *ours.equity.equity]).pct_change()[1:]
    np.testing.assert_allclose(ours.returns, returns, atol=1e-15)
    expected = {
        "sharpe": empyrical.sharpe_ratio(returns, annualization=days_per_year),
        "sortino": empyrical.sortino_ratio(returns, annualization=days_per_year),
        "cagr": empyrical.annual_return(returns, annualization=days_per_year),
        "volatility": empyrical.annual_volatility(returns, annualization=days_per_year),
        "calmar": empyrical.calmar_ratio(returns, annualization=days_per_year),
        "max_drawdown": -empyrical.max_drawdown(returns),
        "total_return": empyrical.cum_returns_final(returns),
    }
    assert {name: ours.stats[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("benchmark", ["symbol", "series"])
def test_a_portfolio_s_stats_with_alpha_and_beta_equal_those_of_empyrical(benchmark):
    need(find_spec("empyrical"), "empyrical-reloaded")
    import empyrical

    days, _, closes = synthetic_days()
    strategy = portfolio(across.rank(roc(20)) <= 2, size=0.5, stop=2 * atr(14), cost_bps=3)
    ours = performance(
        days.pipe(strategy), benchmark="ACME" if benchmark == "symbol" else closes.ACME
    )
    equity = ours.equity.equity.set_axis(closes.index)
    returns = equity / equity.shift(fill_value=100_000) - 1
    alpha, beta = empyrical.alpha_beta(returns, closes.ACME.pct_change())
    expected = {
        "sharpe": empyrical.sharpe_ratio(ours.returns),
        "sortino": empyrical.sortino_ratio(returns),
        "cagr": empyrical.annual_return(returns),
        "volatility": empyrical.annual_volatility(returns),
        "calmar": empyrical.calmar_ratio(returns),
        "max_drawdown": -empyrical.max_drawdown(returns),
        "alpha": alpha,
        "beta": beta,
    }
    assert {name: ours.stats[name] for name in expected} == pytest.approx(expected, rel=1e-9)
