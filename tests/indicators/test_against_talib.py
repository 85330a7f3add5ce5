"""The built-in indicators against TA-Lib and pandas, warm-up included.

Each comparison with TA-Lib runs on synthetic bars, and on real ones where they are at hand.
"""

import inspect
import random
import re

import numpy as np
import pandas as pd
import pytest
import talib
from talib import abstract

from rxtrading import Tick
from rxtrading.indicators import beta, correl, ema, rsi, vwap, zscore
from tests.indicators.samples import (
    BUILT_IN,
    CANDLES,
    IN_TALIB,
    PRICES,
    SYMBOLS,
    assert_agree,
    candle_bars,
    make,
    real_bars,
    real_frame,
    real_ticks,
    scaled,
    table,
    talib_table,
    wandering_bars,
)

SYNTHETIC = wandering_bars(300)
SLOW_REAL = pytest.param("real", marks=pytest.mark.slow)


def parameters_of(name):
    """Those that TA-Lib has too, with their defaults."""
    given = inspect.signature(BUILT_IN[name]).parameters.values()
    return {each.name: each.default for each in given if each.kind is not each.KEYWORD_ONLY}


WITH_PARAMETERS = [name for name in IN_TALIB if parameters_of(name)]
WITH_MATYPES = [name for name in IN_TALIB if "matype" in "".join(parameters_of(name))]


def variations(name):
    """Short and long periods, in both orders, and the other numbers changed."""
    periods = [each for each in parameters_of(name) if "period" in each]
    numbers = {
        key: default * 0.6 + place / 100
        for place, (key, default) in enumerate(parameters_of(name).items())
        if isinstance(default, float)
    }
    for lengths in ([2, 3, 4], [7, 4, 9], [50, 21, 8]):
        yield dict(zip(periods, lengths, strict=False)) | numbers


def drawn(name, count):
    """Seeded random parameters."""
    chance = random.Random(name)

    def draw(key, default):
        if "matype" in key:
            return chance.randrange(16)
        if isinstance(default, int):
            return chance.randint(2, 24)
        return (default or 0.01) * chance.uniform(0.5, 1.5)

    return [{key: draw(key, v) for key, v in parameters_of(name).items()} for _ in range(count)]


def samples(source, symbols=SYMBOLS, window="5min"):
    return [SYNTHETIC] if source == "synthetic" else [real_bars(each, window) for each in symbols]


def check(name, parameters, bars, tolerance=1e-9):
    """Ours gives TA-Lib's values, or refuses by name the parameters that TA-Lib refuses."""
    if shows_noise(name, parameters) and bars is not SYNTHETIC:
        bars = in_whole_units(bars)
    if name == "adosc":  # two averages of a line in the millions, each rounded in its last bit
        tolerance = max(tolerance, 2 * np.spacing(abs(talib_table("ad", bars)).max()))
    try:
        expected = talib_table(name, bars, **parameters)
    except Exception:  # TA-Lib raises nothing narrower
        with pytest.raises(ValueError, match="|".join(parameters)):
            make(name, **parameters)
    else:
        assert name in ("acos", "asin") or not np.isnan(expected[:, -1]).any()
        assert_agree(table(make(name, **parameters), bars), expected, tolerance)


def shows_noise(name, parameters):
    kinds = [parameters[key] for key in parameters if "matype" in key]
    return name == "mama" or 7 in kinds or (name == "linearreg_angle" and parameters)


def in_whole_units(bars):
    """Where prices stand still, TA-Lib's running sum leaves noise, unless they are whole."""
    return [
        each._replace(**{p: round(getattr(each, p) * 1e4) / 1 for p in PRICES}) for each in bars
    ]


def test_every_function_of_talib_is_here():
    assert sorted(map(str.lower, talib.get_functions())) == sorted([*IN_TALIB, "vwap"])


def test_parameters_have_talibs_names_order_and_defaults():
    for name in IN_TALIB:
        theirs = abstract.Function(name).parameters
        assert list(parameters_of(name).items()) == list(theirs.items()), name


