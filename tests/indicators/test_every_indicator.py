"""What must hold of each built-in indicator, whatever its formula."""

import inspect
import json
import math
import random

import numpy as np
import pytest
import reactivex
from reactivex import operators as ops
from talib import abstract

from rxtrading import ParameterError, Tick, with_indicators
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators.catalog import entries
from tests.engine import tiers
from tests.indicators.samples import (
    BUILT_IN,
    IN_TALIB,
    PRICES,
    as_columns,
    assert_agree,
    bar,
    make,
    scaled,
    slow_but_for,
    table,
    talib_table,
    through_json,
    wandering_bars,
)
from tests.support import collect

every = pytest.mark.parametrize("name", slow_but_for(list(BUILT_IN)[::6]))
BARS = wandering_bars(200)
INPUTS = {entry.name: entry.inputs for entry in entries()}

# On flat prices, rounding noise decides TA-Lib's phase.
PHASES = ("ht_dcphase", "ht_sine", "ht_trendmode")


@pytest.fixture(autouse=True)
def in_python():
    """Whatever the cache holds. `test_compiled_catalog` holds the compiled code to this."""
    with tiers.forced("python"):
        yield


def units(name):
    """The power of the price that each output has, by TA-Lib; None if it is no such power."""
    if name not in IN_TALIB:
        return np.array([[name == "vwap"]], int)
    plain, smaller = talib_table(name, BARS), talib_table(name, scaled(BARS, 1 / 256))
    powers = [
        [power for power in (0, 1, 2) if np.allclose(a, b * 256**power, 1e-9, 0, equal_nan=True)]
        for a, b in zip(plain, smaller, strict=True)
    ]
    return np.array([each[:1] for each in powers]) if all(powers) else None


def reach(name):
    """How many earlier bars a value depends on, by TA-Lib; None if it depends on all of them."""
    if name not in IN_TALIB:
        return 19 if name == "zscore" else None
    function, whole = abstract.Function(name), talib_table(name, BARS)
    count = function.lookback
    firsts = [talib_table(name, BARS[start:])[:, count] for start in range(1, 6)]
    same = np.allclose(np.transpose(firsts), whole[:, count + 1 : count + 6], 1e-9, 1e-9, True)
    return count if same and "unstable" not in str(function.function_flags) else None


@every
def test_flat_bars_give_talibs_value_or_none(name):
    def flat(price, volume):
        return [bar(place, price, price, price, price, volume) for place in range(120)]

    for price, volume in [(5.0, 10.0), (0.1, 10.0), (0.0, 0.0), (-3.0, 10.0)]:
        actual = table(make(name), flat(price, volume))
        if name in PHASES:  # with no cycle, a phase stands still
            assert_agree(actual[:, 100:], actual[:, [-1] * 20], 0)
            assert np.isfinite(actual[:, 63:]).all()
        elif name == "zscore" or (name == "vwap" and not volume):
            assert np.isnan(actual).all()
        else:
            assert_agree(actual, talib_table(name, flat(price, volume)))


@every
def test_tiny_and_huge_prices_only_change_the_unit(name):
    indicator, powers = make(name), units(name)
    plain = table(indicator, BARS)
    for exponent in (-900, -60, 60, 900):
        bars = scaled(BARS, 2.0**exponent)
        actual = table(indicator, bars)
        if powers is None:  # such as a logarithm
            assert_agree(actual, talib_table(name, bars))
        elif abs(exponent) * powers.max() > 1000:  # the square is out of a float's range
            assert_agree(actual, plain * (0 if exponent < 0 else np.nan), 0)
        else:
            assert_agree(actual / 2.0 ** (exponent * powers), plain, 1e-12)


@pytest.fixture(scope="module")
def extreme_series():
    chance = random.Random(2)
    extremes = [0.0, 5e-324, 1e-300, 1.0, 1e300, 1.7976931348623157e308]

    def draw():
        return chance.choice(extremes) * chance.choice([-1, 1])

    return [
        [bar(place, draw(), draw(), draw(), draw(), abs(draw())) for place in range(110)]
        for _ in range(10)
    ]


@every
def test_the_most_extreme_values_give_a_finite_number_or_none(name, extreme_series):
    indicator = make(name)
    for bars in extreme_series:
        for value in indicator.over(bars):
            parts = value if isinstance(value, tuple) else [value]
            assert value is None or all(map(math.isfinite, parts))


