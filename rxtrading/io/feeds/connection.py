"""A feed that is connected again whenever it fails, falls silent or ends."""

import logging
import random
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from math import inf
from typing import Any, NamedTuple

from rxtrading.core.columns import Burst, part_of
from rxtrading.core.errors import ParameterError, ServiceError
from rxtrading.core.health import Health
from rxtrading.core.streams.scope import Stopped, log
from rxtrading.io.feeds.event_loop import FeedLoop
from rxtrading.io.feeds.inbox import QUIET_SECONDS, Inbox, bursts_in, has_no_events, wait_for_any
from rxtrading.io.feeds.iterables import SpentFeed
from rxtrading.io.feeds.overlaps import times_of

_SETTLING = QUIET_SECONDS / 2  # for generators that share a queue, which may wake in any order

GAP: Burst = []
"""The feed yields this very list where ticks may be missing, for a history to give them."""

_FIRST_PAUSE, _MAX_PAUSE = 0.1, 30.0
_TIME_TO_SUBSCRIBE = 2.0
_BRIEF, _SETTLED = 1.0, 15.0  # the seconds that a connection has lasted
_FATAL_ERRORS = (ParameterError, Stopped)
_PROGRAMMING_ERRORS = (NameError, TypeError, AttributeError, ImportError)


class ReconnectPolicy(NamedTuple):
    """When to reconnect and when to give up. `live` describes each; times are in seconds."""

    reconnect: bool
    silence: float | None
    give_up: float | None
    max_waiting: int
    fills_gaps: bool

    def pause_after(self, failures: int) -> float:
        """Return the seconds until the next try. They vary, so that clients do not come at once."""
        return min(_FIRST_PAUSE * 2.0 ** min(failures, 32), _MAX_PAUSE) * random.uniform(0.75, 1)

    def check_patience(self, what: str, seconds: float, cause: BaseException | None) -> None:
        if self.give_up is not None and seconds >= self.give_up and seconds:
            raise ServiceError(f"{what}: giving up after {seconds:.1f} s") from cause


@dataclass(eq=False)
class _Attempt:
    """One call of `connect`."""

    inbox: Inbox
    began: float
    has_gap: bool
    """Whether the history has yet to be read since its first item, which alone proves a link."""
    was_filled_early: bool = False
    ended: float = inf
    error: BaseException | None = None
    was_silent: bool = False
    problem: str = "the feed ended"

    @property
    def was_brief(self) -> bool:
        return self.error is None and self.ended - self.began < _BRIEF

    @property
    def may_be_the_end(self) -> bool:
        """Whether it was brief but for the time that its ticks took, as a file's replay is."""
        playing = max(self.inbox.event_at - self.inbox.first_event_at, 0)
        return self.error is None and self.ended - self.began - playing < _BRIEF

    @property
    def was_settled(self) -> bool:
        """Whether it worked for a while. In a closed market, that is all that a feed can do."""
        has_worked = self.error is None or self.inbox.received > 0
        return self.was_silent or (has_worked and self.ended - self.began >= _SETTLED)

    @property
    def seems_connected(self) -> bool:
        """A market may be quiet, so a short while without a failure counts."""
        has_waited = self.inbox.pulling and time.monotonic() > self.began + _TIME_TO_SUBSCRIBE
        return has_waited and self.ended == inf


