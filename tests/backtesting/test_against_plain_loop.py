"""`backtest` and `portfolio` against the plain loop, over all their options together."""

import json
import random
from collections import Counter
from functools import cache

import pandas as pd
import pytest

from rxtrading import performance
from rxtrading.core.columns import Watermark
from rxtrading.core.joining import joined
from rxtrading.core.streams.feed import Feed
from rxtrading.core.symbols import Symbols
from tests.backtesting.scenarios import random_scenario
from tests.engine.tiers import forced
from tests.support import collect

SEEDS = [*range(24), 85, 86, 102, 114, 229, 795]  # the last six reach the rarest rules
# The commonest backtest, whose quiet bars take a shorter way.
SIMPLE = {"shared": False, "position": "want", "cost_bps": 10, "flat_at_close": False}
RULES = {
    *("signal", "stop", "trail", "take", "close", "delisted", "ruin"),
    *("exit", "reversal", "increase", "reduction", "resized to nothing", "waits for a value"),
    *("gap", "gap with a waiting resize", "in and out in one bar", "stays flat"),
    *("limit inside the bar", "trigger inside the bar", "entry price not reached"),
    *("scaled", "no room", "rounded to nothing", "interest on a short", "interest on cash"),
    *("held overnight", "came back", "delisted in a row of its own", "ruin in a row of its own"),
}


@cache
def by_plain_loop(seed, **fixed):
    return random_scenario(seed, **fixed).by_plain_loop()


def assert_close(found, expected):
    """Compare two lists of dicts. Only those that are not equal take the time of `approx`."""
    for ours, plain in zip(found, expected, strict=True):
        assert ours.keys() == plain.keys()
        for name in plain:
            if ours[name] != plain[name]:
                assert isinstance(plain[name], float), (name, ours, plain)
                assert ours[name] == pytest.approx(plain[name], 1e-9, 1e-8), (name, ours, plain)


def assert_same_rows(rows, expected):
    def in_order(rows):
        return sorted(rows, key=lambda row: (row["start"], row["symbol"]))

    assert_close(in_order(row._asdict() for row in rows), in_order(expected))


def assert_same_trades(trades, expected):
    def as_plain(trade):
        is_closed = trade.status == "closed"
        return {name: getattr(trade, name) for name in names} | {
            "side": {"long": 1, "short": -1}[trade.side],
            "start": trade.start.value,
            "end": trade.end.value if is_closed else None,
            "reason": None if pd.isna(trade.reason) else trade.reason,
        }

    names = ("symbol", "side", "start", "end", "reason")
    names += ("entry_price", "exit_price", "units", "costs", "pnl")
    plain = [{name: getattr(trade, name) for name in names} for trade in expected]
    found = map(as_plain, trades.itertuples())
    assert_close(*(sorted(it, key=lambda trade: trade["symbol"]) for it in (found, plain)))


def run_in_cuts(scenario, rng):
    """The rows of random bursts, which may end within a window, with a restart after some."""
    events = [each for bars in scenario.windows() for each in (*bars, Watermark(bars[0].end))]
    query, schema, saved, bursts = scenario.operator(), scenario.schema(), None, []
    while events:
        with Feed(query, saved, schema) as feed:
            for _ in range(rng.randint(1, 6)):
                count = rng.choice([1, 2, 7, 30])
                taken, events = events[:count], events[count:]
                if bars := [each for each in taken if not isinstance(each, Watermark)]:
                    bursts += feed.push(joined([bars], Symbols()) if rng.random() < 0.5 else bars)
                for mark in [each for each in taken if isinstance(each, Watermark)][-1:]:
                    bursts += feed.push(mark)
            saved = json.loads(json.dumps(feed.save()))
    with Feed(query, saved, schema) as feed:
        bursts += feed.finish()
    return [row for burst in bursts for row in burst]


def check(seed, **fixed):
    scenario, expected = random_scenario(seed, **fixed), by_plain_loop(seed, **fixed)
    assert_same_rows(collect(scenario.results()), expected.rows)
    result = performance(scenario.results(), capital=None if scenario.shared else 1e6)
    assert_same_trades(result.trades, expected.trades)
    assert result.stats["scaled_orders"] == expected.events["scaled"]


def check_cuts(seed, **fixed):
    scenario = random_scenario(seed, **fixed)
    assert run_in_cuts(scenario, random.Random(seed)) == collect(scenario.results())


def test_the_seeds_reach_every_rule():
    assert sum((by_plain_loop(seed).events for seed in SEEDS), Counter()).keys() == RULES


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_trades_equal_those_of_the_plain_loop(seed):
    with forced("python"):
        check(seed)


@pytest.mark.parametrize("seed", range(6))
def test_a_simple_backtest_equals_the_plain_loop(seed):
    check(seed, **SIMPLE)


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_compiled_expressions_give_the_same_whole_and_in_cuts(seed):
    with forced("compiled"):
        check(seed)
        check_cuts(seed)


@pytest.mark.parametrize("seed", SEEDS[3:9])
def test_cuts_and_restarts_change_no_bit(seed):
    with forced("python"):
        check_cuts(seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tier", "seeds"), [("python", range(1000, 1200)), ("compiled", range(1300, 1340))]
)
def test_many_more_seeds_agree_too(tier, seeds):
    with forced(tier):
        for seed in seeds:
            print("seed", seed)  # pytest shows it on a failure
            check(seed)
            check(seed, **SIMPLE)
            check_cuts(seed)
