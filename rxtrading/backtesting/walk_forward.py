"""`walk_forward`, which trades in each period the parameters that did best before it."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rxtrading.backtesting.fills import TradedBars
from rxtrading.backtesting.grid import Grid, StrategyMaker
from rxtrading.backtesting.grid_stage import GridStage, run_grid, stat_names, stats_frame
from rxtrading.backtesting.merit import direction_of
from rxtrading.backtesting.parts import Part
from rxtrading.backtesting.position import Floats, Value
from rxtrading.backtesting.schedule import Schedule
from rxtrading.backtesting.stats_options import StatsOptions
from rxtrading.backtesting.strategy import Fill
from rxtrading.backtesting.tally import BENCHMARK_STATS, Stats, Tally
from rxtrading.backtesting.totals import DAY_ENDS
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

    A row has the period's times, the parameters that did best in the `train` before it, and their
    stats in both, as `in_sharpe` and `out_sharpe`. Each combination runs once through all the
    bars. Changing from one's units to the next one's costs `cost_bps`, which is in `join_cost` and
    in `.returns`. The other arguments are those of `sweep`.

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
    judge = partial(_walk, _length("train", train), _length("test", test), by)
    stats = (prefix + name for prefix in ("in_", "out_") for name in names)
    columns = [*_TIMES, *stats, "join_cost", "returns"]
    rules = {"size": size, "cost_bps": cost_bps, "fill": fill}
    return run_grid("walk_forward", bars, strategy, grid, rules, options, columns, judge)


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


class _Training(NamedTuple):
    """A train period that has begun, with a tally for each combination."""

    number: int
    start: int
    tallies: list[Tally]


@dataclass
class _Test:
    """A test period, and the combination that is traded in it, if any."""

    times: dict[str, int]
    until: int
    """The schedule's time at which the next one begins."""
    chosen: int | None = None
    trained: Stats = field(default_factory=dict)
    tally: Tally | None = None
    capital: float = 1.0
    join_cost: float = 0.0
    dates: list[int] = field(default_factory=list)
    equities: list[float] = field(default_factory=list)

    def add(self, part: Part, traded: TradedBars | None, quotes: Floats | None) -> None:
        marks = part.marks_until(self.until)
        equities = np.full(len(marks), self.tally.equity if self.tally else self.capital)
        if self.tally is not None and traded is not None:
            pnl = floats_of(traded, "pnl")
            equities += (
                pnl if traded.origins is None else np.bincount(traded.origins, pnl)
            ).cumsum()
            self.tally.add(traded, marks, quotes)
        self.dates += part.days.dates[marks == DAY_ENDS].tolist()
        self.equities += equities[marks == DAY_ENDS].tolist()
        self.times["test_end"] = int(
            (part.days.starts if part.days.daily else part.days.ends).max()
        )

    def growths(self) -> Floats:
        """Return each day's equity over that of the day before, unless that was none."""
        after: Floats = np.array(self.equities)
        before: Floats = np.append(self.capital, after[:-1])
        after[0] -= self.join_cost
        before[before <= 0] = np.nan
        return after / before


def _walk(train: Width, test: Width, by: str, stage: GridStage) -> Any:
    schedule, whole = Schedule(train, test, stage.spool), stage.new_tallies()
    trainings: deque[_Training] = deque()
    tests: list[_Test] = []
    begun = 0
    for part in stage.parts(schedule.period_of):
        start = int(part.days.starts.min())
        while begun < len(schedule) and schedule.train_starts[begun] <= part.period:
            is_empty = schedule.test_starts[begun] <= part.period
            tallies = [] if is_empty else [tally.new_period() for tally in whole]
            trainings.append(_Training(begun, start, tallies))
            begun += 1
        while trainings and schedule.test_starts[trainings[0].number] <= part.period:
            ended = trainings.popleft()
            if part.period < (until := schedule.test_starts[ended.number + 1]):  # it has bars
                now = _Test({"train_start": ended.start, "test_start": start}, until)
                _choose(now, ended.tallies, by, stage.days_per_year)
                if tests and tests[-1].chosen != now.chosen:
                    _join(tests[-1], now, stage)
                tests.append(now)

        quotes, current = stage.quotes(part), tests[-1] if tests else None
        marks = [part.marks_until(schedule.test_starts[each.number]) for each in trainings]
        if current and current.chosen is None:
            current.add(part, None, quotes)
        for place, traded in enumerate(stage.trade_part(part)):
            whole[place].add(traded, part.marks, quotes)
            for training, own_marks in zip(trainings, marks, strict=True):
                training.tallies[place].add(traded, own_marks, quotes)
            if current and current.chosen == place:
                current.add(part, traded, quotes)
    _check_choices(tests, by)
    return _table(tests, stage)


def _choose(test: _Test, tallies: list[Tally], by: str, days_per_year: float) -> None:
    """Give the test the best of the combinations that have a value, and some equity left."""
    stats, direction = [tally.stats(days_per_year) for tally in tallies], direction_of(by)
    fit = (at for at, it in enumerate(stats) if it[by] is not None and tallies[at].equity > 0)
    test.chosen = best = max(fit, key=lambda at: direction * stats[at][by], default=None)
    if best is not None:
        test.trained, test.tally = stats[best], tallies[best].new_period()
        test.capital = tallies[best].equity


def _join(before: _Test, test: _Test, stage: GridStage) -> None:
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


def _check_choices(tests: list[_Test], by: str) -> None:
    flat = sum(each.chosen is None for each in tests)
    if flat == len(tests):
        raise ParameterError(
            f"no combination has a {by} in any train period: give a longer train=, or choose by "
            'another stat, as in by="pnl"'
        )
    if flat:
        log.warning(
            "%d of %d test periods are spent flat: before those, no combination had a %s",
            *(flat, len(tests), by),
        )


def _table(tests: list[_Test], stage: GridStage) -> Any:
    from rxtrading.backtesting.walk_table import WalkForwardTable  # loads pandas

    pandas, zone = require_extra("pandas"), stage.spool.outline().timezone
    times = {
        name: pandas.to_datetime([it.times[name] for it in tests], utc=True).tz_convert(zone)
        for name in _TIMES
    }
    parameters = [
        {} if it.chosen is None else stage.combinations[it.chosen].parameters for it in tests
    ]
    tested = [it.tally.stats(stage.days_per_year) if it.tally else {} for it in tests]
    frames = [
        pandas.DataFrame(times),
        pandas.DataFrame(parameters),
        stats_frame([it.trained for it in tests], stage.options, "in_"),
        stats_frame(tested, stage.options, "out_"),
        pandas.DataFrame({"join_cost": [it.join_cost for it in tests]}),
    ]
    table = WalkForwardTable(pandas.concat(frames, axis=1))
    # A day in which one period ends and the next begins has a part in each.
    dates, firsts = np.unique(np.concatenate([it.dates for it in tests]), return_index=True)
    growths = np.multiply.reduceat(np.concatenate([it.growths() for it in tests]), firsts)
    index = pandas.DatetimeIndex(dates.astype("M8[D]").astype("M8[ns]"), name="date")
    table.returns = pandas.Series(growths - 1, index, name="return")
    return table
