import threading
from dataclasses import replace

import pytest
import reactivex
from reactivex.scheduler import NewThreadScheduler

from rxtrading import Answer, Bar, InputError, ParameterError, Tick, TickBatch, paced
from rxtrading.core.columns import Watermark
from rxtrading.core.joining import joined
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import BARS
from rxtrading.core.streams.scope import Scope
from rxtrading.core.symbols import Symbols
from rxtrading.operators.pace import Pacer
from tests.plain_loop import DAY, HOUR, SECOND
from tests.support import collect


class Wall:
    """A clock that moves only while the pacer waits, and does things at given moments."""

    def __init__(self, speed, start=0):
        self.now, self.stopped, self.plans = 0.0, False, {}
        self.pacer = Pacer(speed, start, lambda: self.now)
        self.pacer.scope = Scope()
        self.pacer.scope.run.stopping = self

    def is_set(self):
        return self.stopped

    def wait(self, seconds):
        self.now += seconds
        for moment in [moment for moment in self.plans if moment <= self.now]:
            self.plans.pop(moment)()

    def releases(self, *bursts):
        parts = (part for burst in bursts for part in self.pacer.process(burst))
        return pytest.approx([self.now for part in parts for _ in part], abs=0.11)


def batch(*times):
    return TickBatch.of(["A"] * len(times), list(times), [1.0] * len(times))


@pytest.mark.parametrize("form", [lambda ticks: ticks, list])
def test_events_leave_at_their_times_divided_by_the_speed(form):
    bursts = batch(0, 10 * SECOND, 10 * SECOND), batch(60 * SECOND, 300 * SECOND)
    assert Wall(10).releases(*map(form, bursts)) == [0, 1, 1, 6, 30]


@pytest.mark.parametrize(("promise", "marks"), [(MIN_TIME, [DAY, 2 * DAY]), (-1, [])])
def test_bars_in_order_have_a_watermark_after_each_slice(promise, marks):
    days = [Bar(s, n * DAY, *[1.0] * 5, *[(n + 1) * DAY] * 2) for n in range(3) for s in "AB"]
    pacer = Wall(1).pacer
    pacer.given = pacer.schema = replace(BARS, width=DAY, watermarked=True)
    pacer.advance(Watermark(promise))
    parts = [part for part in pacer.process(joined([days], Symbols())) if type(part) is not tuple]
    assert [part.time for part in parts if not len(part)] == marks
    assert list(map(len, parts)) == ([2, 0, 2, 0, 2] if marks else [2, 2, 2])


def test_events_before_the_start_are_not_held_back():
    ticks = batch(0, 50 * SECOND, 100 * SECOND, 103 * SECOND)
    assert Wall(1, start=60 * SECOND).releases(ticks) == [0, 0, 0, 3]


def test_a_start_that_is_no_time_is_refused():
    with pytest.raises(ParameterError, match="start: 'noon' is not a time"):
        paced(1, start="noon")


def test_a_night_takes_half_a_second():
    assert Wall(1).releases(batch(0, 17 * HOUR, 17 * HOUR + 2 * SECOND)) == [0, 0.5, 2.5]


def test_an_event_that_lags_goes_with_the_one_before_it():
    ticks = batch(0, 60 * SECOND, 5 * SECOND, 120 * SECOND)
    assert Wall(60).releases(ticks) == [0, 1, 1, 2]


def test_a_tick_dated_far_ahead_does_not_end_the_pacing():
    bursts = batch(0, 365 * DAY), batch(SECOND), batch(4 * SECOND)
    assert Wall(1).releases(*bursts) == [0, 0.5, 0.5, 3.5]


def test_an_answer_without_a_time_is_not_held():
    answers = [Answer(time, [], [], []) for time in (None, 0, None, 2 * SECOND)]
    assert Wall(1).releases(*([answer] for answer in answers)) == [0, 0, 0, 2]


def test_market_time_stands_still_during_a_pause():
    wall = Wall(1)
    wall.plans = {
        0.95: lambda: setattr(wall.pacer, "paused", True),
        5.95: lambda: setattr(wall.pacer, "paused", False),
    }
    assert wall.releases(batch(0, 3 * SECOND)) == [0, 8.05]


def test_a_new_speed_applies_in_the_middle_of_a_wait():
    wall = Wall(1)
    wall.plans = {1.95: lambda: setattr(wall.pacer, "speed", 4)}
    assert wall.releases(batch(0, 10 * SECOND)) == [0, 3.95]


def test_stopping_lets_the_rest_of_the_batch_through_even_when_paused():
    wall = Wall(1)
    wall.plans = {
        0.45: lambda: setattr(wall.pacer, "paused", True),
        0.95: lambda: setattr(wall, "stopped", True),
    }
    assert wall.releases(batch(0, 100 * SECOND, 200 * SECOND)) == [0, 1, 1]


def test_pacing_changes_no_event():
    ticks = batch(0, 3 * SECOND, SECOND, 5 * SECOND)
    assert collect(reactivex.of(ticks).pipe(paced(100))) == list(ticks)


def test_a_subscription_can_be_disposed_during_a_long_wait():
    seen, first = [], threading.Event()
    ticks = reactivex.of(batch(0, 600 * SECOND)).pipe(paced(1))
    subscription = ticks.subscribe(
        lambda tick: (seen.append(tick), first.set()), scheduler=NewThreadScheduler()
    )
    assert first.wait(30)
    subscription.dispose()
    assert seen == [Tick("A", 0, 1.0)]


@pytest.mark.parametrize("speed", [0, -1, float("nan"), float("inf"), "fast", None, True])
def test_a_bad_speed_is_refused_when_the_pipeline_is_built(speed):
    with pytest.raises(ParameterError, match="speed must be"):
        paced(speed)


def test_an_event_without_a_time_is_an_error():
    errors = []
    reactivex.of(1.5).pipe(paced(1)).subscribe(on_error=errors.append)
    assert isinstance(errors[0], InputError)
