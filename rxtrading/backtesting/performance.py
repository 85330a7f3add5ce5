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
    """What a backtest earned. It prints its stats, and in a notebook it shows its report."""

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
