"""`sweep`, which backtests one strategy under every combination of its parameters."""

from datetime import date, datetime
from functools import partial
from typing import Any

import numpy as np

from rxtrading.backtesting.results.stats_options import StatsOptions
from rxtrading.backtesting.results.tally import Tally
from rxtrading.backtesting.search.grid import Grid, StrategyMaker
from rxtrading.backtesting.search.grid_stage import GridStage, run_grid, stat_names, stats_frame
from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.position import Value
from rxtrading.backtesting.simulation.strategy import Fill
from rxtrading.core.errors import InputError, ParameterError, require_extra
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.time import format_time, parse_time


def sweep(
    bars: Any,
    strategy: StrategyMaker,
    grid: Grid,
    *,
    split: int | str | date | None = None,
    size: Value | None = None,
    cost_bps: Value | None = None,
    fill: Fill | None = None,
    capital: float | None = None,
    days_per_year: float | None = None,
    timezone: str | None = None,
    benchmark: Any = None,
) -> Any:
    """Return a pandas frame with the parameters and statistics of each combination in `grid`.

    The options from `capital` on are those of `performance`.

    A grid may have 100,000 combinations, and what they share is computed once. The bars are sorted
    through a file in `TMPDIR`, of about 55 to 80 bytes each. A trade counts on the side of a
    `split` where it ends, and a `split` with no zone is read on the bars' clock. A day that it cuts
    in two is in neither side's `alpha` and `beta` against a Series.

    Args:
        bars: A pipeline of bars, which is read once, or a frame of them.
        strategy: Takes the parameters by name. It gives a position, a `backtest` or a `portfolio`,
            or `None` to skip the combination.
        split: A time. Each stat then comes twice, as `in_sharpe` and `out_sharpe`: bars that start
            at or after it are out of sample.
        size, cost_bps, fill: As in `backtest`, for a strategy that gives a bare position.

    >>> from rxtrading import bars, synthetic_market
    >>> from rxtrading.indicators import close, sma
    >>> closed = synthetic_market(5000, symbols=2).pipe(bars("1s"))
    >>> table = sweep(closed, lambda period: close > sma(period), {"period": [5, 20]})
    >>> list(table.period), list(table.columns[:3])
    ([5, 20], ['period', 'pnl', 'costs'])
    """
    options = StatsOptions.checked(capital, days_per_year, timezone, benchmark)
    prefixes = [""] if split is None else ["in_", "out_"]
    columns = [prefix + name for prefix in prefixes for name in stat_names(options)]
    rules = {"size": size, "cost_bps": cost_bps, "fill": fill}
    evaluate, split_in = partial(_table, prefixes), partial(_parse_split, split)
    return run_grid("sweep", bars, strategy, grid, rules, options, columns, evaluate, split_in)


def _parse_split(split: Any, timezone: str | None) -> int | None:
    if isinstance(split, np.datetime64 | date) and not isinstance(split, datetime):
        split = str(split)
    try:
        return None if split is None else parse_time(split, timezone)
    except InputError as error:
        raise ParameterError(f"split: {error}") from None


def _table(prefixes: list[str], stage: GridStage) -> Any:
    split = MAX_TIME if stage.split is None else _checked_split(stage, stage.split)
    samples = [stage.new_tallies()]
    for chunk in stage.chunks(lambda days: days.starts >= split):
        if chunk.period == len(samples):
            samples.append([tally.new_period() for tally in samples[0]])
        stage.trade_chunk(
            chunk, partial(_add, samples[-1], chunk.marks, stage.benchmark_prices(chunk))
        )
    samples += samples[: len(prefixes) - len(samples)]  # where there were no bars
    pandas, options, year = require_extra("pandas"), stage.options, stage.days_per_year()
    frames = [
        stats_frame([tally.stats(year) for tally in tallies], options, prefix)
        for tallies, prefix in zip(samples, prefixes, strict=True)
    ]
    parameters = pandas.DataFrame([each.parameters for each in stage.combinations])
    return pandas.concat([parameters, *frames], axis=1)


def _add(tallies: list[Tally], marks: Any, benchmark: Any, place: int, traded: TradedBars) -> None:
    tallies[place].add(traded, marks, benchmark)


def _checked_split(stage: GridStage, split: int) -> int:
    spool = stage.spool
    if spool.count and not spool.first_start < split <= spool.last_start:
        times, zone = (spool.first_start, spool.last_start, split), stage.outline.timezone
        first, last, wrong = (format_time(time, zone) for time in times)
        raise ParameterError(
            f"the bars start from {first} to {last}, so a split at {wrong} leaves none on one "
            "side: give split= a time between those"
        )
    return split
