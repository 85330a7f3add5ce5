"""One key's partial matches: they begin, grow, expire, are evicted, complete and are skipped."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial as partial_call
from operator import attrgetter
from typing import Any, NamedTuple

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.time import parse_time
from rxtrading.patterns.automaton import NEVER, Automaton, Cursor
from rxtrading.patterns.matches import Match, Steps
from rxtrading.patterns.pattern import (
    MAX_MATCH_EVENTS,
    Condition,
    Pattern,
    Step,
    as_pattern,
    conditions_of,
    may_be_empty,
    nodes_of,
    waits_for_ever,
)
from rxtrading.patterns.trial import Trial

END_OF_TIME = NEVER + 1
_CROWD = 4  # partial matches, from which on it pays to treat them in common
_DUE = attrgetter("due")


class Partial(NamedTuple):
    cursor: Cursor
    due: int
    marks: tuple[tuple[int, str], ...]
    """Each event taken, as its place among the key's events and the name of its step."""
    steps: Steps


_partial = partial_call(tuple.__new__, Partial)  # quicker than Partial(*values)
# A cursor, when it is due, and the marks and steps to add. `None` is to stay as it is.
_Way = tuple[Cursor, int, tuple[tuple[int, str], ...], Steps] | None
_STAY: list[_Way] = [None]


@dataclass(slots=True)
class Progress:
    """The state of one key."""

    partials: list[Partial] = field(default_factory=list)  # oldest first
    seen: int = 0
    previous: Any = None
    due: int = NEVER
    """No partial match falls due before this."""
    waits: bytearray = field(default_factory=bytearray)
    """What each of the first so many partial matches waits for, as its matcher numbers it."""

    def save(self) -> Any:
        """The state with each event in it once, however many partial matches share it."""
        events = {
            place: event
            for partial in self.partials
            for (place, _), (_, event) in zip(partial.marks, partial.steps, strict=True)
        }
        partials = [(partial.cursor, partial.marks) for partial in self.partials]
        return partials, events, self.seen, self.previous

    @classmethod
    def restore(cls, state: Any) -> "Progress":
        partials, events, seen, previous = state
        progress = cls([], seen, previous)
        progress.keep(
            Partial(cursor, cursor.due(), marks, tuple((name, events[at]) for at, name in marks))
            for cursor, marks in partials
        )
        return progress

    def keep(self, partials: Iterable[Partial]) -> None:
        self.partials, self.waits = list(partials), bytearray()
        self.due = min(map(_DUE, self.partials), default=NEVER)

    def replace(self, start: int, stop: int, partials: list[Partial]) -> None:
        """Put `partials` in place of those from `start` to `stop`, and touch no other."""
        if stop - start == len(self.partials):
            self.keep(partials)
            return
        self.partials[start:stop] = partials
        del self.waits[start : None if partials else stop]
        self.due = min(self.due, min(map(_DUE, partials), default=NEVER))


