"""The matcher, which starts, extends, expires, completes and evicts a key's partial matches."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.time import parse_time
from rxtrading.patterns.automaton import NEVER, Automaton, Cursor
from rxtrading.patterns.evaluation import Evaluation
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
    waits_forever,
)

END_OF_TIME = NEVER + 1
_MANY_PARTIALS = 4  # from this many on, it pays to share work between partial matches
_DUE = attrgetter("due")


class PartialMatch(NamedTuple):
    """The events that a pattern has taken so far, and the place that they have led to."""

    cursor: Cursor
    due: int
    marks: tuple[tuple[int, str], ...]
    """For each event taken, its index among the key's events and the name of its step."""
    steps: Steps


_new_partial = functools.partial(tuple.__new__, PartialMatch)  # quicker than PartialMatch(*values)
# A move is the new cursor, its due time, and the marks and steps to add. `None` means no change.
_Move = tuple[Cursor, int, tuple[tuple[int, str], ...], Steps] | None
_STAY: list[_Move] = [None]


@dataclass(slots=True)
class KeyMatches:
    """The matching state of one key."""

    partials: list[PartialMatch] = field(default_factory=list)  # oldest first
    seen: int = 0
    previous: Any = None
    due: int = NEVER
    """No partial match falls due before this time."""
    waits: bytearray = field(default_factory=bytearray)
    """For each of the oldest partial matches, the code of the conditions that it waits for."""

    def save(self) -> Any:
        """Return the state with each event stored once, however many partial matches share it."""
        events = {
            place: event
            for partial in self.partials
            for (place, _), (_, event) in zip(partial.marks, partial.steps, strict=True)
        }
        partials = [(partial.cursor, partial.marks) for partial in self.partials]
        return partials, events, self.seen, self.previous

    @classmethod
    def restore(cls, saved: Any) -> "KeyMatches":
        partials, events, seen, previous = saved
        state = cls([], seen, previous)
        state.keep(
            PartialMatch(
                cursor, cursor.due(), marks, tuple((name, events[at]) for at, name in marks)
            )
            for cursor, marks in partials
        )
        return state

    def keep(self, partials: Iterable[PartialMatch]) -> None:
        self.partials, self.waits = list(partials), bytearray()
        self.due = min(map(_DUE, self.partials), default=NEVER)

    def replace(self, start: int, stop: int, partials: list[PartialMatch]) -> None:
        """Replace the partial matches from `start` to `stop`, without visiting the others."""
        if stop - start == len(self.partials):
            self.keep(partials)
            return
        self.partials[start:stop] = partials
        del self.waits[start : None if partials else stop]
        self.due = min(self.due, min(map(_DUE, partials), default=NEVER))


