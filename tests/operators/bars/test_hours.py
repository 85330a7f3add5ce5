"""Trading hours, weeks and months, against pandas and against times worked out by hand."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest
import reactivex as rx
from reactivex import compose

from rxtrading import (
    InputError,
    ParameterError,
    Tick,
    TickBatch,
    bars,
    emas,
    format_time,
    from_frame,
    from_iterable,
    literal_emas,
    parse_time,
    sliding,
    tumbling,
    windows,
    with_timeframe,
)
from rxtrading.indicators import close, moving, volume
from tests.operators.replays import assert_cuts_change_nothing, batch_of, frame_of, real_trades, run
from tests.plain_loop import DAY, HOUR, MINUTE, untidy_ticks
from tests.support import collect

NEW_YORK = "America/New_York"
OHLCV = ["open", "high", "low", "close", "volume"]


def every(step, first, last, zone):
    """Ticks of volume 1, priced 1, 2, 3 and so on."""
    times = range(parse_time(first, zone), parse_time(last, zone), step)
    return [Tick("A", time, float(number), 1.0) for number, time in enumerate(times, 1)]


def spans(rows, zone, part=slice(11, 16)):
    return [f"{format_time(r.start, zone)[part]}-{format_time(r.end, zone)[part]}" for r in rows]


@pytest.mark.parametrize(("window", "width"), [("7min", 7 * MINUTE), ("1h", HOUR), ("1d", DAY)])
@pytest.mark.parametrize(
    "options", [{"hours": "XNYS"}, {"hours": "09:30-16:00", "timezone": NEW_YORK}]
)
def test_real_trades_give_the_session_bars_that_pandas_does(window, width, options):
    trades = real_trades(2)
    clock = trades.time % DAY
    opening = trades.time - clock + 570 * MINUTE
    inside = (clock >= 570 * MINUTE) & (clock < 16 * HOUR)
    starts = opening + (trades.time - opening) // width * width
    groups = trades[inside].groupby([trades.symbol, starts.rename("start")])
    expected = groups.price.ohlc().assign(volume=groups.volume.sum()).reset_index()
    ends = np.minimum(expected.start + width, expected.start // DAY * DAY + 16 * HOUR)

    summer = 4 * HOUR
    batch = batch_of(trades.assign(time=trades.time + summer))
    made, health = run(bars(window, flush=True, **options), batch)
    ours = frame_of(made).sort_values(["symbol", "start"])
    np.testing.assert_array_equal(ours[OHLCV], expected[OHLCV])
    np.testing.assert_array_equal(ours[["start", "end"]] - summer, np.c_[expected.start, ends])
    assert health.drops == {"outside hours": (~inside).sum()}


def test_a_half_day_ends_early_and_a_holiday_has_no_bar():
    ticks = every(30 * MINUTE, "2025-11-27T00:00", "2025-11-28T14:01", NEW_YORK)
    made, health = run(bars("1h", hours="XNYS"), ticks)
    assert spans(made, NEW_YORK) == ["09:30-10:30", "10:30-11:30", "11:30-12:30", "12:30-13:00"]
    assert [bar.volume for bar in made] == [2, 2, 2, 1]
    assert made[-1].time == parse_time("2025-11-28T13:00", NEW_YORK)  # by a tick that is dropped
    assert health.drops == {"outside hours": len(ticks) - 7}


@pytest.mark.parametrize(
    "options",
    [{"hours": "XHKG"}, {"hours": "09:30-12:00,13:00-16:00", "timezone": "Asia/Hong_Kong"}],
)
def test_windows_start_again_after_lunch_and_a_day_spans_it(options):
    zone = "Asia/Hong_Kong"
    ticks = every(10 * MINUTE, "2025-03-03T09:00", "2025-03-03T16:01", zone)
    made, _ = run(bars("2h", **options), ticks)
    assert spans(made, zone) == ["09:30-11:30", "11:30-12:00", "13:00-15:00", "15:00-16:00"]
    (day,), _ = run(bars("1d", **options), ticks)
    assert (spans([day], zone), day.volume, day.open, day.close) == (["09:30-16:00"], 33, 4, 42)


def test_an_overnight_session_belongs_to_the_day_and_week_of_its_close():
    ticks = every(HOUR, "2025-03-01T17:00", "2025-03-03T18:00", None)  # Saturday to Monday
    days, health = run(bars("1d", hours="18:00-17:00"), ticks)
    assert spans(days, None, slice(8, 13)) == ["01T18-02T17", "02T18-03T17"]
    assert ([day.volume for day in days], health.drops) == ([23, 23], {"outside hours": 3})
    weeks, _ = run(bars("1w", hours="18:00-17:00", flush=True), ticks)
    assert spans(weeks, None, slice(8, 13)) == ["23T18-02T17", "02T18-09T17"]


@pytest.mark.parametrize(("hours", "volumes"), [("09:30-16:00", [13] * 3), ("17:00-17:00", None)])
def test_hours_follow_a_change_of_the_clock(hours, volumes):
    ticks = every(30 * MINUTE, "2024-11-01T17:00", "2024-11-04T17:01", NEW_YORK)
    days, _ = run(bars("1d", hours=hours, timezone=NEW_YORK, flush=False), ticks)
    assert spans(days, NEW_YORK) == [hours] * 3
    assert [day.volume for day in days] == (volumes or [48, 50, 48])


def test_weeks_start_on_monday():
    days = pd.bdate_range("2025-01-27", periods=10).as_unit("ns").asi8.tolist()
    ticks = [Tick("A", day, float(number)) for number, day in enumerate(days, 1)]
    made, _ = run(bars("1w", flush=True), ticks)
    assert spans(made, None, slice(5, 10)) == ["01-27-02-03", "02-03-02-10"]
    assert [(bar.open, bar.close) for bar in made] == [(1, 5), (6, 10)]


@pytest.mark.parametrize(("window", "rule"), [("1w", "W-MON"), ("1mo", "MS"), ("3mo", "QS")])
@pytest.mark.parametrize("zone", [None, "Australia/Sydney"])
def test_weeks_and_months_are_those_of_pandas(window, rule, zone):
    ticks = every(7 * HOUR, "1968-10-01T00:00", "1973-01-01T00:00", zone)
    times = pd.to_datetime([tick.time for tick in ticks], utc=True).tz_convert(zone or "UTC")
    prices = pd.Series([tick.price for tick in ticks], times)
    expected = prices.resample(rule, closed="left", label="left").ohlc()
    ours = frame_of(run(bars(window, timezone=zone, flush=True), ticks)[0])
    np.testing.assert_array_equal(ours[OHLCV[:4]], expected)
    np.testing.assert_array_equal(ours.start, expected.index.as_unit("ns").asi8)
    np.testing.assert_array_equal(ours.end[:-1], ours.start[1:])


def test_carry_fills_a_session_but_not_its_break_nor_the_night():
    clocks = ["03T10:40", "03T14:10", "04T10:40"]
    ticks = [Tick("A", parse_time(f"2025-03-{clock}"), 5.0, 1.0) for clock in clocks]
    made, _ = run(bars("1h", hours="09:30-12:00,13:00-16:00", carry=True, flush=False), ticks)
    assert spans(made, None) == ["10:30-11:30", "11:30-12:00", "13:00-14:00", "14:00-15:00"]
    assert [bar.volume for bar in made] == [1, 0, 0, 1]


def test_under_a_watermark_a_tick_after_the_close_ends_every_symbols_bar():
    ticks = [
        Tick(name, parse_time(f"2025-03-03T{at}"), 1.0)
        for name, at in [("A", "15:59"), ("B", "16:02")]
    ]
    made, _ = run(bars("1d", hours="09:30-16:00", watermark="1min", flush=False), ticks)
    assert [(bar.symbol, bar.time) for bar in made] == [("A", parse_time("2025-03-03T16:00"))]


@pytest.mark.parametrize(
    "query",
    [
        lambda hours: bars("1d", hours=hours),
        lambda hours: compose(bars("1min"), bars("1d", hours=hours)),
        lambda hours: literal_emas("1d", hours=hours, flush=True),
        lambda hours: windows(tumbling("1d", hours=hours)),
    ],
)
def test_a_tick_beyond_an_exchanges_calendar_is_an_error_whose_advice_works(query):
    ticks = from_iterable([Tick("A", parse_time(f"{y}-03-03T15:00"), 1.0) for y in (2025, 2200)])
    with pytest.raises(InputError, match=r"2200-03-03.* from 1960.* give hours= as clock times"):
        collect(ticks.pipe(query("XNYS")))
    assert len(collect(ticks.pipe(query("09:30-16:00")))) == 2


@pytest.mark.parametrize(
    "options", [{"hours": "XNYS"}, {"hours": "09:30-16:00", "timezone": NEW_YORK}]
)
@pytest.mark.parametrize(("zone", "start"), [(NEW_YORK, "15:00"), ("UTC", "10:00")])
def test_times_with_no_zone_are_refused_under_the_hours_of_a_zone(options, zone, start):
    frame = pd.DataFrame({"symbol": ["A"], "time": ["2025-03-03 15:00"], "price": [1.0]})
    with pytest.raises(ParameterError, match=f'timezone="{zone}"'):
        from_frame(frame).pipe(bars(**options))
    (bar,) = collect(from_frame(frame, timezone=zone).pipe(bars(**options)))
    assert bar.start == parse_time(f"2025-03-03T{start}", NEW_YORK)


@pytest.mark.parametrize(
    ("read_in", "options", "start"),
    [
        (NEW_YORK, {"hours": "09:30-16:00"}, "09:30-05:00"),
        (NEW_YORK, {}, "00:00-05:00"),
        (NEW_YORK, {"timezone": "UTC"}, "00:00Z"),
        (None, {"hours": "09:30-16:00"}, "09:30Z"),
    ],
)
def test_days_and_hours_are_on_the_readers_clock(read_in, options, start, caplog):
    frame = pd.DataFrame({"symbol": ["A"], "time": ["2025-03-03 15:00"], "price": [1.0]})
    (bar,) = collect(from_frame(frame, timezone=read_in).pipe(bars("1d", **options)))
    assert (bar.start, caplog.text) == (parse_time(f"2025-03-03T{start}"), "")


@pytest.mark.parametrize(
    ("code", "sunday"),
    [
        ("XSAU", "2024-01-14"),
        ("XNYS", "2025-01-12"),
        ("XTAE", "2025-01-12"),
        ("XTAE", "2026-01-11"),
    ],
)
def test_a_week_is_its_exchanges_trading_week(code, sunday):
    """Tel Aviv's has moved from Sunday to Monday, in the later releases of the calendars."""
    friday = pd.Timestamp(sunday) + pd.Timedelta(days=5)
    days = exchange_calendars.get_calendar(code, sunday, friday).schedule
    opens = [Tick("A", opening.value, 1.0, 1.0) for opening in days.open]
    (week,), _ = run(bars("1w", hours=code), opens)
    assert (week.start, week.volume) == (opens[0].time, 5)
    assert week.end == days.close.iloc[-1].value


