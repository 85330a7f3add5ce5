"""`sweep`: each row is that combination's own backtest."""

import tracemalloc
from datetime import date
from itertools import count

import numpy as np
import pandas as pd
import pytest
from reactivex import defer

from rxtrading import (
    InputError,
    ParameterError,
    Row,
    backtest,
    parse_time,
    performance,
    portfolio,
    read_bars,
    sweep,
    with_indicators,
)
from rxtrading.backtesting.search import grid_stage
from rxtrading.core.joining import joined
from rxtrading.core.symbols import Symbols
from rxtrading.engine.compiler import machine
from rxtrading.indicators import across, close, combine, ema, field, hold, mom
from rxtrading.io.market.order import external_sort
from tests.backtesting.grids import in_small_parts, market, stats_of
from tests.backtesting.plain_backtest import (
    BEGINNING,
    WANT,
    bar,
    plain_rows,
    plain_stats,
    random_bars,
    source,
)
from tests.engine import tiers
from tests.plain_loop import DAY, HOUR


def crossover(fast, slow):
    return ema(fast) > ema(slow)


def assert_rows_equal_their_runs(bars, strategy, grid, **basis):
    rows = sweep(bars, strategy, grid, **basis).to_dict("records")
    for row in rows:
        operator = strategy(**{name: row.pop(name) for name in grid})
        assert stats_of(row) == pytest.approx(performance(bars.pipe(operator), **basis).stats)
    return rows


def test_each_row_equals_its_own_backtest_and_the_bars_are_read_once(monkeypatch):
    monkeypatch.setattr(grid_stage, "_VALUES_AT_ONCE", 1)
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


@pytest.mark.parametrize("benchmark", ["B", market().query("symbol == 'B'").set_index("date").open])
def test_a_row_equals_its_portfolio_with_delisted_symbols_and_a_benchmark(monkeypatch, benchmark):
    in_small_parts(monkeypatch)

    def strongest(count, cost_bps, cash):
        position = across.rank(mom(3)) <= count
        return portfolio(position, size=0.4, stop=0.05 * close, cost_bps=cost_bps, cash=cash)

    bars, grid = read_bars(market(), merge=True), {"count": [2, 4], "cost_bps": [9], "cash": [1, 5]}
    rows = assert_rows_equal_their_runs(bars, strongest, grid, benchmark=benchmark)
    assert all(row["beta"] > 0 for row in rows)
    assert "delisted" in set(performance(bars.pipe(strongest(4, 9, 1))).trades.reason)


def test_a_row_equals_its_portfolio_where_the_bars_of_a_window_end_apart(monkeypatch):
    in_small_parts(monkeypatch)
    frame = market().rename(columns={"date": "start"})
    frame["start"] = frame.start.dt.to_period("W").dt.start_time
    frame = frame.drop_duplicates(["symbol", "start"])
    frame["end"] = frame.start + pd.to_timedelta(np.where(frame.symbol == "A", 5, 4), "D")
    bars = read_bars(frame, width="1w", merge=True)
    rows = assert_rows_equal_their_runs(bars, lambda side: portfolio(side, size=0.2), {"side": [1]})
    assert rows[0]["trades"]


def test_files_of_one_symbol_each_are_sorted(monkeypatch, tmp_path):
    in_small_parts(monkeypatch)
    for symbol, own in market().groupby("symbol"):
        own.to_csv(tmp_path / f"{symbol}.csv", index=False)

    def strategy(size):
        return backtest(hold(mom(2) > 0, mom(4) < 0), size=size, trail=0.02 * close)

    rows = assert_rows_equal_their_runs(read_bars(tmp_path), strategy, {"size": [10, 30]})
    assert [row["capital"] for row in rows] == [40, 120]


def test_one_short_bar_late_in_the_run_makes_all_go_by_their_times(monkeypatch):
    in_small_parts(monkeypatch)
    given = random_bars(3, 40, "AB", DAY)
    for at, each in enumerate(given):  # B's are of the same dates, and end later
        shift = {name: each[name] + 5 * HOUR * (each.symbol == "B") for name in ("start", "end")}
        given[at] = Row(each._asdict() | shift)
    for bars in given, [*given, bar(50 * 24, 90, 91, width=HOUR)]:
        assert_rows_equal_their_runs(source(bars), lambda x: backtest(WANT), {"x": [1]})


def test_a_field_keeps_its_objects_and_may_change_its_type(monkeypatch):
    in_small_parts(monkeypatch)
    buy = object()  # a copy of it would not do
    notes = [None] * 20 + [buy] * 10 + ["sell", None] * 10
    given = [bar(day, 10 + day, 11 + day, note) for day, note in enumerate(notes)]
    position = combine(lambda note: note is buy, field("want")).fill(0)
    (row,) = sweep(source(given), lambda x: position, {"x": [1]}).to_dict("records")
    assert row["pnl"] == pytest.approx(10_000 / 31 * (41 - 31))


