"""`performance`, which sums up a backtest as statistics, an equity curve and trades."""

import os
from functools import cached_property
from typing import Any

from reactivex import Observable

from rxtrading.backtesting.backtest import RESULT_NAMES, BacktestSchema
from rxtrading.backtesting.reports.report import report_page
from rxtrading.backtesting.results.ledger import Arrays, Ledger
from rxtrading.backtesting.results.row_fills import Recording
from rxtrading.backtesting.results.stats_options import StatsOptions
from rxtrading.backtesting.results.tally import Stats
from rxtrading.charts import pages
from rxtrading.core.errors import ParameterError, require_extra
from rxtrading.core.streams.stream import schema_of
from rxtrading.io.sinks.frames import run_to_end


def performance(
    results: Observable[Any],
    *,
    capital: float | None = None,
    days_per_year: float | None = None,
    timezone: str | None = None,
    benchmark: Any = None,
) -> "Performance":
    """Run a pipeline that has a `backtest` or `portfolio` to its end, and sum up what it earned.

    Other operators may follow the strategy. If one drops a trade's exit, the trade ends with its
    last kept row. A portfolio's rows may be cut to some symbols or a span of time, but gaps in
    their pnl are refused. Strategies joined by `merge` keep their own trades, and their capitals
    add up.

    Saved rows can be read back with
    `read_bars(path, keep=["target", "units", "fill_price", "cost", "pnl"])`. Give `capital` then,
    or keep a portfolio's `equity` too. Their trades have no `reason`, `scaled_orders` is 0, and a
    bar with fills at several prices is refused.

    Args:
        capital: The equity at the start. By default, the backtest's `size` for each symbol.
            A portfolio's is its `cash`.
        days_per_year: Scales the yearly stats. By default it follows the bars: 252, or 312 or 365
            for six or seven days a week, 52 for weeks and 12 for months.
        timezone: Whose days count. By default the zone of the bars, or else UTC.
        benchmark: A symbol of the run, or a pandas Series of prices by date. The stats then have
            `alpha` and `beta`.

    >>> from rxtrading import backtest, bars, synthetic_market
    >>> result = performance(synthetic_market(5000, symbols=2).pipe(bars("1s"), backtest(1)))
    >>> result.stats["capital"], list(result.trades.status)
    (20000.0, ['open', 'open'])
    """
    if not isinstance(results, Observable):
        raise ParameterError(
            f"performance takes a pipeline, not {type(results).__name__}: "
            "write performance(read_bars(...).pipe(backtest(position)))"
        )
    schema = schema_of(results)
    options = StatsOptions.checked(capital, days_per_year, timezone, benchmark)
    if not set(RESULT_NAMES) <= set(schema.names or RESULT_NAMES):
        raise ParameterError("performance sums up a backtest: add backtest(position) to the pipe")
    if isinstance(schema, BacktestSchema) and not schema.strategy.funding:
        options.capital_for(schema.strategy, 1)  # refuse now, since the run may be long
    recording = Recording()
    return Performance(Ledger(*run_to_end(recording.of(results)), options, recording))


