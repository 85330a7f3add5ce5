"""`chart`, which draws any bars with their indicators, and a strategy's rows with its fills."""

from dataclasses import replace
from typing import Any

from reactivex import Observable

from rxtrading.backtesting.backtest import RESULT_NAMES
from rxtrading.backtesting.reports.fill_marks import with_recorded_fills
from rxtrading.backtesting.results.row_fills import Recording
from rxtrading.charts.chart import Chart, bars_of
from rxtrading.charts.layout import SIDE, ChartLayout, Marks, panels_of
from rxtrading.core.errors import InputError, ParameterError, check_count
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import parse_zone
from rxtrading.core.trading_days import days_of
from rxtrading.engine.expression import Indicator, looks_across
from rxtrading.io.sinks.frames import run_to_end
from rxtrading.operators.base.indicator_stage import check_bars
from rxtrading.operators.filters import only_symbols
from rxtrading.operators.with_indicators import with_indicators


def chart(
    bars: Any,
    /,
    *,
    symbol: str | None = None,
    last: int | None = None,
    timezone: str | None = None,
    marks: Indicator | None = None,
    **indicators: Indicator,
) -> Chart:
    """Run `bars` to their end, and chart them with their further fields and these `indicators`.

    It shows in a notebook, and `.save(path)` writes it. It needs the `chart` extra. A frame's own
    column lies on the candles if 95% of its values are within a quarter of the close.

    Args:
        bars: A pipeline of bars, or a frame of them.
        symbol: Draw only this symbol. A page offers all symbols, and a picture needs one.
        last: Draw only this many of each symbol's latest bars. Indicators still see them all.
        timezone: The clock of the time axis. By default the zone of the bars, or else UTC.
        marks: An expression that is 1 on a bar to mark as a buy, and -1 on a sell. By default the
            rows of a backtest or portfolio are marked with its fills.

    >>> from rxtrading import bars, synthetic_market
    >>> from rxtrading.indicators import ema, rsi
    >>> chart(synthetic_market(5000, symbols=2).pipe(bars()), mean=ema(5), rsi=rsi(5))
    <Chart of 2 symbols, with mean | rsi>
    """
    parse_zone(timezone)
    if marks is not None:
        if not isinstance(marks, Indicator) or marks.output_names:
            raise ParameterError(
                "marks must be one expression that is 1 to buy and -1 to sell, such as "
                f'crosses(ema(10), ema(30)) or field("side"), not {marks!r:.60}'
            )
        indicators[SIDE] = marks
    compares = any(map(looks_across, indicators.values()))
    if not isinstance(bars, Observable):
        bars = bars_of(bars, compares, "chart")
    check_bars("chart", schema_of(bars))
    if last is not None:
        check_count("last", last)
    stages = [with_indicators(**indicators)] if indicators else []
    if symbol is not None:  # an indicator that compares symbols must see them all
        stages.insert(compares, only_symbols([symbol]))
    recording = Recording()
    bursts, schema = run_to_end(recording.of(bars.pipe(*stages)))
    rows = joined(bursts, Symbols())
    if not len(rows):
        raise InputError(f"there is no bar{f' of {symbol!r}' * bool(symbol)} to chart")
    is_traded = rows.arrays.keys() >= set(RESULT_NAMES)
    panels = panels_of(rows, schema, left_out=RESULT_NAMES if is_traded else ())
    layout = ChartLayout(rows, panels, days_of(rows, schema, timezone, "chart"), schema, last)
    if is_traded:
        layout = with_recorded_fills(layout, recording)
    if marks is not None:
        layout = replace(layout, marks=Marks.of_signals(floats_of(rows, SIDE)))
    return Chart(layout)
