"""An expression has the same days, order and refusals in whatever form its input comes."""

import pandas as pd
import pytest
import reactivex
from reactivex import operators as ops

import rxtrading as rt
from rxtrading.indicators import close, crosses, crosses_above, field, hold, sma, vwap, where

SYDNEY, NEW_YORK = "Australia/Sydney", "America/New_York"


def hourly(start, zone, closes, symbol="A"):
    index = pd.date_range(start, periods=len(closes), freq="h", tz=zone)
    prices = dict.fromkeys(("open", "high", "low", "close"), closes)
    return pd.DataFrame({"symbol": symbol, **prices, "volume": 1.0}, index)


MORNING = hourly("2024-01-08 10:00", SYDNEY, [10.0, 20.0, 30.0])  # over UTC's midnight
EVENING = hourly("2024-01-08 22:00", NEW_YORK, [1.0, 2.0, 3.0, 4.0], "B")


def values(source, *operators, name="x"):
    return [getattr(row, name) for row in source.pipe(*operators, ops.to_list()).run()]


def test_times_with_an_offset_have_their_own_days_one_at_a_time():
    texts = [row._asdict() | {"time": row.Index.isoformat()} for row in MORNING.itertuples()]
    assert vwap().over(MORNING.itertuples()) == vwap().over(texts) == [10, 15, 20]
    assert vwap(timezone="UTC").over(texts) == [10, 20, 25]


def test_over_takes_a_series_in_time_order():
    assert sma(2).over(MORNING["close"][::-1]) == [25, 15, None]


def test_the_vwap_of_a_window_runs_through_midnight():
    week = rt.windows(rt.tumbling("1w"), x=vwap(), last_day=vwap().restart("1d"))
    row = rt.read_bars(EVENING).pipe(week).run()
    assert (row.x, row.last_day) == (2.5, 3.5)


@pytest.mark.parametrize("split", [ops.group_by(lambda bar: bar.symbol), ops.window_with_count(9)])
def test_an_inner_stream_has_the_zone_of_the_outer(split):
    daily = ops.flat_map(lambda inner: inner.pipe(rt.bars("1d")))
    assert values(rt.read_bars(EVENING), split, daily, name="close") == [2, 4]


def two_zones():
    return reactivex.concat(rt.read_bars(MORNING), rt.read_bars(EVENING))


def test_the_zone_of_a_window_or_timeframe_is_that_of_its_vwap():
    days = rt.windows(rt.tumbling("1d", timezone=NEW_YORK), x=vwap())
    assert sorted(values(two_zones(), days)) == [1.5, 3.5, 20]
    longer = rt.with_timeframe("1h", timezone=NEW_YORK, x=vwap())
    assert values(two_zones(), longer) == [10, 15, 20, 1, 1.5, 3, 3.5]


def test_a_restart_by_hours_asks_whose_clock_as_bars_does():
    with pytest.raises(rt.ParameterError, match="timezone="):
        values(two_zones(), rt.with_indicators(x=sma(2).restart("4h")))


USES = {
    "hold": lambda it: rt.with_indicators(x=hold(it, close > 9)),
    "exit": lambda it: rt.backtest(hold(close > 9, it.lag())),
    "where": lambda it: rt.with_indicators(x=where(it, 1, 0)),
    "and": lambda it: rt.only_where(it & (close > 0)),
    "restart": lambda it: rt.with_indicators(x=sma(2).restart(it)),
    "only_where": rt.only_where,
}


@pytest.mark.parametrize("use", USES)
def test_crosses_is_no_condition_from_a_field_either(use):
    def stored(indicator):
        return rt.read_bars(EVENING).pipe(rt.with_indicators(turn=indicator))

    with pytest.raises(rt.ParameterError, match="crosses_above"):
        stored(crosses(close, 2)).pipe(USES[use](field("turn")))
    assert values(stored(crosses_above(close, 2)), USES[use](field("turn")), name="close")


def test_a_field_of_crosses_may_be_compared():
    turns = rt.read_bars(EVENING).pipe(rt.with_indicators(turn=crosses(close, 2)))
    assert values(turns, rt.only_where(field("turn") > 0), name="close") == [3]


@pytest.mark.parametrize("between", [ops.filter(bool), ops.map(lambda bar: bar)])
def test_a_window_of_bars_keeps_their_hours_and_closes_with_its_last(between):
    times = [rt.parse_time(f"2024-01-08T{hour:02}:30") for hour in range(9, 13)]
    ticks = rt.from_iterable([rt.Tick("A", time, 10.0) for time in times])
    made = ticks.pipe(rt.bars("1h", hours="09:30-16:00"), between, rt.windows(rt.tumbling("2h")))
    assert values(made, name="start") == [times[0], times[2]]
    assert values(made, name="time")[0] == times[2]