class Matcher:
    """A pattern applied to each key's `KeyMatches`. Its only state is the count of `evicted`."""

    def __init__(self, pattern: Pattern, skip: str, max_partial: int) -> None:
        nodes = list(nodes_of(pattern))
        self._skip, _, self._skip_to = skip.partition(":")
        self._max_partial = max_partial
        self._automaton = Automaton(pattern)
        self._initial = [
            PartialMatch(cursor, NEVER, (), ()) for cursor in self._automaton.initial_cursors
        ]
        self.timed = any(getattr(node, "length", None) for node in nodes)
        self.looks_back = any(condition.looks_back for condition in conditions_of(pattern))
        self.evicted = 0
        self._wait_codes: dict[frozenset[Condition] | None, int] = {None: 0}

    def time_of(self, event: Any) -> int:
        """Return an event's time. A bar counts at its `end`, however late a tick closed it."""
        time = getattr(event, "end", None)
        if time is None:
            time = getattr(event, "time", None)
        if type(time) is int:
            return time
        if time is None and self.timed:
            raise InputError(f"a pattern with a within needs events with a time, not {event!r}")
        return 0 if time is None else parse_time(time)

    def expire(self, state: KeyMatches, time: int, cause: Any = None) -> list[Match]:
        """Advance the clock to `time`, and return the matches that waited only for that."""
        if state.due >= time:
            return []
        partials, moved = state.partials, []
        stop = next((at for at, each in enumerate(partials) if each.due >= time), len(partials))
        state.due = min(map(_DUE, partials[stop:]), default=NEVER)
        if state.due < time:  # younger partial matches are due as well
            stop = len(partials)
        for partial in partials[:stop]:
            if partial.due >= time:
                moved.append(partial)
                continue
            for cursor in self._automaton.elapse(partial.cursor, time):
                if not cursor.todo and cursor.due() < time:
                    held = [g.expiry for g in cursor.guards if g.kind == "no" and g.expiry < NEVER]
                    cursor = Cursor((), (), max(held, default=cursor.since))
                is_known = not (cursor.todo or cursor.guards) and time < END_OF_TIME
                due = partial.due if is_known else cursor.due()
                moved.append(PartialMatch(cursor, due, partial.marks, partial.steps))
        return self._collect(state, 0, stop, moved, cause)

    def advance(self, state: KeyMatches, event: Any, time: int) -> list[Match]:
        """Offer `event` to each partial match and to the pattern's start. Return the matches."""
        partials, feed, place = state.partials, self._automaton.feed, state.seen
        are_many = len(partials) >= _MANY_PARTIALS
        evaluation = Evaluation(event, state.previous, are_many)
        holds = evaluation.holds
        start = self._first_to_move(state, evaluation) if are_many else 0
        moves_from: dict[int, list[_Move]] = {}  # by the identity of a cursor, which many may share
        reached: dict[Cursor, Cursor] | None = {} if are_many else None
        moved, changed = [], False
        for partial in partials[start:] + self._initial:
            before, _, marks, steps = partial
            moves = moves_from.get(id(before))
            if moves is None:
                evaluation.steps, evaluation.used_steps = steps, False
                fed = feed(before, time, holds)
                if fed == [(before, ())]:
                    moves = _STAY
                else:
                    moves = [_move(each, before, place, event, reached) for each in fed]
                if not evaluation.used_steps:
                    moves_from[id(before)] = moves
            for move in moves:
                if move is None:
                    if marks:
                        moved.append(partial)
                elif marks or move[2]:
                    moved.append(_new_partial((move[0], move[1], marks + move[2], steps + move[3])))
                    changed = True
        state.seen += 1
        state.previous = event if self.looks_back else None
        if changed or start + len(moved) != len(partials):
            return self._collect(state, start, len(partials), moved, event)
        return []

    def _first_to_move(self, state: KeyMatches, evaluation: Evaluation) -> int:
        """Return the index of the oldest partial match that the event may move."""

        def may_move(awaited: frozenset[Condition] | None) -> bool:
            return awaited is None or any(
                evaluation.shared_answer(each) is not False for each in awaited
            )

        waits, numbers = state.waits, self._wait_codes
        places = [
            waits.find(n) for awaited, n in numbers.items() if n in waits and may_move(awaited)
        ]
        if places:
            return min(places)
        for cursor, due, _, _ in state.partials[len(waits) :]:
            awaited = self._automaton.awaited_conditions(cursor, due)
            if awaited not in numbers and len(numbers) == 256:  # a byte holds no more
                awaited = None
            waits.append(numbers.setdefault(awaited, len(numbers)))
            if may_move(awaited):
                return len(waits) - 1
        return len(waits)

    def _collect(
        self, state: KeyMatches, start: int, stop: int, moved: list[PartialMatch], cause: Any
    ) -> list[Match]:
        """Return the complete matches, apply the skip strategy, and evict what is over the limit.

        `moved` holds the successors of the partial matches from `start` to `stop`.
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
        state.replace(start, stop, list(waiting.values()))
        for places in skipped:
            state.keep(each for each in state.partials if each.marks[0][0] not in places)
        alive = len(state.partials)
        if any(len(partial.marks) > MAX_MATCH_EVENTS for partial in waiting.values()):
            state.keep(each for each in state.partials if len(each.marks) <= MAX_MATCH_EVENTS)
        if (over := len(state.partials) - self._max_partial) > 0:
            state.replace(0, over, [])
        self.evicted += alive - len(state.partials)
        return list(matches.values())

    def _skipped_by(self, complete: PartialMatch) -> range:
        """Return the indices of the events at which no further match may begin."""
        first, last = complete.marks[0][0], complete.marks[-1][0]
        if self._skip == "past_last":
            return range(last + 1)
        if self._skip == "to_next":
            return range(first, first + 1)
        places = [place for place, name in complete.marks if name == self._skip_to]
        return range(places[0 if self._skip == "to_first" else -1] if places else 0)

    def _match(self, complete: PartialMatch, cause: Any) -> Match:
        first, end = complete.steps[0][1], complete.cursor.since or 0
        start, time = getattr(first, "start", None), getattr(cause, "time", None)
        if time is None:  # it became known when its time ran out
            time = max(end, complete.due) if cause is None and complete.due < NEVER else end
        return Match(
            getattr(first, "symbol", None),
            parse_time(time) if type(time) is not int else time,
            start if isinstance(start, int) else self.time_of(first),
            end,
            complete.steps,
        )


def _move(
    fed: tuple[Cursor, tuple[str, ...]],
    before: Cursor,
    place: int,
    event: Any,
    reached: dict[Cursor, Cursor] | None,
) -> _Move:
    cursor, took = fed
    if not took and cursor == before:
        return None
    if reached is not None:  # equal cursors become one object, and so share their next moves
        cursor = reached.setdefault(cursor, cursor)
    marks = tuple([(place, name) for name in took])
    return cursor, cursor.due(), marks, tuple([(name, event) for name in took])


def check_pattern(pattern: Pattern, skip: str, *, flush: bool) -> None:
    """Refuse a pattern that cannot run with these options."""
    if may_be_empty(as_pattern(pattern)):
        raise ParameterError("every step of this pattern is optional: one must be required")
    if waits_forever(pattern) and not flush:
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


def _precedence(complete: PartialMatch) -> tuple[Any, ...]:
    """Order matches by the earliest end, then the earliest start, then the greatest length."""
    marks = complete.marks
    return complete.cursor.since, marks[-1][0], marks[0][0], -len(marks), marks
