"""What holds in every run, whatever its options. None of it rests on the plain loop."""

import math
import random
from dataclasses import replace
from itertools import groupby

import pytest

from rxtrading import performance
from tests.backtesting.scenarios import random_scenario
from tests.support import collect

SEEDS = range(2000, 2010)


def windows_of(rows):
    return [list(window) for _, window in groupby(rows, lambda row: row.start)]


def is_within(price, bar):
    return price == bar.close if bar.low is None else bar.low <= price <= bar.high


def by_bar(rows):
    return {(row.symbol, row.start): row for row in rows}


@pytest.mark.parametrize("seed", SEEDS)
def test_pnl_sums_to_the_gain_in_equity(seed):
    scenario = random_scenario(seed, shared=True)
    gain, cash = 0.0, scenario.ours["cash"]
    for window in windows_of(collect(scenario.results())):
        gain += math.fsum(row.pnl for row in window)
        assert [row.equity - cash for row in window] == pytest.approx(
            [gain] * len(window), abs=1e-7
        )
    result = performance(scenario.results())
    totals = [result.stats["pnl"], result.trades.pnl.sum(), result.equity.equity.iloc[-1] - cash]
    assert totals == pytest.approx([gain] * 3, abs=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_portfolio_without_leverage_never_has_negative_cash(seed):
    scenario = random_scenario(seed, shared=True, long_only=True, max_gross=1)
    held, delisted = {}, set()
    for window in windows_of(collect(scenario.results())):
        if any(row.symbol in delisted for row in window):
            break  # it books its gap, though the proceeds may have been spent
        delisted |= {row.symbol for row in window if not row.volume}
        held |= {row.symbol: row.units * row.close for row in window}
        assert min(held.values()) >= 0
        assert window[0].equity - math.fsum(held.values()) >= -1e-7


@pytest.mark.parametrize("seed", SEEDS)
def test_every_fill_lies_within_its_bar(seed):
    scenario = random_scenario(seed)
    rows = by_bar(collect(scenario.results()))
    for row in rows.values():
        assert row.fill_price is None or is_within(row.fill_price, row)
    # A row shows only its last fill, so an entry that is stopped in its own bar is in the trades.
    edge = "end" if scenario.ours["fill"] == "close" and scenario.calendar.opens else "start"
    bars = {(row.symbol, row[edge]): row for row in rows.values()}
    trades = performance(scenario.results(), capital=None if scenario.shared else 1e6).trades
    for trade in trades.itertuples():
        assert is_within(trade.entry_price, bars[trade.symbol, trade.start.value])


@pytest.mark.parametrize("seed", SEEDS)
def test_cutting_off_later_bars_changes_no_earlier_row(seed):
    scenario = random_scenario(seed)
    rows = collect(scenario.results())
    for last in random.Random(seed).choices([bar["start"] for bar in scenario.bars], k=2):
        earlier = replace(scenario, bars=[bar for bar in scenario.bars if bar["start"] <= last])
        assert collect(earlier.results()) == [row for row in rows if row.start <= last]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_a_window_s_rows_changes_nothing(seed):
    scenario, rng = random_scenario(seed), random.Random(seed)
    shuffled = sorted(scenario.bars, key=lambda bar: (bar["start"], rng.random()))
    rows, others = collect(scenario.results()), collect(replace(scenario, bars=shuffled).results())
    assert others == rows if scenario.shared else by_bar(others) == by_bar(rows)