@pytest.mark.parametrize("window", ["25min", "1d", "1w"])
def test_the_literal_pipeline_and_windows_cut_as_bars_does(window):
    ticks = untidy_ticks(1, step=4 * MINUTE)
    options = {"hours": "19:00-02:00,03:30-11:10", "timezone": "Europe/Berlin"}
    fused, _ = run(emas(window, **options), ticks)
    assert collect(rx.from_iterable(ticks).pipe(literal_emas(window, **options))) == fused != []
    rows, _ = run(windows(tumbling(window, **options), flush=False, close=close), ticks)
    assert frame_of(rows).equals(frame_of(fused)[["symbol", "start", "end", "time", "close"]])


@pytest.mark.parametrize("options", [{}, {"watermark": "3min", "carry": True}])
@pytest.mark.parametrize("window", ["25min", "1d"])
def test_cuts_and_restarts_change_no_session_bar(window, options):
    query = bars(window, hours="19:00-02:00,03:30-11:10", flush=True, **options)
    assert_cuts_change_nothing(query, untidy_ticks(2, 600, step=2 * MINUTE), 0)


def test_sliding_windows_keep_within_a_session_and_days_are_sessions():
    ticks = every(30 * MINUTE, "2025-11-26T09:00", "2025-12-01T16:01", NEW_YORK)
    query = windows(sliding("2h", every="1h", hours="XNYS"), n=moving("count"))
    half_day = run(query, ticks)[0][7:11]
    assert spans(half_day, NEW_YORK) == ["09:30-11:30", "10:30-12:30", "11:30-13:00", "12:30-13:00"]
    assert [row.n for row in half_day] == [4, 4, 3, 1]
    rows, _ = run(
        windows(sliding("2d", every="1d", hours="XNYS"), flush=False, n=moving("count")), ticks
    )
    assert spans(rows, NEW_YORK, slice(8, 10)) == ["25-26", "26-28", "28-01"]
    assert [row.n for row in rows] == [13, 13 + 7, 7 + 13]


