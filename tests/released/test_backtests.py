"""Checkpoints of backtests and joins that daeaf1d saved go on, or say what lets them."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

import rxtrading as rt
from rxtrading.indicators import close, field, roc, sma
from tests.released import put_checkpoint, stored

CUT, COUNT = 23, 40


def write_bars(step, count):
    """`want` has a value on every fifth bar."""
    rows = ["symbol,time,open,high,low,close,volume,want\n"]
    for at in range(count):
        time = (datetime(2024, 1, 8) + at * step).isoformat()
        for symbol, price in ("A", 100 + at * 7 % 11), ("B", 100 + at * 5 % 13):
            want = "" if at % 5 else [1, 0, -1, 0][at // 5 % 4]
            rows.append(f"{symbol},{time},{price},{price},{price},{price},1,{want}\n")
    Path("bars.csv").write_text("".join(rows), newline="\n")


def events(step, count, *operators):
    write_bars(step, count)
    seen, bars = [], rt.read_bars("bars.csv", keep=["want"], timezone="America/New_York")
    bars.pipe(*operators).subscribe(seen.append)
    return seen


DAY, HOUR = timedelta(days=1), timedelta(hours=1)
PIPELINES = {
    "field": (DAY, [rt.backtest("want")]),
    "expression": (DAY, [rt.backtest(field("want") * (close > sma(1) - 1))]),
    "ranks": (DAY, [rt.across_symbols(roc(3), place="rank"), rt.backtest(field("place") <= 1)]),
    "pairs": (DAY, [rt.paired_with("B")]),
    "days": (HOUR, [rt.with_timeframe("1d", day=close)]),
    "months": (DAY, [rt.with_timeframe("1mo", month=close)]),
}


@pytest.fixture(autouse=True)
def checkpoints(in_a_new_folder):
    for name, text in stored("daeaf1d", "backtests").items():
        put_checkpoint(name, text)


def resumed(name, *operators):
    return events(PIPELINES[name][0], COUNT, *operators, rt.checkpoint(name))


def assert_goes_on(name, *operators):
    unbroken = events(PIPELINES[name][0], COUNT, *operators)
    assert resumed(name, *operators) == unbroken[len(unbroken) * CUT // COUNT :] != []


@pytest.mark.parametrize("name", ["ranks", "pairs"])
def test_it_goes_on_unchanged(name):
    assert_goes_on(name, *PIPELINES[name][1])


def test_a_field_with_no_value_is_refused_and_then_goes_on_as_before():
    with pytest.raises(rt.InputError, match=r"\.ffill\(\) or \.fill\(0\)"):
        resumed("field", rt.backtest("want"))
    assert_goes_on("field", rt.backtest(field("want").ffill()))


def test_an_expression_is_not_made_flat_unasked():
    position = field("want") * (close > sma(1) - 1)
    with pytest.raises(rt.InputError, match=r"\.ffill\(\) or \.fill\(0\)"):
        resumed("expression", rt.backtest(position))
    assert_goes_on("expression", rt.backtest(position.ffill()))


def test_a_field_may_go_flat_from_there_on():
    first, _, second, *_ = resumed("field", rt.backtest(field("want").fill(0)))
    assert (first.target, first.units > 0, second.units) == (0, True, 0)


@pytest.mark.parametrize(("name", "window"), [("days", "1d"), ("months", "1mo")])
def test_longer_bars_that_were_cut_in_utc_name_the_zone_that_continues_them(name, window):
    with pytest.raises(rt.StateError, match='timezone="UTC"'):
        resumed(name, *PIPELINES[name][1])
    assert_goes_on(name, rt.with_timeframe(window, timezone="UTC", **{name[:-1]: close}))
