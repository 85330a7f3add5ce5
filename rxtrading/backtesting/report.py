"""A backtest as one page: its stats, equity, months, candles and trades."""

import calendar
from pathlib import Path
from typing import Any

import numpy as np

from rxtrading.backtesting.backtest import RESULT_NAMES, Traded
from rxtrading.backtesting.ledger import Ledger, Table
from rxtrading.backtesting.position_lines import with_lines
from rxtrading.charts import figures, pages
from rxtrading.charts.chart import page_values
from rxtrading.charts.layout import Floats, Layout, panels_of, rows_by_symbol
from rxtrading.model.columns import Columns
from rxtrading.model.joining import floats_of, times_of
from rxtrading.model.schema import Schema
from rxtrading.system.text import describe, printable

_SHARES = ("total_return", "max_drawdown", "win_rate", "exposure")


def report_page(ledger: Ledger) -> str:
    rows, schema, zone, stats = ledger.rows(), ledger.schema, ledger.timezone, ledger.stats
    symbols, lasts, equity, trades = (
        rows_by_symbol(rows),
        ledger.lasts,
        ledger.equity(),
        ledger.trades(),
    )
    capital, starts = stats["capital"], times_of(rows, "start")
    held = capital + np.cumsum(_buy_and_hold(rows, symbols, capital))[lasts]
    # The curves begin with the capital, where the first bar starts.
    times = pages.on_clock(np.concatenate([starts[:1], equity["time"]]), zone)
    curves = [(capital, equity["equity"]), (capital, held), (0.0, 0.0 - equity["drawdown"])]
    months = _by_month(pages.on_clock(starts[lasts], zone), equity["equity"], capital)
    changes = [abs(change) for year in months.values() for change in year[:-1] if change]
    return pages.render(
        Path(__file__).with_name("page") / "report.html",
        summary=_summary(rows, schema, zone, len(symbols)),
        stats={name.replace("_", " "): _shown(name, value) for name, value in stats.items()},
        equity=pages.packed([times, *(np.append(*curve)[: len(times)] for curve in curves)]),
        months=months,
        month_names=calendar.month_abbr[1:],
        widest=max(changes, default=1),
        trades=_packed_trades(trades, list(symbols), zone),
        **page_values(_layout(rows, schema, zone, symbols)),
    )


def _layout(rows: Columns, schema: Schema, zone: str | None, symbols: Table) -> Layout:
    units, prices = floats_of(rows, "units"), floats_of(rows, "fill_price")
    bought = np.zeros(len(rows))
    for own in symbols.values():
        bought[own] = np.sign(np.diff(units[own], prepend=0))
    rows, schema = with_lines(rows, schema)
    panels = panels_of(rows, schema, left_out=RESULT_NAMES)
    return Layout(rows, panels, zone, schema.width, sides=bought, prices=prices)


def _buy_and_hold(rows: Columns, symbols: Table, capital: float) -> Floats:
    """Each bar's pnl, had each symbol's share of the capital been spent at its first close."""
    closes, pnl = floats_of(rows, "close"), np.zeros(len(rows))
    for own in symbols.values():
        if (first := closes[own[0]]) > 0:
            pnl[own[1:]] = capital / len(symbols) / first * np.diff(closes[own])
    return pnl


def _by_month(starts: Floats, equity: Floats, capital: float) -> dict[int, list[float | None]]:
    """For each year: the return of each month, then its own."""
    days = np.maximum.accumulate(starts).astype(np.int64).astype("datetime64[ms]")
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


def _packed_trades(trades: Table, symbols: list[str], zone: str | None) -> dict[str, Any]:
    places = {symbol: place for place, symbol in enumerate(symbols)}
    return pages.packed(
        [
            np.array([places[symbol] for symbol in trades["symbol"]], np.float32),
            (trades["status"] == "open").astype(np.float32),
            *(pages.on_clock(trades[name], zone) for name in ("start", "end")),
            *(trades[name] for name in ("entry_price", "exit_price", "units", "costs", "pnl")),
        ]
    )


def _summary(rows: Columns, schema: Schema, zone: str | None, symbol_count: int) -> list[str]:
    lines = [f"{len(rows):,} bars of {symbol_count:,} symbol{'s' * (symbol_count != 1)}"]
    if len(rows):
        span = times_of(rows, "start").min(), times_of(rows, "end")[-1]
        first, last = (figures.moment(time, zone, "%Y-%m-%d %H:%M") for time in span)
        lines[0] += f", {first} to {last}" + f" ({zone})" * bool(zone)
    if isinstance(schema, Traded) and schema.terms:
        size, cost_bps, fill = schema.terms
        lines.append(
            f"Position {printable(describe(schema.position))}, of {size:,.12g} a symbol, filled at "
            f"the {fill.replace('_', ' ')} for {cost_bps:g} bps"
        )
    return lines


def _shown(name: str, value: float | None) -> str:
    if value is None:
        return figures.NOTHING
    return format(value, ".2%" if name in _SHARES else "," if name == "trades" else ",.2f")
