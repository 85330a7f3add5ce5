import numpy as np
import pytest

from rxtrading import ParameterError, rolling
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    random_ticks,
    run,
    state_size,
    tick,
)


def test_each_tick_gives_one_row_at_once_from_its_own_symbols_prices():
    ticks = {"a": tick(0, 10), "b": tick(1, 12), "c": tick(2, 17), "z": tick(1, 99, symbol="Z")}
    rows = {"a": (10.0, 0.0), "b": (11.0, 1.0), "c": (14.5, 2.5), "z": (99.0, 0.0)}
    diagram = "a-z-b-c-|"
    assert_marbles(rolling(2), diagram, diagram, ticks, rows, lambda r: (r.average, r.difference))


def test_a_bad_price_is_dropped_and_counted_unless_it_is_allowed():
    ticks = [tick(0, 4), tick(1, -2), tick(2, "nan"), tick(3, 6)]
    rows, health = run(rolling(2), ticks)
    assert ([row.average for row in rows], health.drops) == ([4, 5], {"bad price": 2})
    assert [row.average for row in run(rolling(2, allow_nonpositive=True), ticks)[0]] == [4, 1, 2]


def test_a_constant_price_differs_by_exactly_zero():
    rows, _ = run(rolling(7), [tick(0, 1276.09)] * 100)
    np.testing.assert_array_equal([row.difference for row in rows], np.zeros(100))


@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_no_rolling_price(seed):
    assert_cuts_change_nothing(rolling(5), random_ticks(seed), seed)


def test_rolling_state_does_not_grow():
    assert state_size(rolling(5), [tick(0)] * 3000) == state_size(rolling(5), [tick(0)] * 5)


@pytest.mark.parametrize("size", [0, "5min", None])
def test_a_size_that_is_no_count_is_refused(size):
    with pytest.raises(ParameterError, match="size"):
        rolling(size)
