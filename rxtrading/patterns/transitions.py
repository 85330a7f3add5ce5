"""The automaton's transitions as decision trees, for a kernel that knows no pattern's forms.

A cursor is split into its shape, which is a state, and its times and counts. To learn a state's
tree, the automaton is run on a cursor of unknown numbers. Each condition that it tests and each
comparison that it makes is a branch, and the cursors that it gives are a leaf. Only the branches
that a run reaches are explored.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.system.short_runs import record_of, with_room
from rxtrading.core.timers import NOT_DUE
from rxtrading.patterns.automaton import NEVER, Automaton, Cursor
from rxtrading.patterns.pattern import Condition, Pattern, step_names

EVENT, CLOCK, END_OF_GREED, END_OF_ALL = range(4)
"""What moves a partial match. A state is the place of its first tree, and has one for each."""

BRANCH = record_of("kind", "left", "right", "offset", "first")
"""A question, whose no leads to `first` and whose yes to the next, or a leaf of `right` moves."""
UNEXPLORED, STAYS, MOVES, CONDITION, LESS, EQUAL = range(6)
MOVE = record_of("state", "awaits", "source", "offset", "steps", "numbers", "end")
"""A successor, its due time, and its terms: the steps that take the event, then its numbers."""
COMPLETE, SAME = -1, -2
TERM = record_of("source", "offset")
"""A number: one of the partial match's, `TIME` or `ZERO`, plus an offset."""
TIME, ZERO = -1, -2
ANY_EVENT = 1 << 62

_Question = tuple[int, int, int, int]


class Trees(NamedTuple):
    """Branch 0 and move 0 leave a partial match as it is."""

    branches: Any
    moves: Any
    terms: Any


