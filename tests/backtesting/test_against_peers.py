"""The same answers as other libraries give, where their rules can be set to ours."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from rxtrading import backtest, performance
from tests.backtesting.peers import by_backtesting_py
from tests.backtesting.plain_backtest import WANT, bar, random_bars, source
from tests.plain_loop import DAY
from tests.support import need

pytestmark = pytest.mark.slow  # the peers take seconds to import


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
