"""Whether a tick is far ahead does not depend on how the input is cut into batches."""

import random

import pytest

from rxtrading import Health, Tick, TickBatch, bars, from_iterable, monitor
from tests.plain_loop import HOUR, MINUTE
from tests.support import collect


def ticks_with_jumps(rng):
    now, ticks = 1_700_000_000 * 10**9, []
    for number in range(60):
        now += rng.choice([0, MINUTE, MINUTE, MINUTE, HOUR, HOUR + 1, 5 * HOUR])
        wrong = 48 * HOUR if rng.random() < 0.08 else 0
        ticks.append(Tick(rng.choice("AAB"), now + wrong, number + 1.0, 1.0))
    return ticks


def outcome(bursts, watermark):
    health = Health()
    return collect(
        from_iterable(bursts).pipe(bars(watermark=watermark), monitor(health))
    ), health.drops


@pytest.mark.parametrize("batched", [False, True])
def test_ticks_that_are_confirmed_together_keep_their_order_of_arrival(batched):
    ticks = [Tick("B", 48 * HOUR, 1.0), Tick("A", 0, 2.0), Tick("A", 49 * HOUR, 3.0)]
    bursts = [TickBatch.of(*zip(*ticks, strict=True))] if batched else iter(ticks)
    made, drops = outcome(bursts, watermark="1min")
    assert ([bar.close for bar in made], drops) == ([1, 3], {"late": 1})


@pytest.mark.parametrize("watermark", [None, "1min"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 60])
def test_batches_give_the_bars_and_drops_of_single_ticks(size, watermark):
    rng, dropped = random.Random(size), 0
    for _ in range(20):
        ticks = ticks_with_jumps(rng)
        parts = (ticks[at : at + size] for at in range(0, len(ticks), size))
        made, drops = outcome([TickBatch.of(*zip(*part, strict=True)) for part in parts], watermark)
        assert (made, drops) == outcome(iter(ticks), watermark)
        dropped += drops["too far ahead"]
    assert dropped > 20
