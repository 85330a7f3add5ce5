"""Trades, fills and exposure where a bar has several fills, and those of a portfolio."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import ParameterError, Row, backtest, performance, portfolio, read_bars, to_frame
from rxtrading.indicators import atr, close, field
from tests.backtesting.plain_backtest import BEGINNING, WANT, bar, random_bars, source
from tests.backtesting.test_orders import days
from tests.plain_loop import HOUR


def hours(*given):
    """Hourly bars, each as its open, high, low, close and position."""
    return source(
        Row(bar(hour, open, close, want, width=HOUR)._asdict(), high=float(high), low=float(low))
        for hour, (open, high, low, close, want) in enumerate(given)
    )


def frame_of(given):
    return to_frame(source(given))


def with_want(given):
    return read_bars(given, keep=["want"])


def at(hour):
    return pd.Timestamp(BEGINNING + hour * HOUR)


def table(frame, *names):
    return frame[list(names)].values.tolist()


def test_a_trade_within_one_bar_counts_with_its_costs_and_its_exposure():
    given = hours((20, 20, 20, 20, 1), (20, 21, 18, 20.5, 1), *[(20, 20, 20, 20, 1)] * 2)
    result = performance(given.pipe(backtest("want", size=1000, stop=1, cost_bps=100)))
    assert result.trades.to_dict("records") == [
        {
            **{"symbol": "A", "side": "long", "status": "closed", "start": at(1), "end": at(1)},
            **{"entry_price": 20, "exit_price": 19, "units": 50, "costs": 19.5, "pnl": -69.5},
            "reason": "stop",
        }
    ]
    expected = {"trades": 1, "win_rate": 0, "exposure": 0.25, "peak_gross": 1000}
    assert expected.items() <= result.stats.items()
    assert result.stats["turnover"] == pytest.approx(252 * (1000 + 950) / 930.5)


def test_an_exit_an_entry_and_a_stop_in_one_bar_end_two_trades():
    given = hours((20, 20, 20, 20, 1), (20, 22, 20, 22, -1), (25, 28, 24, 24, -1))
    result = performance(given.pipe(backtest("want", size=1000, stop=2, cost_bps=100)))
    assert table(result.trades, "side", "reason", "units", "exit_price", "costs") == [
        ["long", "signal", 50, 25, 10 + 12.5],
        ["short", "stop", -40, 27, 10 + 10.8],
    ]
    assert list(result.trades.pnl) == pytest.approx([250 - 22.5, -80 - 20.8])
    assert result.stats["profit_factor"] == pytest.approx(227.5 / 100.8)
    assert table(result.fills, "time", "price", "units", "held", "reason") == [
        [at(1), 20, 50, 50, "signal"],
        [at(2), 25, -50, 0, "signal"],
        [at(2), 25, -40, -40, "signal"],
        [at(2), 27, 40, 0, "stop"],
    ]


def test_a_fill_at_the_close_is_dated_by_the_end_and_a_take_by_the_start():
    given = hours((20, 20, 20, 20, 1), (20, 23, 20, 21, -1), (21, 21, 21, 21, -1))
    trades = performance(given.pipe(backtest("want", take=2, fill="close"))).trades
    assert [*trades.start, *trades.end] == [at(1), at(2), at(1), at(3)]
    assert list(trades.reason) == ["take", None]


def test_a_resized_trade_has_the_units_and_price_of_its_first_fill():
    given = [bar(day, price, price, want) for day, (price, want) in enumerate([(10, 1), (20, 3)])]
    pipeline = source([*given, bar(2, 30, 30, 0)]).pipe(backtest("want", size=100, fill="close"))
    trades = performance(pipeline).trades
    assert table(trades, "units", "entry_price", "exit_price", "pnl") == [[10, 10, 30, 100 + 150]]


@pytest.mark.parametrize(
    ("back_at", "pnl", "win_rate", "profit_factor"),
    [(None, 10, 1, None), (14, 20, 1, None), (7, -15, 0, 0), (10, 0, 0, None)],
)
def test_a_symbol_that_comes_back_amends_its_delisted_trade(back_at, pnl, win_rate, profit_factor):
    frame = days(A=[10, 10, 12, *[None] * 12, back_at], B=[5] * 16)
    frame["want"] = (frame.symbol == "A") * 0.5
    result = performance(with_want(frame).pipe(portfolio("want", cash=100)))
    assert table(result.trades, "symbol", "reason", "exit_price", "pnl") == [
        ["A", "delisted", 12, pnl]
    ]
    expected = {"pnl": pnl, "trades": 1, "win_rate": win_rate, "profit_factor": profit_factor}
    assert expected.items() <= result.stats.items()
    assert result.stats["exposure"] == 2 / len(frame)
    assert list(result.fills.reason) == ["signal", "delisted"]


def test_a_short_bears_its_borrowing_charge():
    given = [bar(day, 10, 10, want) for day, want in enumerate([-1, -1, 0, 0])]
    traded = portfolio("want", cash=365, borrow_bps=100)
    trades = performance(with_want(frame_of(given)).pipe(traded)).trades
    assert [*trades.pnl, *trades.costs] == pytest.approx([-0.02, 0])


def test_a_portfolio_counts_scaled_orders_and_shows_its_exposure():
    frame = days(A=[10, 10, 12], B=[20, 20, 22]).assign(want=[1.5, -0.5] * 3)
    result = performance(with_want(frame).pipe(portfolio("want", cash=1000)))
    assert (result.stats["scaled_orders"], result.stats["capital"]) == (2, 1000)
    assert list(result.equity.equity) == [1000, 1000, 1125]
    assert list(result.exposure.time) == list(result.equity.time)
    assert list(result.exposure.gross) == pytest.approx([0, 1, (900 + 275) / 1125])
    assert list(result.exposure.net) == pytest.approx([0, 0.5, (900 - 275) / 1125])


def test_a_ruined_portfolio_says_so(caplog):
    result = performance(read_bars(days(A=[10, 10, 25, 5])).pipe(portfolio(-1, cash=100)))
    assert result.stats["ruined"] is True
    assert table(result.trades, "reason", "pnl") == [["ruin", -150]]
    assert "ruined                  True" in repr(result)
    assert "the equity fell to zero or less: all was closed" in caplog.text


def test_a_portfolios_capital_is_its_cash():
    pipeline = read_bars(days(A=[10, 10, 11])).pipe(portfolio(1, cash=500))
    assert performance(pipeline, capital=500).stats == performance(pipeline).stats
    with pytest.raises(ParameterError, match=r"its cash, 500, .* cash=1000"):
        performance(pipeline, capital=1000)


def test_a_size_that_is_no_number_needs_a_capital():
    pipeline = read_bars(days(A=[10, 10, 11])).pipe(backtest(1, size=10 * close))
    assert performance(pipeline, capital=50).stats["total_return"] == pytest.approx(0.2)
    with pytest.raises(ParameterError, match=r"is no number, .* give capital="):
        performance(pipeline)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("trade", [backtest, portfolio])
def test_trades_and_fills_add_up_to_the_rows(trade, seed):
    frame = frame_of(random_bars(seed)).sort_values("start")
    traded = trade(field("want").fill(0), stop=atr(3) / 2, take=atr(3), cost_bps=5)
    pipeline = with_want(frame).pipe(traded)
    result, rows = performance(pipeline), to_frame(pipeline)
    assert {"signal", "stop", "take"} <= set(result.trades.reason)
    earned = result.trades.groupby("symbol")[["pnl", "costs"]].sum()
    np.testing.assert_allclose(earned, rows.groupby("symbol")[["pnl", "cost"]].sum())
    traded_value = (result.fills.units * result.fills.price).abs().sum()
    assert traded_value == pytest.approx(rows.cost.sum() / 5e-4)
    values = rows.assign(value=rows.units * rows.close).pivot(index="end", columns="symbol").value
    gross = values.astype(float).ffill().abs().sum(axis=1)
    np.testing.assert_allclose(result.exposure.gross * result.equity.equity, gross, atol=1e-9)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_results_do_not_depend_on_how_the_bars_are_cut(in_order):
    given = random_bars(1, count=40)
    given = sorted(given, key=lambda each: each.end) if in_order else given
    traded = backtest(WANT, trail=0.005 * close)
    one_by_one = performance(source(given).pipe(traded), benchmark="B")
    at_once = performance(with_want(frame_of(given)).pipe(traded), benchmark="B")
    assert one_by_one.stats == pytest.approx(at_once.stats)
    pd.testing.assert_series_equal(one_by_one.returns, at_once.returns)


def test_the_rows_are_freed_with_the_result():
    pipeline = read_bars(days(A=[10, 10, 11])).pipe(backtest(1), operators.map(lambda row: row))
    gc.disable()
    try:
        result = performance(pipeline)
        fills = weakref.ref(result._ledger._sorted._recording.bursts[0].fills)
        del result
        assert fills() is None
    finally:
        gc.enable()
