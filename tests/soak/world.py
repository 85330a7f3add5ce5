"""One soak: the servers, the job, and the faults in their order."""

import asyncio
import logging
import random
from collections import Counter
from functools import partial
from itertools import pairwise

from rxtrading import post
from tests.soak import faults, job, market
from tests.soak.clock import SECOND, clock
from tests.soak.faults import Fault
from tests.soak.market import GRACE, MINUTE
from tests.soak.servers import Feed, History, Receiver, next_time, sleep_until
from tests.soak.supervisor import Supervisor

_CALM_SECONDS = 300


class World:
    def __init__(self, seed, fault_count, *, has_heartbeats, takes_since):
        self.has_heartbeats, self._takes_since = has_heartbeats, takes_since
        self.sessions = market.sessions(4 + fault_count // 20)
        self.trades = market.trades(seed, self.sessions)
        self.happened = Counter()
        self.supervisor, self.receiver = Supervisor(seed), Receiver()
        self.feed = Feed(self.trades)
        self.history = History(self.trades, self.feed)
        self.start = self._moment_to_go_live(self.sessions[0].close - 40 * MINUTE)
        chance = random.Random(seed).random()
        self._opening = [
            Fault(self.start - 3 * MINUTE, faults.kill_in_the_warm_up, 10, chance),
            Fault(self.start - 2 * MINUTE, faults.kill_in_the_warm_up, 10, 1 - chance),
            Fault(self.start, faults.kill_after_the_first_live_tick, 200, chance),
        ]
        self._later = faults.schedule(
            seed, fault_count - len(self._opening), self.start + 4 * MINUTE, self.sessions
        )
        self.planned = Counter(fault.kind for fault in self._opening + self._later)
        clock.set(self._opening[0].time - SECOND)

    @property
    def ticks(self):
        """Those that have been published."""
        return [tick for _, tick in self.trades[: self.feed.published]]

    async def run(self, folder):
        for server in (self.feed, self.history, self.receiver):
            await server.listen()
        urls = self.feed.url, self.history.url, self.receiver.url
        program = partial(job.run, *urls, folder, self._takes_since)
        tasks = [asyncio.create_task(self.feed.publish())]
        if self.has_heartbeats:
            tasks.append(asyncio.create_task(self.feed.send_heartbeats()))
        for fault in self._opening:
            await sleep_until(fault.time)
            await asyncio.gather(self._commit(fault), self.supervisor.run_once(program))
        self.warm_up = self.history.reach
        """How many ticks the last warm-up was given."""
        await asyncio.sleep(self._opening[-1].seconds)
        supervising = asyncio.create_task(self.supervisor.keep_running(program))
        for fault in self._later:
            await sleep_until(fault.time)
            await self._commit(fault)
        await self._calm_down(tasks)
        supervising.cancel()
        self.endings = self.supervisor.endings.copy()
        await self.supervisor.kill(0)

    async def replay(self):
        """Return what a receiver takes from a replay of all ticks, the warm-up's included."""
        await (receiver := Receiver()).listen()
        posted = job.replay(self.ticks).pipe(post(receiver.url))
        assert await self.supervisor.run_once(posted.subscribe) == "ended"
        return [arrival.event for arrival in receiver.taken]

    async def _commit(self, fault):
        logging.info("FAULT: %s, %.0f s", fault.kind, fault.seconds)
        await fault.cause(self, fault)
        self.happened[fault.kind] += 1

    async def _calm_down(self, exchange):
        """Let the job catch up. Then stop the exchange in mid-window, where nothing is due."""
        await asyncio.sleep(_CALM_SECONDS)
        await next_time(self.feed.delivered)
        while not 3 * GRACE < clock.now % MINUTE < MINUTE - GRACE:
            await next_time(self.feed.delivered)
        for task in exchange:
            task.cancel()
        await asyncio.sleep(_CALM_SECONDS)

    def _moment_to_go_live(self, earliest):
        """Return a start after which the feed's first tick is a new one, and closes a window.

        With heartbeats it comes in mid-window: else one of them might close that window first, and
        no rule says whether that is still the warm-up's doing.
        """
        latest = 0
        for before, trade in pairwise(self.trades):
            latest = max(latest, before.tick.time)
            closes = (trade.tick.time - GRACE) // MINUTE > (latest - GRACE) // MINUTE
            fits = trade.published % MINUTE > 4 * GRACE and not closes
            start = trade.published - 3 * SECOND
            if start > max(earliest, before.published) and (
                fits if self.has_heartbeats else closes
            ):
                return start