def test_sliding_months_are_whole_months():
    ticks = every(DAY, "2024-01-01T00:00", "2024-04-02T00:00", None)
    rows, _ = run(windows(sliding("2mo", every="1mo"), n=moving("count")), ticks)
    assert [row.n for row in rows] == [31, 31 + 29, 29 + 31, 31 + 1, 1]


def test_a_longer_timeframe_takes_the_zone_and_the_hours_of_its_bars():
    ticks = every(30 * MINUTE, "2025-11-26T00:00", "2025-11-29T01:00", NEW_YORK)
    daily = with_timeframe("1d", day=volume)
    rows, _ = run(compose(bars("1h", timezone=NEW_YORK), daily), ticks)
    assert [row.day for row in rows[:25]] == [None] * 23 + [48, 48]
    weekly = with_timeframe("1w", week=volume)
    rows, _ = run(compose(bars("1h", hours="XNYS"), daily, weekly), ticks)
    assert [row.day for row in rows] == [None] * 6 + [13] * 4 + [7]
    assert [row.week for row in rows] == [None] * 10 + [20]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bars(hours="9-16"), "such as 09:30-16:00"),
        (lambda: bars(hours="09:30-25:00"), "such as 09:30-16:00"),
        (lambda: bars(hours=(9, 16)), "such as 09:30-16:00"),
        (lambda: bars(hours="09:00-13:00,12:00-16:00"), "in order"),
        (lambda: bars(hours="XNYSE"), "did you mean XNYS"),
        (lambda: bars("36h", hours="09:30-16:00"), "whole days"),
        (lambda: bars("0w"), "from 1 to"),
        (lambda: tumbling("1h", hours=""), "such as 09:30-16:00"),
        (lambda: sliding("1mo", every="1w"), "multiple of every"),
        (lambda: sliding("2d", every="1h", hours="09:30-16:00"), "under a day"),
    ],
)
def test_wrong_hours_or_widths_are_refused_when_the_pipeline_is_built(build, message):
    with pytest.raises(ParameterError, match=message):
        build()


