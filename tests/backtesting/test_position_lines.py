"""The lines that the report draws for a position: their names, values, and where they lie."""

import numpy as np
import pandas as pd
import pytest
from reactivex import operators

from rxtrading import Row, backtest, portfolio, read_bars
from rxtrading.backtesting.reports.position_lines import with_lines
from rxtrading.charts.layout import panels_of
from rxtrading.core.joining import joined
from rxtrading.core.records import fields_of
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import account, close, crosses, ema, hold, mom, rsi, sma
from rxtrading.io.sinks.frames import run_to_end
from tests.backtesting.plain_backtest import bar, source
from tests.charts.test_chart import daily

NONE = np.nan


def with_a_delisting():
    """Synthetic closes that rise by 1 a day. Those of A end after 6 of the 20 days."""
    days = pd.DataFrame({"date": pd.bdate_range("2024-03-04", periods=20), "close": range(10, 30)})
    days = days.assign(volume=5)
    frame = pd.concat([days[:6].assign(symbol="A"), days.assign(symbol="B")])
    return read_bars(frame.sort_values("date", kind="stable"), merge=True)


def drawn(results):
    rows = joined(run_to_end(results)[0], Symbols())
    return with_lines(rows, schema_of(results), np.flatnonzero(rows.arrays["volume"]))


def panels(results):
    left_out = ["target", "units", "fill_price", "cost", "pnl", "equity"]
    return [[line.name for line in each] for each in panels_of(*drawn(results), left_out)]


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        (ema(10) > ema(30), [["ema(10)", "ema(30)"]]),
        (hold(rsi(14) < 30, rsi(14) > 70) * (close > ema(5)), [["ema(5)"], ["rsi(14)"]]),
        (crosses(rsi(5), rsi(14)) * (mom(3) > 0), [[], ["rsi(5)", "rsi(14)"], ["mom(3)"]]),
        (
            hold(close - account.entry_price < 2, close < account.entry_price * 0.9),
            [["account.entry_price * 0.9"], ["close - account.entry_price"]],
        ),
    ],
)
def test_lines_are_named_as_written_and_those_compared_share_a_panel(position, expected):
    assert panels(daily().pipe(backtest(position))) == expected


def test_lines_that_read_the_account_have_what_the_position_saw():
    given = source([bar(day, price, price) for day, price in enumerate([10, 20, 30, 9, 8])])
    leave = (account.bars_held >= 2) | (close < account.entry_price / 2)
    rows, _ = drawn(given.pipe(backtest(hold(close > 15, leave), fill="close")))
    np.testing.assert_equal(rows.arrays["account.bars_held"], [0, 0, 1, 2, 0])
    np.testing.assert_equal(rows.arrays["account.entry_price / 2"], [NONE, NONE, 10, 10, NONE])


def test_a_hold_within_a_line_ends_where_the_trade_was_stopped():
    given = source([bar(0, 20, 20), bar(1, 20, 19), bar(2, 19, 12), bar(3, 12, 12)])
    held = hold(close.isin([20]), close.isin([0])) * 2
    rows, _ = drawn(given.pipe(backtest(held > 1, stop=5)))
    np.testing.assert_equal(rows.arrays[repr(held)], [2, 2, 0, 0])


def test_a_row_that_closes_a_delisted_symbol_has_no_value():
    rows, _ = drawn(with_a_delisting().pipe(portfolio(close > sma(2), size=0.4, fill="close")))
    own = rows.arrays["sma(2)"][np.array(rows.values("symbol")) == "A"]
    np.testing.assert_equal(own, [NONE, 10.5, 11.5, 12.5, 13.5, 14.5, NONE])


def test_lines_are_left_out_once_a_later_operator_has_dropped_rows():
    trading = backtest(hold(close > ema(20), account.bars_held > 3), stop=close * 0.02)
    kept, dropped = (operators.filter(lambda row, n=n: row.volume > n) for n in (0, 1e5))
    assert panels(daily().pipe(trading, kept)) == [["ema(20)"], ["account.bars_held"]]
    assert panels(daily().pipe(trading, dropped)) == [[]]


def test_lines_are_left_out_once_a_later_operator_has_dropped_a_field_that_was_read():
    trading = source([bar(day, 10, 10, 1.0) for day in range(3)]).pipe(
        backtest(close > sma(2), size="want")
    )
    without = operators.map(
        lambda row: Row({k: v for k, v in fields_of(row).items() if k != "want"})
    )
    assert "sma(2)" in drawn(trading)[0].arrays
    assert "sma(2)" not in drawn(trading.pipe(without))[0].arrays
