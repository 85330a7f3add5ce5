"""What the operators that cut time give for ordinary, imperfect input, with no option set."""

from collections import Counter

import pandas as pd
import pytest
import reactivex as rx
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import Bar, Tick, parse_time
from rxtrading.indicators import moving, volume
from rxtrading.patterns import step
from tests.plain_loop import DAY, HOUR, MINUTE
from tests.support import SAMPLE, collect

NEW_YORK, TOKYO = "America/New_York", "Asia/Tokyo"
OPENING = parse_time("2024-03-04T09:30")


def at(minute, price=10.0, symbol="A", size=1.0):
    return Tick(symbol, OPENING + int(minute * MINUTE), price, size)


def run(source, *operators):
    health = rt.Health()
    source = source if isinstance(source, rx.Observable) else rt.from_iterable(source)
    return collect(source.pipe(*operators, rt.monitor(health))), health


def frame(ticks):
    return rt.from_frame(pd.DataFrame(ticks), epoch_unit="ns")


def test_a_files_last_bars_come_out():
    ticks = pd.read_csv(SAMPLE)
    days = ticks.groupby([ticks.symbol, ticks.time.str[:10]]).price.last()
    made, health = run(rt.read_ticks(SAMPLE), rt.bars("1d"))
    assert [bar.close for bar in sorted(made)] == list(days)
    assert (len(made), health.left_open) == (12, Counter())


@pytest.mark.parametrize(
    "query", [rt.bars, lambda **options: rt.windows(rt.tumbling("5min"), **options)]
)
def test_windows_stay_open_and_are_counted_where_more_may_follow(query, tmp_path):
    ticks = [at(0), at(1, symbol="B"), at(5)]
    for source, *operators in (
        (frame(ticks), query(), rt.checkpoint(tmp_path)),
        (rt.live(lambda: ticks), query()),
        (ticks, query(flush=False)),
    ):
        made, health = run(source, *operators)
        assert (len(made), health.left_open) == (1, {"windows": 2})
    assert len(run(rt.live(lambda: ticks), query(flush=True))[0]) == 3


def test_a_bar_that_is_open_at_the_end_of_a_history_is_not_closed():
    history = rt.from_iterable([at(0), at(120)]).pipe(rt.bars())
    assert [bar.start for bar in run(rt.live(list, history=history))[0]] == [OPENING]


def test_an_error_closes_nothing():
    made, errors = [], []
    failing = rx.concat(rx.of(at(0), at(1)), rx.throw(OSError()))
    failing.pipe(rt.bars()).subscribe(made.append, errors.append)
    assert (made, len(errors)) == ([], 1)


def test_open_and_close_go_by_time_and_equal_times_by_arrival():
    seconds = [(10, 10.0), (50, 13.0), (50, 12.0), (40, 11.0), (5, 9.0), (5, 8.0)]
    ticks = [at(second / 60, price) for second, price in seconds]
    (bar,), _ = run(ticks, rt.bars())
    (by_arrival,), _ = run(ticks, rt.bars(challenge=True, flush=True))
    assert (bar.open, bar.close, by_arrival.open, by_arrival.close) == (9, 12, 10, 8)


def test_a_tick_in_a_break_does_not_hide_the_close_that_arrives_after_it():
    ticks = [at(0), at(30), at(62), at(59, 11.0)]
    (day,), _ = run(ticks, rt.bars("1d", hours="09:30-10:30,13:00-16:00"))
    assert day.close == 11


def test_a_bar_of_ticks_takes_its_open_and_close_by_time_too():
    (bar,), _ = run([at(2, 12.0), at(3, 13.0), at(1, 11.0)], rt.tick_bars(3))
    assert (bar.open, bar.close) == (11, 13)


@pytest.mark.parametrize("query", [rt.bars("1h"), rt.tick_bars(3), rt.literal_emas(flush=True)])
def test_a_sum_of_volumes_skips_none_unless_all_are(query):
    sizes = {"A": [None, None], "B": [None, 2.0], "C": [0.0, 0.0], "D": [-5.0, 3.0]}
    ticks = [at(n, symbol=name, size=size) for name in sizes for n, size in enumerate(sizes[name])]
    made, health = run(ticks, query)
    assert {bar.symbol: bar.volume for bar in made} == {"A": None, "B": 2, "C": 0, "D": 3}
    assert health.drops == {"negative size": 1}


