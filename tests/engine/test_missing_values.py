"""What a missing value does to an expression: to its own step alone. The data is synthetic."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest

from rxtrading import compute, explain
from rxtrading.indicators import (
    atr,
    beta,
    cdlengulfing,
    close,
    crosses_above,
    crosses_below,
    ema,
    field,
    high,
    hold,
    ibs,
    kc,
    low,
    mfi,
    moving,
    plus_di,
    sma,
    stoch,
    volume,
    vwma,
    where,
)
from tests.engine import tiers
from tests.indicators.samples import wandering_bars

NAN = np.nan
a, b, x = field("a"), field("b"), field("x")


def values(made, **columns):
    """By `update`, once a frame is seen to agree."""
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    found = made.over(rows)
    np.testing.assert_array_equal(made.compute(columns), np.array(found, float))
    assert explain(made).compiled
    return found


def test_an_average_goes_on_while_what_is_added_to_it_is_missing(tier):
    found = values(sma(3) + x, close=[1, 2, 3, 10, 20, 6], x=[0, 0, 0, NAN, NAN, 0])
    assert found == [None, None, 2, None, None, 12]


def test_hold_takes_an_exit_while_enter_has_no_value(tier):
    held = hold(field("rank") <= 2, close < 8)
    assert values(held, close=[10, 10, 5, 5, 9], rank=[1, NAN, NAN, NAN, 9]) == [1, 1, 0, 0, 0]


def test_hold_has_no_value_only_until_enter_has_had_one(tier):
    found = values(hold(a > 0, b > 0), a=[NAN, NAN, 0, NAN, 1, NAN], b=[1, 0, NAN, NAN, NAN, NAN])
    assert found == [None, None, 0, 0, 1, 1]


def test_a_restart_whose_condition_has_no_value_does_not_happen(tier):
    total = moving("sum").restart(x > 0)
    assert values(total, close=[1, 2, NAN, 4, 5], x=[0, NAN, 1, 0, NAN]) == [1, 3, None, 4, 9]


@pytest.mark.parametrize("join", [lambda p, q: p & q, lambda p, q: p | q], ids=["and", "or"])
def test_and_and_or_are_as_for_pandas_nullable_booleans(join, tier):
    left, right = zip(*itertools.product([0.0, 1.0, NAN], repeat=2), strict=True)
    expected = join(*(pd.Series(side).astype("boolean") for side in (left, right)))
    found = values(join(a > 0, b > 0), a=left, b=right)
    assert repr(found) == repr([None if each is pd.NA else bool(each) for each in expected])


def test_where_needs_only_its_condition_and_the_branch_it_chose(tier):
    columns = {"x": [1, 1, 0, 0, NAN], "a": [5, NAN, NAN, 6, 7], "b": [NAN, 2, 3, NAN, 4]}
    assert values(where(x > 0, a, b), **columns) == [5, None, 3, None, None]
    assert values(where(x > 0, None, b), **columns) == [None, None, 3, None, None]


def test_fill_and_ffill_are_as_in_pandas(tier):
    frame = pd.DataFrame({"a": [NAN, 1, NAN, NAN, 2], "b": [NAN, 9, 8, NAN, 7]})
    found = compute(frame, zero=a.fill(0), other=a.fill(b), sum=a.ffill() + b.ffill())
    np.testing.assert_array_equal(found["zero"], frame.a.fillna(0))
    np.testing.assert_array_equal(found["other"], frame.a.fillna(frame.b))
    np.testing.assert_array_equal(found["sum"], frame.a.ffill() + frame.b.ffill())


def test_a_crossing_in_one_direction_is_a_condition(tier):
    prices = [3, 1, NAN, 3, 3, 1]
    assert values(crosses_above(close, 2), close=prices) == [False, False, None, True, False, False]
    held = hold(crosses_above(close, 2), crosses_below(close, 2))
    assert values(held, close=prices) == [0, 0, 0, 1, 1, 0]


def gappy_frame(seed):
    frame, chance = pd.DataFrame(wandering_bars(150, seed)), np.random.default_rng(seed)
    frame["x"] = frame.close.shift(3)
    for name in ("open", "high", "low", "close", "volume", "x"):
        frame.loc[chance.random(len(frame)) < 0.07, name] = NAN
    return frame


PARTS = [
    *(sma(3), ema(4).of(x), high.lag(2), moving("max", 3).of(volume), x.ffill()),
    *(atr(3), stoch().slowk, mfi(3), kc(3, 2).upper, beta(3).of(x, sma(2))),
]
JOINS = [
    lambda p, q: p - q,
    lambda p, q: where(p > q, p, q),
    lambda p, q: (p > 100) | (q > 50),
    lambda p, q: hold(p > 100, q > 100),
    lambda p, q: p.fill(q).lag(),
    lambda p, q: sma(2).of(p * q),
    lambda p, q: vwma(3).of(p, q),
]


@pytest.mark.parametrize("seed", range(3))
def test_a_part_of_an_expression_has_the_values_that_it_has_alone(seed):
    chance, frame = random.Random(seed), gappy_frame(seed)
    with tiers.forced("python"):
        for join in JOINS * 2:
            p, q = chance.sample(PARTS, 2)
            apart = {"a": p.compute(frame), "b": q.compute(frame)}
            expected = join(a, b).compute(apart)
            assert np.isfinite(expected).sum() > 30
            np.testing.assert_array_equal(join(p, q).compute(frame), expected, repr(join(p, q)))


@pytest.mark.parametrize(
    ("made", "inputs"),
    [
        (stoch().slowd, "high low close"),
        (kc(3, 2).upper, "high low close"),
        (plus_di(3), "high low close"),
        (ibs(), "high low close"),
        (mfi(3), "high low close volume"),
        (cdlengulfing(), "open high low close"),
        (beta(3).of(x, low), "x low"),
        (vwma(3).of(close=x * 2), "x volume"),
    ],
    ids=str,
)
def test_a_built_in_passes_over_a_bar_that_lacks_any_of_its_own_inputs(made, inputs):
    with tiers.forced("python"):
        for frame in map(gappy_frame, range(3)):
            whole = frame.dropna(subset=inputs.split())
            expected = made.compute(whole).reindex(frame.index)
            assert expected.count() > 30
            pd.testing.assert_series_equal(made.compute(frame), expected)
