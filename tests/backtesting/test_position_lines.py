"""The lines that the report draws for a position: their names, and where they lie."""

import pytest

from rxtrading import backtest
from rxtrading.backtesting.backtest import RESULT_NAMES
from rxtrading.backtesting.position_lines import with_lines
from rxtrading.charts.layout import panels_of
from rxtrading.core.joining import joined
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import close, crosses, ema, hold, mom, rsi
from rxtrading.io.sinks.frames import run_to_end
from tests.charts.test_chart import daily


@pytest.mark.parametrize(
    ("position", "panels"),
    [
        (ema(10) > ema(30), [["ema(10)", "ema(30)"]]),
        (hold(rsi(14) < 30, rsi(14) > 70) * (close > ema(5)), [["ema(5)"], ["rsi(14)"]]),
        (crosses(rsi(5), rsi(14)) * (mom(3) > 0), [[], ["rsi(5)", "rsi(14)"], ["mom(3)"]]),
    ],
)
def test_lines_are_named_as_written_and_those_compared_share_a_panel(position, panels):
    results = daily().pipe(backtest(position))
    drawn = with_lines(joined(run_to_end(results)[0], Symbols()), schema_of(results))
    assert [[line.name for line in each] for each in panels_of(*drawn, RESULT_NAMES)] == panels
