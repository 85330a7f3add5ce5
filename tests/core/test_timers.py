import random

import pytest

from rxtrading.core.timers import NOT_DUE, due_times, first_due, set_timer, timers_for


@pytest.mark.parametrize("count", [1, 2, 5, 16])
def test_the_root_is_the_earliest_timer_whichever_are_set(count):
    rng = random.Random(count)
    times = [rng.randrange(50) for _ in range(count)]
    timers = timers_for(count, times)
    for _ in range(200):
        assert (timers[1], first_due(timers)) == (min(times), times.index(min(times)))
        assert due_times(timers)[:count].tolist() == times
        slot = rng.randrange(count)
        times[slot] = rng.choice([NOT_DUE, rng.randrange(50)])
        set_timer(timers, slot, times[slot])
