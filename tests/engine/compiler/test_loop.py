"""The loop's change from its fast form to its general one, and how a graph is cut into loops."""

import math

import numpy as np
import pytest

from rxtrading import compute
from rxtrading.engine.expression import output_nodes
from rxtrading.engine.merging import columns_graph
from rxtrading.engine.planning import Planner
from rxtrading.indicators import close, combine, ema, indicator, sma, stoch, where
from rxtrading.indicators.catalog import built_ins
from tests.engine import tiers


def halvings(value):
    count = 0
    while value > 1:
        value, count = value / 2, count + 1
    return count


def loops_of(indicators):
    graph = columns_graph(map(output_nodes, indicators))
    return Planner(graph).plan(graph.steps, graph.roots)


@pytest.mark.parametrize("run", [1, 7, 400])
def test_gaps_and_overflows_at_any_distance_leave_the_loop_with_pythons_values(run, rows_by):
    prices = np.random.default_rng(0).uniform(2, 9, 1200)
    places = np.cumsum(np.arange(45))
    prices[places] = np.resize([math.nan, 1e200, math.inf, 1.5e308], len(places))
    frame = {"symbol": np.arange(1200) // run % 3, "close": prices}
    square = close * close
    named = {
        "x": sma(3).of(square) + ema(2).of(1 / square).lag(),
        "y": where(close < 5, combine(halvings, square), combine(halvings, close)),
    }
    with tiers.forced("compiled"):
        actual = compute(frame, **named)
    assert rows_by["loops"] and not rows_by["python"]
    with tiers.forced("python"):
        np.testing.assert_equal(actual, compute(frame, **named))


def test_indicators_with_rings_get_a_loop_each_and_those_without_share_one():
    assert len(loops_of([sma(3), sma(4), sma(5)])) == 3
    assert len(loops_of([ema(38), ema(100)])) == 1


def test_steps_with_wide_states_get_several_loops_so_that_each_fits_a_small_stack():
    wide = indicator(start=(0.0,) * 250)(lambda state, price, k: (state, price + k))
    loops = loops_of([sum(wide(k) for k in range(150))])
    assert all(each.loop.text for each in loops)
    assert max(each.loop.text.count(" alloca ") for each in loops) * 8 < 256 * 1024


def test_the_variants_of_a_sweep_share_their_code():
    loops = loops_of([stoch(period) for period in range(5, 25)])
    assert len(loops) == 20 and len({each.loop.text for each in loops}) <= 2


def test_a_long_chain_is_cut_into_short_loops_that_share_their_code():
    chain = ema(3)
    for period in range(4, 203):
        chain = ema(period).of(chain)
    loops = [each.loop for each in loops_of([chain])]
    assert len(loops) >= 8 and len(set(loops)) <= 3


def test_candle_patterns_run_in_one_loop_and_hand_on_no_columns():
    (loop,) = loops_of([make() for name, make in built_ins().items() if name.startswith("cdl")])
    assert (len(loop.inputs), len(loop.outputs)) == (4, 61)
