import json

import pytest
import reactivex as rx
from reactivex.testing import ReactiveTest, TestScheduler

from rxtrading import StateError, StepError, Tick, keyed_scan
from rxtrading.core.streams.feed import Feed
from tests.support import collect

on_next, on_completed = ReactiveTest.on_next, ReactiveTest.on_completed
TICKS = [Tick("A", 1, 1.0), Tick("B", 2, 5.0), Tick("A", 3, 2.0), Tick("B", 4, 1.0)]


def running(total, tick):
    return total + tick.price, total + tick.price


def pairs(waiting, tick):
    waiting.append(tick.price)
    return ([], waiting) if len(waiting) == 2 else (waiting, None)


def test_each_symbol_has_its_own_state():
    scheduler = TestScheduler()
    ticks = scheduler.create_hot_observable(
        *(on_next(200 + tick.time, tick) for tick in TICKS), on_completed(250)
    )
    assert scheduler.start(lambda: ticks.pipe(keyed_scan(running, 0))).messages == [
        *(on_next(201 + at, total) for at, total in enumerate([1, 5, 3, 6])),
        on_completed(250),
    ]


def test_a_mutable_start_is_not_shared_and_a_list_is_emitted_item_by_item():
    assert collect(rx.from_iterable(TICKS).pipe(keyed_scan(pairs, []))) == [1, 2, 5, 1]


def test_finish_gives_each_keys_last_word():
    scan = keyed_scan(lambda n, _: (n + 1, None), 0, key=lambda t: t.price > 1, finish=str)
    assert collect(rx.from_iterable(TICKS[:3]).pipe(scan)) == ["1", "2"]


def test_outputs_before_a_failing_step_are_delivered():
    seen = []
    with pytest.raises(StepError, match=r"'A' at 1970-01-01T00:00:00\.000000003"):
        scan = keyed_scan(lambda _, tick: (0, 3 / (tick.price - 2)))
        rx.from_iterable(TICKS).pipe(scan).subscribe(seen.append)
    assert seen == [-3, 1]


def test_state_goes_on_in_the_same_pipeline_and_in_no_other():
    with Feed(keyed_scan(running, 0)) as feed:
        feed.push(TICKS[:2])
        saved = json.loads(json.dumps(feed.save()))
    assert Feed(keyed_scan(running, 0), saved).push(TICKS[2:]) == [[3, 6]]
    with pytest.raises(StateError, match=r"another pipeline: it has .*running.* has .*pairs"):
        Feed(keyed_scan(pairs, []), saved)
    saved[0]["version"] += 1
    with pytest.raises(StateError, match="a later rxtrading"):
        Feed(keyed_scan(running, 0), saved)