@pytest.mark.slow
@pytest.mark.parametrize("code", ["XHKG", "XTKS", "XASX", "XLON", "CMES", "XTAE", "24/7"])
def test_an_exchanges_windows_are_those_of_its_calendars_own_index(code):
    """A year has breaks, half days, changes of the clock, and for CMES no pause at all."""
    calendar = exchange_calendars.get_calendar(code, start="2023-12-01", end="2025-02-01")
    index = calendar.trading_index("2024-01-04", "2024-12-27", "50min", force=True)
    starts, ends = (edge.as_unit("ns").asi8 for edge in (index.left, index.right))
    times = np.arange(starts[0], ends[-1], 5 * MINUTE)
    ticks = TickBatch.of(["A"] * len(times), times, *np.ones((2, len(times))))
    made = frame_of(run(bars("50min", hours=code, flush=True), ticks)[0])
    assert (list(made.start), list(made.end)) == (list(starts), list(ends))
    assert list(made.volume) == list(times.searchsorted(ends) - times.searchsorted(starts))


def test_a_calendar_ends_at_the_midnight_of_its_own_last_day():
    times = [parse_time(time, NEW_YORK) for time in ("2099-12-31T23:59", "2100-01-01T10:00")]
    last, beyond = (Tick("A", time, 1.0) for time in times)
    assert run(bars(hours="XNYS"), [last])[1].drops == {"outside hours": 1}
    with pytest.raises(InputError, match="beyond the calendar"):
        run(bars(hours="XNYS"), [last, beyond])
