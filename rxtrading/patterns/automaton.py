"""The automaton of a pattern: how an event or the clock moves a partial match on.

A `Cursor` is a partial match's place in the pattern. It holds a list of tasks, whose head is a step
to take, a quiet period to wait out, or an And with a cursor for each side. Cursors are immutable
plain data, and refer to the pattern's nodes by number.

This is the one definition of what a pattern means. `transitions` runs it on times and counts that
are not yet known, so it may only compare them, and add constants to them.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from rxtrading.core.state.plain import saved_as
from rxtrading.patterns.pattern import (
    Both,
    Condition,
    Either,
    No,
    Pattern,
    Repeat,
    Step,
    Then,
    Within,
    nodes_of,
)

NEVER = 2**63

# The kinds of task, each with the value that it carries.
ENTER = "enter"  # the contiguity with the step before
ROUND = "round"  # the rounds done, and the next one's contiguity
LIMIT = "limit"  # the deadline of a `within` that ends here, or NEVER until its clock starts
QUIET = "quiet"  # when the quiet period ends
JOIN = "join"  # the cursors of an And's sides, and whether one must take the very next event

Evaluate = Callable[[Condition], bool]
Task = tuple[str, int, Any]
Tasks = tuple[Task, ...]


@saved_as("Guard")
class Guard(NamedTuple):
    """A ban on certain events, which is lifted once the next step has taken an event."""

    kind: str
    """It is `no` for an absence, `until`, or `greedy` for what a repetition must take."""
    node: int
    once: bool = False
    expiry: int = NEVER


@saved_as("Cursor")
class Cursor(NamedTuple):
    """A partial match's place in a pattern: the tasks left to do, and the guards in force."""

    todo: Tasks
    guards: tuple[Guard, ...]
    since: int | None
    """The time of the latest event taken, or the end of the latest quiet period."""

    def due(self) -> int:
        """Return the last time up to which the clock alone cannot change this cursor."""
        if not self.todo:
            return max((guard.expiry for guard in self.guards), default=-NEVER)
        kind, _, value = self.todo[0]
        if kind == JOIN:
            return _deadline(self.todo, min(side.due() for side in value[0] if side.todo))
        return _deadline(self.todo, value if kind == QUIET else NEVER)

    def needs_no_time(self) -> bool:
        """Return whether it has taken all its steps, and waits for no absence."""
        return not self.todo and all(guard.kind != "no" for guard in self.guards)

    def with_numbers(self, change: Callable[[Any], Any]) -> "Cursor":
        """Return it with each of its times and counts changed, `since` first."""

        def changed(number: Any) -> Any:
            return number if number is None or number == NEVER else change(number)

        def carried(kind: str, value: Any) -> Any:
            if kind == JOIN:
                return tuple(side.with_numbers(change) for side in value[0]), value[1]
            if kind == ROUND:
                return changed(value[0]), value[1]
            return value if kind == ENTER else changed(value)

        since = changed(self.since)
        todo = tuple((kind, number, carried(kind, value)) for kind, number, value in self.todo)
        guards = tuple(guard._replace(expiry=changed(guard.expiry)) for guard in self.guards)
        return Cursor(todo, guards, since)


