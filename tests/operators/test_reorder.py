from operator import attrgetter

import pytest
from reactivex import Subject, compose

from rxtrading import ParameterError, TickBatch, bars, checkpoint, from_frame, reorder
from rxtrading.core.streams.feed import Feed
from tests.engine.tiers import forced
from tests.operators.replays import (
    assert_cuts_change_nothing,
    assert_marbles,
    frame_of,
    random_ticks,
    run,
    state_size,
    tick,
)
from tests.support import collect

TICKS = {name: tick(second) for second, name in enumerate("abcdefg")}
TIME = attrgetter("time")


@pytest.mark.parametrize(
    ("query", "given", "expected"),
    [
        (reorder("2s"), "b-a-c-d-|", "----a-b-(c,d,|)"),
        (reorder("2s", flush=False), "b-a-c-d-|", "----a-b-|"),
        (reorder("0s"), "a-c------b-d-|", "--(a,c)----d-|"),
        (reorder("5s", idle="3s"), "c----b-d----|", "---c------d-|"),
    ],
)
def test_a_tick_is_released_once_its_grace_has_passed(query, given, expected):
    assert_marbles(query, given, expected, TICKS, TICKS)


def test_a_tick_more_than_the_grace_behind_goes_to_the_late_stream():
    late, seen = Subject(), []
    late.subscribe(seen.append)
    ordered, health = run(reorder("2s", late=late), [tick(5), tick(3), tick(2.999)])
    assert (ordered, seen, health.drops) == ([tick(3), tick(5)], [tick(2.999)], {"late": 1})


def test_a_symbol_that_lags_is_late_only_when_the_order_is_across_symbols():
    ticks = [tick(60), tick(0, symbol="B")]
    assert sorted(run(reorder("2s"), ticks)[0]) == ticks
    assert run(reorder("2s", across_symbols=True), ticks)[0] == ticks[:1]


def test_only_an_order_across_symbols_is_kept_from_sharding():
    parts = [Feed(reorder("1s", across_symbols=flag)).scope.parts[-1] for flag in (False, True)]
    assert [bool(part.across_symbols) for part in parts] == [False, True]


@pytest.mark.parametrize("seed", range(5))
def test_disorder_within_the_grace_is_a_stable_sort(seed):
    ticks = random_ticks(seed, disorder=8)
    assert run(reorder("8s", across_symbols=True), ticks)[0] == sorted(ticks, key=TIME)
    query = bars("10s", flush=True)
    ours, health = run(compose(reorder("8s"), query), ticks)
    assert sorted(ours) == sorted(run(query, sorted(ticks, key=TIME))[0])
    assert not health.drops


@pytest.mark.parametrize("tier", ["python", "compiled"])
def test_a_long_run_of_batches_is_sorted_and_stays_in_batches(tier):
    ticks = random_ticks(7, 6000, disorder=90)
    with forced(tier), Feed(reorder("90s", across_symbols=True)) as feed:
        parts = (ticks[first : first + 300] for first in range(0, len(ticks), 300))
        bursts = [it for part in parts for it in feed.push(TickBatch.of(*zip(*part, strict=True)))]
        bursts += feed.finish()
    assert {type(burst) for burst in bursts} == {TickBatch}
    assert [each for burst in bursts for each in burst] == sorted(ticks, key=TIME)


@pytest.mark.parametrize("across_symbols", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_cuts_and_restarts_change_no_order(across_symbols, seed):
    query = reorder("4s", across_symbols=across_symbols)
    assert_cuts_change_nothing(query, random_ticks(seed, disorder=8), seed)


def test_state_does_not_grow_with_the_input():
    ticks = [tick(second) for second in range(1000, 4000)]
    assert state_size(reorder("9s"), ticks) < 1.1 * state_size(reorder("9s"), ticks[:300])


def test_at_the_limit_the_oldest_is_released_early(monkeypatch):
    monkeypatch.setattr("rxtrading.operators.reorder.MAX_WINDOW_VALUES", 2)
    ordered, health = run(reorder("1h", flush=False), [*map(tick, [3, 2, 4, 1])])
    assert ordered == [tick(2)]
    assert health.counts["released before their grace ended"] == health.drops["late"] == 1


def test_ticks_a_year_ahead_that_make_others_late_are_named_in_a_warning(caplog):
    run(reorder("1s"), [tick(365 * 86400)] * 2 + [tick(0)])
    assert "'A' at 1971-01-01" in caplog.text


def test_a_grace_that_is_no_duration_is_refused():
    with pytest.raises(ParameterError, match="grace"):
        reorder(5)


@pytest.mark.parametrize(("flush", "seconds"), [(None, [1, 2, 3]), (True, [1, 3])])
def test_under_a_checkpoint_what_is_held_waits_for_the_next_run(flush, seconds, tmp_path):
    ticks, ordered = frame_of(map(tick, [1, 3, 2, 9])), []
    for count in (2, 4):
        query = reorder("5s", flush=flush if count == 2 else None)
        source = from_frame(ticks[:count], epoch_unit="ns")
        ordered += collect(source.pipe(query, checkpoint(tmp_path)))
    assert ordered == [*map(tick, seconds)]