@pytest.mark.parametrize("name", IN_TALIB)
def test_defaults_agree_with_talib_on_synthetic_bars(name):
    check(name, {}, SYNTHETIC)


@pytest.mark.slow
@pytest.mark.parametrize("window", ["1min", "5min"])
@pytest.mark.parametrize("name", IN_TALIB)
def test_defaults_agree_with_talib_on_all_the_real_bars(name, window):
    for bars in samples("real", window=window):
        # TA-Lib's own noise shows in a phase where the price has all but stood still.
        check(name, {}, in_whole_units(bars) if name in ("ht_dcphase", "ht_sine") else bars)


@pytest.mark.parametrize("name", IN_TALIB)
def test_whole_numbers_are_integers_where_talibs_are(name):
    bars = scaled(SYNTHETIC[:110], 1 / 128)
    columns = {key: np.array([getattr(each, key) for each in bars]) for key in (*PRICES, "volume")}
    theirs = abstract.Function(name)(columns | {"periods": columns["volume"]})
    last = make(name).over(bars)[-1]
    expected = [type(each[-1].item()) for each in (theirs if type(theirs) is list else [theirs])]
    if name == "supertrend":  # its trend was released as a float
        expected[1] = float
    assert [type(each) for each in (last if isinstance(last, tuple) else [last])] == expected


@pytest.mark.parametrize("name", ["acos", "asin"])
def test_arcs_agree_with_talib_inside_their_domain(name):
    bars = [each._replace(close=each.close - each.open) for each in SYNTHETIC]
    assert 250 < np.isfinite(talib_table(name, bars)).sum() < 300
    check(name, {}, bars)


@pytest.mark.parametrize("source", ["synthetic", SLOW_REAL])
@pytest.mark.parametrize("name", WITH_PARAMETERS)
def test_other_parameters_agree_with_talib(name, source):
    for parameters in variations(name):
        for bars in samples(source):
            check(name, parameters, bars)


