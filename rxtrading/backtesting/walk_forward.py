"""`walk_forward`, which trades in each period the parameters that did best before it."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from rxtrading.backtesting.results.merit import direction_of
from rxtrading.backtesting.results.stats_options import StatsOptions
from rxtrading.backtesting.results.tally import BENCHMARK_STATS, Stats, Tally
from rxtrading.backtesting.results.totals import DAY_ENDS
from rxtrading.backtesting.search.chunks import Chunk
from rxtrading.backtesting.search.grid import Grid, StrategyMaker
from rxtrading.backtesting.search.grid_stage import GridStage, run_grid, stat_names, stats_frame
from rxtrading.backtesting.search.schedule import Schedule
from rxtrading.backtesting.simulation.accounts import ROUNDING
from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.position import Floats, Value
from rxtrading.backtesting.simulation.strategy import Fill
from rxtrading.core.errors import ParameterError, require_extra, unknown
from rxtrading.core.joining import floats_of
from rxtrading.core.streams.scope import log
from rxtrading.core.time import Duration
from rxtrading.core.timetable import Width, parse_width

_TIMES = ("train_start", "test_start", "test_end")


def walk_forward(
    bars: Any,
    strategy: StrategyMaker,
    grid: Grid,
    train: Duration = "730d",
    test: Duration = "180d",
    by: str = "sharpe",
    *,
    size: Value | None = None,
    cost_bps: Value | None = None,
    fill: Fill | None = None,
    capital: float | None = None,
    days_per_year: float | None = None,
    timezone: str | None = None,
    benchmark: Any = None,
) -> Any:
    """Return a pandas frame with a row for each test period, and their joined `.returns`.

    Each test trades the winner of the `train` period just before it. Its row shows when it ran,
    the winner's parameters, and columns such as `in_sharpe` for the training and `out_sharpe` for
    the test. No combination is restarted. Changing from one winner's units to the next one's costs
    `cost_bps`, which is in `join_cost` and in `.returns`. The other arguments are those of `sweep`.
    A period's default `capital` and `days_per_year` follow only the bars up to its end.

    `join_cost` is not in the `out_` stats. A combination that is ruined at any time in the `train`
    period is passed over. The last test may be short, and there may be up to 10,000.

    Args:
        train, test: Lengths of calendar time, such as `"180d"`, `"26w"` or `"6mo"`.
        by: The stat to choose by. The highest wins, but the lowest of `max_drawdown`,
            `volatility`, `costs` and `turnover`, and among equals the first in the grid. A period
            before which no combination has a value is spent flat.

    >>> from pandas import DataFrame, date_range
    >>> days = DataFrame({"close": [10, 11, 12, 13, 12, 11, 10, 9]}, date_range("2026", periods=8))
    >>> sides = {"side": [1, -1]}
    >>> table = walk_forward(days, lambda side: side, sides, "2d", "2d", "pnl", fill="close")
    >>> list(table.side), list(table.out_pnl), len(table.returns)
    ([1, 1, -1], [2000.0, -2000.0, 2000.0], 6)
    """
    options = StatsOptions.checked(capital, days_per_year, timezone, benchmark)
    names = stat_names(options)
    _check_by(by, names)
    evaluate = partial(_walk, _length("train", train), _length("test", test), by)
    stats = (prefix + name for prefix in ("in_", "out_") for name in names)
    columns = [*_TIMES, *stats, "join_cost", "returns"]
    rules = {"size": size, "cost_bps": cost_bps, "fill": fill}
    return run_grid("walk_forward", bars, strategy, grid, rules, options, columns, evaluate)


def _length(name: str, value: Duration) -> Width:
    try:
        return parse_width(value, name)
    except ParameterError as error:
        raise ParameterError(f"{error}. Two years are 730d, 104w or 24mo") from None


def _check_by(by: str, names: tuple[str, ...]) -> None:
    choices = list(filter(direction_of, names))
    if not isinstance(by, str) or by not in (*names, *BENCHMARK_STATS):
        raise unknown("stat", by, choices)
    if not direction_of(by):
        raise ParameterError(
            f"neither more nor less of {by} is better: choose by {', '.join(choices)}"
        )
    if by not in names:
        raise ParameterError(f"{by} is measured against a benchmark: give benchmark=")


@dataclass
class _TestPeriod:
    """A test period, and the combination that is traded in it, if any."""

    times: dict[str, int]
    chosen: int | None = None
    trained: Stats = field(default_factory=dict)
    tally: Tally | None = None
    capital: float = 1.0
    join_cost: float = 0.0
    equities: dict[int, float] = field(default_factory=dict)
    """The latest of each date."""

    def add(self, chunk: Chunk, traded: TradedBars | None, benchmark: Floats | None) -> None:
        marks = chunk.marks
        equities = np.full(len(marks), self.tally.equity if self.tally else self.capital)
        if self.tally is not None and traded is not None:
            pnl = floats_of(traded, "pnl")
            equities += (
                pnl if traded.origins is None else np.bincount(traded.origins, pnl)
            ).cumsum()
            self.tally.add(traded, marks, benchmark)
        lasts = np.append(np.flatnonzero(marks == DAY_ENDS), -1)
        self.equities.update(zip(chunk.days.dates[lasts].tolist(), equities[lasts], strict=True))
        self.times["test_end"] = int(
            (chunk.days.starts if chunk.days.daily else chunk.days.ends).max()
        )

    def growths(self) -> Floats:
        """Return each day's equity over that of the day before, unless that was none."""
        after: Floats = np.array([*self.equities.values()])
        before: Floats = np.append(self.capital, after[:-1])
        after[0] -= self.join_cost
        before[before <= ROUNDING * np.maximum.accumulate(before)] = np.nan
        return after / before


