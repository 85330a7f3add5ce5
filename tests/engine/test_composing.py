"""Choosing, holding, starting anew and rebinding, with values worked out by hand."""

import json
import sys

import numpy as np
import pytest

from rxtrading import ParameterError, Tick, explain, from_iterable, with_indicators
from rxtrading.core.time import parse_time
from rxtrading.indicators import (
    close,
    crosses,
    field,
    high,
    hold,
    indicator,
    low,
    moving,
    sma,
    where,
)
from tests.engine import tiers
from tests.support import collect


@pytest.mark.parametrize(
    ("made", "prices", "expected"),
    [
        (close // 2, [5, -5], [2.0, -3.0]),
        (7 % close, [4, -4, 0], [3.0, -1.0, None]),
        (7 // close, [2, 0], [3.0, None]),
        (where(close > 1, close, close.lag(5)), [2, 1, None], [2.0, None, None]),
        (where(close.lag() > 1, 1, -1), [2, 0, 5], [None, 1, -1]),
        (crosses(close, 2), [1, 2, 3, 3, 2, 1], [0, 0, 1, 0, 0, -1]),
        (crosses(close, sma(2)), [3, 4, 2, 5], [None, 0, -1, 1]),
        (hold(close > 2, close > 4), [1, 3, 1, 5, 1], [0, 1, 1, 0, 0]),
        (hold(close > 2, close.lag() < 0), [3, 3], [1, 1]),
        (sma(2), [1, 2, np.nan, 4, 5], [None, 1.5, None, 3.0, 4.5]),
        (sma(2).restart(close == 0), [2, 4, 0, 6, 8], [None, 3.0, None, 3.0, 7.0]),
        (moving("median", 3), [1, 9, 2, 4], [None, None, 2.0, 4.0]),
        (moving("quantile", 3, q=0.25), [1, 9, 2, 4], [None, None, 1.5, 3.0]),
        (moving("stddev", 3), [1, 2, 3], [None, None, 1.0]),
        (moving(lambda window: window[0] - window[-1], 2), [1, 9, 2], [None, -8.0, 7.0]),
    ],
    ids=repr,
)
def test_an_expression_has_its_value_and_type(made, prices, expected, tier):
    assert repr(made.over(prices)) == repr(expected)
    np.testing.assert_array_equal(made.compute(prices), np.array(expected, float))


@pytest.mark.parametrize(
    ("when", "zone", "expected"),
    [
        ("1d", None, [1, 1, 2, 1, 1]),
        ("1d", "America/New_York", [1, 2, 1, 1, 1]),
        ("1w", None, [1, 2, 3, 1, 2]),
        ("1mo", None, [1, 2, 3, 4, 1]),
    ],
)
def test_an_indicator_starts_anew_in_each_period(when, zone, expected, tier):
    times = ["01-23T23:00", "01-24T01:00", "01-24T12:00", "01-27T12:00", "02-01T12:00"]
    ticks = [Tick("A", parse_time(f"2025-{time}"), 1.0) for time in times]
    count = moving("count").restart(when, timezone=zone)
    assert count.over(ticks) == expected
    assert [
        row.n for row in collect(from_iterable(ticks).pipe(with_indicators(n=count)))
    ] == expected


def test_a_step_that_reads_one_field_twice_takes_two_other_inputs(tier):
    gap = indicator(inputs=(close, close))(lambda _, a, b: (None, a - b))()
    bars = {"high": [9], "low": [2], "close": [5]}
    values = [each.compute(bars)[0] for each in (gap, gap.of(high, low), gap.of(low, high))]
    assert values == [0, 7, -7]


def test_a_sum_of_a_thousand_lagged_terms_runs_and_is_saved():
    terms = max(1000, sys.getrecursionlimit())
    total = sum(close.lag(n) for n in range(terms))
    prices = list(range(1, terms + 2))
    expected = [sum(prices[:-1]), sum(prices[1:])]
    with tiers.forced("python"):
        running = total.start()
        assert list(map(running.update, prices[:-1]))[-2:] == [None, expected[0]]
        assert total.start(json.loads(json.dumps(running.save()))).update(terms + 1) == expected[1]
        ticks = from_iterable([Tick("A", 0, float(price)) for price in prices])
        assert [row.x for row in collect(ticks.pipe(with_indicators(x=total)))[-2:]] == expected


@pytest.mark.slow
def test_a_sum_of_a_thousand_lagged_terms_compiles(rows_by):
    total, prices = sum(close.lag(n) for n in range(1000)), np.arange(3000.0)
    with tiers.forced("compiled"):
        assert (total.compute(prices)[999:] == np.convolve(prices, np.ones(1000), "valid")).all()
    assert explain(total).compiled
    assert rows_by["python"] < rows_by["loops"] / 100


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: crosses(1, 2),
        lambda: hold(close > 1, True),
        lambda: sma(2).restart("often"),
        lambda: sma(2).restart(close > 1, timezone="UTC"),
        lambda: moving("quantile", 5, q=2),
        lambda: field(3),
    ],
)
def test_a_mistake_is_refused_at_once(mistake):
    with pytest.raises(ParameterError):
        mistake()