def test_a_frame_gives_its_further_columns_and_any_order_of_symbols():
    frame = market().assign(signal=lambda it: it.close > it.open)
    read = read_bars(frame, keep=["signal"], merge=True)
    for strategy in (lambda x: field("signal") * x), (lambda x: portfolio("signal", size=x)):
        expected = sweep(read, strategy, {"x": [0.1, 0.2]})
        pd.testing.assert_frame_equal(sweep(frame, strategy, {"x": [0.1, 0.2]}), expected)
    with pytest.raises(ParameterError, match="sweep takes a pipeline or a frame of bars, not str"):
        sweep("bars.csv", lambda x: x, {"x": [1]})


def test_a_portfolio_that_can_hardly_trade_is_told_of(caplog):
    sweep(market(), lambda size: portfolio(1, size=size), {"size": [0.2, 10_000]})
    assert caplog.text.count("size is a share of the equity") == 1


def test_none_skips_a_combination():
    grid = {"fast": [2, 5], "slow": [3, 9]}
    table = sweep(market(), lambda fast, slow: crossover(fast, slow) if fast < slow else None, grid)
    assert table[["fast", "slow"]].values.tolist() == [[2, 3], [2, 9], [5, 9]]
    assert list(table.index) == [0, 1, 2]


@pytest.mark.parametrize(
    "split", ["2024-03-12T11:00", date(2024, 3, 15), np.datetime64("2024-03-09")]
)
def test_a_split_cuts_one_run_in_two(monkeypatch, split):
    in_small_parts(monkeypatch)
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


def test_a_long_bar_that_starts_before_the_split_is_in_sample():
    short = [bar(day, 10, 10 + day) for day in range(8)]
    long = [bar(0, 10, 10, symbol="B", width=3 * DAY), bar(1, 10, 17, symbol="B", width=3 * DAY)]
    given, split = source(short + long), BEGINNING + 4 * DAY
    (row,) = sweep(given, lambda x: x, {"x": [1]}, size=10, split=split).to_dict("records")
    assert (row["in_pnl"], row["out_pnl"]) == (3 + 7, 4)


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


def peak_of_sweep(bars, strategy, values):
    tracemalloc.start()
    sweep(bars, strategy, {"x": values}, fill="close")
    found = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found


def test_memory_does_not_grow_with_bars_times_combinations(monkeypatch):
    monkeypatch.setattr(grid_stage, "_VALUES_AT_ONCE", 100_000)
    frame = pd.DataFrame({"close": 50.0}, pd.date_range("2024", periods=100_000, freq="min"))

    def peak(combinations):
        with tiers.forced("compiled"):
            return peak_of_sweep(frame, lambda x: close > x, range(combinations))

    peak(10), peak(40)
    assert peak(40) - peak(10) < 30 * 100_000  # under a byte for each further value


def test_memory_does_not_grow_with_the_bars_though_they_come_symbol_by_symbol(monkeypatch):
    for name, value in {"RUN_ROWS": 4096, "STEP_ROWS": 2048, "_SPOOLED_BYTES": 1}.items():
        monkeypatch.setattr(external_sort, name, value)
    monkeypatch.setattr(grid_stage, "_BARS_A_WRITE", 1000)
    monkeypatch.setattr(grid_stage, "_MOST_BARS_AT_ONCE", 2000)

    def bursts(count):
        for symbol in "AB":
            model = joined([[bar(0, 10, 11, symbol=symbol)]], Symbols()).take(np.zeros(1000, int))
            for first in range(0, count, 1000):
                burst, starts = model.take(slice(None)), BEGINNING + np.arange(first, first + 1000)
                burst.arrays |= {"start": starts, "end": starts + 1, "time": starts + 1}
                yield burst

    peaks = [peak_of_sweep(source(bursts(it)), lambda x: x, [1]) for it in (1000, 6000, 60_000)]
    assert peaks[2] < 1.3 * peaks[1]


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
        (lambda x: with_indicators(x=close), {"x": [3]}, {}, "not an operator"),
        (backtest(1), {"x": [3]}, {}, "strategy must be a function"),
        (
            lambda x: backtest(x),
            {"x": [3]},
            {"cost_bps": 0},
            r"move it into backtest\(\.+, cost_bps",
        ),
        (lambda x: portfolio(x), {"x": [3]}, {"size": 1}, r"move it into portfolio\(\.+, size"),
        (lambda x: backtest(x, size=close), {"x": [3]}, {}, r"strategy\(x=3\): .*give capital="),
        (lambda pnl: 1, {"pnl": [3]}, {}, "already taken"),
        (lambda x: None, {"x": [3]}, {}, "None, which skips a combination, for all"),
        (lambda x: 1, {"x": [3]}, {"split": 0.7}, "split: 0.7 is not a time"),
        (lambda x: 1, {"x": [3]}, {"cost_bps": -1}, "cost_bps"),
    ],
)
def test_a_wrong_call_is_refused(strategy, grid, options, cause):
    with pytest.raises(ParameterError, match=cause):
        sweep(source([]), strategy, grid, **options)