class Automaton:
    """The transitions of one pattern.

    In every method, `limit` is the deadline that the enclosing Ands impose.
    """

    def __init__(self, pattern: Pattern) -> None:
        self._nodes: list[Any] = list(nodes_of(pattern))
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        self.initial_cursors = list(self._expand(((ENTER, 0, "relaxed"),), (), None, NEVER))

    def expire(self, cursor: Cursor, time: int) -> Iterator[Cursor]:
        """Yield the cursors that `cursor` turns into when the clock advances to `time`.

        One that waited only for its guards to run out is then complete.
        """
        for each in self._elapse(cursor, time, NEVER):
            if not each.todo and each.due() < time:
                held = [it.expiry for it in each.guards if it.kind == "no" and it.expiry < NEVER]
                each = Cursor((), (), max(held, default=each.since))
            yield each

    def _elapse(self, cursor: Cursor, time: int, limit: int) -> Iterator[Cursor]:
        if not cursor.todo:
            yield cursor
            return
        (kind, number, value), rest = cursor.todo[0], cursor.todo[1:]
        deadline = _deadline(rest, limit)
        if kind == QUIET and value < time:
            for following in self._expand(rest, (), value, limit):
                yield from self._elapse(following, time, limit)
        elif kind == JOIN:
            for sides in product(*(self._elapse(side, time, deadline) for side in value[0])):
                waiting = any(side.todo for side in sides)
                for following in self._join(number, sides, value[1], rest, limit):
                    yield from [following] if waiting else self._elapse(following, time, limit)
        elif time <= deadline:
            yield cursor

    def feed(
        self, cursor: Cursor, time: int, holds: Evaluate, limit: int = NEVER
    ) -> list[tuple[Cursor, tuple[str, ...]]]:
        """Return each cursor that one event leads to, with the names of the steps that took it."""
        if cursor.guards:
            guards = self._check_guards(cursor.guards, time, holds)
            if guards is None:
                return []
            cursor = Cursor(cursor.todo, guards, cursor.since)
        if not cursor.todo:
            return [(cursor, ())]
        kind, number, value = cursor.todo[0]
        if kind == JOIN:
            return list(self._feed_sides(cursor, time, holds, limit))
        node = self._nodes[number]
        if not holds(node.where):
            return [] if value == "strict" else [(cursor, ())]
        if kind == QUIET:
            return []
        rest = self._start_clocks(cursor.todo[1:], time)
        moves: list[tuple[Cursor, tuple[str, ...]]]
        moves = [(following, (node.name,)) for following in self._expand(rest, (), time, limit)]
        return [*moves, (cursor, ())] if value == "any" else moves

    def awaited_conditions(self, cursor: Cursor, due: int) -> frozenset[Condition] | None:
        """Return the conditions of which an event must meet one to move `cursor` before `due`.

        Return `None` if any event may move it.
        """
        conditions: set[Condition] = set()
        for guard in cursor.guards:
            if guard.once or guard.expiry < due:
                return None
            node = self._nodes[guard.node]
            if guard.kind != "until":
                conditions.add((node.body if guard.kind == "greedy" else node).where)
            if guard.kind != "no" and node.until:
                conditions.add(node.until)
        for kind, number, value in cursor.todo[:1]:
            if kind != JOIN:
                if value == "strict":
                    return None
                conditions.add(self._nodes[number].where)
                continue
            sides, strict_next = value
            for side in sides:
                if strict_next or (of_side := self.awaited_conditions(side, due)) is None:
                    return None
                conditions |= of_side
        return frozenset(conditions)

    def _feed_sides(
        self, cursor: Cursor, time: int, holds: Evaluate, limit: int
    ) -> Iterator[tuple[Cursor, tuple[str, ...]]]:
        (_, number, (sides, strict_next)), rest = cursor.todo[0], cursor.todo[1:]
        started = self._start_clocks(rest, time)
        moves = (self.feed(side, time, holds, _deadline(started, limit)) for side in sides)
        for (first, first_took), (second, second_took) in product(*moves):
            took = first_took + second_took
            if took or not strict_next:
                after = started if took else rest
                for following in self._join(number, (first, second), False, after, limit):
                    yield following, took

    def _check_guards(
        self, guards: tuple[Guard, ...], time: int, holds: Evaluate
    ) -> tuple[Guard, ...] | None:
        """Return the guards that stay in force after this event, or `None` if it breaks one."""
        kept = []
        for guard in guards:
            node = self._nodes[guard.node]
            if guard.expiry < time or (guard.kind == "greedy" and node.until and holds(node.until)):
                continue
            watched = node.body if guard.kind == "greedy" else node
            if holds(node.until if guard.kind == "until" else watched.where):
                return None
            if not guard.once:
                kept.append(guard)
        return tuple(kept)

    def _expand(
        self, todo: Tasks, guards: tuple[Guard, ...], since: int | None, limit: int
    ) -> Iterator[Cursor]:
        """Yield every cursor that `todo` unfolds into before it needs an event or the clock."""
        pending = [(todo, guards)]
        while pending:
            todo, guards = pending.pop()
            if not todo:
                yield Cursor(todo, guards, since)
                continue
            (kind, number, value), rest = todo[0], todo[1:]
            node = self._nodes[number]
            if kind == LIMIT:
                pending.append((rest, guards))
            elif kind == ROUND:
                pending += self._rounds(number, value[0], value[1], rest, guards, limit)
            elif isinstance(node, Step):
                yield Cursor(todo, guards, since)
            elif isinstance(node, Then):
                both = self._enter(node.first, value), self._enter(node.second, node.contiguity)
                pending.append((both + rest, guards))
            elif isinstance(node, Either):
                sides = node.first, node.second
                pending += [((self._enter(side, value), *rest), guards) for side in sides]
            elif isinstance(node, Repeat):
                pending.append((((ROUND, number, (0, value)), *rest), guards))
            elif isinstance(node, Within):
                end = since + node.length if node.from_previous and since is not None else NEVER
                pending.append(
                    ((self._enter(node.body, value), (LIMIT, number, end), *rest), guards)
                )
            elif isinstance(node, Both):
                yield from self._fork(number, value, rest, guards, since, _deadline(rest, limit))
            elif isinstance(node, No) and node.length is None:
                guard = Guard("no", number, value == "strict", _deadline(rest, limit))
                pending.append((rest, (*guards, guard)))
            elif since + node.length <= _deadline(rest, limit):
                yield Cursor(((QUIET, number, since + node.length), *rest), guards, since)

    def _rounds(
        self,
        number: int,
        done: int,
        contiguity: str,
        rest: Tasks,
        guards: tuple[Guard, ...],
        limit: int,
    ) -> Iterator[tuple[Tasks, tuple[Guard, ...]]]:
        """Yield the ways for a repetition to continue: with another round, or by stopping."""
        node: Repeat = self._nodes[number]
        if done != node.most:
            counted = min(done + 1, node.least) if node.most is None else done + 1
            again = self._enter(node.body, contiguity), (ROUND, number, (counted, node.contiguity))
            yield again + rest, (*guards, Guard("until", number)) if node.until else guards
            if node.greedy:
                guards += (Guard("greedy", number, contiguity == "strict", _deadline(rest, limit)),)
        if done >= node.least:
            yield rest, guards

    def _fork(
        self,
        number: int,
        contiguity: str,
        rest: Tasks,
        guards: tuple[Guard, ...],
        since: int | None,
        limit: int,
    ) -> Iterator[Cursor]:
        """Start both sides of an And. If it is strict, one of them must take the next event."""
        node, strict = self._nodes[number], contiguity == "strict"
        entries = (
            self._enter(side, "relaxed" if strict else contiguity)
            for side in (node.first, node.second)
        )
        for sides in product(*(self._expand((entry,), guards, since, limit) for entry in entries)):
            yield from self._join(number, sides, strict, rest, limit)

    def _join(
        self, number: int, sides: tuple[Cursor, ...], strict_next: bool, rest: Tasks, limit: int
    ) -> Iterator[Cursor]:
        if any(side.todo for side in sides):
            yield Cursor(((JOIN, number, (sides, strict_next)), *rest), (), None)
        else:
            since = max(side.since or 0 for side in sides)
            yield from self._expand(rest, sides[0].guards + sides[1].guards, since, limit)

    def _enter(self, node: Pattern, contiguity: str) -> Task:
        return ENTER, self._numbers[node], contiguity

    def _start_clocks(self, todo: Tasks, time: int) -> Tasks:
        return tuple(
            (kind, number, time + self._nodes[number].length)
            if kind == LIMIT and value == NEVER
            else (kind, number, value)
            for kind, number, value in todo
        )


def _deadline(todo: Tasks, limit: int) -> int:
    for kind, _, value in todo:
        if kind == LIMIT and value < limit:
            limit = value
    return limit