def test_a_longer_bar_keeps_a_day_whose_open_is_missing_and_invents_no_price():
    def week(*days):
        starts = range(OPENING // DAY * DAY, OPENING + 5 * DAY, DAY)
        made = [Bar("A", t, *day, t + DAY, t + DAY) for t, day in zip(starts, days, strict=False)]
        (bar,), health = run(made, rt.bars("1w"))
        assert not health.drops
        return bar[2:7]

    assert week((5, 6, 4, 5, 1), (None, 9, 3, 7, 2), (0, 8, 6, 6, 4)) == (5, 9, 3, 6, 7)
    assert week((None, None, None, 5, None), (None, None, None, 7, None)) == (*[None] * 3, 7, None)


CUTTING = {
    "bars": [rt.bars()],
    "watermark": [rt.bars(watermark="1min")],
    "windows": [rt.windows(rt.tumbling("5min"), volume=moving("sum").of(volume))],
    "reorder": [rt.reorder("1min"), rt.bars()],
}


@pytest.mark.parametrize("source", [rt.from_iterable, rx.from_iterable, frame])
@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize("name", CUTTING)
def test_a_tick_a_year_ahead_is_dropped_and_named(name, place, source, caplog):
    ticks = [at(minute, symbol=symbol) for minute in (0, 2, 4, 6) for symbol in "AB"]
    ticks.insert(place, at(365 * 1440))
    made, health = run(source(ticks), *CUTTING[name])
    assert sorted((row.symbol, row.volume) for row in made) == [
        (s, v) for s in "AB" for v in (1, 3)
    ]
    assert health.drops == {"too far ahead": 1}
    assert "'A' at 2025-03-04T09:30" in caplog.text


def test_a_tick_far_ahead_closes_nothing_until_any_symbol_confirms_it():
    ticks, made = rx.Subject(), []
    ticks.pipe(rt.bars()).subscribe(made.append)
    for tick in (at(0), at(1), at(1440), at(2), at(3, symbol="B")):
        ticks.on_next(tick)
    assert made == []
    ticks.on_next(at(1440 - 60, symbol="B"))
    assert [(bar.symbol, bar.volume, bar.time) for bar in made[:1]] == [("A", 3, at(1440).time)]


def test_a_tick_from_the_future_at_the_end_of_a_checkpointed_run_is_judged_by_the_next(tmp_path):
    ticks = [at(0), at(200 * 365 * 1440), at(1), at(5)]
    runs = [run(frame(ticks[:count]), rt.bars(), rt.checkpoint(tmp_path)) for count in (2, 4)]
    assert [[bar.volume for bar in made] for made, _ in runs] == [[], [2]]
    assert runs[0][1].left_open == {"windows": 1, "ticks far ahead": 1}


def test_after_live_the_wall_clock_confirms_a_tick_unless_it_is_in_the_future():
    made = []

    def connect():
        yield from (at(1440), at(200 * 365 * 1440), at(1441), at(1442), at(1445))

    source = rt.live(connect, history=[at(-1440), at(0)], reconnect=False)
    made, health = run(source, rt.bars(), rt.only_live())
    assert [(bar.start, bar.volume) for bar in made] == [(OPENING, 1), (OPENING + DAY, 3)]
    assert health.drops == {"from history": 1, "too far ahead": 1}


def test_a_tick_far_ahead_ends_no_partial_match():
    rebound = step("dip", lambda t: t.price < 9).then(step("rise", lambda t: t.price > 11))
    ticks = [at(0, 8.0), at(365 * 1440), at(1), at(2, 12.0)]
    assert len(run(ticks, rt.match(rebound.within("5min")))[0]) == 1


def test_the_end_of_the_input_ends_a_greedy_step_but_confirms_no_absence():
    dip = step("dip", lambda tick: tick.price < 9)
    ticks = [at(0, 8.0), at(1, 7.0)]
    run_of_dips = dip.one_or_more(greedy=True).within("1h")
    assert [len(found.events) for found in run(ticks, rt.match(run_of_dips))[0]] == [2, 1]
    quiet = dip.then_no(lambda tick: tick.price > 10, within="30s")
    found, health = run(ticks, rt.match(quiet))
    assert ([each.start for each in found], health.left_open) == ([OPENING], {"partial matches": 1})
    assert len(run(ticks, rt.match(quiet, flush=True))[0]) == 2


@pytest.mark.parametrize("unit", [10**9, 10**6, 10**3])
@pytest.mark.parametrize(
    "source",
    [rt.from_iterable, rx.from_iterable, lambda ticks: rt.live(lambda: ticks, history=[at(0)])],
)
def test_times_in_another_unit_are_an_error(source, unit):
    ticks = [tick._replace(time=tick.time // unit) for tick in (at(1), at(6), at(11))]
    with pytest.raises(rt.InputError, match="since 1970, and times are in nanoseconds"):
        run(source(ticks), rt.bars())


def test_times_that_count_from_zero_are_no_error():
    ticks = [Tick("A", time, 1.0) for time in (0, 1_709_544_601, 1_709_544_600_250)]
    assert len(run(ticks, rt.bars())[0]) == 2


def by_a_closure(source):
    return rx.create(lambda observer, scheduler: source.subscribe(observer, scheduler=scheduler))


class ByAClass(rx.Observable):
    def __init__(self, source):
        super().__init__()
        self.source = source

    def _subscribe_core(self, observer, scheduler=None):
        return self.source.subscribe(observer, scheduler=scheduler)


def evening(zone):
    times = pd.date_range("2024-03-04 17:00", periods=6, freq="h", tz=zone)
    return rt.from_frame(pd.DataFrame({"symbol": zone, "time": times, "price": 1.0, "volume": 1}))


@pytest.mark.parametrize(
    "between", [by_a_closure, ByAClass, rx.compose(ops.map(lambda bar: bar), by_a_closure)]
)
def test_a_users_own_operator_passes_the_zone_on(between):
    (day,), _ = run(evening(NEW_YORK), rt.bars("1h"), between, rt.bars("1d"))
    assert (day.start, day.volume) == (parse_time("2024-03-04", NEW_YORK), 6)


def test_where_two_zones_meet_a_day_needs_one():
    both = rx.concat(evening(TOKYO), evening(NEW_YORK))
    assert len(run(both, rt.bars("1h"))[0]) == 12
    for query in (rt.bars("1d"), rt.windows(rt.tumbling("1d"))):
        with pytest.raises(rt.ParameterError, match=f"{NEW_YORK} and {TOKYO}: give it timezone="):
            both.pipe(query)
    assert [day.volume for day in run(both, rt.bars("1d", timezone=NEW_YORK))[0]] == [6, 6]


@pytest.mark.parametrize("known", [True, False])
def test_windows_place_a_bar_by_its_start(known):
    made = rt.from_iterable([at(minute) for minute in range(30, 150)]).pipe(rt.bars())
    hours = rt.windows(rt.tumbling("1h"), n=moving("count"))
    rows, _ = run(made if known else collect(made), hours)
    assert [(row.start % DAY // HOUR, row.n) for row in rows] == [(10, 12), (11, 12)]


@pytest.mark.parametrize("zone", [None, NEW_YORK])
def test_daily_bars_of_two_zones_make_weeks_by_their_dates(zone):
    def days(of):
        dates = pd.bdate_range("2024-03-04", periods=10, tz=of)
        prices = dict.fromkeys(["open", "high", "low", "close"], range(1, 11))
        return rt.read_bars(pd.DataFrame({"symbol": of, "time": dates, **prices}))

    weeks, _ = run(rx.concat(days(TOKYO), days(NEW_YORK)), rt.bars("1w", timezone=zone))
    assert [(week.open, week.close) for week in sorted(weeks)] == [(1, 5), (6, 10)] * 2
    assert {week.start for week in weeks} == {parse_time(f"2024-03-{d}", zone) for d in ("04", 11)}


@pytest.mark.parametrize("query", [rt.breakouts(), rt.literal_breakouts()])
def test_under_the_challenges_rules_ticks_that_go_back_for_good_are_only_late(query):
    ticks = frame([at(minute) for minute in (600, 605, 610, 0, 1, 2, 3, 615)])
    assert run(ticks, query)[1].drops == {"late": 4}
    with pytest.raises(rt.InputError, match="merge=True"):
        run(ticks, rt.breakouts(challenge=False))


def test_a_daily_bar_that_is_stamped_in_its_zones_morning_keeps_its_date():
    dates = pd.bdate_range("2024-03-04", periods=5, tz=NEW_YORK) + pd.Timedelta("9h")
    days = rt.read_bars(pd.DataFrame({"time": dates, "close": range(1, 6)}), symbol_name="A")
    made, _ = run(days, rt.bars("1d"))
    assert [rt.format_time(day.start, NEW_YORK)[8:10] for day in made] == [
        "04",
        "05",
        "06",
        "07",
        "08",
    ]
