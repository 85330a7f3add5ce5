"""A feed that is connected again whenever it fails or falls silent."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.health import Health
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.io.feeds.event_loop import FeedLoop
from rxtrading.io.feeds.inbox import QUIET_SECONDS, Inbox, wait_for_any

_FIRST_PAUSE, _MAX_PAUSE = 0.1, 30.0
_TIME_TO_SUBSCRIBE = 2.0
_FATAL_ERRORS = (ParameterError, Stopped)
_PROGRAMMING_ERRORS = (NameError, TypeError, AttributeError, ImportError)


class ReconnectPolicy(NamedTuple):
    """When to reconnect and when to give up. `live` describes each; times are in seconds."""

    reconnect: bool
    silence: float | None
    give_up: float | None
    max_waiting: int


class ReconnectingFeed:
    """A series of attempts to read one feed, each with an inbox of its own.

    It has no thread: failures are noticed, and attempts begun, only when `poll` is called.
    """

    def __init__(
        self, connect: Callable[[], Any], policy: ReconnectPolicy, loop: FeedLoop, health: Health
    ) -> None:
        self._connect, self._policy, self._loop, self._health = connect, policy, loop, health
        self._inboxes: deque[Inbox] = deque()  # oldest first, since what they hold comes first
        self._current: Inbox | None = None
        self._error: BaseException | None = None
        self._over = self._has_sent = self._is_down = False
        self._heard_at = self._attempt_at = self._missed_at = time.monotonic()
        self._failing_since: float | None = None
        self._received, self._alive_at = 0, self._attempt_at
        self._pause = _FIRST_PAUSE
        health.counts["reconnections"] += 0

    def establish(self) -> Iterator[Burst]:
        """Yield empty bursts until the feed is connected.

        A generator connects when it is first pulled, and only its first item proves that it has.
        Since a market may be quiet, a short while without a failure counts too.
        """
        while self.poll() and not self._has_sent:
            pulling = self._current is not None and self._current.pulling
            if pulling and time.monotonic() > self._attempt_at + _TIME_TO_SUBSCRIBE:
                break
            self._wait()
            yield []
        for inbox in self._inboxes:
            inbox.mute()
        if self._error is not None and not self._has_sent:
            raise self._error

    def bursts(self, on_attempt: Callable[[], None]) -> Iterator[Burst]:
        """Yield the feed's bursts, calling `on_attempt` before each connection's first."""
        while self.poll() or self._inboxes:
            if not self._inboxes:
                self._wait()
                yield []
                continue
            on_attempt()
            inbox = self._inboxes[0]
            while inbox is self._current or inbox.waiting:
                is_quiet = True
                for burst in inbox.take():
                    is_quiet = not len(burst) or (
                        not isinstance(burst, Columns) and burst[0] is None
                    )
                    if not is_quiet:
                        yield burst
                if is_quiet:
                    yield []
                self.poll()
            self._inboxes.popleft().stop()
        if self._error is not None:
            raise self._error

    @property
    def inbox(self) -> Inbox | None:
        """The inbox that is being emptied."""
        return self._inboxes[0] if self._inboxes else None

    def reset_backoff(self) -> None:
        """Go back to the shortest pause. A feed that only repeats itself gets ever longer ones."""
        self._pause = _FIRST_PAUSE

    def poll(self) -> bool:
        """Notice a failure, or connect if that is due. Return False once the feed is over."""
        now, inbox = time.monotonic(), self._current
        if inbox is not None:
            self._check_attempt(inbox, now)
        elif not self._over and now >= self._attempt_at:
            room = self._policy.max_waiting - sum(each.waiting for each in self._inboxes)
            if room > 0:
                self._current = Inbox(room, self._loop).fill_from(self._connect)
                self._inboxes.append(self._current)
                self._received, self._attempt_at, self._alive_at = 0, now, now
        return not self._over

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.stop()
            inbox.join(QUIET_SECONDS)

    def _check_attempt(self, inbox: Inbox, now: float) -> None:
        ended, silence = inbox.ended, self._policy.silence  # read first: items come before the end
        if inbox is self._inboxes[0]:
            inbox.limit = self._policy.max_waiting
        if inbox.received > self._received or (ended and inbox.error is None):
            if self._is_down:
                log.warning("the feed is back after %.1f s of silence", now - self._heard_at)
            self._received, self._heard_at, self._alive_at = inbox.received, now, now
            self._has_sent, self._is_down, self._failing_since = True, False, None
            self._health.heard_at, self._health.down_since = time.time(), None
        elif inbox.waiting >= inbox.limit:  # the pipeline is slow, and not the feed
            self._alive_at = now
        if ended:
            self._end_attempt(inbox, inbox.error, now)
        elif silence is not None and now - self._alive_at > silence:
            # Our whole process may have stood still, so the feed's thread gets a turn first.
            if self._missed_at <= self._alive_at:
                self._missed_at = now
            elif now - self._missed_at >= QUIET_SECONDS:
                self._failing_since = None  # a closed market is no reason to give up
                self._end_attempt(
                    inbox, ServiceError(f"the feed was silent for {silence:g} s"), now
                )

    def _end_attempt(self, inbox: Inbox, error: BaseException | None, now: float) -> None:
        inbox.stop()
        self._current = None
        if error is None or not self._is_retryable(error):
            self._over, self._error = True, error
            return
        what = str(error)
        if error is inbox.error:
            what = f"the feed failed ({type(error).__name__}: {error})"
        if self._failing_since is None:
            self._failing_since = now
        elif self._policy.give_up is not None and now - self._failing_since >= self._policy.give_up:
            self._over = True
            self._error = ServiceError(f"{what}: giving up after {now - self._failing_since:.1f} s")
            self._error.__cause__ = error
            return
        self._health.counts["reconnections"] += not self._is_down
        self._is_down = True
        if error is inbox.error:
            self._health.down_since = self._health.down_since or time.time()
        pause = self._pause * random.uniform(0.75, 1)  # so that clients do not return all at once
        self._attempt_at, self._pause = now + pause, min(2 * self._pause, _MAX_PAUSE)
        log.warning("%s: reconnecting in %.1f s", what, pause)

    def _is_retryable(self, error: BaseException) -> bool:
        if isinstance(error, _FATAL_ERRORS) or not isinstance(error, Exception):
            return False
        return self._policy.reconnect and (
            self._has_sent or not isinstance(error, _PROGRAMMING_ERRORS)
        )

    def _wait(self) -> None:
        if self._current is not None:
            self._current.wait()
        else:
            wait_for_any(min(self._attempt_at - time.monotonic(), QUIET_SECONDS))