class Matcher:
    """Moves each key's `Progress` on. Its only state is the tally of partial matches `evicted`."""

    def __init__(self, pattern: Pattern, skip: str, max_partial: int) -> None:
        nodes = list(nodes_of(pattern))
        self._skip, _, self._skip_to = skip.partition(":")
        self._max_partial = max_partial
        self._automaton = Automaton(pattern)
        self._fresh = [Partial(cursor, NEVER, (), ()) for cursor in self._automaton.beginnings]
        self.timed = any(getattr(node, "length", None) for node in nodes)
        self.looks_back = any(condition.looks_back for condition in conditions_of(pattern))
        self.evicted = 0
        self._waits: dict[frozenset[Condition] | None, int] = {None: 0}

    def time_of(self, event: Any) -> int:
        """An event's time. A bar counts at its `end`, however much later a tick closed it."""
        time = getattr(event, "end", None)
        if time is None:
            time = getattr(event, "time", None)
        if type(time) is int:
            return time
        if time is None and self.timed:
            raise InputError(f"a pattern with a within needs events with a time, not {event!r}")
        return 0 if time is None else parse_time(time)

    def expire(self, progress: Progress, time: int, cause: Any = None) -> list[Match]:
        """Let the clock run up to `time`. The matches are those that waited only for that."""
        if progress.due >= time:
            return []
        partials, moved = progress.partials, []
        stop = next((at for at, each in enumerate(partials) if each.due >= time), len(partials))
        progress.due = min(map(_DUE, partials[stop:]), default=NEVER)
        if progress.due < time:  # it is not just the oldest
            stop = len(partials)
        for partial in partials[:stop]:
            if partial.due >= time:
                moved.append(partial)
                continue
            for cursor in self._automaton.elapse(partial.cursor, time):
                if not cursor.todo and cursor.due() < time:
                    held = [g.expiry for g in cursor.guards if g.kind == "no" and g.expiry < NEVER]
                    cursor = Cursor((), (), max(held, default=cursor.since))
                moved.append(Partial(cursor, cursor.due(), partial.marks, partial.steps))
        return self._harvest(progress, 0, stop, moved, cause)

    def advance(self, progress: Progress, event: Any, time: int) -> list[Match]:
        """Offer `event` to every partial match, and to the pattern's beginning."""
        partials, feed, place = progress.partials, self._automaton.feed, progress.seen
        crowd = len(partials) >= _CROWD
        trial = Trial(event, progress.previous, crowd)
        holds = trial.holds
        start = self._first_to_move(progress, trial) if crowd else 0
        ways_from: dict[int, list[_Way]] = {}  # by the identity of a cursor, which many may share
        reached: dict[Cursor, Cursor] | None = {} if crowd else None
        moved, changed = [], False
        for partial in partials[start:] + self._fresh:
            before, _, marks, steps = partial
            ways = ways_from.get(id(before))
            if ways is None:
                trial.steps, trial.used_steps = steps, False
                fed = feed(before, time, holds)
                if fed == [(before, ())]:
                    ways = _STAY
                else:
                    ways = [_way(each, before, place, event, reached) for each in fed]
                if not trial.used_steps:
                    ways_from[id(before)] = ways
            for way in ways:
                if way is None:
                    if marks:
                        moved.append(partial)
                elif marks or way[2]:
                    moved.append(_partial((way[0], way[1], marks + way[2], steps + way[3])))
                    changed = True
        progress.seen += 1
        progress.previous = event if self.looks_back else None
        if changed or start + len(moved) != len(partials):
            return self._harvest(progress, start, len(partials), moved, event)
        return []

    def _first_to_move(self, progress: Progress, trial: Trial) -> int:
        """The place of the oldest partial match that the event may move."""

        def may_move(awaited: frozenset[Condition] | None) -> bool:
            return awaited is None or any(trial.for_all(each) is not False for each in awaited)

        waits, numbers = progress.waits, self._waits
        places = [
            waits.find(n) for awaited, n in numbers.items() if n in waits and may_move(awaited)
        ]
        if places:
            return min(places)
        for cursor, due, _, _ in progress.partials[len(waits) :]:
            awaited = self._automaton.awaited(cursor, due)
            if awaited not in numbers and len(numbers) == 256:  # a byte holds no more
                awaited = None
            waits.append(numbers.setdefault(awaited, len(numbers)))
            if may_move(awaited):
                return len(waits) - 1
        return len(waits)

    def _harvest(
        self, progress: Progress, start: int, stop: int, moved: list[Partial], cause: Any
    ) -> list[Match]:
        """Report what is complete, skip what that rules out, and keep the rest within bounds.

        `moved` is what became of the partial matches from `start` to `stop`.
        """
        waiting, complete = {}, []
        for partial in moved:
            if partial.cursor.todo or partial.cursor.guards:
                waiting[partial.cursor, partial.marks] = partial
            else:
                complete.append(partial)
        matches: dict[object, Match] = {}
        skipped: list[range] = []
        for partial in sorted(complete, key=_precedence):
            first = partial.marks[0][0]
            if partial.marks not in matches and not any(first in places for places in skipped):
                matches[partial.marks] = self._match(partial, cause)
                if places := self._skipped_by(partial):
                    skipped.append(places)
        progress.replace(start, stop, list(waiting.values()))
        for places in skipped:
            progress.keep(each for each in progress.partials if each.marks[0][0] not in places)
        alive = len(progress.partials)
        if any(len(partial.marks) > MAX_MATCH_EVENTS for partial in waiting.values()):
            progress.keep(each for each in progress.partials if len(each.marks) <= MAX_MATCH_EVENTS)
        if (over := len(progress.partials) - self._max_partial) > 0:
            progress.replace(0, over, [])
        self.evicted += alive - len(progress.partials)
        return list(matches.values())

    def _skipped_by(self, complete: Partial) -> range:
        """The places at which no further match may begin."""
        first, last = complete.marks[0][0], complete.marks[-1][0]
        if self._skip == "past_last":
            return range(last + 1)
        if self._skip == "to_next":
            return range(first, first + 1)
        places = [place for place, name in complete.marks if name == self._skip_to]
        return range(places[0 if self._skip == "to_first" else -1] if places else 0)

    def _match(self, complete: Partial, cause: Any) -> Match:
        first, end = complete.steps[0][1], complete.cursor.since or 0
        start, time = getattr(first, "start", None), getattr(cause, "time", None)
        return Match(
            getattr(first, "symbol", None),
            end if time is None else parse_time(time),
            start if isinstance(start, int) else self.time_of(first),
            end,
            complete.steps,
        )


def _way(
    fed: tuple[Cursor, tuple[str, ...]],
    before: Cursor,
    place: int,
    event: Any,
    reached: dict[Cursor, Cursor] | None,
) -> _Way:
    cursor, took = fed
    if not took and cursor == before:
        return None
    if reached is not None:  # so that equal cursors are one, and share their next moves
        cursor = reached.setdefault(cursor, cursor)
    marks = tuple([(place, name) for name in took])
    return cursor, cursor.due(), marks, tuple([(name, event) for name in took])


def check_pattern(pattern: Pattern, skip: str, *, flush: bool) -> None:
    """Refuse a whole pattern that could not be run with these options."""
    if may_be_empty(as_pattern(pattern)):
        raise ParameterError("every step of this pattern is optional: one must be required")
    if waits_for_ever(pattern) and not flush:
        raise ParameterError(
            "this pattern ends in an absence or a greedy step that nothing would ever confirm: "
            "give it a within"
        )
    names = dict.fromkeys(node.name for node in nodes_of(pattern) if isinstance(node, Step))
    to_a_step = [f"{strategy}:{name}" for strategy in ("to_first", "to_last") for name in names]
    if skip not in ("none", "to_next", "past_last", *to_a_step):
        raise ParameterError(
            f"skip must be none, to_next, past_last, to_first:STEP or to_last:STEP, not {skip!r}; "
            f"the steps are {', '.join(names)}"
        )


def _precedence(complete: Partial) -> tuple[Any, ...]:
    """The first to end comes first, then the first to begin, then the longest."""
    marks = complete.marks
    return complete.cursor.since, marks[-1][0], marks[0][0], -len(marks), marks
