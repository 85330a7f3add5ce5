"""Each row of the page for users of pandas gives the same values both ways, on synthetic bars."""

import re

import numpy as np
import pandas as pd
import pytest

import rxtrading as rt
from rxtrading import indicators
from rxtrading.indicators import field
from tests.support import ROOT

PAGE = (ROOT / "docs" / "from-pandas-and-pine.md").read_text()
SECTORS = {"ACME": "Energy", "BOLT": "Energy", "CRUX": "Software"}
# Words that the page leaves out.
MORE_FOR_ONE_SYMBOL = [
    ("least(greatest(x, -1), 1)", "x.clip(-1, 1)"),
    ("sign(x)", "np.sign(x)"),
    ("session.minutes_since_open", "(end - opens).dt.total_seconds() / 60"),
    ("session.minutes_to_close", "(closes - end).dt.total_seconds() / 60"),
]
MORE_FOR_MANY_SYMBOLS = [
    ('symbol == "ACME"', 'symbol == "ACME"'),
    ('field("sector").isin(["Energy", "Banks"])', 'sector.isin(["Energy", "Banks"])'),
]


def rows_under(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", section, re.M)
    assert len(rows) == section.count("\n|") - 2
    return rows


def bars_with(gaps):
    """Three days of half hours. Many values of `x` are equal, and with `gaps` some are missing."""
    days = pd.date_range("2024-03-04", periods=3)
    clock = pd.timedelta_range("09:30:00", periods=13, freq="30min")
    frame = pd.MultiIndex.from_product([days, clock, SECTORS]).to_frame(
        False, ["day", "at", "symbol"]
    )
    chance, count = np.random.default_rng(0), len(frame)
    frame = frame.assign(
        start=frame.day + frame["at"],
        sector=frame.symbol.map(SECTORS),
        close=10.0,
        high=10 + chance.random(count),
        x=np.where(gaps & (chance.random(count) < 0.2), np.nan, chance.integers(-3, 4, count)),
        y=chance.normal(size=count),
    )
    return frame


def ours(text, frame):
    names = {
        name: getattr(indicators, name)
        for name in re.findall(r"\w+", text)
        if name in indicators.__all__
    }
    made = eval(text, names | {"x": field("x"), "y": field("y"), "c": field("y") > 1, "n": 5})
    given = frame.drop(columns=["day", "at"])
    bars = rt.read_bars(given, keep=["x", "y", "sector"], timezone="UTC")
    bars = bars.pipe(rt.bars("30min", hours="09:30-16:00")) if "session" in text else bars
    return rt.to_frame(bars.pipe(rt.with_indicators(it=made)))["it"].astype(float)


def by_pandas(text, rows):
    names = {
        "np": np,
        "n": 5,
        "c": rows.y > 1,
        "end": rows.start + pd.Timedelta("30min"),
        "opens": rows.day + pd.Timedelta("09:30:00"),
        "closes": rows.day + pd.Timedelta("16:00:00"),
    }
    return eval(text, dict(rows.items()) | names).astype(float)


@pytest.mark.parametrize(("word", "in_pandas"), rows_under("One symbol") + MORE_FOR_ONE_SYMBOL)
def test_a_word_for_one_symbol_gives_what_its_pandas_gives(word, in_pandas):
    frame = bars_with(gaps=bool(re.search("missing|fill|where|greatest|sign", word)))
    expected = pd.concat(by_pandas(in_pandas, rows) for _, rows in frame.groupby("symbol"))
    assert expected.nunique() > 1
    np.testing.assert_allclose(ours(word, frame), expected.sort_index(), atol=1e-12)


@pytest.mark.parametrize(("word", "in_pandas"), rows_under("Many symbols") + MORE_FOR_MANY_SYMBOLS)
def test_a_word_for_many_symbols_gives_what_its_pandas_gives(word, in_pandas):
    frame = bars_with(gaps=word.startswith(("across.rank", "across.percentile", "across.demean")))
    expected = by_pandas(in_pandas, frame)
    assert expected.nunique() > 1
    np.testing.assert_allclose(ours(word, frame), expected, atol=1e-12)


def test_rounding_first_makes_near_ties_tie():
    frame = {"symbol": ["A", "B"], "date": ["2024-03-04"] * 2, "x": [0.1 + 0.2, 0.3]}
    advised = re.search(r"round first: `(.*)`", PAGE)[1]
    names = {"across": indicators.across, "combine": indicators.combine, "x": field("x")}
    assert eval(advised, names).compute(frame).tolist() == [1, 1]
