import json
import threading

import pytest
import reactivex as rx
from reactivex.testing import ReactiveTest, TestScheduler

from rxtrading import Bar, Health, ParameterError, Tick, TickBatch, bars, monitor, parse_time
from rxtrading.core.streams.feed import Feed
from tests.plain_loop import DAY, MINUTE, cut, plain_bars, untidy_ticks, with_wrong_times
from tests.support import collect

on_next, on_completed = ReactiveTest.on_next, ReactiveTest.on_completed

OPTIONS = [
    ({}, {}),
    ({"flush": False}, {"flush": False}),
    ({"challenge": True}, {"challenge": True}),
    ({"carry": True}, {"carry": True}),
    ({"allow_nonpositive": True}, {"nonpositive": True}),
    ({"watermark": "0s"}, {"grace": 0}),
    (
        {"watermark": "3min", "carry": True, "flush": True},
        {"grace": 3 * MINUTE, "carry": True, "flush": True},
    ),
]


def at(minute, price=10.0, symbol="A"):
    return Tick(symbol, int(minute * MINUTE), price, 1.0)


def run(ticks, *args, **options):
    health = Health()
    return collect(rx.from_iterable(ticks).pipe(bars(*args, **options), monitor(health))), health


def test_a_window_closes_at_its_own_symbols_next_window():
    scheduler = TestScheduler()
    ticks = scheduler.create_hot_observable(
        on_next(210, at(3, 11.0)),
        on_next(220, at(1, 9.0)),  # earlier, so the open
        on_next(230, at(7, symbol="B")),
        on_next(240, at(5)),
        on_completed(250),
    )
    assert scheduler.start(lambda: ticks.pipe(bars())).messages == [
        on_next(240, Bar("A", 0, 9.0, 11.0, 9.0, 11.0, 2.0, 5 * MINUTE, 5 * MINUTE)),
        on_next(250, Bar("A", 5 * MINUTE, *[10.0] * 4, 1.0, 10 * MINUTE, 10 * MINUTE)),
        on_next(250, Bar("B", 5 * MINUTE, *[10.0] * 4, 1.0, 10 * MINUTE, 10 * MINUTE)),
        on_completed(250),
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("options", "rules"), OPTIONS)
def test_any_cut_into_batches_gives_the_plain_loops_bars(options, rules, seed):
    ticks = untidy_ticks(seed) if seed == 1 else list(with_wrong_times(untidy_ticks(seed), seed))
    expected, expected_late, drops = plain_bars(ticks, 5 * MINUTE, **rules)
    late, late_ticks = rx.Subject(), []
    late.subscribe(late_ticks.append)
    made, health = run(cut(ticks, seed) if seed else ticks, late=late, **options)
    assert made == expected
    assert late_ticks == expected_late != []
    assert health.drops == drops
    assert health.counts["bars"] == len(expected)


@pytest.mark.parametrize(("options", "rules"), OPTIONS)
def test_state_can_be_handed_over_after_every_batch(options, rules):
    ticks, saved, made = list(with_wrong_times(untidy_ticks(9), 9)), None, []
    for batch in cut(ticks, 9):
        with Feed(bars(**options), saved) as feed:
            made += feed.push(batch)
            saved = json.loads(json.dumps(feed.save()))
    with Feed(bars(**options), saved) as feed:
        made += feed.finish()
    assert [bar for burst in made for bar in burst] == plain_bars(ticks, 5 * MINUTE, **rules)[0]


def test_more_bars_than_one_burst_holds_all_come_out():
    ticks = [at(minute, symbol=symbol) for minute in (0, 1439.99) for symbol in "ABC"]
    made, _ = run([TickBatch.of(*zip(*ticks, strict=True))], "1s", carry=True)
    assert made == plain_bars(ticks, 10**9, carry=True)[0]
    assert len(made) == 3 * 86_400


def test_a_tick_in_the_year_2200_is_not_carried_to():
    made, _ = run([at(0), Tick("A", parse_time("2200-01-01"), 1.0)], "1s", carry=True)
    assert len(made) == 2


def test_times_before_1970_fall_in_the_window_that_holds_them():
    assert [bar.start for bar in run([at(-1), at(0)])[0]] == [-5 * MINUTE, 0]


def test_the_day_that_new_york_falls_back_is_one_bar_of_25_hours():
    midnight = parse_time("2024-11-03T00:00-04:00")
    ticks = [Tick("A", midnight + hour * 60 * MINUTE, 1.0, 1.0) for hour in range(26)]
    (day, _), _ = run(ticks, "1d", timezone="America/New_York")
    assert (day.start, day.end, day.volume) == (midnight, midnight + 25 * 60 * MINUTE, 25)


def test_ticks_far_ahead_that_confirm_each_other_are_named_once_a_symbol_and_then_counted(caplog):
    minutes = [0, 365 * 1440, 1, 2]
    _, health = run([at(minute, symbol=symbol) for minute in minutes for symbol in "ABCDEFG"])
    assert len(caplog.messages) == 6
    assert "'A' at 1971-01-01T00:00:00.000" in caplog.messages[0]
    assert caplog.messages[5].startswith("2 more symbols")
    assert health.drops == {"late": 14}


def test_under_a_watermark_the_warning_names_the_symbol_that_jumped(caplog):
    jumped = at(365 * 1440, symbol="B")
    run([at(0), jumped, jumped, at(6), at(7, symbol="C")], watermark="1min")
    assert len(caplog.messages) == 1
    assert "'B' at 1971-01-01T00:00:00.000" in caplog.messages[0]


@pytest.mark.parametrize("options", [{}, {"watermark": "1min"}])
def test_max_jump_drops_a_run_of_stray_ticks_and_keeps_the_rest(options):
    stray = [at(DAY / MINUTE * 365)] * 2
    made, health = run([at(0), *stray, at(1), at(5)], max_jump="7d", **options)
    assert [bar.volume for bar in made] == [2, 1]
    assert health.drops == {"too far ahead": 2}


def test_silence_closes_the_last_window_and_later_ticks_for_it_are_late():
    scheduler = TestScheduler()
    ticks = scheduler.create_hot_observable(
        on_next(210, at(1)), on_next(225, at(2)), on_next(300, at(3)), on_next(310, at(6))
    )
    messages = scheduler.start(lambda: ticks.pipe(bars(watermark="1min", idle="20s"))).messages
    assert [(m.time, m.value.value.volume, m.value.value.time) for m in messages] == [
        (245, 2, 5 * MINUTE),
        (330, 1, 10 * MINUTE),
    ]


def test_silence_closes_the_last_window_on_the_real_clock():
    ticks, closed = rx.Subject(), threading.Event()
    with ticks.pipe(bars(watermark="1min", idle="20ms")).subscribe(lambda _: closed.set()):
        ticks.on_next(at(1))
        assert closed.wait(30)


def test_drops_are_logged_when_nobody_monitors_them(caplog):
    collect(rx.of(at(6), at(1), at(7, 0.0)).pipe(bars()))
    assert caplog.messages == ["dropped: 1 bad price, 1 late"]


@pytest.mark.parametrize(
    "options",
    [
        {"window": 5},
        {"timezone": "Mars/Olympus"},
        {"window": "1ms", "carry": True},
        {"idle": "0s"},
        {"late": print},
    ],
)
def test_a_bad_option_is_refused_when_the_pipeline_is_built(options):
    with pytest.raises(ParameterError):
        bars(**options)
