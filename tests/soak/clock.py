"""Simulated time, for the threads of two processes.

One thread runs at a time, and takes no time. When all wait, the clock jumps to the next deadline.
So nothing depends on the machine's load, and a seed gives the same run each time.
"""

import _thread
import math
import os
import random
import signal
import threading
import time
from multiprocessing import Pipe
from typing import NamedTuple

SECOND = 10**9
POLL = SECOND // 4
LONGEST_POLL = 15 * SECOND


class Waiter(NamedTuple):
    is_ready: object
    deadline: float
    is_poll: bool
    turn: object  # a real lock, which the waiting thread is blocked on


class Clock:
    def __init__(self):
        self.now = self._booted = self._last_traffic = 0
        self.outgoing = []
        """Notes of what was sent over sockets. They go to the other process with the turn."""
        self.on_incoming = self.on_wake = lambda *_: None
        self._waiters, self._random = [], random.Random(0)
        self._peer = self._child = None
        self._peer_due = math.inf

    def set(self, now):
        self.now = self._booted = self._last_traffic = now

    def monotonic_ns(self):
        return self.now - self._booted

    def wait(self, is_ready, seconds=None):
        """Let others run until `is_ready()` or for `seconds`. Return `is_ready()`."""
        length = math.inf if seconds is None else max(math.ceil(seconds * SECOND), 1000)
        turn = self._enrol(is_ready, length)
        self._pass_turn()
        turn.acquire()
        self.on_wake()
        return is_ready()

    def fork(self, main, on_exit):
        """Run `main` in a new process on this clock. `on_exit` gets its exit code."""
        ours, theirs = Pipe()
        if child := os.fork():
            theirs.close()
            self._peer, self._child, self._on_exit, self._peer_due = ours, child, on_exit, self.now
            return
        try:
            ours.close()
            self._peer, self._booted = theirs, self.now
            self.outgoing.clear()
            self._take_turn()
            os._exit(main())
        finally:
            os._exit(70)

    def kill(self):
        os.kill(self._child, signal.SIGKILL)
        self._reap()

    def _enrol(self, is_ready, length):
        turn = _thread.allocate_lock()
        turn.acquire()
        is_poll = length <= POLL and self._peer is not None and self._child is None
        self._waiters.append(Waiter(is_ready, self.now + length, is_poll, turn))
        return turn

    def _pass_turn(self):
        while not (ready := [w for w in self._waiters if w.deadline <= self.now or w.is_ready()]):
            due = min(map(self._due, self._waiters))
            if self._peer is not None and (self.outgoing or self._peer_due < due):
                self._give_turn(due)
            else:
                assert due < math.inf, "all threads wait for ever"
                self.now = due
        self._waiters.remove(chosen := self._random.choice(ready))
        chosen.turn.release()

    def _due(self, waiter):
        """The job polls ten times a second, all night too. In a lull, its polls return late."""
        lull = min(4 * (self.now - self._last_traffic), LONGEST_POLL)
        return max(waiter.deadline, self.now + lull) if waiter.is_poll else waiter.deadline

    def _give_turn(self, due):
        if self.outgoing:
            self._last_traffic = self.now
        self._peer.send((self.now, due, self.outgoing))
        self.outgoing.clear()
        self._take_turn()

    def _take_turn(self):
        try:
            self.now, self._peer_due, incoming = self._peer.recv()
        except EOFError:
            if self._child is None:
                os._exit(70)
            return self._reap()
        if incoming:
            self._last_traffic = self.now
            self.on_incoming(incoming)

    def _reap(self):
        _, status = os.waitpid(self._child, 0)
        self._peer.close()
        self._peer = self._child = None
        self._on_exit(os.waitstatus_to_exitcode(status))


clock = Clock()


class Lock:
    """Conditions, events, queues and futures are all built on this."""

    is_held = False

    def acquire(self, blocking=True, timeout=-1):
        if self.is_held and blocking:
            clock.wait(lambda: not self.is_held, None if timeout < 0 else timeout)
        was_free, self.is_held = not self.is_held, True
        return was_free

    def release(self, *_):
        self.is_held = False

    def locked(self):
        return self.is_held

    __enter__ = acquire
    __exit__ = _at_fork_reinit = release


def install():
    """Put the standard library on the clock. Call this before anything else is imported."""
    real_start, real_join = threading.Thread.start, threading.Thread.join

    def start(thread):
        turn, bootstrap = clock._enrol(lambda: True, 0), thread._bootstrap

        def in_turn():
            turn.acquire()
            bootstrap()
            thread.has_ended = True
            clock._pass_turn()

        thread._bootstrap, thread.has_ended = in_turn, False
        real_start(thread)

    def join(thread, timeout=None):
        if clock.wait(lambda: thread.has_ended, timeout):
            real_join(thread)

    def sleep(seconds):
        clock.wait(lambda: False, seconds)

    time.time_ns, time.time = lambda: clock.now, lambda: clock.now / SECOND
    time.monotonic_ns = time.perf_counter_ns = clock.monotonic_ns
    time.monotonic = time.perf_counter = threading._time = lambda: clock.monotonic_ns() / SECOND
    time.sleep = sleep
    threading.Lock = threading._allocate_lock = Lock
    threading._CRLock = None  # so that an RLock is made of a Lock
    threading.Thread.start, threading.Thread.join = start, join

    from datetime import UTC, datetime

    from reactivex.scheduler import scheduler

    scheduler.default_now = lambda: datetime.fromtimestamp(time.time(), UTC)
