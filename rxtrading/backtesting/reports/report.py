"""The HTML report of a strategy: its statistics, equity, exposure, symbols, candles and trades."""

import calendar
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.backtest import RESULT_NAMES
from rxtrading.backtesting.reports.fill_marks import with_fill_marks
from rxtrading.backtesting.reports.position_lines import with_lines
from rxtrading.backtesting.results.ledger import Arrays, Ledger
from rxtrading.backtesting.results.stats_options import trading_dates
from rxtrading.backtesting.simulation.fills import REASONS
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.charts import figures, pages
from rxtrading.charts.candles import Floats
from rxtrading.charts.chart import page_values
from rxtrading.charts.layout import ChartLayout, panels_of, rows_by_symbol
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of
from rxtrading.core.text import describe, printable
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days

_PERCENTAGES = (
    *("total_return", "max_drawdown", "win_rate", "exposure"),
    *("cagr", "volatility", "alpha"),
)
_FORMATS = dict.fromkeys(_PERCENTAGES, ",.2%") | {"days_per_year": "g"}
_DIGEST = re.compile(r"\.\.\.[0-9a-f]{16}\)")  # it ends a formula that was cut short


def report_page(ledger: Ledger) -> str:
    rows, stats, strategy = ledger.rows(), ledger.stats, ledger.strategy
    symbols, equity = rows_by_symbol(rows), ledger.equity()
    bars = np.delete(np.arange(len(rows)), ledger.added_rows())
    dates = trading_dates(ledger.days)[ledger.is_last]
    months = _by_month(dates, equity["equity"], stats["capital"])
    changes = [abs(it) for year in months.values() for it in year[:-1] if isinstance(it, float)]
    benchmark = printable(ledger.benchmark.name) if ledger.benchmark else None
    shared = ledger.benchmark_stats() if ledger.benchmark else {}
    trades = ledger.trades()
    own: dict[str, Any] = {}
    for name, value in stats.items():
        if name == "trades":
            own |= {"closed_trades": value, "open_trades": len(trades["pnl"]) - value}
        elif name not in (*shared, "ruined"):
            own[name] = value
    layout = _layout(ledger, rows, bars)
    return pages.render(
        Path(__file__).with_name("page") / "report.html",
        title=strategy.name.capitalize() if strategy else "Backtest",
        summary=_summary(layout, len(bars), len(symbols)),
        options=_options(strategy) if strategy else {},
        notices=_notices(ledger),
        stats=_formatted(own),
        benchmark=benchmark,
        compared=[_formatted({name: stats[name] for name in shared}), _formatted(shared)],
        months=months,
        first_shown=printable(min(trades["symbol"].tolist(), default="")),
        month_names=calendar.month_abbr[1:],
        widest=max(changes, default=0) or 1,
        results={
            "capital": stats["capital"],
            "yardstick": "buy and hold" if benchmark is None else f"benchmark {benchmark}",
            "reasons": REASONS,
            "curves": _packed_curves(ledger, equity, rows, symbols),
            "symbols": _packed_symbols(ledger.pnl_by_symbol()),
            "trades": _packed_trades(ledger, trades, symbols),
        },
        **page_values(layout),
    )


def format_stat(name: str, value: float | None) -> str:
    if value is None:
        return figures.NOTHING
    return format(value, _FORMATS.get(name, "," if isinstance(value, int) else ",.2f"))


def _formatted(stats: dict[str, Any]) -> dict[str, str]:
    return {name.replace("_", " "): format_stat(name, value) for name, value in stats.items()}


def _summary(layout: ChartLayout, bar_count: int, symbol_count: int) -> str:
    days = layout.days
    text = f"{bar_count:,} bars of {symbol_count:,} symbol{'s' * (symbol_count != 1)}"
    if bar_count:
        span = days.starts.min(), days.starts.max() if days.daily else days.ends[-1]
        first, last = (_moment(time, days) for time in span)
        text += f", {first} to {last}" + f" ({layout.clock})" * bool(layout.clock)
    return text


def _moment(time: int, days: Days) -> str:
    return figures.moment(time, days.timezone, "%Y-%m-%d" if days.daily else "%Y-%m-%d %H:%M")


def _options(strategy: Strategy) -> dict[str, str]:
    """Return the position and each option that is on, as text."""
    texts = {"position": str(strategy.position)} | {
        name: f"{value:,.12g}" if isinstance(value, float) else describe(value)
        for name, value in strategy.options.items()
    }
    return {name: printable(_DIGEST.sub("…", text)) for name, text in texts.items()}