def _walk(train: Width, test: Width, by: str, stage: GridStage) -> Any:
    schedule, tallies = Schedule(train, test, stage.spool), stage.new_tallies()

    def capital(place: int, end: int) -> float:
        """A symbol that is listed after a period's end adds nothing to its capital."""
        return stage.options.capital_for(stage.strategies[place], schedule.symbols_before(end))

    def add(
        chunk: Chunk, benchmark: Any, test: _TestPeriod | None, place: int, traded: TradedBars
    ) -> None:
        tallies[place].add(traded, chunk.marks, benchmark)
        if test and test.chosen == place:
            test.add(chunk, traded, benchmark)

    trainings: deque[tuple[int, bool]] = deque()  # when each began, and whether it has bars
    tests: list[_TestPeriod] = []
    begun = ended = date = 0
    for chunk in stage.chunks(schedule.period_of):
        start = int(chunk.days.starts.min())
        while begun < len(schedule) and schedule.train_starts[begun] <= chunk.period:
            has_bars = chunk.period < (end := schedule.test_starts[begun])
            for place, tally in enumerate(tallies if has_bars else ()):
                tally.begin_period(capital(place, end))
            trainings.append((start, has_bars))
            begun += 1
        while schedule.test_starts[ended] <= chunk.period:
            (since, has_bars), ended = trainings.popleft(), ended + 1
            trained = [tally.end_period() for tally in tallies if has_bars]
            if chunk.period >= (end := schedule.test_starts[ended]):  # the test has no bars
                continue
            year = stage.days_per_year(date)
            stats = [tally.stats(year) for tally in trained]
            now = _TestPeriod({"train_start": since, "test_start": start}, best := _best(stats, by))
            if best is not None:
                now.trained, now.tally = stats[best], tallies[best].new_period(capital(best, end))
                now.capital = now.tally.equity
            if tests and tests[-1].chosen != best:
                _join(tests[-1], now, stage)
            tests.append(now)

        benchmark, current = stage.benchmark_prices(chunk), tests[-1] if tests else None
        if current and current.chosen is None:
            current.add(chunk, None, benchmark)
        stage.trade_chunk(chunk, partial(add, chunk, benchmark, current))
        date = int(chunk.days.dates[-1])
    _check_choices(tests, by)
    return _table(tests, stage)


def _best(stats: list[Stats], by: str) -> int | None:
    """Return the best of the combinations that have a value and were not ruined."""
    fit = (at for at, it in enumerate(stats) if it[by] is not None and not it["ruined"])
    return max(fit, key=lambda at: direction_of(by) * stats[at][by], default=None)


def _join(before: _TestPeriod, test: _TestPeriod, stage: GridStage) -> None:
    """Charge the test for the change from the earlier one's units, at the latest closes."""
    equity_before = before.tally.equity if before.tally else 0.0
    if test.chosen is None and equity_before > 0:
        test.capital = equity_before
    held: Any = 0.0
    wanted: Any = 0.0
    if before.chosen is not None:
        accounts = stage.simulators[before.chosen].accounts.of_symbols
        held = accounts["units"]
        if stage.strategies[before.chosen].funding and equity_before > 0:
            held = held * (test.capital / equity_before)  # its units follow its own equity
    if test.chosen is not None:
        accounts = stage.simulators[test.chosen].accounts.of_symbols
        wanted = accounts["units"]
    values = abs((wanted - held) * accounts["mark"])
    test.join_cost = float(values @ accounts["cost_bps"]) / 10_000


def _check_choices(tests: list[_TestPeriod], by: str) -> None:
    flat = sum(each.chosen is None for each in tests)
    if flat == len(tests):
        raise ParameterError(
            f"no combination has a {by} in any train period, or all are ruined: give a longer "
            'train=, or choose by another stat, as in by="pnl"'
        )
    if flat:
        log.warning(
            "%d of %d test periods are spent flat: before those, no combination had a %s, or all "
            "were ruined",
            *(flat, len(tests), by),
        )


def _table(tests: list[_TestPeriod], stage: GridStage) -> Any:
    from rxtrading.backtesting.search.walk_table import WalkForwardTable  # loads pandas

    pandas, zone = require_extra("pandas"), stage.outline.timezone
    times = {
        name: pandas.to_datetime([it.times[name] for it in tests], utc=True).tz_convert(zone)
        for name in _TIMES
    }
    parameters = [
        {} if it.chosen is None else stage.combinations[it.chosen].parameters for it in tests
    ]
    years = (stage.days_per_year(max(it.equities)) for it in tests)
    tested = [it.tally.stats(n) if it.tally else {} for it, n in zip(tests, years, strict=True)]
    frames = [
        pandas.DataFrame(times),
        pandas.DataFrame(parameters),
        stats_frame([it.trained for it in tests], stage.options, "in_"),
        stats_frame(tested, stage.options, "out_"),
        pandas.DataFrame({"join_cost": [it.join_cost for it in tests]}),
    ]
    table = WalkForwardTable(pandas.concat(frames, axis=1))
    # A day in which one period ends and the next begins has a part in each.
    dates, firsts = np.unique([date for it in tests for date in it.equities], return_index=True)
    growths = np.multiply.reduceat(np.concatenate([it.growths() for it in tests]), firsts)
    index = pandas.DatetimeIndex(dates.astype("M8[D]").astype("M8[ns]"), name="date")
    table.returns = pandas.Series(growths - 1, index, name="return")
    return table