@every
def test_a_missing_field_gives_none_and_changes_nothing(name):
    indicator, values = make(name), []
    inputs = INPUTS[name].replace("periods", "volume").split()
    gaps = [dict.fromkeys(inputs, each) for each in (None, math.nan, math.inf)]
    gaps += [{each: math.nan} for each in inputs]
    running = indicator.start()
    for place, each in enumerate(BARS):
        if place % 7 == 0:
            assert running.update(each._replace(**gaps[place // 7 % len(gaps)])) is None
        values.append(running.update(each))
    assert values == indicator.over(BARS)


def test_a_wild_value_leaves_no_trace_once_out_of_the_window():
    windowed = {name: count for name in BUILT_IN if (count := reach(name)) is not None}
    del windowed["crsi"]  # its averages have no window, but forget an ordinary price in 100 bars
    assert {"sma", "stoch", "beta", "kurtosis", "cdlmathold"} <= set(windowed)
    for name, count in windowed.items():
        indicator, bars = make(name), BARS[: 70 + count]
        expected = table(indicator, bars)[:, 51 + count :]
        for factor in (1e-300, 1e15, 1e300):
            spoilt = [*bars[:50], *scaled(bars[50:51], factor), *bars[51:]]
            assert_agree(table(indicator, spoilt)[:, 51 + count :], expected, 1e-14, name)


@every
def test_no_value_depends_on_a_later_bar(name):
    indicator, other_future = make(name), scaled(BARS[::-1], 1.3)
    whole = table(indicator, BARS)
    for count in (45, 130):
        changed = BARS[:count] + [each._replace(start=BARS[-1].start) for each in other_future[:30]]
        assert_agree(table(indicator, changed)[:, :count], whole[:, :count], 0)


@pytest.mark.parametrize("name", ["sma", "stddev"])
def test_a_million_values_leave_no_drift(name):
    prices = 1e6 * np.exp(np.random.default_rng(3).normal(0, 3, 1_000_000))
    indicator = BUILT_IN[name](20)
    calm = [each.close for each in BARS[:20]]
    with tiers.forced("compiled"):
        assert indicator.compute(np.append(prices, calm))[-1] == indicator.over(calm)[-1]


@every
def test_a_bad_parameter_is_refused_by_name_when_the_indicator_is_built(name):
    for key, parameter in inspect.signature(BUILT_IN[name]).parameters.items():
        bad = ["many", math.nan, math.inf, 10**400, True, [3]]
        if isinstance(parameter.default, int):
            bad += [-1, 2.5, None, 10**6 + 1]
        if "period" in key:
            bad.append(0)
        for value in bad:
            with pytest.raises(ParameterError, match=key.replace("timezone", "time zone")):
                BUILT_IN[name](**{key: value})


@every
def test_saving_and_restoring_at_every_value_changes_nothing(name):
    indicator, saved, values = make(name), None, []
    for each in BARS[:120]:
        running = indicator.start(saved)
        values.append(running.update(each))
        saved = through_json(running.save())
    assert values == indicator.over(BARS[:120])


@pytest.fixture(scope="module")
def many_bars():
    return wandering_bars(3000)


@every
def test_saved_state_holds_no_more_after_3000_values_than_in_the_first_200(name, many_bars):
    running, early = make(name).start(), []

    def sizes():
        return [json.dumps(step).count(",") for step in running.save()["state"]]

    for place, each in enumerate(many_bars):
        running.update(each)
        if 90 <= place < 200:  # a window's totals come and go with each turn
            early.append(sizes())
    slack = 2 if name == "percentile" else 1  # its pages may all be half empty
    assert (sizes() <= slack * np.max(early, axis=0)).all()


@every
@pytest.mark.parametrize("form", ["single", "columns"])
def test_the_operator_gives_what_one_value_at_a_time_gives(name, form):
    indicator = make(name)
    by_symbol = {"A": BARS, "B": wandering_bars(len(BARS), seed=1, symbol="B")}
    mixed = [each for pair in zip(*by_symbol.values(), strict=True) for each in pair]
    mixed[101] = by_symbol["B"][50] = mixed[101]._replace(close=math.nan)

    rows, saved = [], None
    for first, last in [(0, 3), (3, 40), (40, 41), (41, 250), (250, None)]:
        burst = mixed[first:last] if form == "single" else as_columns(mixed[first:last])
        with Feed(with_indicators(x=indicator), saved) as feed:
            rows += [row for result in feed.push(burst) for row in result]
            saved = through_json(feed.save())

    for symbol, bars in by_symbol.items():
        actual = [
            [row[column] for row in rows if row.symbol == symbol]
            for column in [f"x_{output}" for output in indicator.output_names] or ["x"]
        ]
        assert_agree(np.array(actual, float), table(indicator, bars), 0)


@every
def test_stock_scan_gives_the_same_on_each_subscription(name):
    indicator = make(name)
    values = reactivex.from_iterable(BARS).pipe(
        ops.scan(indicator.accumulator, indicator.seed), ops.map(lambda reading: reading.value)
    )
    assert collect(values) == collect(values) == indicator.over(BARS)


@every
def test_a_tick_counts_as_a_bar_of_one_trade(name):
    ticks = [Tick("A", each.start, each.close, each.volume) for each in BARS]
    bars = [each._replace(**dict.fromkeys(PRICES, each.close)) for each in BARS]
    values = make(name).over(ticks)
    assert values == make(name).over(bars)
    assert values[-1] is not None or name in ("acos", "asin")
