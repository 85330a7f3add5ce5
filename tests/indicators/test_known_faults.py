"""Small inputs that other libraries have got wrong."""

import math
import random

import pytest

from rxtrading import Bar, ParameterError, Tick
from rxtrading.core.time import DAY, HOUR, parse_time
from rxtrading.indicators import bbands, ema, ma, rsi, sma, stddev, var, vwap, zscore


def test_one_missing_value_does_not_poison_the_rest():
    assert sma(2).over([1, 2, math.nan, 4, 5, 6]) == [None, 1.5, None, 3, 4.5, 5.5]


def test_equal_values_deviate_by_exactly_nothing():
    assert stddev(3).over([0.1, 0.1, 0.1]) == [None, None, 0]


def test_a_small_deviation_of_large_values_is_kept():
    assert stddev(3).over([1e9 + 1, 1e9 + 2, 1e9 + 3])[-1] == 0.816496580927726


def test_a_short_rsi_starts_from_plain_means():
    assert rsi(2).over([10, 11, 10, 12, 11]) == [None, None, 50, pytest.approx(250 / 3), 50]


def test_a_flat_stretch_after_busy_ones_is_exactly_flat():
    chance = random.Random(0)
    for _ in range(200):
        level = chance.uniform(0, 2000)
        prices = [level * 10 ** chance.uniform(-9, 9) for _ in range(10)] + [level] * 5
        assert min(var(5).over(prices)[4:]) == var(5).over(prices)[-1] == 0
        assert bbands(5).over(prices)[-1] == (level, level, level)
        assert zscore(5).over(prices)[-1] is None


def test_a_matype_may_be_given_by_name():
    assert (
        ma(3, "ema").over([1, 5, 2, 8]) == ma(3, 1).over([1, 5, 2, 8]) != sma(3).over([1, 5, 2, 8])
    )


def test_an_unknown_matype_is_refused_with_the_known_ones():
    with pytest.raises(ParameterError, match="not 16: 0 sma, 1 ema"):
        ma(3, 16)


def test_an_ema_from_zero_has_no_warm_up():
    assert ema(3, start="zero").over([8, 8]) == [4, 6]


def test_vwap_waits_for_volume():
    ticks = [Tick("A", 0, 10.0, 0.0), Tick("A", 1, 20.0, 1.0), Tick("A", 2, 40.0, 3.0)]
    assert vwap().over(ticks) == [None, 20, 35]


def test_a_days_last_bar_counts_in_that_day_though_it_closes_in_the_next():
    def hourly(start, price):
        return Bar("A", start, price, price, price, price, 1.0, start + HOUR, start + HOUR + 1)

    bars = [hourly(DAY - 2 * HOUR, 10.0), hourly(DAY - HOUR, 20.0), hourly(DAY, 50.0)]
    assert vwap().over(bars) == [10, 15, 50]


def test_vwap_follows_a_day_of_25_hours():
    zone = "America/New_York"
    times = ["2024-11-02T23:59", "2024-11-03T00:00", "2024-11-03T23:59", "2024-11-04T00:00"]
    ticks = [Tick("A", parse_time(time, zone), 10.0 * n, 1.0) for n, time in enumerate(times, 1)]
    assert vwap(timezone=zone).over(ticks) == [10, 20, 25, 40]
