"""`sweep`: each row is that combination's own backtest."""

import tracemalloc
from datetime import date
from itertools import count

import numpy as np
import pandas as pd
import pytest
from reactivex import defer

from rxtrading import InputError, ParameterError, backtest, parse_time, performance, sweep
from rxtrading.backtesting import sweep as sweeping
from rxtrading.core.joining import joined
from rxtrading.core.symbols import Symbols
from rxtrading.engine.compiler import machine
from rxtrading.indicators import close, combine, ema, field
from tests.backtesting.plain_backtest import bar, plain_rows, plain_stats, random_bars, source
from tests.engine import tiers


def crossover(fast, slow):
    return ema(fast) > ema(slow)


def stats_of(row, prefix=""):
    named = {name.removeprefix(prefix): row[name] for name in row if name.startswith(prefix)}
    return {name: None if pd.isna(value) else value for name, value in named.items()}


def test_each_row_equals_its_own_backtest_and_the_bars_are_read_once(monkeypatch):
    monkeypatch.setattr(sweeping, "_VALUES_AT_ONCE", 1)
    given, reads = joined([random_bars(4, 300)], Symbols()), []
    terms, basis = {"size": 50, "cost_bps": 4}, {"timezone": "Asia/Tokyo", "capital": 900}
    counted = defer(lambda _: reads.append(1) or source([given]))
    grid = {"fast": np.array([2, 5, 9]), "slow": range(9, 30, 20)}
    rows = sweep(counted, crossover, grid, **terms, **basis).to_dict("records")
    assert reads == [1]
    assert [(row["fast"], row["slow"]) for row in rows] == [
        (fast, slow) for fast in (2, 5, 9) for slow in (9, 29)
    ]
    for row in rows:
        position = crossover(row.pop("fast"), row.pop("slow"))
        alone = performance(source([given]).pipe(backtest(position, **terms)), **basis)
        assert list(stats_of(row).items()) == list(alone.stats.items())


@pytest.mark.parametrize(
    "split", ["2024-03-12T11:00", date(2024, 3, 15), np.datetime64("2024-03-09")]
)
def test_a_split_cuts_one_run_in_two(split):
    given, zone = random_bars(7), "America/New_York"
    cut = parse_time(str(split), zone)
    table = sweep(
        source(given),
        lambda times: (field("want") * times).ffill(),
        {"times": [1, -0.5]},
        split=split,
        cost_bps=3,
        timezone=zone,
    )
    for row in table.to_dict("records"):
        wanted = [each.want and each.want * row["times"] for each in given]
        rows = plain_rows(given, wanted, cost_bps=3)
        inside = plain_stats(rows, 30_000, 365, zone, lambda row: row["start"] < cut)
        then = 30_000 + inside["pnl"]
        outside = plain_stats(rows, then, 365, zone, lambda row: row["start"] >= cut)
        assert stats_of(row, "in_") == pytest.approx(inside, rel=1e-9)
        assert stats_of(row, "out_") == pytest.approx(outside, rel=1e-9)


def test_a_split_outside_the_bars_is_refused():
    with pytest.raises(ParameterError, match=r"start from 2024-03-01.* 2030-01-01.*split="):
        sweep(source(random_bars(1)), lambda x: x, {"x": [1]}, split="2030-01-01")


def test_what_combinations_share_is_computed_once():
    calls, given = [], random_bars(2, 30)

    def noted(price):
        calls.append(price)
        return price

    sweep(source(given), lambda level: combine(noted, close) > level, {"level": range(50, 60)})
    assert len(calls) == len(given)


def test_a_larger_grid_compiles_nothing_more(monkeypatch):
    loops, compiled, given = set(), machine.compiled, random_bars(2, 30)
    monkeypatch.setattr(machine, "compiled", lambda text: loops.add(text) or compiled(text))

    def loops_for(fast, slow):
        loops.clear()
        with tiers.forced("compiled"):
            sweep(source(given), crossover, {"fast": fast, "slow": slow})
        return set(loops)

    some = loops_for(range(2, 9), range(20, 27))
    assert 1 <= len(some) <= 4  # by which of its two lines a combination is the first to use
    assert loops_for(range(3, 15), range(30, 45)) == some


def test_memory_does_not_grow_with_bars_times_combinations(monkeypatch):
    monkeypatch.setattr(sweeping, "_VALUES_AT_ONCE", 100_000)
    given = joined([random_bars(0, 20_000, "A")], Symbols())

    def peak(rows):
        tracemalloc.start()
        with tiers.forced("compiled"):
            sweep(source([given.take(slice(rows))]), lambda x: close > x, {"x": range(100)})
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(16_000)
    assert peak(16_000) - peak(4000) < 12_000 * 100  # under a byte for each further value


def test_bars_that_a_backtest_would_refuse_are_refused():
    with pytest.raises(InputError, match="in time order"):
        sweep(source([bar(1, 1, 1), bar(0, 1, 1)]), lambda x: x, {"x": [1]})
    with pytest.raises(InputError, match=r"strategy\(x=2\): .* fill at its open, 0\.0"):
        sweep(source([bar(0, 1, 1), bar(1, 0, 1)]), lambda x: x, {"x": [0, 2]})


def test_no_bars_give_a_row_for_each_combination():
    assert list(sweep(source([]), crossover, {"fast": [2], "slow": [3, 4]}).trades) == [0, 0]


@pytest.mark.parametrize(
    ("strategy", "grid", "options", "cause"),
    [
        (crossover, {"fast": [0], "slow": [5]}, {}, r"strategy\(fast=0, slow=5\): timeperiod"),
        (crossover, {"fast": 3, "slow": [5]}, {}, "a list of values for fast"),
        (crossover, {"fast": [], "slow": [5]}, {}, "a list of values for fast"),
        (crossover, [3, 5], {}, "a dict of lists"),
        (crossover, {"fast": range(1000), "slow": range(1000)}, {}, "the limit is 100,000"),
        (crossover, {"fast": range(2, 10**9), "slow": [5]}, {}, "the limit is 100,000"),
        (crossover, {"fast": [5], "slow": count(6)}, {}, "the limit is 100,000"),
        (ema(3) > 1, {"fast": [3]}, {}, "strategy must be a function"),
        (crossover, {"fast": [3], "slow": [5], "slower": [7]}, {}, "keyword argument 'slower'"),
        (lambda **_: 1, {"cost_bps": [0, 5]}, {}, "cost_bps is one for the whole sweep"),
        (lambda x: backtest(1), {"x": [3]}, {}, "an operator"),
        (lambda pnl: 1, {"pnl": [3]}, {}, "already taken"),
        (lambda x: None, {"x": [3]}, {}, r"strategy\(x=3\): expected an indicator"),
        (lambda x: 1, {"x": [3]}, {"split": 0.7}, "split: 0.7 is not a time"),
        (lambda x: 1, {"x": [3]}, {"cost_bps": -1}, "cost_bps"),
    ],
)
def test_a_wrong_call_is_refused(strategy, grid, options, cause):
    with pytest.raises(ParameterError, match=cause):
        sweep(source([]), strategy, grid, **options)