class Transitions:
    """The `trees` of one pattern. A condition is known by its place among `conditions`."""

    def __init__(self, pattern: Pattern, conditions: Sequence[Condition]) -> None:
        self._automaton = Automaton(pattern)
        self.starts = self._automaton.initial_cursors
        self.steps = sorted(step_names(pattern))
        self.width = 1
        """The most numbers that any state so far has."""
        self.trees = Trees(*(np.zeros(16, each) for each in (BRANCH, MOVE, TERM)))
        self._conditions = {condition: at for at, condition in enumerate(conditions)}
        self._used = dict.fromkeys(Trees._fields, 0)
        self._states: dict[Cursor, int] = {}
        self._shapes: dict[int, Cursor] = {}
        self._paths: dict[int, tuple[Cursor, int, dict[_Question, bool]]] = {}  # to each unexplored
        self._add("branches", [(STAYS, 0, 1, 0, 0)])
        self._add("moves", [(SAME, 0, 0, 0, 0, 0, 0)])

    def split(self, cursor: Cursor) -> tuple[int, list[Any]]:
        """Return a cursor's state and its numbers."""
        numbers: list[Any] = []
        shape = cursor.with_numbers(lambda each: numbers.append(each) or len(numbers) - 1)  # type: ignore[func-returns-value]
        if not (shape.todo or shape.guards):
            return COMPLETE, numbers
        if shape not in self._states:
            state = self._states[shape] = self._add("branches", [(UNEXPLORED, 0, 0, 0, 0)] * 4)
            self._paths |= {state + kind: (shape, kind, {}) for kind in range(4)}
            self._shapes[state], self.width = shape, max(self.width, len(numbers))
        return self._states[shape], numbers

    def cursor(self, state: int, numbers: Sequence[int]) -> Cursor:
        return self._shapes[state].with_numbers(numbers.__getitem__)

    def awaits(self, cursor: Cursor) -> int:
        """Return a bit for each condition that may move it. Those past the bits count as any."""
        awaited = self._automaton.awaited_conditions(cursor, cursor.due())
        if awaited is None:
            return ANY_EVENT
        return sum({1 << min(self._conditions.get(each, 62), 62) for each in awaited})

    def explore(self, at: int) -> None:
        """Turn an unexplored branch into a question or a leaf."""
        shape, kind, answers = self._paths.pop(at)
        try:
            moves = self._moves(shape, kind, answers)
        except _Unanswered as unanswered:
            (question,) = unanswered.args
            first = self._add("branches", [(UNEXPLORED, 0, 0, 0, 0)] * 2)
            for answer in False, True:
                self._paths[first + answer] = shape, kind, answers | {question: answer}
            self.trees.branches[at] = (*question, first)
            return
        rows = []
        for state, awaits, due, steps, numbers in moves:
            first = self._add("terms", [*((step, 0) for step in steps), *numbers])
            rows.append((state, awaits, *due, first, first + len(steps), self._used["terms"]))
        leaf = STAYS if [row[0] for row in rows] == [SAME] else MOVES
        first = self._add("moves", rows)
        self.trees.branches[at] = leaf, 0, len(rows), 0, first

    def _moves(self, shape: Cursor, kind: int, answers: dict[_Question, bool]) -> list[Any]:
        def ask(question: _Question) -> bool:
            if question not in answers:
                raise _Unanswered(question)
            return answers[question]

        def holds(condition: Condition) -> bool:
            at = self._conditions.get(condition)
            return at is None or ask((CONDITION, at, 0, 0))

        cursor: Any = shape.with_numbers(lambda source: _Unknown(source, 0, ask))
        time: Any = _Unknown(TIME, 0, ask)
        automaton = self._automaton
        if kind == EVENT:
            successors = automaton.feed(cursor, time, holds)
        elif kind == END_OF_GREED and not cursor.needs_no_time():
            successors = [(cursor, ())]
        else:
            until = time if kind == CLOCK else NEVER + 1
            successors = [(each, ()) for each in automaton.expire(cursor, until)]
        moves: list[Any] = []
        for each, took in successors:
            state, numbers = self.split(each)
            terms = list(map(_term, numbers))
            is_same = state == self._states[shape] and not took
            if is_same and terms == [(source, 0) for source in range(len(terms))]:
                moves.append((SAME, 0, (ZERO, 0), [], []))
            elif state == COMPLETE:  # its due time is when it became known, if the clock told
                known = cursor.due() if kind == CLOCK else each.since
                moves.append((state, 0, _term(known), [*map(self.steps.index, took)], terms))
            else:
                steps = [*map(self.steps.index, took)]
                moves.append((state, self.awaits(each), _term(each.due()), steps, terms))
        return moves

    def _add(self, table: str, rows: list[Any]) -> int:
        first = self._used[table]
        end = self._used[table] = first + len(rows)
        if end > len(array := getattr(self.trees, table)):
            self.trees = self.trees._replace(**{table: with_room(array, end)})
        getattr(self.trees, table)[first:end] = rows
        return first


class _Unanswered(Exception):
    """The automaton has asked a question that the path so far does not answer."""


class _Unknown:
    """A time or count that only a run will know, plus an offset. To compare it is to ask."""

    def __init__(self, source: int, offset: int, ask: Callable[[_Question], bool]) -> None:
        self.source, self.offset, self._ask = source, offset, ask

    def __add__(self, offset: int) -> "_Unknown":
        return _Unknown(self.source, self.offset + offset, self._ask)

    def __lt__(self, other: Any) -> bool:
        return self._compare(LESS, self, other)

    def __gt__(self, other: Any) -> bool:
        return self._compare(LESS, other, self)

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, int | _Unknown) and self._compare(EQUAL, self, other)

    __hash__ = object.__hash__

    def _compare(self, kind: int, left: Any, right: Any) -> bool:
        (one, this), (other, that) = _term(left), _term(right)
        if one == other or NOT_DUE in (abs(this), abs(that)):
            return this < that if kind == LESS else this == that
        return self._ask((kind, one, other, this - that))


def _term(number: Any) -> tuple[int, int]:
    if isinstance(number, _Unknown):
        return number.source, number.offset
    return ZERO, max(-NOT_DUE, min(number, NOT_DUE))