def _notices(ledger: Ledger) -> dict[str, str]:
    """Return what a reader of the statistics must know first, by its kind."""
    notices, funding = {}, ledger.strategy and ledger.strategy.funding
    if (time := ledger.ruin_time()) is not None:
        sequel = "All that it held was closed, and it traded no more"
        if not funding:
            sequel = "A backtest trades on with its fixed stake, but no account could have"
        when = _moment(time, ledger.days)
        notices["ruin"] = f"Ruined on {when}: the equity fell to zero or less. {sequel}."
    if funding and (count := ledger.stats["scaled_orders"]):
        notices["scaled"] = (
            f"{count:,} order{' was' if count == 1 else 's were'} scaled down, to keep longs plus "
            f"shorts within max_gross: {funding.max_gross:g} × the equity after costs."
        )
    if ledger.benchmark:
        dates = trading_dates(ledger.days)[ledger.is_last].astype("datetime64[D]")
        covered = dates[np.isfinite(ledger.benchmark_equity())]
        if 0 < len(np.unique(covered)) < len(np.unique(dates)):
            notices["span"] = f"The benchmark's figures cover only {covered[0]} to {covered[-1]}."
    return notices


def _layout(ledger: Ledger, rows: Columns, bars: NDArray[np.intp]) -> ChartLayout:
    rows, schema = with_lines(rows, ledger.schema, bars)
    strategy = ledger.strategy
    results = [field.name for field in strategy.results] if strategy else [*RESULT_NAMES, "equity"]
    layout = ChartLayout(rows, panels_of(rows, schema, left_out=results), ledger.days, schema)
    strategies = [strategy] if strategy else []
    return with_fill_marks(layout, ledger.fill_records(), ledger.levels(), strategies)


def _places(values: NDArray[Any], among: Any) -> NDArray[np.intp]:
    places = {name: place for place, name in enumerate(among)}
    return np.array([places.get(value, -1) for value in values.tolist()], np.intp)


def _packed_curves(ledger: Ledger, equity: Arrays, rows: Columns, symbols: Arrays) -> Any:
    """Pack the curves over time. They begin with the capital, where the first bar starts."""
    capital, exposure, days = ledger.stats["capital"], ledger.exposure(), ledger.days
    if ledger.benchmark:
        yardstick = ledger.benchmark_equity()
    else:
        yardstick = capital + np.cumsum(_buy_and_hold(rows, symbols, capital))[ledger.is_last]
    start = np.nan if np.isnan(yardstick[:1]).any() else capital
    shares = 0.0 - equity["drawdown"], exposure["gross"], exposure["net"]
    curves = [np.append(capital, equity["equity"]), np.append(start, yardstick)]
    curves += [pages.compact(np.append(0.0, share)) for share in shares]
    times = pages.on_clock(np.concatenate([days.starts[:1], equity["time"]]), days.timezone)
    return pages.packed([times, *(curve[: len(times)] for curve in curves)])


def _buy_and_hold(rows: Columns, symbols: Arrays, capital: float) -> Floats:
    """Return each bar's pnl if each symbol's share of the capital bought at its first close."""
    closes, pnl = floats_of(rows, "close"), np.zeros(len(rows))
    for own in symbols.values():
        if (first := closes[own[0]]) > 0:
            pnl[own[1:]] = capital / len(symbols) / first * np.diff(closes[own])
    return pnl


def _by_month(dates: Times, equity: Floats, capital: float) -> dict[int, list[float | str | None]]:
    """Return, for each year, the returns of its twelve months and then of the whole year.

    They end with the ruin, if there is one: a change in a debt is no return.
    """
    count = int(np.append(equity <= 0, True).argmax()) + 1
    days = dates[:count].astype("datetime64[D]")
    years: dict[int, list[float | str | None]] = {}
    for unit in "M", "Y":
        periods = days.astype(f"datetime64[{unit}]")
        before = capital
        for last in np.flatnonzero(periods != np.append(periods[1:], np.datetime64("NaT", unit))):
            day, after = periods[last].item(), float(equity[last])
            year = years.setdefault(day.year, [None] * 13)
            year[day.month - 1 if unit == "M" else 12] = after / before - 1 if after > 0 else "ruin"
            before = after
    return years


def _packed_symbols(symbols: Arrays) -> dict[str, Any]:
    return pages.packed(symbols[name].astype(np.float64) for name in ("trades", "costs", "pnl"))


def _packed_trades(ledger: Ledger, trades: Arrays, symbols: Arrays) -> dict[str, Any]:
    """Pack the trades. Their bars are counted from the end, since a page may lack the earliest."""
    from_end = np.empty(len(ledger.is_last), np.intp)
    for own in symbols.values():
        from_end[own] = np.arange(len(own), 0, -1)
    columns = [
        *(_places(trades["symbol"], symbols), _places(trades["reason"], REASONS)),
        trades["status"] == "open",
        *(from_end[rows] for rows in ledger.trade_rows()),
        *(pages.on_clock(trades[name], ledger.days.timezone) for name in ("start", "end")),
        *(trades[name] for name in ("entry_price", "exit_price", "units", "costs", "pnl")),
    ]
    return pages.packed(column.astype(np.float64) for column in columns)
