"""Conditions that are expressions, with `taken` for what earlier steps took."""

import logging
import math
from typing import NamedTuple

import pandas as pd
import pytest

import rxtrading as rt
from rxtrading import InputError, ParameterError, StepError, Tick, match
from rxtrading.core.columns import Columns
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import across, close, combine, crosses, field, rsi, sma, taken, volume
from rxtrading.patterns import matcher, step
from tests.engine.tiers import forced
from tests.operators.replays import assert_cuts_change_nothing, random_ticks, run, state_size, tick
from tests.support import SAMPLE, collect

NOW = rt.parse_time("2026-03-02T14:30")
A = taken("a")


@pytest.fixture(params=["python", "compiled"])
def tier(request):
    with forced(request.param):
        yield request.param


def prices(pattern, *values, **options):
    found, _ = run(match(pattern, **options), [tick(at, each) for at, each in enumerate(values)])
    return [[event.price for event in each.events] for each in found]


def test_an_indicator_sees_every_event_of_its_key_and_needs_no_test_for_none(tier):
    talib = pytest.importorskip("talib")
    bars = rt.read_ticks(SAMPLE).pipe(rt.bars("5min"))
    frame = pd.DataFrame(collect(bars))
    frame["rsi"] = frame.groupby("symbol").close.transform(lambda it: talib.RSI(it, 14))
    after_a_fall = frame.groupby("symbol").close.diff().groupby(frame.symbol).shift() < 0
    expected = frame[after_a_fall & (frame.rsi > 60)]
    pattern = step("fall", close < close.lag()).then(step("hot", rsi(14) > 60), contiguity="strict")
    found = [each["hot"][:2] for each in collect(bars.pipe(match(pattern)))]
    assert found == list(zip(expected.symbol, expected.start, strict=True)) != []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (A.close, 4),
        (A["close"], 4),
        (A.first(close), 3),
        (A.last("close"), 4),
        (A.min(close), 3),
        (A.max(close), 8),
        (A.sum(close), 15),
        (A.mean(close), 5),
        (A.count(), 3),
        (A.last(sma(2)), 6),
        (A.first(close * 2 + 1), 7),
        (A.min(sma(2)).fill(9), 9),  # the first event had none
    ],
    ids=repr,
)
def test_a_condition_reads_what_a_step_took(value, expected, tier):
    three = step("a", close < 9).times(3, contiguity="strict")
    pattern = three.then(step("b", close == value + 100))
    assert prices(pattern, 3, 8, 4, *range(101, 120)) == [[3, 8, 4, expected + 100]]


def test_a_step_that_took_nothing_has_no_value_and_a_count_of_zero(tier):
    maybe = step("start", close == 1).then(step("a", close == 2).optional())
    assert prices(maybe.then(step("b", ~(close < A.close))), 1, 3) == []
    assert prices(maybe.then(step("b", A.count() == 0)), 1, 3) == [[1, 3]]


def test_times_keep_every_nanosecond(tier):
    ticks = [Tick("A", NOW + nanos, 1.0) for nanos in (1, 2, 4, 5)]
    found, _ = run(match(step("a").then(step("b", field("time") - A.time == 3))), ticks)
    assert [(each.start - NOW, each.end - NOW) for each in found] == [(1, 4), (2, 5)]


class Fill(NamedTuple):
    account: int
    time: int
    side: str
    size: float | None


FILLS = [
    Fill(1, 0, "buy", 5),
    Fill(2, 1, "sell", 7.5),
    Fill(1, 2, "buy", None),
    Fill(1, 3, "sell", 6),
]


@pytest.mark.parametrize(
    ("condition", "times"),
    [
        (field("side") != A.side, [(0, 3), (2, 3)]),
        ((A.side == "buy") & (field("side") == "sell"), [(0, 3), (2, 3)]),
        (field("size") > A.size, [(0, 3)]),
        (A.last(field("size").missing()), [(2, 3)]),
        (field("size") > field("size").lag(), [(0, 3), (2, 3)]),
    ],
    ids=repr,
)
def test_any_field_can_be_read_under_any_key(condition, times, tier):
    query = match(step("a").then(step("b", condition)), key="account")
    for cut in range(len(FILLS)):  # so that a field changes its type between bursts
        with Feed(query) as feed:
            bursts = feed.push(FILLS[:cut]) + feed.push(FILLS[cut:])
        assert [(each.start, each.end) for burst in bursts for each in burst] == times


def test_functions_and_expressions_mix(tier):
    rise = step("b", lambda event, so_far: event.price > so_far["a"].price)
    pattern = step("a", close < 2).then(rise).then(step("c", close > taken("b").close))
    assert prices(pattern, 5, 1, 1, 3, 2, 4, skip="past_last") == [[1, 3, 4]]


def test_a_tick_that_is_no_trade_is_dropped_and_counted_as_by_only_where():
    pattern = step("a").then(step("crash", close < A.close * 0.5))
    found, health = run(match(pattern), [tick(0, 10), tick(1, 0), tick(2, 9)])
    assert (found, health.drops) == ([], {"bad price": 1})


def test_a_condition_may_compare_all_symbols_of_a_window():
    bars = rt.read_ticks(SAMPLE).pipe(rt.bars("5min", watermark="1min"))
    frame = pd.DataFrame(collect(bars))
    busiest = frame[frame.groupby("start").volume.rank(method="min", ascending=False) == 1]
    found = collect(bars.pipe(match(step("top", across.rank(volume) == 1))))
    assert {each["top"][:2] for each in found} == set(
        zip(busiest.symbol, busiest.start, strict=True)
    )
    with pytest.raises(ParameterError, match="when a window is complete"):
        rt.read_ticks(SAMPLE).pipe(rt.bars(), match(step("top", across.rank(volume) == 1)))


