import re
import subprocess
import sys

import pytest

from rxtrading import ParameterError
from rxtrading.indicators import (
    bbands,
    cdl2crows,
    ema,
    ht_dcperiod,
    macd,
    mavp,
    obv,
    rsi,
    sma,
    vwap,
)
from rxtrading.indicators.catalog import default_spec, entries, parse_indicator
from tests.indicators.samples import BUILT_IN
from tests.support import environment

PROMISED = """sma ema wma dema tema trima kama t3 macd ppo trix adx plus_di minus_di aroon sar rsi
stoch stochrsi cci willr roc mom ultosc mfi obv ad adosc trange atr natr bbands stddev var min max
linearreg correl beta median kc donchian supertrend zscore vwap"""


def test_the_promised_indicators_are_all_there():
    assert set(PROMISED.split()) <= set(BUILT_IN)


def test_each_docstring_names_the_inputs_and_outputs():
    for entry in entries():
        said = re.search(r"Inputs?: (.*)\. Outputs?: (.*)\.", BUILT_IN[entry.name].__doc__)
        assert said and said[1].split(", ") == entry.inputs.split(), entry.name
        assert not entry.outputs or said[2].split(", ") == entry.outputs.split(), entry.name


def test_the_built_ins_are_public_and_are_loaded_only_when_asked_for():
    script = """
import sys, rxtrading, rxtrading.cli.commands.run
assert "rxtrading.indicators.library.candles" not in sys.modules
from rxtrading.indicators import cdldoji
print(*rxtrading.indicators.__all__)
"""
    names = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True)
    assert set(BUILT_IN) <= set(names.split())


@pytest.mark.parametrize(
    ("spec", "column", "indicator"),
    [
        ("obv", "obv", obv()),
        ("rsi", "rsi", rsi(14)),
        ("RSI:7", "rsi_7", rsi(7)),
        ("macd:5,20,4", "macd_5_20_4", macd(5, 20, 4)),
        ("macd:5:20:4", "macd_5_20_4", macd(5, 20, 4)),
        (" macd : 5, 20 ", "macd_5_20", macd(5, 20)),
        ("fast=ema:38", "fast", ema(38)),
        ("bbands:10,2.5,1,ema", "bbands_10_2.5_1_ema", bbands(10, 2.5, 1, "ema")),
        ("ema:38,start=zero", "ema_38_start_zero", ema(38, start="zero")),
        ("wide=bbands:nbdevup=3", "wide", bbands(nbdevup=3)),
        ("CDL2CROWS", "cdl2crows", cdl2crows()),
        ("sma:20,close=volume", "sma_20_close_volume", sma(20).of("volume")),
        ("m=mavp:periods=ht_dcperiod", "m", mavp().of(periods=ht_dcperiod())),
        ("vwap", "vwap", vwap(timezone="Asia/Tokyo")),
        ("v=vwap:timezone=Europe/Paris", "v", vwap(timezone="Europe/Paris")),
    ],
)
def test_a_spec_gives_a_column_name_and_an_indicator(spec, column, indicator):
    name, parsed = parse_indicator(spec, "Asia/Tokyo")
    assert (name, repr(parsed)) == (column, repr(indicator))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "rxtrading indicators"),
        ("rsl:14", "did you mean rsi"),
        ("rsi(14)", "did you mean rsi. Write it as in rsi:14"),
        ("hammer", "did you mean cdlhammer"),
        ("cdl2crow", "did you mean cdl2crows"),
        ("bollinger:20", "did you mean bbands"),
        ("sma:close=3", "close is an input: give a field or an indicator"),
        ("sma:close=macd", "several outputs"),
        ("sma:high=low", "sma takes timeperiod=30"),
        ("mavp:2,900,ema", "maxperiod, with that matype, must be a whole number from 2 to 201"),
        ("combine", "no such indicator"),
        ("__import__('os')", "no such indicator"),
        ("rsi:", "timeperiod must be a whole number"),
        ("rsi:7*2", "timeperiod must be a whole number"),
        ("rsi:" + "9" * 5000, "timeperiod must be a whole number"),
        ("rsi:14,3", "rsi takes timeperiod=14"),
        ("obv:3", "obv takes none"),
        ("rsi:period=3", "rsi takes timeperiod=14"),
        ("rsi:timeperiod=3,timeperiod=4", "each parameter once"),
        ("macd:slowperiod=30,5", "those with names last"),
        ("=rsi", "column's name"),
        ("a b=rsi", "column's name"),
        ("vwap:timezone=Mars", "unknown time zone"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_refused_with_its_fix(spec, message):
    with pytest.raises(ParameterError, match=message):
        parse_indicator(spec)


def test_every_indicator_is_taken_in_the_form_that_the_rule_pages_help_shows():
    columns = [parse_indicator(default_spec(entry.name))[0] for entry in entries()]
    assert "bbands_timeperiod_20_nbdevup_2.0_nbdevdn_2.0_matype_0" in columns


def test_named_parameters_may_stand_apart_by_spaces_as_they_are_listed():
    made = parse_indicator("bbands: timeperiod=10 nbdevup=3.0")[1]
    assert repr(made) == repr(bbands(10, 3.0))
