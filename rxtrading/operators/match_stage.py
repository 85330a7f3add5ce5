"""The stage of `match`: keys, clocks and saved state around the matcher."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.columns import Burst, Columns, Heartbeat, part_of
from rxtrading.core.errors import InputError, RxTradingError
from rxtrading.core.streams.input_checks import guard_for
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.core.time import parse_time
from rxtrading.core.timers import due_times
from rxtrading.engine.cross_section import window_numbers
from rxtrading.engine.expression import Indicator
from rxtrading.operators.base.complete_windows import CompleteWindows
from rxtrading.operators.base.event_columns import column_of
from rxtrading.operators.base.indicator_stage import fields_read_by
from rxtrading.operators.base.keys import Keys
from rxtrading.operators.base.trades import as_trades
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions
from rxtrading.operators.keyed_scan import Key
from rxtrading.patterns._matcher_kernel import BY_EVENT, BY_OWN_CLOCK, BY_START, BY_WATERMARK
from rxtrading.patterns.conditions import Conditions
from rxtrading.patterns.matcher import NO_TIMES, Found, LimitExceeded, Matcher, MatcherInput
from rxtrading.patterns.matches import Match
from rxtrading.patterns.pattern import (
    MAX_MATCH_EVENTS,
    Pattern,
    conditions_of,
    nodes_of,
)
from rxtrading.patterns.transitions import CLOCK, END_OF_ALL, END_OF_GREED

EVICTED = "evicted partial matches"
MAX_PARTIAL = 1000


class MatchOptions(NamedTuple):
    skip: str
    most: int
    may_evict: bool
    grace: int | None
    flush: bool | None
    passthrough: bool


class Matching(BufferingStage):
    version = 3
    cuts_windows = False
    held_name = "partial matches"

    def __init__(
        self, pattern: Pattern, key: Key, options: MatchOptions, indicators: list[Indicator]
    ) -> None:
        self._has_deadlines = any(getattr(node, "length", None) for node in nodes_of(pattern))
        timing = BufferOptions.checked(options.flush)
        super().__init__("match", timing, checks_far_ahead=self._has_deadlines)
        self._pattern, self._options, self._key = pattern, options, key
        self.keys, self._symbols = Keys(key, "match"), Symbols()
        self._clock, self._previous = -(2**63), dict[Any, Any]()
        self.signature = self.title = describe_call(
            "match",
            pattern,
            key=key,
            skip=options.skip,
            max_partial=options.most,
            watermark=options.grace,
        )
        self.parameters = [[each.test for each in conditions_of(pattern)], key]
        self.reads = fields_read_by(indicators)
        if key != "symbol":
            self.across_symbols = "match is not keyed by symbol"
        if options.grace is not None:
            self.across_symbols = "a watermark lets one symbol's events confirm another's matches"

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions(self._pattern, self.given)

    @cached_property
    def _matcher(self) -> Matcher:
        skip, most, may_evict, *_ = self._options
        return Matcher(self._pattern, self.conditions, skip, most, may_evict=may_evict)

    def fold(self, burst: Burst) -> Iterator[Burst]:
        conditions = self.conditions
        if conditions.indicators and self.given.events in (None, "ticks"):
            burst = as_trades(burst, self._symbols, self.scope.health, self.schema.nonpositive)
        if not len(burst):
            return
        self._forget_idle_keys()
        events: Any = list(burst) if conditions.has_functions or callable(self._key) else burst
        try:
            slots = self.keys.of(events if callable(self._key) else burst)
            times, fields = self._times(burst), self._fields_of(burst)
        except RxTradingError:
            if len(burst) == 1:
                raise
            for row in range(len(burst)):  # so that the matches before the bad event come out
                yield from self.fold(part_of(burst, slice(row, row + 1)))
            return
        self._matcher.partials.add_keys(len(self.keys))
        answers, values, fault = conditions.evaluate(burst, fields, slots, self.keys)
        given = MatcherInput(events, answers, values)
        if conditions.has_functions:
            guard = guard_for(events, self.scope.run.lacking, "a condition")
            given = MatcherInput(events, answers, values, self._previous_of(events, slots), guard)
        starts = np.array(column_of(burst, "start")) if self.in_order else NO_TIMES
        found, error = self._matcher.take(given, slots, times, starts, self._watermarks(times))
        found = self._in_order(found)
        matches = self._matches(found, events)
        if self._options.passthrough:
            done = self._matcher.row if error else len(answers)
            matches = _among_events(matches, [each.row for each in found], events, done)
        yield from self._emit(matches, error or fault)

    def on_watermark(self, time: int) -> Iterator[Burst]:
        if not self.in_order:
            yield from self._expire(self._due_by(time + 1), CLOCK, time + 1)

    def on_heartbeat(self, beat: Heartbeat) -> Iterator[Burst]:
        if not self.follows_watermark:
            time = beat.passed(self._options.grace)
            yield from self._expire(self._due_by(time), CLOCK, time)
        yield beat.unheard()

    def release(self, silence: Silence) -> Iterator[Burst]:
        if not self.follows_watermark:
            yield from self._expire(self._slots_of(silence), CLOCK, silence.now)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        due = filter(self._matcher.partials.has_deadline, self._slots_of(silence))
        return [*super().still_needs(silence), *(self.keys.names[slot] for slot in due)]

    def forget(self, silence: Silence) -> None:
        self._symbols = Symbols()
        self._drop_keys(silence.symbols if self._key == "symbol" else ())

    def flush(self) -> Iterator[Burst]:
        slots = np.flatnonzero(self._matcher.partials.counts())
        if self.timing.flush:
            return self._expire(slots, END_OF_ALL)
        found, error = self._matcher.expire(slots, CLOCK, self._clock + (self._options.grace or 0))
        more, later_error = self._matcher.expire(slots, END_OF_GREED)
        ordered = self._in_order(found) + self._in_order(more)
        matches = self._matches(sorted(ordered, key=lambda each: each.end), ())
        return self._emit(matches, error or later_error)

    def count_held(self) -> int:
        return int(self._matcher.partials.counts().sum())

    def save_state(self) -> Any:
        slots, names = np.flatnonzero(self._matcher.partials.counts()).tolist(), self.keys.names
        partials = zip(slots, self._matcher.partials.save(slots), strict=True)
        return {
            "clock": self._clock,
            "partials": {names[slot]: saved for slot, saved in partials},
            "previous": self._previous,
            "indicators": self.conditions.has_state and [names, self.conditions.runner.save()],
        }

    def restore_state(self, state: Any) -> None:
        self._clock, self._previous = state["clock"], state["previous"]
        if state["indicators"]:
            names, steps = state["indicators"]
            self.keys.encode(names)
            self.conditions.runner.restore(steps)
        self.keys.encode([*state["partials"], *self._previous])
        saved = [state["partials"].get(name, ([], {}, {})) for name in self.keys.names]
        self._matcher.partials.restore(saved)

    def _times(self, burst: Burst) -> Any:
        if isinstance(burst, Columns):
            times = burst.arrays.get("end", burst.arrays.get("time"))
            if times is not None and times.dtype == np.int64:
                return times.copy()
        try:
            return np.array(list(map(self._time_of, burst)), np.int64)
        except OverflowError:
            return np.array([parse_time(self._time_of(event)) for event in burst])

    def _time_of(self, event: Any) -> int:
        """Return an event's time. A bar counts at its `end`, however late a tick closed it."""
        time = getattr(event, "end", None)
        if time is None:
            time = getattr(event, "time", None)
        if type(time) is int:
            return time
        if time is None and self._has_deadlines:
            raise InputError(f"a pattern with a within needs events with a time, not {event!r}")
        return 0 if time is None else parse_time(time)

    def _fields_of(self, burst: Any) -> dict[str, Any]:
        if not self.conditions.indicators:
            return {}
        runner, windows = self.conditions.runner, None
        if runner.graph.across_symbols:
            windows = window_numbers(CompleteWindows(self, "across").due_times(burst))
        return runner.fields_of(burst, windows)

    def _previous_of(self, events: Sequence[Any], slots: Any) -> list[Any]:
        if not self.conditions.looks_back:
            return []
        before, latest, names = list[Any](), self._previous, self.keys.names
        for event, slot in zip(events, slots.tolist(), strict=True):
            before.append(latest.get(names[slot]))
            latest[names[slot]] = event
        return before

    def _watermarks(self, times: Any) -> Any:
        if self._options.grace is None:
            return NO_TIMES
        clocks = np.maximum.accumulate(np.maximum(times - self._options.grace, self._clock))
        self._clock = int(clocks[-1])
        return clocks

    def _forget_idle_keys(self) -> None:
        """Keys such as order ids come and go, so one with nothing to remember is forgotten."""
        if self.keys.is_crowded and not (self.conditions.has_state or self.conditions.looks_back):
            counts = self._matcher.partials.counts().tolist()
            self._drop_keys({key for key, n in zip(self.keys.names, counts, strict=False) if not n})

    def _drop_keys(self, keys: Collection[Any]) -> None:
        self.keys, kept = self.keys.without(keys)
        self._matcher.keep_keys(kept)
        self._previous = {key: each for key, each in self._previous.items() if key not in keys}
        if self.conditions.has_state:
            self.conditions.runner.keep(kept)

    def _slots_of(self, silence: Silence) -> list[int]:
        silent = silence.symbols & self.keys.codes.keys() if self._key == "symbol" else ()
        return [self.keys.codes[symbol] for symbol in silent]

    def _due_by(self, time: int) -> Any:
        timers = self._matcher.partials.tables.timers
        return np.flatnonzero(due_times(timers) < time) if timers[1] < time else ()

    def _expire(self, slots: Any, kind: int, time: int = 0) -> Iterator[Burst]:
        if len(slots):
            found, error = self._matcher.expire(slots, kind, time)
            yield from self._emit(self._matches(self._in_order(found), ()), error)

    def _in_order(self, found: list[Found]) -> list[Found]:
        """Sort what one move of all keys' clocks has brought by its ends, and then by its keys."""
        if all(each.phase > BY_WATERMARK for each in found):
            return found
        names, ordered = self.keys.names, list[Found]()
        for (_, phase), group in groupby(found, attrgetter("row", "phase")):
            if phase > BY_WATERMARK:
                ordered += group
            else:
                ordered += sorted(group, key=lambda each: (each.end, repr(names[each.slot])))
        return ordered

    def _matches(self, found: list[Found], events: Burst) -> list[Any]:
        if not found:
            return []
        if not self._options.passthrough:  # with passthrough they are only a later stage's input
            self.scope.health.counts["matches"] += len(found)
        # Where a heartbeat could have confirmed a match first, its time is not the next bar's.
        is_timed = self._options.grace is not None or self.is_timed
        are_bars, stamps = _stamps(events, [each.row for each in found])
        matches = []
        for (end, known, _, phase, _, steps), is_bar, stamp in zip(
            found, are_bars, stamps, strict=False
        ):
            time = max(end, known)
            if phase in (BY_EVENT, BY_START) or (phase == BY_OWN_CLOCK and is_bar and not is_timed):
                time = stamp if type(stamp) is int else end if stamp is None else parse_time(stamp)
            first = steps[0][1]
            start = getattr(first, "start", None)
            start = start if isinstance(start, int) else self._time_of(first)
            matches.append(Match(getattr(first, "symbol", None), time, start, end, steps))
        return matches

    def _emit(self, outputs: list[Any], error: BaseException | None) -> Iterator[Burst]:
        yield outputs
        if isinstance(error, LimitExceeded):
            raise InputError(
                f"{self.keys.names[error.args[0]]!r} has over {MAX_PARTIAL:,} partial matches, or "
                f"one of over {MAX_MATCH_EVENTS:,} events, which is the limit: give the pattern a "
                "within, make it stricter, or give match max_partial= to hold so many and evict "
                "the oldest"
            )
        if error is not None:
            raise error
        if evicted := self._matcher.take_evicted():
            if not self.scope.health.drops[EVICTED]:
                log.warning(
                    "a pattern holds too many partial matches, or one of over %s events, so "
                    "the oldest are evicted and matches may be missed",
                    f"{MAX_MATCH_EVENTS:,}",
                )
            self.scope.health.drops[EVICTED] += evicted


def _stamps(events: Burst, rows: list[int]) -> tuple[Iterable[bool], Iterable[Any]]:
    """Return whether each of these rows has a bar, and its `time`. There may be no events."""
    if isinstance(events, Columns):
        times = events.arrays.get("time")
        stamps = repeat(None) if times is None else times[rows].tolist()
        return repeat("end" in events.arrays), stamps
    causes = [events[row] if events else None for row in rows]
    return [hasattr(each, "end") for each in causes], [getattr(it, "time", None) for it in causes]


def _among_events(matches: list[Match], rows: list[int], events: Burst, done: int) -> list[Any]:
    """Return the first `done` events, each after the matches that it brought about."""
    outputs, rest, at = list[Any](), iter(events), 0
    for found, row in zip(matches, rows, strict=True):
        outputs += *islice(rest, row - at), found
        at = row
    return [*outputs, *islice(rest, done - at)]
