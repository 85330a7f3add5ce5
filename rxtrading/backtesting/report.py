"""The HTML report of a backtest: its statistics, equity, monthly returns, candles and trades."""

import calendar
from pathlib import Path
from typing import Any

import numpy as np

from rxtrading.backtesting.backtest import RESULT_NAMES, BacktestSchema
from rxtrading.backtesting.ledger import Arrays, Ledger
from rxtrading.backtesting.position_lines import with_lines
from rxtrading.backtesting.stats_options import trading_dates
from rxtrading.charts import figures, pages
from rxtrading.charts.candles import Floats
from rxtrading.charts.chart import page_values
from rxtrading.charts.layout import ChartLayout, panels_of, rows_by_symbol
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of
from rxtrading.core.schema import Schema
from rxtrading.core.text import printable
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days

_PERCENTAGES = ("total_return", "max_drawdown", "win_rate", "exposure", "cagr", "volatility")
_FORMATS = dict.fromkeys(_PERCENTAGES, ".2%") | {"trades": ",", "days_per_year": "g"}


def report_page(ledger: Ledger) -> str:
    rows, schema, zone, stats = ledger.rows(), ledger.schema, ledger.days.timezone, ledger.stats
    symbols, lasts = rows_by_symbol(rows), ledger.is_last
    equity, trades = ledger.equity(), ledger.trades()
    capital, starts = stats["capital"], ledger.days.starts
    held = capital + np.cumsum(_buy_and_hold(rows, symbols, capital))[lasts]
    # The curves begin with the capital, where the first bar starts.
    times = pages.on_clock(np.concatenate([starts[:1], equity["time"]]), zone)
    curves = [(capital, equity["equity"]), (capital, held), (0.0, 0.0 - equity["drawdown"])]
    months = _by_month(trading_dates(ledger.days)[lasts], equity["equity"], capital)
    changes = [abs(change) for year in months.values() for change in year[:-1] if change]
    return pages.render(
        Path(__file__).with_name("page") / "report.html",
        summary=_summary(ledger.days, schema, len(symbols)),
        stats={name.replace("_", " "): _format_stat(name, value) for name, value in stats.items()},
        equity=pages.packed([times, *(np.append(*curve)[: len(times)] for curve in curves)]),
        months=months,
        month_names=calendar.month_abbr[1:],
        widest=max(changes, default=1),
        trades=_packed_trades(trades, list(symbols), zone),
        **page_values(_layout(rows, schema, ledger.days, symbols)),
    )


def _layout(rows: Columns, schema: Schema, days: Days, symbols: Arrays) -> ChartLayout:
    units, prices = floats_of(rows, "units"), floats_of(rows, "fill_price")
    bought = np.zeros(len(rows))
    for own in symbols.values():
        bought[own] = np.sign(np.diff(units[own], prepend=0))
    rows, schema = with_lines(rows, schema)
    panels = panels_of(rows, schema, left_out=RESULT_NAMES)
    return ChartLayout(rows, panels, days, schema.width, sides=bought, prices=prices)


def _buy_and_hold(rows: Columns, symbols: Arrays, capital: float) -> Floats:
    """Return each bar's pnl if each symbol's share of the capital bought at its first close."""
    closes, pnl = floats_of(rows, "close"), np.zeros(len(rows))
    for own in symbols.values():
        if (first := closes[own[0]]) > 0:
            pnl[own[1:]] = capital / len(symbols) / first * np.diff(closes[own])
    return pnl


def _by_month(dates: Times, equity: Floats, capital: float) -> dict[int, list[float | None]]:
    """Return, for each year, the returns of its twelve months and then of the whole year."""
    days = dates.astype("datetime64[D]")
    years: dict[int, list[float | None]] = {}
    for unit in "M", "Y":
        periods = days.astype(f"datetime64[{unit}]")
        before = capital
        for last in np.flatnonzero(periods != np.append(periods[1:], np.datetime64("NaT", unit))):
            day, after = periods[last].item(), float(equity[last])
            place = day.month - 1 if unit == "M" else 12
            years.setdefault(day.year, [None] * 13)[place] = (
                after / before - 1 if before > 0 else None
            )
            before = after
    return years


def _packed_trades(trades: Arrays, symbols: list[str], zone: str | None) -> dict[str, Any]:
    places = {symbol: place for place, symbol in enumerate(symbols)}
    return pages.packed(
        [
            np.array([places[symbol] for symbol in trades["symbol"]], np.float32),
            (trades["status"] == "open").astype(np.float32),
            *(pages.on_clock(trades[name], zone) for name in ("start", "end")),
            *(trades[name] for name in ("entry_price", "exit_price", "units", "costs", "pnl")),
        ]
    )


def _summary(days: Days, schema: Schema, symbol_count: int) -> list[str]:
    count, zone = len(days.starts), days.timezone
    lines = [f"{count:,} bars of {symbol_count:,} symbol{'s' * (symbol_count != 1)}"]
    if count:
        span = days.starts.min(), days.starts.max() if days.daily else days.ends[-1]
        form = "%Y-%m-%d" if days.daily else "%Y-%m-%d %H:%M"
        first, last = (figures.moment(time, zone, form) for time in span)
        lines[0] += f", {first} to {last}" + f" ({zone})" * bool(zone)
    if isinstance(schema, BacktestSchema):
        size, cost_bps, fill = map(schema.strategy.options.get, ("size", "cost_bps", "fill"))
        lines.append(
            f"Position {printable(str(schema.strategy.position))}, of {size:,.12g} a symbol, "
            f"filled at the {fill.replace('_', ' ')} for {cost_bps:g} bps"
        )
    return lines


def _format_stat(name: str, value: float | None) -> str:
    if value is None:
        return figures.NOTHING
    return format(value, _FORMATS.get(name, ",.2f"))
