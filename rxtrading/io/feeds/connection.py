"""A feed that is connected again whenever it fails or falls silent."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.health import Health
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.io.feeds.event_loop import FeedLoop
from rxtrading.io.feeds.inbox import QUIET_SECONDS, Inbox, wait_for_any

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0
_TIME_TO_SUBSCRIBE = 2.0
_NOT_THE_FEEDS_FAULT = (ParameterError, Stopped)
_MISTAKES = (NameError, TypeError, AttributeError, ImportError)


class Rules(NamedTuple):
    """Times are in seconds."""

    reconnect: bool
    silence: float | None
    give_up: float | None
    max_waiting: int


class Connection:
    """Each attempt has an inbox. It does its work when `tend` is called, as `bursts` does."""

    def __init__(
        self, connect: Callable[[], Any], rules: Rules, loop: FeedLoop, health: Health
    ) -> None:
        self._connect, self._rules, self._loop, self._health = connect, rules, loop, health
        self._inboxes: deque[Inbox] = deque()  # oldest first, since what they hold comes first
        self._current: Inbox | None = None
        self._error: BaseException | None = None
        self._over = self._has_spoken = self._is_down = False
        self._heard_at = self._attempt_at = self._missed_at = time.monotonic()
        self._failing_since: float | None = None
        self._pause = _FIRST_PAUSE
        health.counts["reconnections"] += 0

    def establish(self) -> Iterator[Burst]:
        """Empty bursts until the feed is connected.

        A generator connects when it is first pulled, and only its first item proves that it has.
        Since a market may be quiet, a short while without a failure counts too.
        """
        while self.tend() and not self._has_spoken:
            pulling = self._current is not None and self._current.pulling
            if pulling and time.monotonic() > self._attempt_at + _TIME_TO_SUBSCRIBE:
                break
            self._wait()
            yield []
        for inbox in self._inboxes:
            inbox.set_aside()
        if self._error is not None and not self._has_spoken:
            raise self._error

    def bursts(self, on_attempt: Callable[[], None]) -> Iterator[Burst]:
        """All that the feed gives. `on_attempt` comes before each connection's first burst."""
        while self.tend() or self._inboxes:
            if not self._inboxes:
                self._wait()
                yield []
                continue
            on_attempt()
            inbox = self._inboxes[0]
            while inbox is self._current or inbox.waiting:
                yield from inbox.take()
                self.tend()
            self._inboxes.popleft().leave()
        if self._error is not None:
            raise self._error

    def note_progress(self) -> None:
        """The feed gave something new. One that only repeats itself gets ever longer pauses."""
        self._pause = _FIRST_PAUSE

    def tend(self) -> bool:
        """Notice a failure, or connect if that is due. False once the feed is over."""
        now, inbox = time.monotonic(), self._current
        if inbox is not None:
            self._watch(inbox, now)
        elif not self._over and now >= self._attempt_at:
            room = self._rules.max_waiting - sum(each.waiting for each in self._inboxes)
            if room > 0:
                self._current = Inbox(room, self._loop).fill_from(self._connect)
                self._inboxes.append(self._current)
                self._received, self._attempt_at, self._alive_at = 0, now, now
        return not self._over

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.leave()
            inbox.join(QUIET_SECONDS)

    def _watch(self, inbox: Inbox, now: float) -> None:
        ended, silence = inbox.ended, self._rules.silence  # read first: items come before the end
        if inbox is self._inboxes[0]:
            inbox.limit = self._rules.max_waiting
        if inbox.received > self._received or (ended and inbox.error is None):
            if self._is_down:
                log.warning("the feed is back after %.1f s of silence", now - self._heard_at)
            self._received, self._heard_at, self._alive_at = inbox.received, now, now
            self._has_spoken, self._is_down, self._failing_since = True, False, None
            self._health.heard_at = time.time()
        elif inbox.waiting >= inbox.limit:  # it is we who do not listen
            self._alive_at = now
        if ended:
            self._lose(inbox, inbox.error, now)
        elif silence is not None and now - self._alive_at > silence:
            # Our whole process may have stood still, so the feed's thread gets a turn first.
            if self._missed_at <= self._alive_at:
                self._missed_at = now
            elif now - self._missed_at >= QUIET_SECONDS:
                self._failing_since = None  # a closed market is no reason to give up
                self._lose(inbox, ServiceError(f"the feed was silent for {silence:g} s"), now)

    def _lose(self, inbox: Inbox, error: BaseException | None, now: float) -> None:
        inbox.leave()
        self._current = None
        if error is None or not self._may_pass(error):
            self._over, self._error = True, error
            return
        what = str(error)
        if error is inbox.error:
            what = f"the feed failed ({type(error).__name__}: {error})"
        if self._failing_since is None:
            self._failing_since = now
        elif self._rules.give_up is not None and now - self._failing_since >= self._rules.give_up:
            self._over = True
            self._error = ServiceError(f"{what}: giving up after {now - self._failing_since:.1f} s")
            self._error.__cause__ = error
            return
        self._health.counts["reconnections"] += not self._is_down
        self._is_down = True
        pause = self._pause * random.uniform(0.75, 1)  # so that clients do not return all at once
        self._attempt_at, self._pause = now + pause, min(2 * self._pause, _LONGEST_PAUSE)
        log.warning("%s: reconnecting in %.1f s", what, pause)

    def _may_pass(self, error: BaseException) -> bool:
        if isinstance(error, _NOT_THE_FEEDS_FAULT) or not isinstance(error, Exception):
            return False
        return self._rules.reconnect and (self._has_spoken or not isinstance(error, _MISTAKES))

    def _wait(self) -> None:
        if self._current is not None:
            self._current.wait()
        else:
            wait_for_any(min(self._attempt_at - time.monotonic(), QUIET_SECONDS))