def test_cuts_and_restarts_keep_indicators_and_what_was_taken(tier):
    pattern = step("a", rsi(3) > 60).then(step("b", rsi(3) < A.last(rsi(3)) - 20), within="20s")
    assert_cuts_change_nothing(match(pattern), random_ticks(4), 4)


def test_state_does_not_grow_with_the_input(tier):
    query = match(step("a").then(step("b", close < A.close), within="5s"))
    ticks = [tick(second) for second in range(10_000, 13_000)]
    assert state_size(query, ticks) <= state_size(query, ticks[:100])


def test_keys_that_come_and_go_are_forgotten(tier):
    query = match(
        step("a").then(step("b", field("size") > A.size)), key="account", skip="past_last"
    )
    with Feed(query) as feed:
        for first in range(0, 15_000, 500):
            fills = [Fill(first + at // 2, 0, "buy", at % 2) for at in range(500)]
            assert len(feed.push(fills)[0]) == 250
        assert len(next(part for part in feed.scope.parts if hasattr(part, "keys")).keys) < 5000


def test_only_the_events_of_matches_become_objects(monkeypatch):
    made, make = [], Columns.__iter__
    monkeypatch.setattr(Columns, "__iter__", lambda self: made.append(len(self)) or make(self))
    batch = rt.TickBatch.of(["A"] * 5000, NOW + pd.RangeIndex(5000), [5.0] * 4999 + [1.0])
    pattern = step("a").then(step("b", close < A.close), contiguity="strict")
    with forced("compiled"), Feed(match(pattern)) as feed:
        assert len(feed.push(batch)[0]) == 1
    assert sum(made) < 10


def test_a_function_in_a_condition_that_raises_is_named_after_the_earlier_matches(tier):
    pattern = step("a").then(step("b", combine(math.log, close - A.close) >= 0))
    found, errors = [], []
    ticks = rt.from_iterable([tick(0, 1), tick(1, 3), tick(2, 2)])
    ticks.pipe(match(pattern)).subscribe(found.append, errors.append)
    assert [each.end for each in found] == [10**9]
    assert isinstance(errors[0], StepError)
    assert "log failed on 'A' at 1970-01-01T00:00:02" in str(errors[0])


def test_a_condition_that_stays_in_python_is_announced(monkeypatch, caplog):
    monkeypatch.setattr(matcher, "_SLOW_TESTS", 2)
    with forced("compiled"), caplog.at_level(logging.WARNING):
        run(match(step("a").then(step("b", field("size") > A.size)), key=None), FILLS)
        assert not caplog.text
        run(match(step("a").then(step("b", field("side") != A.side)), key=None), FILLS)
    assert "the condition of step 'b' is tested in Python" in caplog.text


@pytest.mark.parametrize(
    "where",
    [
        volume > 5,
        A.volume > 5,
        lambda event: event.volume and event.volume > 5,
        lambda event: event["volume"],
        lambda _, so_far: so_far.previous.volume,
        lambda _, so_far: so_far["a"].volume,
        lambda _, so_far: any(each.volume for each in so_far.events),
    ],
)
def test_a_volume_that_the_file_lacks_is_an_error_that_lists_its_columns(where, tmp_path):
    (path := tmp_path / "ticks.csv").write_text(SAMPLE.read_text().replace("volume", "Stueck", 1))
    with pytest.raises(InputError, match=r"reads volume, but .*unused 'Stueck'"):
        rows = rt.read_ticks(path).pipe(rt.with_indicators(mean=sma(2)))
        collect(rows.pipe(match(step("a").then(step("large", where)))))
    with pytest.raises(InputError, match="a condition reads volume"):
        collect(rt.read_ticks(path).pipe(match(step("large", lambda tick: tick.volume))))
    first, *_ = collect(rt.read_ticks(path).pipe(match(step("any", lambda tick: tick.price))))
    assert (type(first["any"]), first["any"].volume) == (Tick, None)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: match(step("b", close > A.close)), "no earlier step 'a'"),
        (lambda: match(step("a", close > A.close)), "no earlier step 'a'"),
        (lambda: match(step("a") | step("b", close > A.close)), "no earlier step 'a'"),
        (lambda: match(step("a").then(step("b", sma(2).of(A.close) > 1))), "put it inside"),
        (lambda: A.max(A.close), "no taken in it"),
        (lambda: taken(step("a")), "needs a step's name"),
        (lambda: step("a", crosses(close, 5)), "crosses is no condition"),
        (lambda: match(step("a", across.rank(close) > 1), key=None), "needs key='symbol'"),
        (lambda: rt.read_ticks(SAMPLE).pipe(rt.only_where(close > A.close)), "only to a pattern"),
        (lambda: A.close.compute([1.0]), "only to a pattern"),
    ],
)
def test_a_wrong_condition_is_refused_when_it_is_built(build, message):
    with pytest.raises(ParameterError, match=message):
        build()


def test_a_field_that_the_events_lack_is_refused_when_the_pipeline_is_built():
    with pytest.raises(InputError, match="'clsoe'"):
        rt.read_ticks(SAMPLE).pipe(match(step("a").then(step("b", close > A.clsoe))))
