"""`match`, which runs a pattern over each key's events in event time."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from rxtrading.core.columns import Burst, Heartbeat
from rxtrading.core.errors import InputError, check_count
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, parse_duration
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions, Timers
from rxtrading.operators.keyed_scan import Key, KeyedScan
from rxtrading.patterns.automaton import NEVER, Cursor
from rxtrading.patterns.matcher import END_OF_TIME, KeyMatches, Matcher, check_pattern
from rxtrading.patterns.matches import Match
from rxtrading.patterns.pattern import (
    MAX_MATCH_EVENTS,
    Pattern,
    fields_read_by_pattern,
    predicates_of,
)

EVICTED = "evicted partial matches"
_MAX_PARTIAL = 1000


@described
def match(
    pattern: Pattern,
    *,
    key: Key = "symbol",
    skip: str = "none",
    max_partial: int | None = None,
    watermark: Duration | None = None,
    flush: bool | None = None,
    passthrough: bool = False,
) -> Operator[Any]:
    """Emit a `Match` as soon as a key's events are known to fit `pattern`.

        events    --a--c--b1------b2--|
        a then b  --------(a,b1)------|

    >>> from rxtrading import Tick, from_iterable
    >>> from rxtrading.patterns import step
    >>> rebound = step("dip", lambda t: t.price < 9).then(step("rise", lambda t: t.price > 10))
    >>> ticks = from_iterable([Tick("A", n, price) for n, price in enumerate([8.0, 9.5, 11.0])])
    >>> _ = ticks.pipe(match(rebound)).subscribe(lambda found: print(found["rise"].price))
    11.0

    Args:
        key: A field's name, a function of the event, or `None` to match over all events.
        skip: Which partial matches a match rules out: `none`; `to_next`, those with the same
            first event; `past_last`, all that overlap it; `to_first:STEP` or `to_last:STEP`,
            those that began before that step's first or last event.
        max_partial: Let a key hold this many partial matches, and evict and count the oldest. By
            default none is evicted, and more than 1,000 are an error.
        watermark: Let every key's events move the clock, less this grace, so that an absence
            is reported for a key that has gone quiet. A feed's heartbeats move it in any case.
        flush: By default the end of the input ends the greedy steps, where it would close a bar.
            `True` takes it to confirm the absences that are still open too, and `False` neither.
        passthrough: Emit each event too, after the matches that it brought about.
    """
    check_pattern(pattern, skip, flush=bool(flush))
    most = check_count(
        "max_partial", _MAX_PARTIAL if max_partial is None else max_partial, 1, 10**6
    )
    grace = None if watermark is None else parse_duration(watermark, "watermark", allow_zero=True)

    def make_stage() -> _Matching:
        stage = _Matching(Matcher(pattern, skip, most), key, grace, flush, passthrough)
        stage.signature = describe_call(
            "match", pattern, key=key, skip=skip, max_partial=most, watermark=grace
        )
        stage.title, stage.may_evict = stage.signature, max_partial is not None
        stage.parameters = [predicates_of(pattern), key]
        stage.reads = fields_read_by_pattern(pattern)
        return stage

    made = Schema(None if passthrough else "matches")
    return operator(make_stage, lambda given: given.becoming(made))


class _Matching(BufferingStage, KeyedScan):
    cuts_windows = False
    held_name = "partial matches"
    may_evict = False

    def __init__(
        self, matcher: Matcher, key: Key, grace: int | None, flush: bool | None, passthrough: bool
    ) -> None:
        KeyedScan.__init__(self, self._step_key, KeyMatches, key, None, "match")
        BufferingStage.__init__(
            self, "match", BufferOptions.checked(flush), checks_far_ahead=matcher.timed
        )
        self._matcher, self._grace, self._passthrough = matcher, grace, passthrough
        self._clock = -NEVER
        self._timers = Timers()
        self._emptied: set[Hashable] = set()
        if grace is not None:
            self.across_symbols = "a watermark lets one symbol's events confirm another's matches"

    def open(self) -> None:
        super().open()
        for key, state in self.states.items():
            self._schedule(key, state)

    def fold(self, burst: Burst) -> Iterator[Burst]:
        yield from KeyedScan.process(self, burst)
        # Keys such as order ids come and go, so one with nothing to remember is forgotten.
        while self._emptied:
            key = self._emptied.pop()
            if not self.states[key].partials and not self._matcher.looks_back:
                del self.states[key]
        if self._matcher.evicted:
            if not self.scope.health.drops[EVICTED]:
                log.warning(
                    "a pattern holds too many partial matches, or one of over %s events, so "
                    "the oldest are evicted and matches may be missed",
                    f"{MAX_MATCH_EVENTS:,}",
                )
            self.scope.health.drops[EVICTED] += self._matcher.evicted
            self._matcher.evicted = 0

    def on_watermark(self, time: int) -> Iterator[Burst]:
        if not self.in_order:
            yield self._count(self._overdue(time + 1, None))

    def on_heartbeat(self, beat: Heartbeat) -> Iterator[Burst]:
        time = beat.passed(self._grace)
        if not self.follows_watermark:
            due = [key for key, state in self.states.items() if state.due < time]
            yield self._count(self._expire(sorted(due, key=repr), time, None))
        yield beat.unheard()

    def release(self, silence: Silence) -> Iterator[Burst]:
        if not self.follows_watermark:
            yield self._count(self._expire(self.keys_of(silence), silence.now, None))

    def still_needs(self, silence: Silence) -> Iterable[str]:
        due = (key for key in self.keys_of(silence) if self.states[key].due < NEVER)
        return [*super().still_needs(silence), *due]

    def forget(self, silence: Silence) -> None:
        super().forget(silence)
        self._emptied &= self.states.keys()

    def flush(self) -> Iterator[Burst]:
        keys = sorted(self.states, key=repr)
        if self.timing.flush:
            yield self._count(self._expire(keys, END_OF_TIME, None))
            return
        found = self._expire(keys, self._clock + (self._grace or 0), None)
        for key in keys:
            partials = self.states[key].partials
            ended = KeyMatches()
            ended.keep(each for each in partials if _needs_no_time(each.cursor))
            self.states[key].keep(each for each in partials if not _needs_no_time(each.cursor))
            found += self._matcher.expire(ended, END_OF_TIME)
        yield self._count(sorted(found, key=lambda each: each.end))

    def count_held(self) -> int:
        return sum(len(state.partials) for state in self.states.values())

    def save_state(self) -> Any:
        return self._clock, {key: state.save() for key, state in self.states.items()}

    def restore_state(self, state: Any) -> None:
        self._clock, saved = state
        self.states = {key: KeyMatches.restore(state) for key, state in saved.items()}

    def _step_key(self, state: KeyMatches, event: Any) -> tuple[KeyMatches, list[Any]]:
        time = self._matcher.time_of(event)
        found: list[Any] = self._overdue(event.start + 1, event) if self.in_order else []
        # Where a heartbeat could have confirmed a match first, its time is not this event's.
        is_timed = self._grace is not None or self.is_timed
        if self._grace is not None:
            self._clock = max(self._clock, time - self._grace)
            found += self._overdue(self._clock, None)
        if state.due < time:
            cause = None if is_timed or not hasattr(event, "end") else event
            found += self._matcher.expire(state, time, cause)
        found += self._matcher.advance(state, event, time)
        if self._matcher.evicted and not self.may_evict:
            raise InputError(
                f"{self._key(event)!r} has over {_MAX_PARTIAL:,} partial matches, or one of over "
                f"{MAX_MATCH_EVENTS:,} events, which is the limit: give the pattern a within, make "
                "it stricter, or give match max_partial= to hold so many and evict the oldest"
            )
        self._schedule(self._key(event), state)
        self._count(found)
        return state, [*found, event] if self._passthrough else found

    def _overdue(self, time: int, cause: Any) -> list[Match]:
        """Advance every key's clock to `time`, and return the matches that result."""
        keys = [key for key in self._timers.pop_due(time - 1) if key in self.states]
        return self._expire(keys, time, cause) if keys else []

    def _expire(self, keys: Iterable[Hashable], time: int, cause: Any) -> list[Match]:
        found = []
        for key in keys:
            found += self._matcher.expire(self.states[key], time, cause)
            self._schedule(key, self.states[key])
        return sorted(found, key=lambda each: each.end)

    def _schedule(self, key: Hashable, state: KeyMatches) -> None:
        """Set the key's timer, or note that it has no partial match left."""
        if not state.partials:
            self._emptied.add(key)
        elif state.due < NEVER and (self.follows_watermark or self._grace is not None):
            self._timers.set(key, state.due)

    def _count(self, found: list[Match]) -> list[Match]:
        if found and not self._passthrough:  # with passthrough they are only a later stage's input
            self.scope.health.counts["matches"] += len(found)
        return found


def _needs_no_time(cursor: Cursor) -> bool:
    """Return whether a partial match has taken all its steps, and waits for no absence."""
    return not cursor.todo and all(guard.kind != "no" for guard in cursor.guards)
