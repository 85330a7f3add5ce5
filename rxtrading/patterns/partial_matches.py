"""All keys' partial matches, in the tables that the kernel works on, and the events they took."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, picked
from rxtrading.core.held_events import HeldEvents
from rxtrading.core.system.short_runs import as_structures, with_room
from rxtrading.core.timers import NOT_DUE, due_times, timers_for
from rxtrading.engine.columnar import Column, as_list, taken
from rxtrading.patterns._matcher_kernel import FOUND, KEY, MARK, PARTIAL, SHARED, Tables
from rxtrading.patterns.automaton import Cursor
from rxtrading.patterns.matches import Steps, Taking
from rxtrading.patterns.transitions import Transitions

Ints = NDArray[np.int64]
Saved = tuple[list[tuple[Cursor, tuple[tuple[int, str], ...]]], dict[int, Any], dict[int, Any]]
"""A key's partial matches, each a cursor and its marks. Then by number the events, and values."""

_LEAST_ROOM, _USUAL_ROOM = 64, 2**15


class PartialMatches:
    """The kernel only appends to its `tables`. When one is full, `make_room` renews them all."""

    def __init__(self, transitions: Transitions, value_count: int) -> None:
        self._transitions = transitions
        self._events = HeldEvents()
        self.values: list[list[Any]] = [[] for _ in range(value_count)]
        """The held events' values for the residuals, as columns."""
        self.known: dict[int, Taking | None] = {0: None}
        """The takings that have been asked for, by their marks."""
        shared = np.zeros(1, SHARED)
        self.shared = as_structures(shared)[0]
        self.room = _LEAST_ROOM + 4 * len(transitions.starts)
        self.tables = Tables(shared, np.zeros(1, KEY), timers_for(1), *self._blank(1))
        self.shared.marks, self.shared.starts = 1, len(transitions.starts)
        self.shared.starts_await = self._append([(each, 0) for each in transitions.starts])[0]

    def add_keys(self, count: int) -> None:
        if count > len(self.tables.keys):
            keys = with_room(self.tables.keys, count)
            timers = timers_for(len(keys), due_times(self.tables.timers)[: len(self.tables.keys)])
            self.tables = self.tables._replace(keys=keys, timers=timers)

    def keep_keys(self, slots: NDArray[np.intp]) -> None:
        """Keep these keys alone, numbered anew from 0."""
        self.add_keys(int(slots.max(initial=0)) + 1)
        keys = with_room(self.tables.keys[slots], 1)
        timers = timers_for(len(keys), due_times(self.tables.timers)[slots])
        self.tables = self.tables._replace(keys=keys, timers=timers)
        self.make_room()
        self._events.forget_symbols()

    def counts(self) -> Ints:
        """Return how many partial matches each key has."""
        return self.tables.keys["tail"] - self.tables.keys["head"]  # type: ignore[no-any-return]

    def has_deadline(self, slot: int) -> bool:
        head, tail, *_ = self.tables.keys[slot]
        return bool((self.tables.partials["due"][head:tail] < NOT_DUE).any())

    def hold(self, burst: Burst, values: Sequence[Column]) -> None:
        """Keep the events of this burst that steps have taken since the last call."""
        if len(self._events) < self.shared.events:
            rows = self.tables.event_rows[len(self._events) : self.shared.events]
            self._events.add(picked(burst, rows))
            for held, column in zip(self.values, values, strict=True):
                held += as_list(taken(column, rows))

    def steps_at(self, marks: list[int]) -> list[Steps]:
        """Return the steps up to each of these marks. Their events must be held."""
        table, path, ends = self.tables.marks, list[int](), [0]
        parents = table["parent"].data
        for mark in reversed(marks):
            while mark:
                path.append(mark)
                mark = parents[mark]
            ends.append(len(path))
        rows = np.array(path[::-1])
        numbers, places = np.unique(table["event"][rows], return_inverse=True)
        events = map(list(self._events.take(numbers)).__getitem__, places.tolist())
        names = map(self._transitions.steps.__getitem__, table["step"][rows].tolist())
        pairs, edges = tuple(zip(names, events, strict=True)), [len(path) - it for it in ends[::-1]]
        return list(map(pairs.__getitem__, map(slice, edges, edges[1:])))

    def taking_at(self, mark: int) -> Taking | None:
        """Return the latest taking at a mark, and note it as `known`. Its events must be held."""
        table, known, path = self.tables.marks, self.known, []
        while mark not in known:
            path.append((mark, *table[mark].item()[:3]))
            mark = path[-1][1]
        latest = known[mark]
        events = self._events.take(np.array([number for _, _, number, _ in path[::-1]], np.int64))
        for (mark, _, number, step), event in zip(path[::-1], events, strict=True):
            values = [column[number] for column in self.values]
            latest = known[mark] = Taking(latest, self._transitions.steps[step], event, values)
        return latest

    def make_room(self, at_least: int = 0) -> None:
        """Drop what no partial match uses, and leave room for several times what is left."""
        old, shared, counts = self.tables, self.shared, self.counts()
        tails = shared.starts + counts.cumsum()
        rows = np.arange(tails[-1])
        rows[shared.starts :] += np.repeat(old.keys["tail"] - tails, counts)
        partials, numbers = old.partials[rows], old.numbers.reshape(-1, old.width)[rows]
        kept = _with_ancestors(partials["mark"], old.marks["parent"][: shared.marks])
        marks = old.marks[kept]
        events, marks["event"][1:] = np.unique(marks["event"][1:], return_inverse=True)
        marks["first"], marks["child"] = events.searchsorted(marks["first"]), 0
        marks["parent"], partials["mark"] = map(
            kept.searchsorted, (marks["parent"], partials["mark"])
        )
        self._events.keep(events)
        self.values = [list(map(each.__getitem__, events.tolist())) for each in self.values]
        self.known = {0: None}

        usual = min(2 * self.room, _USUAL_ROOM)
        room = max(at_least, usual, 4 * len(rows), 4 * len(marks), len(counts) // 4)
        if not self.room // 2 < room <= self.room:
            self.room = room
            self.tables = Tables(*old[:3], *self._blank(old.width))
        new = self.tables
        new.keys["base"] = new.keys["head"] = tails - counts
        new.keys["limit"] = new.keys["tail"] = tails
        new.partials[: len(rows)], new.marks[: len(marks)] = partials, marks
        new.numbers[: numbers.size] = numbers.ravel()
        shared.partials, shared.marks, shared.events = len(rows), len(marks), len(events)
        shared.held_row = -1

    def save(self, slots: Iterable[int]) -> list[Saved]:
        """Return these keys' states, with each event stored once, however many share it."""
        tables, steps = self.tables, self._transitions.steps
        marks = tables.marks[: self.shared.marks].tolist()
        events = list(self._events.take(np.arange(len(self._events))))
        saved = []
        for head, tail, *_ in tables.keys[list(slots)].tolist():
            cursors, paths = [], list[Any]()
            for at, (state, _, _, mark, _) in enumerate(tables.partials[head:tail].tolist(), head):
                numbers = tables.numbers[at * tables.width : (at + 1) * tables.width].tolist()
                cursors.append(self._transitions.cursor(state, numbers))
                paths.append([])
                while mark:
                    mark, number, step, *_ = marks[mark]
                    paths[-1].append((number, steps[step]))
            used = sorted({number for path in paths for number, _ in path})
            places = {number: place for place, number in enumerate(used)}
            renumbered = (tuple((places[at], step) for at, step in path[::-1]) for path in paths)
            partials = list(zip(cursors, renumbered, strict=True))
            values = {places[at]: [each[at] for each in self.values] for at in used if self.values}
            saved.append((partials, {places[at]: events[at] for at in used}, values))
        return saved

    def restore(self, saved: Sequence[Saved]) -> None:
        """Give the first keys these states."""
        self.add_keys(len(saved))
        marks: dict[tuple[int, int, int], int] = {}  # by parent, event and step
        rows, partials, held, held_values = (
            [np.zeros((), MARK).item()],
            [],
            list[Any](),
            list[Any](),
        )
        for own, events, values in saved:
            numbers = {place: number for number, place in enumerate(sorted(events), len(held))}
            held += map(events.__getitem__, numbers)
            held_values += (values[place] for place in numbers if values)
            for cursor, path in own:
                mark = 0
                for length, (place, step) in enumerate(path, 1):
                    taking = mark, numbers[place], self._transitions.steps.index(step)
                    if (mark := marks.setdefault(taking, len(rows))) == len(rows):
                        rows.append((*taking, numbers[path[0][0]], length, 0, 0, 0, 0))
                partials.append((cursor, mark))
        self.make_room(4 * (len(rows) + len(partials) + self.shared.starts))
        self._events.add(held)
        self.values = [[each[at] for each in held_values] for at in range(len(self.values))]
        self.tables.marks[: len(rows)] = rows
        self.shared.marks, self.shared.events = len(rows), len(held)
        dues, remaining = [], iter(partials)
        for slot, (own, *_) in enumerate(saved):
            head = self.shared.partials
            awaits, due = self._append(list(islice(remaining, len(own))))
            self.tables.keys[slot] = head, head + len(own), head + len(own), awaits, head
            dues.append(due)
        self.tables = self.tables._replace(timers=timers_for(len(self.tables.keys), dues))

    def _append(self, partials: list[tuple[Cursor, int]]) -> tuple[int, int]:
        """Add cursors with their marks. Return what any awaits, and when the first is due."""
        all_await, first_due = 0, NOT_DUE
        for cursor, mark in partials:
            state, numbers = self._transitions.split(cursor)
            self.widen()
            at, tables = self.shared.partials, self.tables
            awaits, due = self._transitions.awaits(cursor), min(cursor.due(), NOT_DUE)
            tables.partials[at] = state, due, awaits, mark, 0
            numbers += [0] * (tables.width - len(numbers))
            tables.numbers[at * tables.width :][: tables.width] = numbers
            self.shared.partials += 1
            all_await, first_due = all_await | awaits, min(first_due, due)
        return all_await, first_due

    def widen(self) -> None:
        """Give each partial match as many cells as the widest state needs."""
        old, width = self.tables, self._transitions.width
        if width > old.width:
            numbers = np.zeros((self.room, width), np.int64)
            numbers[:, : old.width] = old.numbers.reshape(self.room, -1)
            wider = {"numbers": numbers.ravel(), "moved_numbers": np.zeros(numbers.size, np.int64)}
            self.tables = old._replace(width=width, **wider)

    def _blank(self, width: int) -> tuple[Any, ...]:
        def table(kind: Any, cells: int = 1) -> NDArray[Any]:
            return np.zeros(self.room * cells, kind)

        partials = (each for _ in range(2) for each in (table(PARTIAL), table(np.int64, width)))
        return *partials, width, table(MARK), table(np.int64), table(FOUND)


def _with_ancestors(marks: Ints, parents: Ints) -> Ints:
    """Return these marks, the root and all between them, in order."""
    is_kept = np.zeros(len(parents), bool)
    is_kept[0] = True
    while len(marks):
        is_kept[marks] = True
        marks = parents[marks]
        marks = marks[~is_kept[marks]]
    return np.flatnonzero(is_kept)