@pytest.mark.parametrize(
    ("source", "count"), [("synthetic", 2), pytest.param("real", 4, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", WITH_PARAMETERS)
def test_random_parameters_agree_with_talib(name, source, count):
    for parameters in drawn(name, count):
        for bars in samples(source, ["IBM", "SPY"]):
            check(name, parameters, bars)


@pytest.mark.parametrize("name", WITH_PARAMETERS)
def test_a_period_of_one_is_taken_or_refused_as_in_talib(name):
    for key, default in parameters_of(name).items():
        if isinstance(default, int) and "matype" not in key:
            check(name, {key: 1}, SYNTHETIC[:130])


@pytest.mark.parametrize("source", ["synthetic", SLOW_REAL])
@pytest.mark.parametrize("matype", range(16))
@pytest.mark.parametrize("name", WITH_MATYPES)
def test_each_matype_agrees_with_talib(name, matype, source):
    parameters = {key: matype for key in parameters_of(name) if "matype" in key}
    if name == "mavp":
        parameters |= {"minperiod": 5, "maxperiod": 9}
    symbols = ["BAC", "IBM"]
    if name in ("stoch", "stochf", "kdj") and matype == 7:
        parameters, symbols = parameters | {"fastk_period": 60}, ["IBM"]  # a line that seldom rests
    if name == "stochrsi" and matype in (6, 7, 14):
        # While a line rests at 0 or 100, an adaptive average takes its speed from rounding noise.
        parameters |= {"fastk_period": 200, "fastd_period": 20}
    for bars in samples(source, symbols):
        check(name, parameters, bars)


@pytest.mark.parametrize("variants", [4, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CANDLES)
def test_a_candle_pattern_fires_as_talibs_in_each_way_that_it_can(name, variants):
    bars = candle_bars(name, 3, variants)
    values = table(make(name), bars)
    assert_agree(values, talib_table(name, bars), 0)
    described = {int(each) for each in re.findall(r"-?\b(?:80|[12]00)\b", BUILT_IN[name].__doc__)}
    assert described and set(values[~np.isnan(values)]) == {0, *described}


@pytest.mark.parametrize("penetration", [0, 0.1, 0.8, 1.5])
@pytest.mark.parametrize("name", [name for name in CANDLES if parameters_of(name)])
def test_penetration_counts_as_in_talib(name, penetration):
    check(name, {"penetration": penetration}, candle_bars(name, 3, 4), 0)


@pytest.mark.parametrize("startvalue", [-104.0, 96.0])
def test_sarext_starts_where_it_is_told_as_in_talib(startvalue):
    check("sarext", {"startvalue": startvalue, "accelerationinitlong": 0.5}, SYNTHETIC)


@pytest.mark.parametrize("source", ["synthetic", "real"])
def test_an_acceleration_above_the_maximum_is_capped_as_in_talib(source):
    check("sar", {"acceleration": 0.3, "maximum": 0.1}, *samples(source, ["SPY"]))


@pytest.mark.parametrize("source", ["synthetic", "real"])
@pytest.mark.parametrize(("maker", "name"), [(beta, "beta"), (correl, "correl")])
def test_two_inputs_are_taken_in_talibs_order(maker, name, source):
    if source == "real":
        closes = {symbol: real_frame(symbol, "5min").close for symbol in ("SPY", "IBM")}
    else:
        closes = {"SPY": [b.close for b in SYNTHETIC], "IBM": [b.open for b in SYNTHETIC]}
    both = pd.DataFrame(closes).dropna()
    expected = abstract.Function(name)(both.SPY.to_numpy(), both.IBM.to_numpy(), 20)
    assert_agree(table(maker(20).of("SPY", "IBM"), both.to_dict("records")), expected)


@pytest.mark.parametrize("source", ["synthetic", "real"])
def test_a_chain_agrees_with_talibs(source):
    closes = np.array([each.close for each in samples(source, ["SPY"])[0]])
    expected = abstract.Function("ema")(abstract.Function("rsi")(closes, 14), 9)
    assert_agree(table(ema(9).of(rsi(14)), closes), expected)


def test_vwap_within_a_day_agrees_with_talib():
    check("vwap", {}, SYNTHETIC[:288])


@pytest.mark.parametrize("symbol", SYMBOLS)
@pytest.mark.parametrize(("period", "ddof"), [(20, 0), (20, 1), (50, 0)])
def test_zscore_agrees_with_pandas(symbol, period, ddof):
    closes = real_frame(symbol, "5min").close
    windows = closes.rolling(period)
    # pandas' own running deviation drifts almost to the tolerance, so take each window afresh.
    expected = (closes - windows.mean()) / windows.apply(np.std, raw=True, kwargs={"ddof": ddof})
    assert_agree(table(zscore(period, ddof), real_bars(symbol, "5min")), expected)


@pytest.mark.parametrize("symbol", SYMBOLS)
@pytest.mark.parametrize("timezone", [None, "America/Los_Angeles", "Asia/Kolkata"])
def test_vwap_of_bars_agrees_with_pandas_and_starts_anew_each_day(symbol, timezone):
    bars = real_frame(symbol, "5min")
    day = bars.index.tz_localize("UTC").tz_convert(timezone or "UTC").date
    turnover = (bars.high + bars.low + bars.close) / 3 * bars.volume
    expected = turnover.groupby(day).cumsum() / bars.volume.groupby(day).cumsum()
    assert_agree(table(vwap(timezone=timezone), real_bars(symbol, "5min")), expected)


def test_vwap_of_ticks_agrees_with_pandas():
    ticks = real_ticks()[real_ticks().symbol == "IBM"].iloc[::10].reset_index()
    day = ticks.time.dt.date
    turnover = ticks.price * ticks.volume
    expected = turnover.groupby(day).cumsum() / ticks.volume.groupby(day).cumsum()
    events = map(Tick, ticks.symbol, ticks.time.astype("int64"), ticks.price, ticks.volume)
    assert_agree(table(vwap(), events), expected)
