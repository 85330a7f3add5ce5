"""What can go wrong, and when. Each fault returns only once it has happened."""

import asyncio
import random
from typing import NamedTuple

from tests.soak.clock import SECOND, clock
from tests.soak.market import GRACE, MINUTE
from tests.soak.servers import next_time, sleep_until

MEAN_SECONDS_APART = 70


class Fault(NamedTuple):
    time: int
    cause: object
    seconds: float
    """How long the outage, the delay or the downtime lasts."""
    chance: float
    """From 0 to 1, for the fault's own choices."""

    @property
    def kind(self):
        return self.cause.__name__.replace("_", " ")

    def pick(self, *choices):
        return choices[int(self.chance * len(choices))]


async def close_1000(world, fault):
    await world.feed.troubles.cause(1000)


async def close_1001(world, fault):
    await world.feed.troubles.cause(1001)


async def abort(world, fault):
    await world.feed.troubles.cause("abort")


async def stall(world, fault):
    await world.feed.troubles.cause("stall")


async def refused_connections(world, fault):
    world.feed.refuse()
    await asyncio.sleep(fault.seconds)
    await world.feed.listen()


async def long_outage(world, fault):
    await refused_connections(world, fault)


async def history_fails(world, fault):
    await refused_connections(world, fault)
    for trouble in fault.pick(["500"], ["break off"], ["500", "break off", "500"]):
        await world.history.troubles.cause(trouble)


async def history_is_slow(world, fault):
    await refused_connections(world, fault)
    await world.history.troubles.cause(fault.seconds)


async def kill(world, fault):
    await world.supervisor.kill(fault.seconds)


async def kill_in_mid_burst(world, fault):
    """At any function call, from the moment when a window is about to close."""
    await sleep_until(clock.now - clock.now % MINUTE + MINUTE + GRACE)
    await next_time(world.feed.delivered)
    await world.supervisor.kill_after_calls(1 + int(fault.chance * 4000), fault.seconds)


async def kill_in_a_save(world, fault):
    await world.supervisor.kill_in_save(fault.pick(1, 2), fault.seconds)


async def kill_in_a_gap_fill(world, fault):
    await refused_connections(world, fault)
    await kill_in_the_warm_up(world, fault)


async def kill_in_the_warm_up(world, fault):
    await world.history.troubles.cause(20)
    await asyncio.sleep(fault.pick(0.01, 12))  # before the half that came is saved, or after
    await kill(world, fault)


async def kill_with_a_post_in_flight(world, fault):
    await world.receiver.troubles.cause(fault.pick("hang", "take and hang"))
    await asyncio.sleep(9 * fault.chance)
    await kill(world, fault)


async def kill_after_the_first_live_tick(world, fault):
    """The job must be down. What the tick gives rise to is lost on its way to the receiver."""
    await next_time(world.history.answered)
    await next_time(world.feed.delivered)
    world.receiver.troubles.add("hang")
    await asyncio.sleep(0.001)
    await kill(world, fault)


async def kill_twice(world, fault):
    await kill(world, fault)
    await kill_after_the_first_live_tick(world, fault)


async def receiver_answers_500(world, fault):
    for _ in range(fault.pick(1, 2, 4, 10)):  # ten are more than `post` retries
        await world.receiver.troubles.cause("500")


async def receiver_answers_429(world, fault):
    await world.receiver.troubles.cause("429")


async def receiver_times_out(world, fault):
    await world.receiver.troubles.cause(fault.pick("hang", "take and hang"))


async def receiver_takes_and_drops(world, fault):
    await world.receiver.troubles.cause("take and drop")


SECONDS = {
    close_1000: (0, 0),
    close_1001: (0, 0),
    abort: (0, 0),
    stall: (60, 60),
    refused_connections: (2, 120),
    long_outage: (600, 1300),  # on both sides of `give_up`
    history_fails: (2, 60),
    history_is_slow: (8, 90),
    kill: (1, 300),
    kill_twice: (1, 120),
    kill_in_mid_burst: (1, 60),
    kill_in_a_save: (1, 60),
    kill_in_a_gap_fill: (30, 120),
    kill_with_a_post_in_flight: (1, 60),
    receiver_answers_500: (0, 0),
    receiver_answers_429: (0, 0),
    receiver_times_out: (0, 0),
    receiver_takes_and_drops: (0, 0),
}


def schedule(seed, count, start, sessions):
    """Return `count` faults from `start` on. Each kind comes once before any comes again."""
    rng, faults, causes, time = random.Random(f"{seed} faults"), [], [], start
    days = iter(sessions)
    today = next(days)
    while len(faults) < count:
        causes = causes or rng.sample(list(SECONDS), len(SECONDS))
        time += int(rng.expovariate(1 / MEAN_SECONDS_APART) * SECOND)
        seconds = rng.uniform(*SECONDS[causes[-1]])
        if time < today.close - 5 * MINUTE:
            faults.append(Fault(time, causes.pop(), seconds, rng.random()))
            time += int(seconds * SECOND)
        else:
            close, today = today.close, next(days)
            for edge in (close, rng.randrange(close, today.open), today.open):
                cause, before = rng.choice([kill, refused_connections]), rng.randint(-20, 60)
                faults.append(Fault(edge - before * SECOND, cause, 90, rng.random()))
            time = today.open + 2 * MINUTE
    return faults[:count]
