"""Starts the job in a process of its own, kills it on request, and starts it again."""

import asyncio
import logging
import os
import random
import resource
import signal
import sys
from collections import Counter
from multiprocessing import RawValue

import httpx

from rxtrading.core.errors import ServiceError
from tests.soak import sockets
from tests.soak.clock import clock

ENDINGS = {-signal.SIGKILL: "killed", 0: "ended", 1: "crashed", 2: "gave up"}
_CPU_SECONDS = 900  # ends a job that spins, which would stop the clock for ever


class Supervisor:
    def __init__(self, seed):
        self.endings = Counter()
        self.downtime = 1
        self.is_up, self.is_down = asyncio.Event(), asyncio.Event()
        self._random = random.Random(seed)
        self._saves_left, self._calls_left = RawValue("i"), RawValue("i")

    async def run_once(self, job):
        """Return how the job ended. It is forked, which spares each start the imports."""
        loop, seed = asyncio.get_running_loop(), self._random.random()

        def on_exit(code):
            self.ending = ENDINGS.get(code, "crashed")
            self.endings[self.ending] += 1
            self.is_up.clear()
            loop.call_soon_threadsafe(self.is_down.set)

        self.is_down.clear()
        clock.fork(lambda: self._live(job, seed), on_exit)
        self.is_up.set()
        await self.is_down.wait()
        return self.ending

    async def keep_running(self, job):
        while True:
            await self.run_once(job)
            downtime, self.downtime = self.downtime, 5
            await asyncio.sleep(downtime)

    async def kill(self, downtime):
        await self.is_up.wait()
        self.downtime = downtime
        clock.kill()
        await self.is_down.wait()

    async def kill_in_save(self, syncs, downtime):
        """A save syncs twice: before its file replaces the old one, and after."""
        await self._burn(self._saves_left, syncs, downtime)

    async def kill_after_calls(self, calls, downtime):
        await self._burn(self._calls_left, calls, downtime)

    async def _burn(self, fuse, length, downtime):
        fuse.value = length
        while fuse.value:
            await self.is_up.wait()
            self.downtime = downtime
            await self.is_down.wait()

    def _live(self, job, seed):
        def count_down(fuse):
            if fuse.value:
                fuse.value -= 1
                if not fuse.value:
                    os.kill(os.getpid(), signal.SIGKILL)

        def count_calls():
            if self._calls_left.value:
                sys.setprofile(lambda *_: count_down(self._calls_left))

        sockets.drop_inherited()
        asyncio._set_running_loop(None)
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
        random.seed(seed)
        clock.on_wake = count_calls
        os.fsync = lambda _: count_down(self._saves_left)  # a kill loses nothing that is unsynced
        try:
            job()
        except (ServiceError, httpx.HTTPError) as error:
            logging.error("the job gave up: %r", error)
            return 2
        except BaseException:
            logging.exception("the job crashed")
            return 1
        return 0