class Performance:
    """What a backtest earned. It prints its stats, and in a notebook it shows its report.

    The stats use daily returns and a risk-free rate of 0. Days with no bars do not count.

    - `capital`: The equity at the start.
    - `pnl`: The gain after all charges. `costs` is the part paid in `cost_bps`.
    - `total_return`: `pnl` over `capital`.
    - `max_drawdown`: The largest share of a peak that the equity lost, over all windows. The
      capital is the first peak.
    - `volatility`: The returns' sample deviation, times the root of `days_per_year`.
    - `sharpe`: Their mean over that deviation, times the same root.
    - `sortino`: The same, over the root mean square of min(return, 0). These three need two days.
    - `cagr`: The yearly rate that compounds to `total_return`.
    - `calmar`: `cagr` over the deepest drawdown at the days' ends.
    - `days_per_year`: The returns in a year, as given to `performance` or shown by the bars.
    - `trades`: The number of closed trades. `win_rate` is the share of them with a pnl above 0, and
      `profit_factor` their gains over their losses.
    - `exposure`: The share of bars that end with units held, or in which a trade began and ended.
      Every symbol's bars count, so always holding 5 of 20 gives 0.25.
    - `peak_gross`: The most that was held at once, long plus short, at closing prices.
    - `turnover`: The value traded in a year, buys plus sales, over the mean equity.
    - `scaled_orders`: The orders that a portfolio shrank to keep within `max_gross`.
    - `ruined`: Whether the equity fell to 0. A portfolio then stops, and a backtest trades on.
    - `beta`: With a benchmark, the slope of the returns on its returns. `alpha` is the mean return
      that this leaves, compounded to a year. Days outside the benchmark's span are left out, and
      across a gap in it both returns cover the whole gap.

    A ratio is `None` if its divisor is 0 or only rounding. The yearly stats are `None` if a day
    began with no equity. A bar of a day or longer goes by its date. A shorter one belongs to its
    session's day under `hours`, and otherwise to the day of its start.

    A trade lasts from flat to flat, or to a change of side. It shows its first and last fill, so
    after a resize its `pnl` is not `units` times their difference. An open one is marked to its
    last close. The `reason` is `signal`, `stop`, `trail`, `take`, `close`, `delisted` or `ruin`. A
    fill at a close has its bar's end as its time, and any other the bar's start.
    """

    stats: Stats
    """The statistics by name. A ratio with nothing to divide by is `None`."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.stats = ledger, ledger.stats

    @cached_property
    def equity(self) -> Any:
        """A pandas frame, of `time`, `equity` and `drawdown` at each bar's end, or its date."""
        return self._frame(self._ledger.equity())

    @cached_property
    def returns(self) -> Any:
        """A pandas series of the days' returns by date, as quantstats and empyrical take it."""
        pandas, table = require_extra("pandas"), self._ledger.returns()
        dates = pandas.DatetimeIndex(table["date"].astype("datetime64[ns]"), name="date")
        return pandas.Series(table["return"], dates, name="return")

    @cached_property
    def trades(self) -> Any:
        """A pandas frame with a row for each trade. Those that are still open come last."""
        return self._frame(self._ledger.trades())

    @cached_property
    def fills(self) -> Any:
        """A pandas frame with a row for each fill: its change of `units`, and those then `held`."""
        return self._frame(self._ledger.fills()).drop(columns="row")

    @cached_property
    def exposure(self) -> Any:
        """A pandas frame, of `gross` and `net` over the equity at each `time` of `equity`."""
        return self._frame(self._ledger.exposure())

    @cached_property
    def benchmark_stats(self) -> Stats | None:
        """What the capital would have earned in the benchmark, if there is one."""
        return self._ledger.benchmark_stats() if self._ledger.benchmark else None

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that needs no network. It needs the `chart` extra."""
        pages.format_of(path, "a report's file", "html")
        pages.save(path, report_page(self._ledger).encode())

    def _repr_html_(self) -> str:
        return pages.framed(report_page(self._ledger), 900)

    def __repr__(self) -> str:
        shown = {
            name: f"{value:,.{2 if abs(value) >= 100 else 4}f}" if type(value) is float else value
            for name, value in self.stats.items()
        } | {"days_per_year": f"{self.stats['days_per_year']:g}"}
        return "\n".join(f"{name:<14}{value!s:>14}" for name, value in shown.items())

    def _frame(self, table: Arrays) -> Any:
        pandas = require_extra("pandas")
        frame = pandas.DataFrame(table)
        if "reason" in table:  # as text, None would become NaN
            frame["reason"] = pandas.Series(table["reason"], dtype=object)
        for name in {"time", "start", "end"} & set(table):
            times = pandas.to_datetime(frame[name], unit="ns", utc=True)
            frame[name] = times.dt.tz_convert(self._ledger.days.timezone)
        return frame
