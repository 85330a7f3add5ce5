"""The reader of `live`: the history, then the feed, with its gaps filled and its heartbeats."""

import asyncio
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from math import inf
from typing import Any

from rxtrading.core.columns import Burst, Heartbeat
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.streams.edge import SchemaUpdate
from rxtrading.core.streams.history import Phase
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.scope import Silence, Stopped, log
from rxtrading.core.streams.source import Reader
from rxtrading.io.feeds.connection import GAP, ReconnectingFeed, ReconnectPolicy
from rxtrading.io.feeds.event_loop import FeedLoop
from rxtrading.io.feeds.history import HistoryReading
from rxtrading.io.feeds.inbox import QUIET_SECONDS, Inbox, wait_for_any
from rxtrading.io.feeds.iterables import FeedFactory
from rxtrading.io.feeds.market_clock import MarketClock
from rxtrading.io.feeds.overlaps import Deduplicator, closing_times

_TIME_TO_REPLAY = 2.0  # a feed that has given no tick for this many seconds has caught up


class LiveReader(Reader):
    signature = "live()"
    version = 2
    is_live = True

    def __init__(
        self,
        connect: FeedFactory,
        history: Any,
        policy: ReconnectPolicy,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._connect, self._history, self._policy, self._loop = connect, history, policy, loop
        self.seen, self._clock = Deduplicator(), MarketClock()
        self._beat_at = self._calm_at = -inf
        self._check_unit = UnitCheck()  # the feed's may differ from the history's
        self._has_gone_live = False
        self._phase = Phase.WARM_UP  # until the next new tick, even for what a timer or flush emits
        self._reached: int | None = None  # the time of the feed's last new tick
        self._unfinished: list[int | None] = []  # the `since` of a history that was read in part

    def read(self) -> Generator[Burst, None, None]:
        run = self.scope.run
        run.history.announce(self._phase)
        with (
            closing(FeedLoop(self._loop)) as loop,
            closing(ReconnectingFeed(self._connect, self._policy, loop, self.scope.health)) as feed,
        ):
            if self._history is not None:
                yield from feed.establish()
                yield from self._read_history(feed, loop, self._phase)
            self._calm_at = time.monotonic() + _TIME_TO_REPLAY
            for burst in feed.bursts(self.seen.expect_repeats):
                if burst is GAP:
                    yield from self._fill_gap(feed, loop)
                elif len(burst):
                    yield self._from_feed(burst, feed)
                else:
                    yield from self._between_ticks(feed.inbox)
        run.history.announce(self._phase)  # a merged source may have spoken since

    def save(self) -> Any:
        return {
            "seen": self.seen.save(),
            "has gone live": self._has_gone_live,
            "warm-up bars": self.scope.run.history.bars_until,
            "clock": self._clock.save(),
            "reached": self._reached,
            "unfinished": self._unfinished,
        }

    def restore(self, state: Any) -> None:
        self.seen.restore(state["seen"])
        self._clock.restore(state["clock"])
        self.scope.run.history.note_bars(state["warm-up bars"])
        self._has_gone_live, self._reached = state["has gone live"], state["reached"]
        self._unfinished = state["unfinished"]
        self._phase = Phase.CATCH_UP if self._has_gone_live else Phase.WARM_UP

    def forget(self, silence: Silence) -> None:
        self.seen.forget(silence.symbols, silence.since)
        for symbol in silence.symbols:
            self.scope.run.history.bars_until.pop(symbol, None)

    def _from_feed(self, burst: Burst, feed: ReconnectingFeed) -> Burst:
        if self._check_unit.left:
            self._check_unit(burst)
        new = self.seen.new_in(burst, is_history=False)
        if repeats := len(burst) - len(new.times):
            self.scope.health.drops["overlap"] += repeats
        if not len(new.times):
            return []
        self._enter(Phase.LIVE)
        feed.note_progress()
        event_at = feed.inbox.event_at if feed.inbox else -inf
        self._clock.note_live(new.times, event_at if event_at > -inf else time.monotonic())
        self._calm_at, self._reached = -inf, min(int(new.times[-1]), time.time_ns())
        return self.seen.record(new)

    def _enter(self, phase: Phase) -> None:
        """Say what the next burst is, before it is recorded as seen."""
        self._phase = phase
        self.scope.run.history.announce(phase)
        if phase == Phase.LIVE and not self._has_gone_live:
            # After a kill, the next run must not take what this tick gives rise to for a warm-up.
            self._has_gone_live = True
            self.scope.save_now()

    def _between_ticks(self, inbox: Inbox | None) -> Iterator[Burst]:
        history, beat = self.scope.run.history, self._heartbeat(inbox)
        history.announce(Phase.LIVE if type(beat) is Heartbeat else self._phase)
        yield beat
        history.announce(self._phase)
        if history.has_delivered and not self._has_gone_live:
            self._enter(Phase.LIVE)

    def _heartbeat(self, inbox: Inbox | None) -> Burst:
        """Return how far market time has come, unless ticks from before then may be on the way."""
        now, clock = time.monotonic(), self._clock
        heard_at = inbox.heartbeat_at if inbox else -inf  # read first: ticks may come meanwhile
        if clock.latest is None or (inbox and inbox.last_event > inbox.passed):
            return []
        if inbox and inbox.passed and heard_at > self._beat_at and heard_at >= inbox.event_at:
            is_in_step = inbox.flowing_since <= clock.set_at <= inbox.event_at
            if is_in_step or now - max(inbox.flowing_since, inbox.event_at) >= _TIME_TO_REPLAY:
                self._beat_at, self._calm_at = heard_at, -inf
                return Heartbeat(clock.at(heard_at), clock.lag)
        return Heartbeat(clock.at(now), clock.lag, is_heard=False) if now >= self._calm_at else []

    def _fill_gap(self, feed: ReconnectingFeed, loop: FeedLoop) -> Iterator[Burst]:
        """Read the history until it answers. The feed's ticks wait, or they would hide the gap."""
        failures, failing_since = 0, time.monotonic()
        while True:
            try:
                yield from self._read_history(feed, loop, Phase.LIVE)
                return
            except (InputError, ParameterError, Stopped):
                raise
            except Exception as error:
                what = f"the history failed ({type(error).__name__}: {error})"
                now = time.monotonic()
                self._policy.check_patience(what, now - failing_since, error)
            pause, failures = self._policy.pause_after(failures), failures + 1
            log.warning("%s: asking again in %.1f s", what, pause)
            while (left := now + pause - time.monotonic()) > 0:
                wait_for_any(min(left, QUIET_SECONDS))
                feed.poll()
                yield []

    def _read_history(
        self, feed: ReconnectingFeed, loop: FeedLoop, phase: Phase
    ) -> Iterator[Burst]:
        """Where it broke off, it is asked for the same again: it may come symbol by symbol."""
        self._unfinished = self._unfinished or [self.seen.since(self._reached)]
        self.seen.expect_repeats()
        feed.note_history()
        reading, schema = HistoryReading(self.scope, loop), None
        with closing(reading):
            for burst in reading.bursts(self._history, *self._unfinished):
                feed.poll()
                if reading.schema is not schema and (schema := reading.schema).timezone:
                    yield SchemaUpdate(schema.becoming())
                yield self._from_history(burst, feed, phase) if len(burst) else burst
        self._unfinished = []
        with self.scope.lock:
            for notify in self.scope.run.history.on_end:
                notify()

    def _from_history(self, burst: Burst, feed: ReconnectingFeed, phase: Phase) -> Burst:
        drops, new = self.scope.health.drops, self.seen.new_in(burst, is_history=True)
        if phase == Phase.WARM_UP:
            self.scope.run.history.note_bars(closing_times(burst))
        if repeats := len(burst) - len(new.times):
            drops["seen before"] += repeats
        if not len(new.times):
            return []
        self._enter(phase)
        if phase == Phase.LIVE:
            feed.note_progress()
        self._clock.note_history(new.times)
        burst = self.seen.record(new)
        if self.seen.volumes_dropped:
            drops["volumes of bars seen in part"] += self.seen.volumes_dropped
            self.seen.volumes_dropped = 0
        return burst
