"""A statistic depends on its window alone, however wild the values that have left it."""

import json
import random
import statistics
from collections import deque
from fractions import Fraction

import pytest

from rxtrading.engine.graph import Node
from rxtrading.indicators import close, field, moving
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.windows import pairs, timed

PAIR = pairs(field("x"), close)


def windows(statistic, draw, source=close, option=0):
    """Outputs beside a window that grows and shrinks at random. It is saved at every step."""
    made = timed("statistic", statistic, 20, source, Node("time"), option, 100)
    chance, window, running, time = random.Random(1), deque(), made.start(), 10**18
    for _ in range(300):
        time += chance.choice([0, 1, 1, 2, 3, 9, 19])
        window.append({"time": time, "x": chance.random(), "close": float(draw(chance))})
        while window[0]["time"] <= time - 20:
            window.popleft()
        output = running.update(window[-1])
        running = made.start(json.loads(json.dumps(running.save())))
        if len(window) > 1:
            yield output, [each["close"] for each in window], [each["x"] for each in window]


def any_size(chance):
    return chance.uniform(-1, 1) * 10.0 ** chance.choice([-30, 0, 0, 0, 0, 0, 0, 0, 9, 30])


def weighted_mean(values):
    places = range(1, len(values) + 1)
    return float(sum(place * Fraction(values[place - 1]) for place in places) / sum(places))


def line_end(values):
    slope, intercept = statistics.linear_regression(range(len(values)), values)
    return intercept + slope * (len(values) - 1)


@pytest.mark.parametrize(
    ("statistic", "exact"),
    [
        (sliding.SUM, lambda values: float(sum(map(Fraction, values)))),
        (sliding.MEAN, statistics.mean),
        (sliding.WEIGHTED_MEAN, weighted_mean),
        (sliding.LINE_END, line_end),
    ],
)
def test_a_sum_is_right_to_the_size_of_the_values_in_its_window(statistic, exact):
    for output, values, _ in windows(statistic, any_size):
        assert output == pytest.approx(exact(values), 0, 1e-14 * max(map(abs, values)))


@pytest.mark.parametrize(
    ("statistic", "ddof", "exact"),
    [
        (sliding.COUNT, 0, len),
        (sliding.VARIANCE, 0, statistics.pvariance),
        (sliding.VARIANCE, 1, statistics.variance),
        (sliding.DEVIATION, 1, statistics.stdev),
    ],
)
@pytest.mark.parametrize("draw", [any_size, lambda chance: 1e9 + chance.randrange(3)])
def test_a_spread_is_right_to_its_own_size(statistic, ddof, exact, draw):
    for output, values, _ in windows(statistic, draw, option=ddof):
        assert output == pytest.approx(exact(values), 1e-13, 0)


@pytest.mark.parametrize(
    ("statistic", "exact"),
    [
        (sliding.COVARIANCE, statistics.covariance),
        (sliding.CORRELATION, statistics.correlation),
        (sliding.SLOPE, lambda xs, ys: statistics.linear_regression(xs, ys).slope),
    ],
)
def test_covariance_correlation_and_slope_follow_the_window(statistic, exact):
    for output, ys, xs in windows(statistic, any_size, PAIR, option=1):
        assert output == pytest.approx(exact(xs, ys), 1e-9, 0)


@pytest.mark.parametrize(
    ("statistic", "pick"),
    [(sliding.MAX, max), (sliding.MIN, min), (sliding.MEDIAN, statistics.median)],
)
def test_the_extremes_and_the_median_follow_the_window_through_ties(statistic, pick):
    for output, values, _ in windows(statistic, lambda chance: chance.randrange(9)):
        assert output == pick(values)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_a_deviation_is_found_where_its_square_is_out_of_range(unit):
    deviation = moving("stddev", 2, ddof=0).over([unit, 3 * unit])[-1]
    assert deviation == pytest.approx(unit, 1e-15, 0)


@pytest.mark.parametrize("value", [0.1, 1276.09, 1e-300, 1e300])
def test_equal_values_are_their_own_mean_and_have_no_variance(value):
    values = [1e15, *[value] * 9]
    assert moving("mean", 3).over(values)[3:] == [value] * 7
    assert moving("variance", 3).over(values)[3:] == [0] * 7


@pytest.mark.parametrize("statistic", ["variance", "stddev", "covariance"])
def test_too_few_values_have_no_statistic(statistic):
    assert moving(statistic, 3, partial=True).over([{"close": 1, "x": 1, "y": 1}]) == [None]
