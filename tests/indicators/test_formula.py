"""Expressions as text. Each must be what Python makes of the same words."""

import pytest

from rxtrading import ParameterError, indicators
from rxtrading.indicators.formula import parse_column, parse_formula

BARS = {"high": [3, 5, 9, 7, 8], "low": [1, 2, 6, 4, 3], "close": [2, 4, 7, 5, 6]}


@pytest.mark.parametrize(
    "text",
    [
        "2 * atr(2)",
        "-abs(close - high) ** 2 // 3 % 2 + 1 / 4",
        "max(2).of(high).lag(1).fill(0)",
        "bbands(timeperiod=2).upper - low",
        "hold((close > 3) & ~(high >= 9), (close <= 5) | (low == 1))",
        "where(close.isin([4, 5]), 1, None).ffill()",
    ],
)
def test_a_formula_has_the_values_of_the_same_python(text):
    written = eval(text, {name: getattr(indicators, name) for name in indicators.__all__})
    assert parse_formula(text).compute(BARS) == pytest.approx(written.compute(BARS), nan_ok=True)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("1e3", "1000.0"),
        ("1 / 4", "0.25"),
        ("atr", "atr"),
        (" atr:14", "atr(14)"),
        ("account.bars_held >= 5", "account.bars_held >= 5"),
        ("across.rank(roc(5))", "across.rank(roc(5))"),
        ("session('09:30-16:00').minutes_to_close", "session('09:30-16:00').minutes_to_close"),
    ],
)
def test_numbers_fields_and_groups_are_read(text, read):
    assert repr(parse_formula(text)) == read


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "write it as in Python"),
        ("2 * rsl(14)", "did you mean rsi"),
        ("atr(0)", "period"),
        ("atr(1, 2, 3)", "positional"),
        ("macd().line", "macd, signal, hist"),
        ("close > 1 and 'a'", "has no meaning"),
        ("taken('a').low", "no indicator taken"),
        ("1 / 0", "division by zero"),
        ("9 ** 9 ** 9", "out of range"),
        ("'a' * 9", "has no meaning"),
        ("account", "no number and no indicator"),
        ("close[1]", "has no meaning"),
        ("close.__class__", "has no meaning"),
        ("close.compute('prices.csv')", "no output 'compute'"),
        ("'a'.upper()", "only an indicator"),
        ("print(1)", "no indicator print"),
        ("combine(close, low)", "no indicator combine"),
        ("-" * 2000 + "close", "too deep"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_with_the_cause(text, cause):
    with pytest.raises(ParameterError, match=cause):
        parse_formula(text)


def test_a_column_of_a_formula_needs_a_name_and_a_field():
    assert repr(parse_column("up = close == high")) == "('up', close == high)"
    for spec, cause in ("2 * close", "name its column"), ("two=1 + 1", "reads no field"):
        with pytest.raises(ParameterError, match=cause):
            parse_column(spec)
