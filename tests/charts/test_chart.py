"""`chart`: which line goes where, and its files."""

import html
import re
import sys

import pandas as pd
import pytest
from reactivex import operators

from rxtrading import (
    InputError,
    ParameterError,
    RxTradingError,
    backtest,
    chart,
    compute,
    read_bars,
    read_ticks,
    with_indicators,
)
from rxtrading.charts import chart as charting
from rxtrading.indicators import atr, bbands, close, ema, macd, rsi
from tests.cli.commands.test_chart import texts_of
from tests.support import ROOT, SAMPLE

BARS = ROOT / "examples" / "data" / "bars"


def daily():
    return read_bars(BARS, symbol_from_file=True, merge=True)


def test_what_is_on_the_scale_of_prices_lies_on_them_and_each_oscillator_has_a_panel():
    drawn = chart(
        daily().pipe(with_indicators(my_rsi=rsi(14), my_atr=atr(14))),
        m=macd(),
        stop=close - 2 * atr(14),
        b=bbands(20),
    )
    assert repr(drawn) == (
        "<Chart of 6 symbols, with stop, b_upper, b_middle, b_lower | my_rsi | my_atr "
        "| m_macd, m_signal, m_hist>"
    )


def test_a_frames_own_columns_are_drawn_where_they_fit():
    frame = compute(pd.read_csv(BARS / "ACME.csv"), mean=ema(10), rsi=rsi(14)).assign(note="text")
    assert repr(chart(frame, slow=ema(30))) == "<Chart of 1 symbol, with mean, slow | rsi>"


def test_after_a_stock_operator_lines_are_still_drawn_where_they_fit():
    rows = daily().pipe(with_indicators(rsi=rsi(14), mean=ema(9)), operators.map(lambda row: row))
    assert repr(chart(rows)) == "<Chart of 6 symbols, with mean | rsi>"


def test_a_picture_is_of_one_symbol_and_its_labels_are_months(tmp_path):
    with pytest.raises(ParameterError, match=r"these bars have 6.*symbol='ACME'"):
        chart(daily()).save(tmp_path / "all.png")
    chart(daily(), symbol="BOLT", last=400, rsi=rsi(14)).save(tmp_path / "one.svg")
    texts = texts_of(tmp_path / "one.svg")
    assert any(text.startswith("the last 400 of 522 bars of 1d") for text in texts)
    assert any(re.fullmatch(r"\w{3} 2024", text) for text in texts)
    assert [path.name for path in tmp_path.iterdir()] == ["one.svg"]


def test_a_notebook_gets_the_same_page_in_a_frame(tmp_path):
    drawn = chart(daily(), symbol="ACME")
    drawn.save(tmp_path / "a.html")
    inside = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"[^>]*></iframe>', drawn._repr_html_())
    assert html.unescape(inside[1]) == (tmp_path / "a.html").read_bytes().decode()


def test_past_its_limit_a_page_has_each_symbols_latest_bars_and_says_so(monkeypatch):
    monkeypatch.setattr(charting, "MAX_PAGE_BARS", 600)
    assert chart(daily())._repr_html_().count("the last 100 of 522 bars") == 6


def test_without_plotly_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(RxTradingError, match="needs the chart extra"):
        chart(daily()).save(tmp_path / "a.html")


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: chart(read_ticks(SAMPLE)), ParameterError, "these are ticks"),
        (lambda: chart([1, 2]), ParameterError, "a pipeline or a frame"),
        (lambda: chart(daily(), symbol="NONE"), InputError, "no bar of 'NONE'"),
        (lambda: chart(daily(), marks="side"), ParameterError, "marks must be one expression"),
        (lambda: chart(daily(), marks=macd()), ParameterError, "marks must be one expression"),
        (lambda: chart(daily(), last=0), ParameterError, "last must be"),
        (lambda: chart(daily()).save("a.pdf"), ParameterError, r"\.html, \.png or \.svg"),
    ],
)
def test_a_wrong_call_is_refused(make, error, cause):
    with pytest.raises(error, match=cause):
        make()


def test_a_picture_of_closes_alone_has_their_scale_and_the_zones_dates(tmp_path):
    days = pd.date_range("2024-02-01", periods=5, tz="Asia/Tokyo")
    frame = pd.DataFrame({"date": days, "close": [700.0, 720, 740, 760, 780]})
    chart(frame).save(tmp_path / "a.svg")
    texts = texts_of(tmp_path / "a.svg")
    assert {"740", "close", "5 bars of 1d, 01 Feb 2024 to 05 Feb 2024 (Asia/Tokyo)"} <= set(texts)


def test_a_picture_of_a_backtest_has_its_buys_and_sells_and_a_large_prices_cents(tmp_path):
    days = pd.date_range("2024-02-01", periods=3)
    frame = pd.DataFrame({"date": days, "close": [120_000, 121_000, 120_475.59]})
    rows = read_bars(frame, symbol_name="A").pipe(backtest(close < 120_100, fill="close"))
    chart(rows).save(tmp_path / "a.svg")
    assert {"▲ Buy", "▼ Sell", "A  120,475.59"} <= set(texts_of(tmp_path / "a.svg"))
