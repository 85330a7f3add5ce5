"""Whose days an indicator goes by, and expressions that could only give a wrong number."""

import json
import re

import pytest
import reactivex
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import Bar, InputError, ParameterError, Row, Tick, indicators, parse_time
from rxtrading.core.time import HOUR
from rxtrading.indicators import (
    close,
    crosses,
    ema,
    hold,
    moving,
    regression,
    sma,
    volume,
    vwap,
    where,
)
from rxtrading.indicators.catalog import parse_indicator
from tests.indicators.samples import OF_TWO_SERIES
from tests.support import collect

SYDNEY = "Australia/Sydney"


def ticks_at(*times, zone=None):
    """Prices 10, 20, 30 and so on, of equal size."""
    return [Tick("A", parse_time(t, zone), 10.0 * n, 1.0) for n, t in enumerate(times, 1)]


def streamed(source, made):
    return [row.x for row in collect(source.pipe(rt.with_indicators(x=made)))]


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (vwap(), [10, 20, 30, 40]),
        (vwap().restart("1w"), [10, 15, 20, 40]),
        (vwap().restart(close == 30), [10, 15, 30, 35]),
        ((close - vwap()).restart("1w"), [0, 5, 10, 0]),
        (vwap().restart("1w").restart(close == 20), [10, 20, 25, 40]),
        (vwap().restart("1w") - vwap(), [0, -5, -10, 0]),
    ],
    ids=str,
)
def test_restart_replaces_the_daily_restart_of_vwap(made, expected, tier):
    ticks = ticks_at("2025-01-27", "2025-01-28", "2025-01-29", "2025-02-03")
    assert made.over(ticks) == streamed(rt.from_iterable(ticks), made) == expected


def test_a_restart_goes_by_the_zone_that_vwap_was_given():
    ticks = ticks_at("2024-01-07T12:00", "2024-01-08T10:00", "2024-01-08T12:00", zone=SYDNEY)
    assert vwap(timezone=SYDNEY).restart("1w").over(ticks) == [10, 20, 25]


def zoned(path, zone):
    path.write_text("time,price,volume\n2024-01-08 10:00,10,1\n2024-01-08 12:00,20,1\n")
    return rt.read_ticks(path, timezone=zone)


def test_days_are_those_of_the_readers_zone(tmp_path, caplog):
    ticks = zoned(tmp_path / "A.csv", SYDNEY)
    assert streamed(ticks, vwap()) == [10, 15]
    assert streamed(ticks, moving("count").restart("1d")) == [1, 2]
    assert streamed(ticks, vwap(timezone="UTC")) == [10, 20]
    assert not caplog.text


def test_where_two_zones_meet_a_day_is_asked_for(tmp_path):
    both = reactivex.concat(zoned(tmp_path / "A.csv", SYDNEY), zoned(tmp_path / "B.csv", "UTC"))
    with pytest.raises(ParameterError, match="timezone="):
        streamed(both, vwap())
    assert streamed(both, vwap(timezone=SYDNEY))[:2] == [10, 15]
    assert streamed(both, vwap().restart(close == 10)) == [10, 15, 10, 15]


def test_a_window_by_time_goes_by_the_end_of_a_bar_that_the_next_morning_closed():
    def hourly(hour, price, known):
        return Bar("A", hour * HOUR, *[price] * 4, 1.0, (hour + 1) * HOUR, known * HOUR)

    bars = [hourly(14, 10.0, 15), hourly(15, 20.0, 33), hourly(33, 90.0, 34)]
    assert moving("mean", "2h").over(bars) == [10, 15, 90]
    assert moving("mean", "2h", time="time").over(bars) == [10, 20, 55]
    fits = regression("2h", "close", slope="start").over(bars)
    assert [fit is not None for fit in fits] == [False, True, False]


@pytest.mark.parametrize(
    "use",
    [
        lambda c: hold(c, close > 9),
        lambda c: hold(close > 9, c),
        lambda c: where(c, 1, 0),
        lambda c: sma(2).restart(c),
        lambda c: c & (close > 1),
        lambda c: (close > 1) | c,
        lambda c: ~c,
        lambda c: hold(c.lag(2), close > 9),
        lambda c: hold(-c, close > 9),
        lambda c: hold(where(close > 1, c.of("open"), 0), close > 9),
        rt.only_where,
    ],
)
def test_crosses_is_refused_as_a_condition(use):
    with pytest.raises(ParameterError, match=r"crosses_above.*crosses_below"):
        use(crosses(close, 2))
    use(crosses(close, 2) != 0)


@pytest.mark.parametrize("name", OF_TWO_SERIES)
def test_an_indicator_of_two_series_is_refused_until_it_has_both(name):
    made, bars = getattr(indicators, name)(), {"high": [3], "low": [1], "close": [2], "volume": [5]}
    for unbound in (made, made.of(high="close"), ema(2).of(made)):
        with pytest.raises(ParameterError, match=rf"{name}\(\d*\)\.of\("):
            unbound.compute(bars)
    with pytest.raises(ParameterError, match="two series"):
        reactivex.never().pipe(rt.with_indicators(x=made))
    with pytest.raises(ParameterError, match="as in") as refusal:
        parse_indicator(name)
    advised = parse_indicator(re.search("as in (.*)", str(refusal.value))[1])[1]
    assert repr(advised) == repr(made.of(close, volume))
    assert len(advised.compute(bars)) == 1


@pytest.mark.parametrize(
    "event",
    [
        lambda symbol, price: Tick(symbol, 0, price),
        lambda symbol, price: Row(symbol=symbol, close=price),
        lambda symbol, price: {"symbol": symbol, "close": price},
    ],
)
def test_one_running_copy_refuses_a_second_symbol_and_keeps_its_state(event, tier):
    running = sma(2).start()
    assert [running.update(event("AA", price)) for price in (1.0, 3.0)] == [None, 2]
    resumed = sma(2).start(json.loads(json.dumps(running.save())))
    for each in (running, resumed):
        with pytest.raises(InputError, match="'AA' and 'BB'"):
            each.update(event("BB", 100.0))
        assert [each.update(event("AA", 5.0)), each.update(7.0)] == [4, 6]


def test_stock_scan_refuses_a_second_symbol():
    mean, ticks = sma(2), reactivex.of(Tick("A", 0, 1.0), Tick("B", 0, 3.0))
    with pytest.raises(InputError, match="'A' and 'B'"):
        ticks.pipe(ops.scan(mean.accumulator, mean.seed)).run()


def test_stock_scan_refuses_times_in_another_unit():
    daily, ticks = vwap(), reactivex.of(Tick("A", 1_700_000_001, 1.0, 1.0))
    with pytest.raises(InputError, match="seconds"):
        ticks.pipe(ops.scan(daily.accumulator, daily.seed)).run()


def test_a_running_copy_passes_over_a_tick_that_is_not_a_trade(tier):
    sized = [(10.0, 1.0), (0.0, 1.0), (-2, None), (None, 1.0), (50.0, -1.0), (12, 0)]
    mean, ticks = sma(2), [Tick("A", 0, *each) for each in sized]
    scanned = collect(reactivex.of(*ticks).pipe(ops.scan(mean.accumulator, mean.seed)))
    assert mean.over(ticks) == [each.value for each in scanned] == [None] * 5 + [11]
    assert mean.over(ticks, allow_nonpositive=True) == [None, 5, -1, None, None, 5]