class ReconnectingFeed:
    """A series of attempts to read one feed, each with an inbox of its own.

    It has no thread: failures are noticed, and attempts begun, only when `poll` is called.
    """

    def __init__(
        self, connect: Callable[[], Any], policy: ReconnectPolicy, loop: FeedLoop, health: Health
    ) -> None:
        self._connect, self._policy, self._loop, self._health = connect, policy, loop, health
        self._attempts: deque[_Attempt] = deque()  # oldest first, since what they hold comes first
        self._current: _Attempt | None = None
        self._abandoned: list[Inbox] = []  # of plain generators, which cannot be interrupted
        self._error: BaseException | None = None
        self._is_over = self._has_sent = self._has_ended_once = False
        self._has_progressed = self._is_lost = self._is_counted = False
        self._heard_at = self._due = self._missed_at = self._alive_at = time.monotonic()
        self._failing_since: float | None = None
        self._received = self._failures = self._idle_ends = 0
        health.counts["reconnections"] += 0

    def establish(self) -> Iterator[Burst]:
        """Yield empty bursts until the feed is connected."""
        while self.poll() and not (self._has_sent or self._has_ended_once):
            if self._current is not None and self._current.seems_connected:
                break
            while self._attempts and self._attempts[0] is not self._current:
                self._end_attempt(self._attempts.popleft())
            self._wait()
            yield []
        if self._error is not None and not self._has_sent:
            raise self._error

    def bursts(self, on_connection: Callable[[], None]) -> Iterator[Burst]:
        """Yield the feed's bursts. `on_connection` is called wherever repeats may follow."""
        while self.poll() or self._attempts:
            if self._attempts:
                yield from self._bursts_of(self._attempts[0], on_connection)
                self._end_attempt(self._attempts.popleft())
            else:
                self._wait()
                yield []
        if self._error is not None:
            raise self._error

    @property
    def inbox(self) -> Inbox | None:
        """The inbox that is being emptied."""
        return self._attempts[0].inbox if self._attempts else None

    def note_history(self) -> None:
        """Record that a history is about to be read, which reaches up to now."""
        for each in self._attempts:
            each.inbox.mute()
            each.has_gap &= each is self._current and not each.inbox.received
            each.was_filled_early = each.seems_connected

    def note_progress(self) -> None:
        """Record that a new tick has come."""
        if self._failures or self._is_lost or not self._has_progressed:
            self._has_progressed, self._failures, self._failing_since = True, 0, None
            self._due = min(self._due, time.monotonic() + _FIRST_PAUSE)
            self._report_return()

    def poll(self) -> bool:
        """Notice a failure, or connect if that is due. Return False once the feed is over."""
        now = time.monotonic()
        if self._current is not None:
            self._check(self._current, now)
        if self._current is None and not self._is_over and now >= self._due:
            room = self._policy.max_waiting - sum(each.inbox.waiting for each in self._attempts)
            # Whether these were the feed's end shows only when their items have passed.
            ends = self._idle_ends + sum(each.may_be_the_end for each in self._attempts)
            if room > 0 and not (ends >= 2 and self._attempts):
                inbox = Inbox(room, self._loop).fill_from(self._connect)
                self._current = _Attempt(inbox, now, self._policy.fills_gaps)
                self._attempts.append(self._current)
                self._received, self._alive_at = 0, now
        return not self._is_over

    def close(self) -> None:
        for each in self._attempts:
            each.inbox.stop()
            each.inbox.join(QUIET_SECONDS)

    def _bursts_of(self, attempt: _Attempt, on_connection: Callable[[], None]) -> Iterator[Burst]:
        inbox = attempt.inbox
        while attempt.has_gap:
            has_spoken = inbox.received or any(each.last_item for each in self._abandoned)
            if has_spoken or (attempt.seems_connected and not attempt.was_filled_early):
                yield GAP
                attempt.has_gap &= not has_spoken
            elif attempt is self._current:
                inbox.wait()
                yield []
                self.poll()
            else:
                yield from [GAP] if attempt.error is None else ()
                return
        on_connection()
        while attempt is self._current or inbox.waiting:
            is_quiet = True
            for burst in inbox.take(_SETTLING if self._abandoned else 0.0):
                is_quiet = has_no_events(burst)
                if self._abandoned and (last := self._last_items(inbox, is_final=not is_quiet)):
                    yield from _merged(last, () if is_quiet else burst, on_connection)
                elif not is_quiet:
                    yield burst
                if is_quiet and len(burst):
                    self._report_return()
            if is_quiet:
                yield []
            self.poll()

    def _last_items(self, inbox: Inbox, *, is_final: bool) -> list[Burst]:
        """Return what abandoned generators gave before they stopped, in time order.

        Those that share a queue with the new one take some of its first ticks. Those with sockets
        of their own give repeats.
        """
        if not (is_final or any(each.ended for each in self._abandoned)):
            return []
        time.sleep(_SETTLING)
        if not is_final and inbox.last_event > inbox.passed:  # the new one's may be earlier
            return []
        ended = [each for each in self._abandoned if each.ended]
        self._abandoned = [it for it in self._abandoned if not (is_final or it in ended)]
        bursts = (burst for each in ended for burst in bursts_in(each.last_item) if len(burst))
        return sorted(bursts, key=lambda burst: times_of(burst)[0])

    def _check(self, attempt: _Attempt, now: float) -> None:
        inbox, silence = attempt.inbox, self._policy.silence
        ended = inbox.ended  # read first: items come before the end
        if attempt is self._attempts[0]:
            inbox.limit = self._policy.max_waiting
        if inbox.received > self._received:
            self._received, self._alive_at, self._has_sent = inbox.received, now, True
            self._health.heard_at, self._health.down_since = time.time(), None
        elif inbox.waiting >= inbox.limit:  # the pipeline is slow, and not the feed
            self._alive_at = now
        elif now - attempt.began >= _SETTLED:
            self._health.down_since = None
        if ended:
            is_spent = self._has_ended_once and isinstance(inbox.error, SpentFeed)
            if (error := inbox.error) is not None and not is_spent:
                attempt.error = error
                attempt.problem = f"the feed failed ({type(error).__name__}: {error})"
            self._end(attempt, inbox.ended_at)
        elif silence is not None and now - self._alive_at > silence:
            # Our whole process may have stood still, so the feed's thread gets a turn first.
            if self._missed_at <= self._alive_at:
                self._missed_at = now
            elif now - self._missed_at >= QUIET_SECONDS:
                attempt.problem, attempt.was_silent = f"the feed was silent for {silence:g} s", True
                attempt.error = ServiceError(attempt.problem)
                self._abandoned = [it for it in self._abandoned if it.last_item or not it.ended]
                self._abandoned += [inbox] * inbox.is_blocking
                self._end(attempt, now)

    def _end(self, attempt: _Attempt, when: float) -> None:
        attempt.inbox.stop()
        attempt.ended, self._current = when, None
        self._has_ended_once |= attempt.error is None
        if not self._policy.reconnect or not self._is_retryable(attempt.error):
            self._is_over, self._error = True, attempt.error
            return
        if attempt.was_settled:
            self._failures, self._due = 0, when
        elif attempt.was_brief:  # a server gets a moment, and a list in memory need not wait
            self._due = when + min(_BRIEF / 2, 5 * (when - attempt.began))
        else:
            # The time that a slow attempt took counts towards the pause.
            self._due = min(when, attempt.began + _BRIEF) + self._policy.pause_after(self._failures)
            self._failures += 1
        if not attempt.was_silent:
            self._health.down_since = self._health.down_since or time.time()
        level = logging.INFO if attempt.was_brief else logging.WARNING
        log.log(level, "%s: reconnecting in %.1f s", attempt.problem, max(self._due - when, 0))

    def _end_attempt(self, attempt: _Attempt) -> None:
        """Decide whether to go on, now that all of this attempt's items have passed."""
        inbox, has_progressed = attempt.inbox, self._has_progressed
        inbox.mute()
        self._has_progressed = False
        is_idle = attempt.may_be_the_end and not has_progressed
        self._idle_ends = self._idle_ends + 1 if is_idle else 0
        if self._is_over:
            return
        self._heard_at = max(self._heard_at, inbox.event_at, inbox.heartbeat_at)
        self._is_lost = True
        if not attempt.was_brief:  # or else it may be the end
            self._count_reconnection()
        if self._failing_since is None or attempt.was_settled:
            self._failing_since = attempt.ended
        if any(later.inbox.received for later in self._attempts):
            return
        if self._idle_ends >= 2:
            self._is_over, self._health.down_since = True, None
            log.warning("the feed has ended: twice in a row, it closed at once with nothing new")
        elif not attempt.was_brief:
            seconds = attempt.ended - self._failing_since
            self._policy.check_patience(attempt.problem, seconds, attempt.error)

    def _count_reconnection(self) -> None:
        self._health.counts["reconnections"] += not self._is_counted
        self._is_counted = True

    def _report_return(self) -> None:
        if self._is_lost:
            self._count_reconnection()
            self._is_lost = self._is_counted = False
            back = min(time.monotonic(), self.inbox.flowing_since if self.inbox else inf)
            log.warning("the feed is back after %.1f s of silence", back - self._heard_at)

    def _is_retryable(self, error: BaseException | None) -> bool:
        if isinstance(error, _FATAL_ERRORS) or not isinstance(error, Exception | None):
            return False
        return self._has_sent or not isinstance(error, _PROGRAMMING_ERRORS)

    def _wait(self) -> None:
        if self._current is not None:
            self._current.inbox.wait()
        else:
            wait_for_any(min(self._due - time.monotonic(), QUIET_SECONDS))


def _merged(last: list[Burst], new: Burst, on_connection: Callable[[], None]) -> Iterator[Burst]:
    """Yield abandoned generators' last items, each after the `new` events that are earlier."""
    for burst in last:
        is_earlier = times_of(new) < times_of(burst)[0] if len(new) else []
        if count := sum(takewhile(bool, is_earlier)):
            yield part_of(new, slice(count))
            new = part_of(new, slice(count, None))
        yield burst
        on_connection()
    if len(new):
        yield new
