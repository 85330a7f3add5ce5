"""Bars made of bars and of quotes, and the bar that is still forming."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import reactivex as rx
from reactivex import compose

from rxtrading import (
    Bar,
    InputError,
    ParameterError,
    Quote,
    Tick,
    bars,
    breakouts,
    format_time,
    from_iterable,
    only_trades,
    parse_time,
    read_bars,
    read_quotes,
    tick_bars,
    to_frame,
    tumbling,
    volume_bars,
    windows,
    with_timeframe,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import close, moving
from tests.operators.replays import (
    assert_cuts_change_nothing,
    batch_of,
    random_ticks,
    real_trades,
    run,
    tick,
)
from tests.plain_loop import HOUR, MINUTE
from tests.support import collect

NEW_YORK = "America/New_York"


def minute(number, price=10.0, symbol="A", length=1):
    start, end = number * MINUTE, (number + length) * MINUTE
    return Bar(symbol, start, price, price + 1, price - 1, price + 0.5, 1.0, end, end)


def table(stamps):
    prices = np.arange(1.0, len(stamps) + 1)
    ohlc = dict.fromkeys(["open", "high", "low", "close"], prices)
    return pd.DataFrame({"symbol": "A", "time": stamps, **ohlc, "volume": 1.0})


@pytest.mark.parametrize("options", [{}, {"timezone": NEW_YORK}, {"hours": "XNYS"}])
@pytest.mark.parametrize("window", ["1min", "1h", "1d", "1w"])
def test_bars_from_bars_equal_bars_from_the_same_ticks(window, options):
    batch = batch_of(real_trades(2))
    direct, _ = run(bars(window, flush=True, **options), batch)
    stepwise, _ = run(compose(bars("1min", flush=True, **options), bars(window, flush=True)), batch)
    assert sorted(stepwise) == sorted(direct) != []


def test_signals_from_bars_equal_signals_from_the_same_ticks():
    ticks, query = random_ticks(0), breakouts("20s", 2, 4, flush=True)
    assert sorted(run(compose(bars("5s", flush=True), query), ticks)[0]) == sorted(
        run(query, ticks)[0]
    )


def test_a_longer_bar_closes_as_soon_as_a_bar_reaches_or_passes_its_end():
    with Feed(bars("2min")) as feed:
        made = [
            [bar for burst in feed.push([minute(n, n + 5)]) for bar in burst] for n in (0, 1, 2, 4)
        ]
    assert made == [
        [],
        [Bar("A", 0, 5, 7, 4, 6.5, 2, 2 * MINUTE, 2 * MINUTE)],
        [],
        [Bar("A", 2 * MINUTE, 7, 8, 6, 7.5, 1, 4 * MINUTE, 4 * MINUTE)],
    ]


def test_late_repeated_and_unpriced_bars_are_dropped_and_counted():
    late, seen = rx.Subject(), []
    late.subscribe(seen.append)
    given = [minute(5), minute(5), minute(1), minute(6, 0.5), minute(7)._replace(close=None)]
    made, health = run(bars(flush=True, late=late), given)
    assert ([bar.volume for bar in made], seen) == ([1], given[1:3])
    assert health.drops == {"late": 2, "bad price": 2}


@pytest.mark.parametrize(
    ("query", "bar"),
    [
        (bars("5min"), minute(4, length=2)),
        (bars("1d", hours="09:30-16:00"), minute(540, length=60)),
    ],
)
def test_a_bar_that_would_straddle_two_windows_is_refused(query, bar):
    with pytest.raises(InputError, match="does not fit in one window"):
        run(query, [bar])


def test_a_known_width_that_does_not_divide_the_window_is_refused_when_built():
    with pytest.raises(ParameterError, match="bars of 2min would straddle windows of 5min"):
        rx.empty().pipe(bars("2min"), bars("5min"))


def test_a_files_bar_that_runs_past_the_close_is_cut_there():
    hourly = read_bars(table(pd.date_range("2025-03-03 08:30", periods=9, freq="h")))
    made = collect(hourly.pipe(bars("1h", hours="09:30-16:00")))
    assert [bar.open for bar in made] == [2, 3, 4, 5, 6, 7, 8]
    assert made[-1].end == made[-1].time == parse_time("2025-03-03T16:00")


@pytest.mark.parametrize("read_in", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("merge", [False, True])
def test_a_bar_with_a_date_alone_is_that_days_session(read_in, merge, caplog):
    dates = ["2025-11-26", "2025-11-27", "2025-11-28", "2025-12-01"]
    days = read_bars(table(dates), timezone=read_in, merge=merge)
    sessions = windows(tumbling("1d", hours="XNYS"), time="start", flush=True, close=close)
    for query in (bars("1d", hours="XNYS"), sessions):
        made = collect(days.pipe(query))
        ends = [format_time(bar.end, NEW_YORK)[8:16] for bar in made]
        assert (ends, [bar.close for bar in made]) == (
            ["26T16:00", "28T13:00", "01T16:00"],
            [1, 3, 4],
        )
    assert caplog.messages == ["dropped: 1 outside hours"] * 2
    week, _ = collect(days.pipe(bars("1w", hours="XNYS")))
    assert (week.open, week.close, week.volume, week.time) == (1, 3, 2, made[1].end)


def test_ticks_go_on_in_the_window_that_a_history_of_bars_began():
    events = [minute(0), minute(5, 20), minute(6, 30), tick(430, 50), minute(7, 60), tick(600)]
    made, health = run(bars("5min"), events)
    assert made[1] == Bar("A", 5 * MINUTE, 20, 61, 19, 60.5, 4, 10 * MINUTE, 10 * MINUTE)
    assert (len(made), health.drops) == (3, {})


@pytest.mark.parametrize("options", [{}, {"watermark": "4s"}, {"carry": True}])
def test_cuts_and_restarts_change_no_longer_bar(options):
    short, _ = run(bars("2s"), random_ticks(1))
    assert_cuts_change_nothing(bars("10s", flush=True, **options), short, 1)


def test_the_other_operators_on_trades_take_bars():
    given = [minute(0, 10), minute(1, 0), minute(2, 30), minute(3, 20)]
    joined = Bar("A", 0, 10, 31, 9, 30.5, 2, 3 * MINUTE, 3 * MINUTE)
    assert run(tick_bars(2), given)[0] == run(volume_bars(2), given)[0] == [joined, given[3]]
    assert run(only_trades(), given)[0] == [given[0], *given[2:]]


@pytest.mark.parametrize("price", [None, "mid", "bid", "ask"])
def test_bars_of_quotes_are_those_of_pandas_and_count_them(price):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2026-03-02") + pd.to_timedelta(np.sort(rng.integers(0, 3600, 900)), "s")
    frame = pd.DataFrame({"symbol": rng.choice(["A", "B"], 900), "time": times})
    frame = frame.assign(bid=rng.uniform(9, 10, 900), ask=rng.uniform(10, 11, 900))
    frame["mid"] = (frame.bid + frame.ask) / 2
    groups = frame.groupby(["symbol", frame.time.dt.floor("5min")])[price or "mid"]
    quotes = read_quotes(frame.drop(columns="mid"))
    ours = to_frame(quotes.pipe(bars(price=price, flush=True)), "pandas")
    expected = groups.ohlc().assign(volume=groups.size())
    np.testing.assert_array_equal(ours.sort_values(["symbol", "start"])[list(expected)], expected)


def test_a_quote_that_gives_one_side_keeps_the_other_across_restarts():
    sides = [(9.0, None), (None, 11.0), (10.0, None), (0.0, 11.0), (None, None), (8.0, 9.0)]
    quotes = [Quote("A", time, *both) for time, both in enumerate(sides)]
    (bar,), health = run(bars(flush=True), quotes)
    assert (bar[2:7], health.drops) == ((10, 10.5, 8.5, 8.5, 3), {"bad price": 3})
    assert_cuts_change_nothing(bars(flush=True), quotes, 1)


def test_a_price_of_quotes_is_refused_for_ticks():
    with pytest.raises(ParameterError, match="is for quotes"):
        rx.empty().pipe(bars(), bars(price="bid"))
    with pytest.raises(InputError, match="expected quotes"):
        run(bars(price="bid"), [tick(0)])


@pytest.mark.parametrize("source", [from_iterable, rx.from_iterable])
def test_the_forming_bar_moves_with_each_tick_and_follows_the_bar_before_it(source):
    forming, seen = rx.Subject(), []
    forming.subscribe(
        lambda bar: seen.append((bar.high, bar.close, bar.volume, bar.time // HOUR)),
        on_completed=lambda: seen.append("end"),
    )
    ticks = [
        Tick("A", hour * HOUR, price, 1.0) for hour, price in [(1, 5), (2, 0), (3, 4), (25, 7)]
    ]
    source(ticks).pipe(bars("1d", forming=forming)).subscribe(lambda bar: seen.append(bar.close))
    assert seen == [(5, 5, 1, 1), (5, 4, 2, 3), 4, (7, 7, 1, 25), 7, "end"]


def test_watching_the_forming_bar_changes_no_closed_one():
    ticks, forming, seen = random_ticks(2, disorder=9), rx.Subject(), []
    forming.subscribe(seen.append)
    made, health = run(bars("5s", watermark="3s", forming=forming), ticks)
    assert made == run(bars("5s", watermark="3s"), ticks)[0]
    assert (len(seen), health.counts["bars"]) == (len(ticks) - health.drops["late"], len(made))
    assert {bar[:8] for bar in made} <= {bar[:8] for bar in seen}


@pytest.mark.parametrize("query", [bars("1min"), tick_bars(5)])
def test_the_console_can_look_at_the_open_bar(query):
    with Feed(query) as feed:
        feed.push([tick(0, 5), tick(1, 7)])
        stage = feed.scope.parts[-1]
        assert (stage.forming_bar("A")[2:7], stage.forming_bar("B")) == ((5, 7, 5, 7, 2), None)


@pytest.mark.parametrize("taker", [partial(windows, tumbling("1w")), partial(with_timeframe, "1w")])
def test_an_aggregate_of_a_field_that_the_bars_lack_is_refused(taker, tmp_path):
    (tmp_path / "A.csv").write_text("date,open,high,low,close\n2025-01-06,1,1,1,1\n")
    given = read_bars(tmp_path / "A.csv", width="1d")
    with pytest.raises(InputError, match="no field 'turnover'"):
        given.pipe(taker(total=moving("sum").of("turnover")))
    with pytest.raises(InputError, match=r"^wi.* reads volume, but .* has no volume column"):
        collect(given.pipe(taker(total=moving("sum").of("volume"))))
