import numpy as np
import pytest
from reactivex import Subject, compose

from rxtrading import (
    InputError,
    ParameterError,
    StateError,
    Tick,
    bars,
    by_count,
    parse_time,
    sessions,
    sliding,
    tumbling,
    windows,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import close, moving, outputs, volume
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    batch_of,
    frame_of,
    pandas_bars,
    random_ticks,
    real_trades,
    run,
    state_size,
    tick,
)
from tests.plain_loop import HOUR, MINUTE, SECOND

SECONDS = {second: tick(second) for second in range(10)}
SHAPES = [tumbling("10s"), sliding("12s", every="4s"), sessions("5s"), by_count(7, every=3)]


def seconds(row):
    return "".join(str(event.time // SECOND) for event in row.events)


def spans(rows):
    return [(row.start // SECOND, row.end // SECOND, seconds(row)) for row in rows]


@pytest.mark.parametrize(
    ("query", "given", "expected", "results"),
    [
        (windows(tumbling("3s"), flush=False), "0-2-3-7-|", "----a-b-|", ["02", "3"]),
        (windows(tumbling("3s")), "0-3-|", "--a-(b,|)", ["0", "3"]),
        (windows(sliding("4s", every="2s")), "2-4-5-9-|", "--a---(b,c)", ["2", "245", "45"]),
        (windows(sessions("2s"), flush=False), "0-1-3-4-9-|", "----a---b-|", ["01", "34"]),
        (windows(by_count(2)), "0-1-2-3-4-|", "--a---b---(c,|)", ["01", "23", "4"]),
        (windows(by_count(3, every=1), flush=False), "0-1-2-3-|", "----a-b-|", ["012", "123"]),
        (windows(tumbling("3s"), idle="4s"), "0-1-----2-3-----|", "------a-------b-|", ["01", "3"]),
        (windows(sessions("3s"), idle="3s"), "0----2-3----|", "---a------b-|", ["0", "3"]),
        (windows(by_count(2), idle="3s"), "0----1-2-|", "---a---b-|", ["0", "12"]),
    ],
)
def test_a_window_is_emitted_as_soon_as_it_is_over(query, given, expected, results):
    if "|" not in expected:  # a group takes up more characters than time
        given = given.removesuffix("|")
    assert_marbles(
        query, given, expected, SECONDS, dict(zip("abc", results, strict=False)), seconds
    )


def test_a_row_has_the_time_of_the_event_that_closed_it_or_else_its_end():
    rows, _ = run(windows(tumbling("3s"), flush=True), [tick(1), tick(7)])
    assert [row.time for row in rows] == [7 * SECOND, 9 * SECOND]


def test_another_symbol_closes_nothing():
    assert run(windows(tumbling("3s"), flush=False), [tick(0), tick(9, symbol="B")])[0] == []


def test_an_event_for_an_earlier_window_goes_to_the_late_stream():
    late, seen = Subject(), []
    late.subscribe(seen.append, on_completed=lambda: seen.append("end"))
    rows, health = run(
        windows(tumbling("3s"), flush=True, late=late), [*map(tick, [0, 7, 6, 4, 1])]
    )
    assert spans(rows) == [(0, 3, "0"), (6, 9, "76")]
    assert seen == [tick(4), tick(1), "end"]
    assert health.drops == {"late": 2}


def test_a_delayed_event_joins_those_of_its_sliding_windows_that_are_open():
    rows, health = run(windows(sliding("4s", every="2s"), flush=True), [*map(tick, [2, 4, 3, 1])])
    assert spans(rows) == [(0, 4, "2"), (2, 6, "243"), (4, 8, "4")]
    assert health.counts["too late for some of their windows"] == health.drops["late"] == 1


def test_a_delayed_event_within_the_gap_stretches_a_session_backwards():
    rows, health = run(windows(sessions("3s"), flush=True), [*map(tick, [0, 9, 7, 4, 2])])
    assert spans(rows) == [(0, 3, "0"), (7, 12, "97")]
    assert health.drops == {"late": 2}


def test_a_bad_price_opens_and_closes_nothing():
    ticks = [tick(0), tick(5, price=0), tick(6, price="nan"), tick(1)]
    rows, health = run(windows(tumbling("3s"), flush=True), ticks)
    assert (spans(rows), health.drops) == ([(0, 3, "01")], {"bad price": 2})
    rows, _ = run(windows(tumbling("3s"), flush=True, allow_nonpositive=True), ticks)
    assert spans(rows) == [(0, 3, "0"), (3, 6, "5")]


def test_a_tick_a_year_ahead_is_named_in_a_warning_or_dropped_by_max_jump(caplog):
    ticks = [tick(0), tick(365 * 86400), tick(1), tick(2)]
    run(windows(tumbling("3s")), ticks)
    assert caplog.text.count("'A' at 1971-01-01") == 1
    rows, health = run(windows(tumbling("3s"), flush=True, max_jump="1d"), ticks)
    assert (spans(rows), health.drops) == ([(0, 3, "012")], {"too far ahead": 1})


def test_days_follow_the_zones_clock():
    zone = "America/New_York"
    noon = [Tick("A", parse_time("2024-11-03T12:00", zone), 1.0)]
    (day,), _ = run(windows(tumbling("1d", timezone=zone), flush=True), noon)
    two_days, _ = run(windows(sliding("2d", every="1d", timezone=zone), flush=True), noon)
    assert (day.start, day.end - day.start) == (parse_time("2024-11-03T00:00", zone), 25 * HOUR)
    assert [row.end - row.start for row in two_days] == [49 * HOUR, 49 * HOUR]


@pytest.mark.parametrize("seed", range(3))
def test_sliding_windows_hold_just_the_events_between_their_bounds(seed):
    ticks = random_ticks(seed)
    rows, _ = run(windows(sliding("12s", every="4s"), flush=True), ticks)
    expected = {}
    for start in range(0, ticks[-1].time + 1, 4 * SECOND):
        for each in ticks:
            if start <= each.time < start + 12 * SECOND:
                expected.setdefault((each.symbol, start), []).append(each)
    assert len(rows) == len(expected)
    assert {(row.symbol, row.start): list(row.events) for row in rows} == expected


@pytest.mark.slow
def test_sessions_and_their_aggregates_agree_with_pandas_on_real_trades():
    trades = real_trades().head(30_000)
    query = windows(
        sessions("2s"),
        flush=True,
        trades=moving("count"),
        vwap=moving("sum").of(close * volume) / moving("sum").of(volume),
        price=outputs(low=moving("min"), high=moving("max")),
    )
    ours = frame_of(run(query, batch_of(trades))[0]).sort_values(["symbol", "start"])
    session = (trades.groupby("symbol").time.diff() >= 2 * SECOND).groupby(trades.symbol).cumsum()
    groups = trades.assign(paid=trades.price * trades.volume).groupby([trades.symbol, session])
    np.testing.assert_array_equal(ours.end, groups.time.max() + 2 * SECOND)
    np.testing.assert_array_equal(ours.trades, groups.size())
    np.testing.assert_array_equal(ours.price_low, groups.price.min())
    np.testing.assert_array_equal(ours.price_high, groups.price.max())
    np.testing.assert_allclose(ours.vwap, groups.paid.sum() / groups.volume.sum(), rtol=1e-12)


def test_bars_are_placed_by_their_start():
    trades = real_trades()
    hours = windows(tumbling("1h"), time="start", flush=True, top=moving("max").of("high"))
    rows, _ = run(compose(bars("5min", flush=True), hours), batch_of(trades))
    ours = frame_of(rows).sort_values(["symbol", "start"])
    np.testing.assert_array_equal(ours.top, pandas_bars(trades, 60 * MINUTE).high)


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
@pytest.mark.parametrize("named", [{}, {"v": moving("variance"), "o": outputs(c=close)}])
@pytest.mark.parametrize("seed", range(2))
def test_cuts_and_restarts_change_no_window(shape, named, seed):
    query = windows(shape, flush=True, **named)
    assert_cuts_change_nothing(query, random_ticks(seed, disorder=6), seed)


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
def test_state_does_not_grow_with_the_input(shape):
    query = windows(shape, mean=moving("mean"), top=moving("max"))
    ticks = [tick(second) for second in range(4300)]
    assert state_size(query, ticks) < 1.1 * state_size(query, ticks[:430])


def test_a_session_that_never_ends_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr("rxtrading.operators.windows.aggregates.MAX_WINDOW_VALUES", 5)
    with pytest.raises(InputError, match="a window of 'A' has 5 events"):
        run(windows(sessions("2s")), list(SECONDS.values()))


def test_state_of_another_shape_is_refused():
    saved = Feed(windows(tumbling("3s"))).save()
    with pytest.raises(StateError):
        Feed(windows(tumbling("4s")), saved)


@pytest.mark.parametrize(
    "build",
    [
        lambda: windows("5min"),
        lambda: windows(tumbling("1s"), end=close),
        lambda: windows(tumbling("1s"), mean=5),
        lambda: windows(tumbling("1s"), late=print),
        lambda: tumbling("0s"),
        lambda: tumbling("1s", timezone="Mars"),
        lambda: sliding("5s", every="2s"),
        lambda: sliding("1d", every="1s"),
        lambda: sessions(5),
        lambda: by_count(3, every=4),
    ],
)
def test_a_bad_parameter_is_refused_when_the_pipeline_is_built(build):
    with pytest.raises(ParameterError):
        build()
